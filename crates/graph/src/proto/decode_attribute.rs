//! From an `AttributeProto` to an [`Attribute`].

use bytes::Bytes;
use onnxsmith_ambient::limits;

use super::decode::Decoder;
use super::schema::{KINDS, Kind, attribute};
use super::types;
use super::wire::{Problem, WireError};
use crate::{Attribute, AttributeValue, BodyId, Extra};

type Result<T> = std::result::Result<T, WireError>;

impl Decoder {
    pub(super) fn attributes(&mut self, messages: &[Bytes]) -> Result<Vec<Attribute>> {
        messages.iter().map(|bytes| self.attribute(Extra::open([bytes])?)).collect()
    }

    fn attribute(&mut self, mut fields: Extra) -> Result<Attribute> {
        let name = fields.take_name(attribute::NAME);
        let reference = fields.take_name(attribute::REFERENCE);
        let value = match held_kind(&fields) {
            _ if !reference.is_empty() => AttributeValue::Reference(reference),
            Some(kind) => self.value(&mut fields, kind.field)?,
            None => AttributeValue::Other,
        };
        if value.kind().is_some() {
            match fields.int(attribute::KIND) {
                None | Some(0) => fields.mark_absent(attribute::KIND),
                Some(_) => fields.remove(attribute::KIND),
            }
        }
        Ok(Attribute { name, value, extra: fields.rest() })
    }

    /// Takes the value out of the given field.
    fn value(&mut self, fields: &mut Extra, field: u32) -> Result<AttributeValue> {
        use AttributeValue as Value;
        let pieces: Vec<Bytes> = fields.list(field).cloned().collect();
        let each = || pieces.chunks(1);
        let value = match field {
            attribute::FLOAT | attribute::FLOATS => {
                let bytes = fields.floats(field);
                let (values, []) = bytes.as_chunks() else { return Ok(Value::Other) };
                let mut values = values.iter().map(|&value| f32::from_le_bytes(value));
                match field {
                    attribute::FLOAT => Value::Float(values.next_back().unwrap_or_default()),
                    _ => Value::Floats(values.collect()),
                }
            }
            attribute::INT => Value::Int(fields.int(field).unwrap_or_default()),
            attribute::INTS => Value::Ints(fields.ints(field)?),
            attribute::STRING => Value::String(pieces.last().map_or(Vec::new(), |s| s.to_vec())),
            attribute::STRINGS => Value::Strings(pieces.iter().map(|s| s.to_vec()).collect()),
            attribute::TENSORS => Value::Tensors(
                each().map(|one| Ok(self.tensor(Extra::open(one)?))).collect::<Result<_>>()?,
            ),
            attribute::GRAPHS => {
                Value::Graphs(each().map(|one| self.subgraph(one)).collect::<Result<_>>()?)
            }
            attribute::TYPE_PROTOS => {
                Value::Types(each().map(|one| types::decode(one, 0)).collect::<Result<_>>()?)
            }
            _ if pieces.is_empty() => return Ok(Value::Other),
            attribute::TENSOR => Value::Tensor(Box::new(self.tensor(Extra::open(&pieces)?))),
            attribute::SPARSE_TENSOR => {
                Value::SparseTensor(Box::new(self.sparse_tensor(Extra::open(&pieces)?)))
            }
            attribute::GRAPH => Value::Graph(self.subgraph(&pieces)?),
            attribute::TYPE_PROTO => Value::Type(Box::new(types::decode(&pieces, 0)?)),
            _ => return Ok(Value::Other),
        };
        // Writers built on proto3 leave out a zero or an empty string.
        if !fields.has(field) && field <= attribute::STRING {
            fields.mark_absent(field);
        }
        fields.remove(field);
        Ok(value)
    }

    fn subgraph(&mut self, pieces: &[Bytes]) -> Result<BodyId> {
        if self.assembler.depth() > limits::NESTING.get() {
            return Err(WireError::at(&pieces[0], Problem::TooDeep));
        }
        self.body(Extra::open(pieces)?)
    }
}

/// The kind of the attribute's value, unless its `type` and its contents disagree.
fn held_kind(fields: &Extra) -> Option<Kind> {
    let mut present = KINDS.into_iter().filter(|kind| fields.has(kind.field));
    match fields.int(attribute::KIND) {
        None | Some(0) => present.next().filter(|_| present.next().is_none()),
        Some(code) => {
            Kind::from_code(code).filter(|kind| fields.has(kind.field) || present.next().is_none())
        }
    }
}
