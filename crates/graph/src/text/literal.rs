//! Spells names, numbers, types and tensors, for a file or for a message.

use std::fmt::Debug;

use onnxsmith_tensor::{DType, Tensor, Text};

use super::starts_type;
use crate::name::{self, is_identifier, quote_string};
use crate::proto::elements::{entry_bits, typed_field};
use crate::proto::schema::{opaque, tensor, type_proto};
use crate::{AttributeValue, BodyId, DeclaredSize, TensorType, Type, TypeKind};

pub(super) type Result<T> = std::result::Result<T, String>;

const MOST_ITEMS: usize = 8;
const MOST_CHARS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// Complete, and read back as the same thing.
    File,
    /// Short, and safe to show in a terminal.
    Message,
}

pub(super) fn join(items: impl Iterator<Item = Result<String>>, separator: &str) -> Result<String> {
    let mut text = String::new();
    for (index, item) in items.enumerate() {
        text.extend([if index == 0 { "" } else { separator }, &item?]);
    }
    Ok(text)
}

/// The shortest digits that read back as the same number.
fn float<T: Debug + Copy + Into<f64>>(value: T, is_negative: bool) -> String {
    match value.into().is_nan() {
        true if is_negative => "-nan".into(),
        true => "nan".into(),
        false => format!("{value:?}"),
    }
}

fn single(value: f32) -> String {
    float(value, value.is_sign_negative())
}

impl Style {
    fn list(self, mut items: impl Iterator<Item = Result<String>>) -> Result<String> {
        let most = if self == Style::File { usize::MAX } else { MOST_ITEMS };
        let shown = join(items.by_ref().take(most), ", ")?;
        Ok(if items.next().is_some() { shown + ", …" } else { shown })
    }

    pub(super) fn string(self, bytes: &[u8]) -> Result<String> {
        if let (Style::File, Ok(text)) = (self, str::from_utf8(bytes)) {
            return Ok(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")));
        }
        let mut text = name::from_bytes(bytes);
        if let Some((end, _)) = text.char_indices().nth(MOST_CHARS) {
            text.replace_range(end.., "…");
        }
        match self {
            Style::File => Err(format!("{} is not UTF-8, as text must be", quote_string(&text))),
            Style::Message => Ok(quote_string(&text)),
        }
    }

    pub(super) fn name(self, name: &str) -> Result<String> {
        match self {
            Style::Message => Ok(name::quote_name(name)),
            Style::File if is_identifier(name) && !starts_type(name) => Ok(name.to_owned()),
            Style::File => self.string(&name::to_bytes(name)),
        }
    }

    fn dotted(self, name: &str) -> Result<String> {
        if name.split('.').all(is_identifier) { Ok(name.to_owned()) } else { self.name(name) }
    }

    pub(super) fn operator(self, node: &crate::Node) -> Result<String> {
        let mut text = self.name(&node.op_type)?;
        if !node.domain.is_empty() {
            text = format!("{}.{text}", self.dotted(&node.domain)?);
        }
        if !node.overload.is_empty() {
            text = format!("{text}:{}", self.name(&node.overload)?);
        }
        Ok(text)
    }

    /// Empty for a type that says nothing.
    pub(super) fn declared_type(self, declared: &Type) -> Result<String> {
        Ok(match &declared.kind {
            TypeKind::Tensor(tensor) => self.tensor_type(tensor)?,
            TypeKind::SparseTensor(tensor) => {
                format!("sparse_tensor({})", self.tensor_type(tensor)?)
            }
            TypeKind::Sequence(inner) => format!("seq({})", self.declared_type(inner)?),
            TypeKind::Optional(inner) => format!("optional({})", self.declared_type(inner)?),
            TypeKind::Map { key, value } => {
                format!("map({}, {})", element_name(*key)?, self.declared_type(value)?)
            }
            TypeKind::Other => match declared.extra.message(type_proto::OPAQUE) {
                Ok(Some(fields)) => {
                    let name = self.dotted(&fields.string(opaque::NAME))?;
                    match &*fields.string(opaque::DOMAIN) {
                        "" => format!("opaque({name})"),
                        domain => format!("opaque({}, {name})", self.dotted(domain)?),
                    }
                }
                _ if declared.extra.has(type_proto::SEQUENCE) => "seq()".into(),
                _ if declared.extra.has(type_proto::OPTIONAL) => "optional()".into(),
                _ if declared.extra.fields.is_empty() => String::new(),
                _ => return Err("the textual syntax cannot express its type".into()),
            },
        })
    }

    fn tensor_type(self, tensor: &TensorType) -> Result<String> {
        let element = element_name(tensor.element.unwrap_or(0))?;
        let sizes = tensor.shape.iter().flatten().map(|dim| match &dim.size {
            DeclaredSize::Fixed(size) => Ok(size.to_string()),
            DeclaredSize::Named(name) => self.name(name),
            DeclaredSize::Unknown => Ok("?".into()),
        });
        let is_scalar = tensor.shape.as_ref().is_some_and(Vec::is_empty);
        Ok(if is_scalar { element.into() } else { format!("{element}[{}]", join(sizes, ",")?) })
    }

    /// `float[2] {1.0, 2.0}`, with `label` before the elements.
    pub(super) fn tensor(self, tensor: &Tensor, label: &str) -> Result<String> {
        let sizes = join(tensor.shape().iter().map(|size| Ok(size.to_string())), ",")?;
        let shape = if sizes.is_empty() { sizes } else { format!("[{sizes}]") };
        Ok(format!("{}{shape} {label}{{{}}}", tensor.dtype(), self.elements(tensor)?))
    }

    fn elements(self, contents: &Tensor) -> Result<String> {
        let (dtype, bytes) = (contents.dtype(), contents.bytes().unwrap_or_default());
        let singles = bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x));
        let doubles = bytes.as_chunks().0.iter().map(|&x| f64::from_le_bytes(x));
        let halves = bytes.as_chunks().0.iter().map(|&x| u16::from_le_bytes(x));
        match (typed_field(dtype), dtype, self) {
            (tensor::FLOAT_DATA, ..) => self.list(singles.map(|x| Ok(single(x)))),
            (tensor::DOUBLE_DATA, ..) => {
                self.list(doubles.map(|x| Ok(float(x, x.is_sign_negative()))))
            }
            (tensor::STRING_DATA, ..) => {
                let strings = contents.as_slice::<Text>().unwrap_or_default();
                self.list(strings.iter().map(|text| self.string(text)))
            }
            // A file has the bits of these, which would mislead the reader of a message.
            (_, DType::F16, Style::Message) => {
                self.list(halves.map(|x| Ok(single(onnxsmith_tensor::f16::from_bits(x).into()))))
            }
            (_, DType::BF16, Style::Message) => {
                self.list(halves.map(|x| Ok(single(onnxsmith_tensor::bf16::from_bits(x).into()))))
            }
            _ => {
                let count = contents.len().min(bytes.len() * 8 / entry_bits(dtype));
                self.list(
                    (0..count).map(|index| Ok(integer_entry(bytes, dtype, index).to_string())),
                )
            }
        }
    }

    /// A value of any kind but `Other`. Subgraphs are spelled by `body`.
    pub(super) fn value(
        self,
        value: &AttributeValue,
        body: &dyn Fn(BodyId) -> Result<String>,
    ) -> Result<String> {
        use AttributeValue as Value;
        let tensor = |stored: &crate::StoredTensor| self.tensor(stored.tensor()?, "");
        let declared = |declared: &Type| match self.declared_type(declared)? {
            text if text.is_empty() => Err("the textual syntax has no empty type".to_owned()),
            text => Ok(text),
        };
        let items = match value {
            Value::Float(x) => return Ok(single(*x)),
            Value::Int(x) => return Ok(x.to_string()),
            Value::String(x) => return self.string(x),
            Value::Tensor(x) => return tensor(x),
            Value::Graph(x) => return body(*x),
            Value::Type(x) => return declared(x),
            Value::Reference(x) => return Ok(format!("@{}", self.name(x)?)),
            Value::SparseTensor(_) | Value::Other => {
                return Err("text cannot hold a sparse or malformed value".into());
            }
            Value::Floats(list) => self.list(list.iter().map(|&x| Ok(single(x)))),
            Value::Ints(list) => self.list(list.iter().map(|x| Ok(x.to_string()))),
            Value::Strings(list) => self.list(list.iter().map(|x| self.string(x))),
            Value::Tensors(list) => self.list(list.iter().map(tensor)),
            Value::Graphs(list) => self.list(list.iter().map(|&x| body(x))),
            Value::Types(list) => self.list(list.iter().map(declared)),
        };
        Ok(format!("[{}]", items?))
    }
}

fn element_name(code: i32) -> Result<&'static str> {
    match DType::from_code(code.into()) {
        Some(dtype) => Ok(dtype.name()),
        None if code == 0 => Ok("undefined"),
        None => Err(format!("element type {code} is unknown")),
    }
}

/// One entry of the integer field that would hold these packed elements.
fn integer_entry(bytes: &[u8], dtype: DType, index: usize) -> i128 {
    let bits = entry_bits(dtype);
    let (start, end) = (index * bits, (index + 1) * bits);
    let covering = bytes[start / 8..end.div_ceil(8)].iter().rev();
    let raw = covering.fold(0, |sum, &byte| sum << 8 | i128::from(byte)) >> (start % 8);
    match dtype {
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => raw << (128 - bits) >> (128 - bits),
        _ => raw & ((1 << bits) - 1),
    }
}
