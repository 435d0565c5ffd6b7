//! Between a `TypeProto` and a [`Type`].
//!
//! A shape or a container has no [`Extra`] of its own. If it holds unknown fields, its whole
//! message stays among its parent's extras, and the writer takes those fields from there.

use bytes::Bytes;
use onnxsmith_ambient::limits;

use super::message::Message;
use super::schema::type_proto::{MAP, OPAQUE, OPTIONAL, SEQUENCE, SPARSE_TENSOR, TENSOR};
use super::schema::{container, dim, map, shape, tensor_type};
use super::wire::{Problem, WireError};
use crate::{DeclaredDim, DeclaredSize, Extra, Rope, TensorType, Type, TypeKind};

const KINDS: [u32; 6] = [TENSOR, SEQUENCE, MAP, OPAQUE, SPARSE_TENSOR, OPTIONAL];

pub(super) fn decode(pieces: &[Bytes], depth: usize) -> Result<Type, WireError> {
    if depth > limits::NESTING.get() {
        return Err(WireError::at(&pieces[0], Problem::TooDeep));
    }
    let mut fields = Extra::open(pieces)?;
    let last_kind = fields.fields.iter().rfind(|field| KINDS.contains(&field.number));
    let number = last_kind.filter(|field| field.payload.bytes().is_some()).map_or(0, |f| f.number);
    let mut inner = Extra::open(fields.list(number))?;
    let mut nested = |number| match &inner.take_list(number)[..] {
        [] => Ok(None),
        pieces => decode(pieces, depth + 1).map(|inner| Some(Box::new(inner))),
    };
    let kind = match number {
        TENSOR => Some(TypeKind::Tensor(decode_tensor(std::mem::take(&mut inner))?)),
        SPARSE_TENSOR => Some(TypeKind::SparseTensor(decode_tensor(std::mem::take(&mut inner))?)),
        SEQUENCE => nested(container::ELEMENT)?.map(TypeKind::Sequence),
        OPTIONAL => nested(container::ELEMENT)?.map(TypeKind::Optional),
        MAP => nested(map::VALUE)?
            .zip(inner.take_int(map::KEY))
            .map(|(value, key)| TypeKind::Map { key: key as i32, value }),
        _ => None,
    };
    if kind.is_some() && inner.fields.is_empty() {
        fields.remove(number);
    }
    Ok(Type { kind: kind.unwrap_or_default(), extra: fields.rest() })
}

fn decode_tensor(mut fields: Extra) -> Result<TensorType, WireError> {
    let mut dims = None;
    if let Some(mut inner) = fields.message(tensor_type::SHAPE)? {
        dims = Some(inner.take_list(shape::DIM).iter().map(decode_dim).collect::<Result<_, _>>()?);
        if inner.fields.is_empty() {
            fields.remove(tensor_type::SHAPE);
        }
    }
    let element = fields.take_int(tensor_type::ELEMENT).map(|code| code as i32);
    Ok(TensorType { element, shape: dims, extra: fields.rest() })
}

fn decode_dim(bytes: &Bytes) -> Result<DeclaredDim, WireError> {
    let mut fields = Extra::open([bytes])?;
    let last = fields.fields.iter().map(|field| field.number).rfind(|&n| n <= dim::PARAM);
    let fixed = fields.take_int(dim::VALUE).map(DeclaredSize::Fixed);
    let named = fields.take_string(dim::PARAM).map(DeclaredSize::Named);
    let size = if last == Some(dim::VALUE) { fixed } else { named };
    Ok(DeclaredDim { size: size.unwrap_or_default(), extra: fields.rest() })
}

pub(super) fn encode(declared: &Type) -> Rope {
    let holder = |number, key: Option<i32>, field, inner: &Type| {
        let kept = Extra::open(declared.extra.list(number)).unwrap_or_default();
        let mut message = Message::with(&kept);
        if let Some(key) = key {
            message.int(map::KEY, key.into());
        }
        message.message(field, encode(inner));
        (number, message.finish())
    };
    let mut message = Message::with(&declared.extra);
    let (number, inner) = match &declared.kind {
        TypeKind::Tensor(tensor) => (TENSOR, encode_tensor(tensor)),
        TypeKind::SparseTensor(tensor) => (SPARSE_TENSOR, encode_tensor(tensor)),
        TypeKind::Sequence(inner) => holder(SEQUENCE, None, container::ELEMENT, inner),
        TypeKind::Optional(inner) => holder(OPTIONAL, None, container::ELEMENT, inner),
        TypeKind::Map { key, value } => holder(MAP, Some(*key), map::VALUE, value),
        TypeKind::Other => return message.finish(),
    };
    message.omit(&KINDS);
    message.message(number, inner);
    message.finish()
}

fn encode_tensor(tensor: &TensorType) -> Rope {
    let mut message = Message::with(&tensor.extra);
    message.omit(&[tensor_type::SHAPE]);
    if let Some(element) = tensor.element {
        message.int(tensor_type::ELEMENT, element.into());
    }
    if let Some(dims) = &tensor.shape {
        let kept = Extra::open(tensor.extra.list(tensor_type::SHAPE)).unwrap_or_default();
        let mut list = Message::with(&kept);
        list.omit(&[shape::DIM]);
        for declared in dims {
            let mut one = Message::with(&declared.extra);
            match &declared.size {
                DeclaredSize::Fixed(size) => one.int(dim::VALUE, *size),
                DeclaredSize::Named(name) => one.string(dim::PARAM, name),
                DeclaredSize::Unknown => {}
            }
            list.message(shape::DIM, one.finish());
        }
        message.message(tensor_type::SHAPE, list.finish());
    }
    message.finish()
}
