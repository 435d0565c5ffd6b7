//! Protobuf's wire format: writing a message without copying the weights in it.

use std::io::{self, Write};

use bytes::Bytes;

use super::wire::{BYTES, FIXED32, FIXED64, Field, Payload, VARINT, write_varint};
use crate::files::map::{PIECE, release_mapped};
use crate::{Extra, name};

/// Bytes to be written. Long runs are shared with their source.
#[derive(Default)]
pub(crate) struct Rope {
    chunks: Vec<Bytes>,
    chunks_len: u64,
    tail: Vec<u8>,
}

impl Rope {
    pub(crate) fn len(&self) -> u64 {
        self.chunks_len + self.tail.len() as u64
    }

    pub(crate) fn push(&mut self, bytes: &Bytes) {
        const SHORTEST_SHARED: usize = 1024;
        if bytes.len() < SHORTEST_SHARED {
            return self.tail.extend_from_slice(bytes);
        }
        self.chunks_len = self.len() + bytes.len() as u64;
        self.chunks.extend([std::mem::take(&mut self.tail).into(), bytes.clone()]);
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &chunk[..]).chain([&self.tail[..]])
    }

    pub(crate) fn to_vec(&self) -> Vec<u8> {
        self.parts().collect::<Vec<_>>().concat()
    }

    pub(crate) fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        for piece in self.parts().flat_map(|part| part.chunks(PIECE)) {
            out.write_all(piece)?;
            release_mapped(piece);
        }
        out.flush()
    }
}

/// A message being written, in rising order of field numbers as protobuf's libraries do.
///
/// The fields of its [`Extra`] are merged in, except those that a written field replaces.
#[derive(Default)]
pub(crate) struct Message<'a> {
    out: Rope,
    pending: &'a [Field],
    /// For each wire type, a bit for each field number. All numbers of the schema are below 32.
    replaced: [u32; 6],
}

impl<'a> Message<'a> {
    pub(crate) fn with(extra: &'a Extra) -> Message<'a> {
        Message { pending: &extra.fields, ..Message::default() }
    }

    /// Leaves out the extra fields that have these numbers.
    pub(crate) fn omit(&mut self, numbers: &[u32]) {
        for number in numbers {
            self.replaced.iter_mut().for_each(|mask| *mask |= 1 << number);
        }
    }

    fn key(&mut self, number: u32, wire_type: u8) {
        self.flush_below(number);
        self.replaced[usize::from(wire_type)] |= 1 << number;
        write_varint(&mut self.out.tail, u64::from(number << 3 | u32::from(wire_type)));
    }

    fn flush_below(&mut self, limit: u32) {
        while let [Field { number, payload }, rest @ ..] = self.pending
            && *number < limit
        {
            self.pending = rest;
            let wire_type = match payload {
                Payload::Varint(_) => VARINT,
                Payload::Fixed64(_) => FIXED64,
                Payload::Bytes(_) => BYTES,
                Payload::Fixed32(_) => FIXED32,
            };
            if *number < 32 && self.replaced[usize::from(wire_type)] >> number & 1 == 1 {
                continue;
            }
            let tail = &mut self.out.tail;
            write_varint(tail, u64::from(number << 3 | u32::from(wire_type)));
            match payload {
                Payload::Varint(value) => write_varint(tail, *value),
                Payload::Fixed64(bytes) => tail.extend(bytes),
                Payload::Fixed32(bytes) => tail.extend(bytes),
                Payload::Bytes(bytes) => {
                    write_varint(tail, bytes.len() as u64);
                    self.out.push(bytes);
                }
            }
        }
    }

    pub(crate) fn int(&mut self, number: u32, value: i64) {
        self.key(number, VARINT);
        write_varint(&mut self.out.tail, value as u64);
    }

    pub(crate) fn float(&mut self, number: u32, value: f32) {
        self.key(number, FIXED32);
        self.out.tail.extend(value.to_le_bytes());
    }

    pub(crate) fn bytes(&mut self, number: u32, bytes: &[u8]) {
        self.key(number, BYTES);
        write_varint(&mut self.out.tail, bytes.len() as u64);
        self.out.tail.extend_from_slice(bytes);
    }

    pub(crate) fn shared(&mut self, number: u32, bytes: &Bytes) {
        self.key(number, BYTES);
        write_varint(&mut self.out.tail, bytes.len() as u64);
        self.out.push(bytes);
    }

    pub(crate) fn string(&mut self, number: u32, text: &str) {
        self.bytes(number, &name::to_bytes(text));
    }

    /// Writes a string unless it is empty. One that the file gave as empty is among the extras.
    pub(crate) fn name(&mut self, number: u32, text: &str) {
        if !text.is_empty() {
            self.string(number, text);
        }
    }

    pub(crate) fn message(&mut self, number: u32, inner: Rope) {
        self.key(number, BYTES);
        write_varint(&mut self.out.tail, inner.len());
        inner.chunks.iter().for_each(|chunk| self.out.push(chunk));
        self.out.tail.extend(inner.tail);
    }

    pub(crate) fn finish(mut self) -> Rope {
        self.flush_below(u32::MAX);
        self.out
    }
}
