//! Protobuf's wire format: writing a message without copying the weights in it.

use bytes::Bytes;

use super::wire::{BYTES, FIXED32, FIXED64, Field, Payload, VARINT, write_varint};
use crate::{Extra, Rope, name};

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
        self.out.append(inner);
    }

    pub(crate) fn finish(mut self) -> Rope {
        self.flush_below(u32::MAX);
        self.out
    }
}
