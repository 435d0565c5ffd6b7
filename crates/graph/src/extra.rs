//! The fields of a message that the graph carries along without interpreting them.
//!
//! A reader opens a message as an [`Extra`] and takes from it what it understands.

use bytes::Bytes;

use crate::name;
use crate::proto::message::Message;
use crate::proto::wire::{self, Field, Payload, WireError};

/// Doc strings, metadata and unknown fields, in their encoded form.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extra {
    pub(crate) fields: Vec<Field>,
    /// A bit for each field that the file left out although a writer would supply it.
    absent: u32,
}

impl Extra {
    /// Opens a message. Protobuf merges one that is given in several pieces.
    pub(crate) fn open<'a>(
        pieces: impl IntoIterator<Item = &'a Bytes>,
    ) -> Result<Extra, WireError> {
        let fields = pieces.into_iter().flat_map(wire::fields).collect::<Result<_, _>>()?;
        Ok(Extra { fields, absent: 0 })
    }

    /// Gives back the memory of the fields that were taken.
    pub(crate) fn rest(mut self) -> Extra {
        self.fields.shrink_to_fit();
        self
    }

    pub(crate) fn all(&self, number: u32) -> impl Iterator<Item = &Payload> {
        self.fields.iter().filter(move |field| field.number == number).map(|field| &field.payload)
    }

    pub(crate) fn has(&self, number: u32) -> bool {
        self.all(number).next().is_some()
    }

    pub(crate) fn list(&self, number: u32) -> impl Iterator<Item = &Bytes> {
        self.all(number).filter_map(Payload::bytes)
    }

    pub(crate) fn bytes(&self, number: u32) -> Option<&Bytes> {
        self.list(number).last()
    }

    pub(crate) fn string(&self, number: u32) -> String {
        self.bytes(number).map(|bytes| name::from_bytes(bytes)).unwrap_or_default()
    }

    pub(crate) fn int(&self, number: u32) -> Option<i64> {
        self.all(number).filter_map(Payload::int).last()
    }

    pub(crate) fn message(&self, number: u32) -> Result<Option<Extra>, WireError> {
        self.bytes(number).map(|_| Extra::open(self.list(number))).transpose()
    }

    /// The values of a repeated integer field, packed or not.
    pub(crate) fn each_int(
        &self,
        number: u32,
        mut visit: impl FnMut(i64),
    ) -> Result<(), WireError> {
        for payload in self.all(number) {
            payload.int().map(&mut visit);
            let mut rest = payload.bytes().map_or(&[][..], |packed| packed);
            while !rest.is_empty() {
                let start = rest;
                visit(wire::read_varint(&mut rest).map_err(|p| WireError::at(start, p))? as i64);
            }
        }
        Ok(())
    }

    pub(crate) fn ints(&self, number: u32) -> Result<Vec<i64>, WireError> {
        let mut values = Vec::new();
        self.each_int(number, |value| values.push(value))?;
        Ok(values)
    }

    /// The bytes of a repeated floating-point field. A single packed run is not copied.
    pub(crate) fn floats(&self, number: u32) -> Bytes {
        let mut payloads = self.all(number);
        if let (Some(Payload::Bytes(run)), None) = (payloads.next(), payloads.next()) {
            return run.clone();
        }
        let runs = self.all(number).map(|payload| match payload {
            Payload::Bytes(run) => &run[..],
            Payload::Fixed32(value) => value,
            Payload::Fixed64(value) => value,
            Payload::Varint(_) => &[],
        });
        runs.collect::<Vec<_>>().concat().into()
    }

    pub(crate) fn remove(&mut self, number: u32) {
        self.fields.retain(|field| field.number != number);
    }

    fn take<T>(&mut self, number: u32, get: impl Fn(&Payload) -> Option<T>) -> Vec<T> {
        let mut taken = Vec::new();
        self.fields.retain(|field| {
            field.number != number || get(&field.payload).map(|item| taken.push(item)).is_none()
        });
        taken
    }

    pub(crate) fn take_list(&mut self, number: u32) -> Vec<Bytes> {
        self.take(number, |payload| payload.bytes().cloned())
    }

    pub(crate) fn take_int(&mut self, number: u32) -> Option<i64> {
        self.take(number, Payload::int).pop()
    }

    pub(crate) fn take_string(&mut self, number: u32) -> Option<String> {
        self.take_list(number).pop().map(|bytes| name::from_bytes(&bytes))
    }

    /// Takes a string, but leaves one that is given as empty, so that it is written again.
    pub(crate) fn take_name(&mut self, number: u32) -> String {
        if self.bytes(number).is_some_and(Bytes::is_empty) {
            return String::new();
        }
        self.take_string(number).unwrap_or_default()
    }

    pub(crate) fn mark_absent(&mut self, number: u32) {
        self.absent |= 1 << number;
    }

    pub(crate) fn was_absent(&self, number: u32) -> bool {
        self.absent >> number & 1 == 1
    }

    pub(crate) fn push(&mut self, number: u32, payload: Payload) {
        self.fields.push(Field { number, payload });
    }

    pub(crate) fn push_int(&mut self, number: u32, value: i64) {
        self.push(number, Payload::Varint(value as u64));
    }

    pub(crate) fn push_bytes(&mut self, number: u32, bytes: impl Into<Bytes>) {
        self.push(number, Payload::Bytes(bytes.into()));
    }

    /// The fields as a message, in the order of their numbers.
    pub(crate) fn encode(mut self) -> Bytes {
        self.fields.sort_by_key(|field| field.number);
        Message::with(&self).finish().to_vec().into()
    }
}
