//! Protobuf's wire format: splitting a message into its fields.

use bytes::Bytes;
use onnxsmith_ambient::limits;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) number: u32,
    pub(crate) payload: Payload,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Payload {
    Varint(u64),
    Fixed64([u8; 8]),
    Bytes(Bytes),
    Fixed32([u8; 4]),
}

impl Payload {
    pub(crate) fn bytes(&self) -> Option<&Bytes> {
        if let Payload::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub(crate) fn int(&self) -> Option<i64> {
        if let Payload::Varint(value) = self { Some(*value as i64) } else { None }
    }
}

pub(crate) const VARINT: u8 = 0;
pub(crate) const FIXED64: u8 = 1;
pub(crate) const BYTES: u8 = 2;
pub(crate) const FIXED32: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("a field runs past the end of its message")]
    Cut,
    /// The field `number` has only the last `present` bytes of the message.
    #[error("a field runs past the end of its message")]
    Short { number: u32, present: usize, missing: u64 },
    #[error("the bytes are not a protobuf field")]
    Malformed,
    #[error("subgraphs or types are nested deeper than {}", limits::NESTING)]
    TooDeep,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{problem}")]
pub(crate) struct WireError {
    /// Where in memory. Messages are slices of one buffer, so this gives the offset in the file.
    pub(crate) address: usize,
    pub(crate) problem: Problem,
}

impl WireError {
    pub(crate) fn at(bytes: &[u8], problem: Problem) -> WireError {
        WireError { address: bytes.as_ptr().addr(), problem }
    }
}

pub(crate) fn read_varint(rest: &mut &[u8]) -> Result<u64, Problem> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = rest.split_off_first().ok_or(Problem::Cut)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(Problem::Malformed)
}

pub(crate) fn write_varint(out: &mut Vec<u8>, mut value: u64) {
    while value > 0x7f {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn read_fixed<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], Problem> {
    let (value, after) = rest.split_first_chunk().ok_or(Problem::Cut)?;
    *rest = after;
    Ok(*value)
}

fn read_field(message: &Bytes, rest: &mut &[u8]) -> Result<Field, Problem> {
    let key = u32::try_from(read_varint(rest)?).map_err(|_| Problem::Malformed)?;
    let number = key >> 3;
    let payload = match key as u8 & 7 {
        _ if number == 0 => return Err(Problem::Malformed),
        VARINT => Payload::Varint(read_varint(rest)?),
        FIXED64 => Payload::Fixed64(read_fixed(rest)?),
        FIXED32 => Payload::Fixed32(read_fixed(rest)?),
        BYTES => {
            let (length, present) = (read_varint(rest)?, rest.len());
            if length > present as u64 {
                return Err(Problem::Short { number, present, missing: length - present as u64 });
            }
            let (bytes, after) = rest.split_at(length as usize);
            *rest = after;
            Payload::Bytes(message.slice_ref(bytes))
        }
        _ => return Err(Problem::Malformed),
    };
    Ok(Field { number, payload })
}

/// The fields of a message, ending with the first error.
pub(crate) fn fields(message: &Bytes) -> impl Iterator<Item = Result<Field, WireError>> {
    let mut rest = &message[..];
    std::iter::from_fn(move || {
        let start = rest;
        (!start.is_empty()).then(|| {
            read_field(message, &mut rest).map_err(|problem| {
                rest = &[];
                WireError::at(start, problem)
            })
        })
    })
}
