//! The attributes of a node.

use onnxsmith_tensor::{DType, Tensor};

use crate::proto::schema::attribute;
use crate::{BodyId, Extra, StoredTensor, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub name: String,
    pub value: AttributeValue,
    pub extra: Extra,
}

impl Attribute {
    pub fn new(name: &str, value: impl Into<AttributeValue>) -> Attribute {
        Attribute { name: name.to_owned(), value: value.into(), extra: Extra::default() }
    }

    /// Whether a reference to a caller's attribute is declared as `float` or `floats`.
    pub fn refers_to_floats(&self) -> bool {
        const FLOAT: i64 = 1;
        const FLOATS: i64 = 6;
        matches!(self.extra.int(attribute::KIND), Some(FLOAT | FLOATS))
    }

    /// Whether the file gives a value but no `type`, as ONNX's first version allowed.
    pub fn lacks_type(&self) -> bool {
        self.extra.was_absent(attribute::KIND)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AttributeValue {
    Float(f32),
    Int(i64),
    String(Vec<u8>),
    Tensor(Box<StoredTensor>),
    /// Only one that was read from a file can be written.
    SparseTensor(Box<StoredTensor>),
    Graph(BodyId),
    Type(Box<Type>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Strings(Vec<Vec<u8>>),
    Tensors(Vec<StoredTensor>),
    Graphs(Vec<BodyId>),
    Types(Vec<Type>),
    /// Inside a function: the caller's attribute of this name.
    Reference(String),
    /// A list of sparse tensors or a malformed value. It stays in [`Attribute::extra`].
    Other,
}

impl AttributeValue {
    /// The kind's name in ONNX's textual syntax, where the value decides it.
    pub fn kind(&self) -> Option<&'static str> {
        Some(match self {
            Self::Float(_) => "float",
            Self::Int(_) => "int",
            Self::String(_) => "string",
            Self::Tensor(_) => "tensor",
            Self::SparseTensor(_) => "sparse_tensor",
            Self::Graph(_) => "graph",
            Self::Type(_) => "type_proto",
            Self::Floats(_) => "floats",
            Self::Ints(_) => "ints",
            Self::Strings(_) => "strings",
            Self::Tensors(_) => "tensors",
            Self::Graphs(_) => "graphs",
            Self::Types(_) => "type_protos",
            Self::Reference(_) | Self::Other => return None,
        })
    }

    pub fn bodies(&self) -> &[BodyId] {
        match self {
            Self::Graph(body) => std::slice::from_ref(body),
            Self::Graphs(bodies) => bodies,
            _ => &[],
        }
    }

    pub fn tensors(&self) -> &[StoredTensor] {
        match self {
            Self::Tensor(tensor) | Self::SparseTensor(tensor) => std::slice::from_ref(tensor),
            Self::Tensors(tensors) => tensors,
            _ => &[],
        }
    }
}

macro_rules! conversions {
    ($($type:ty => |$x:ident| $value:expr;)*) => {$(
        impl From<$type> for AttributeValue {
            fn from($x: $type) -> AttributeValue {
                $value
            }
        }
    )*};
}

conversions! {
    f32 => |x| Self::Float(x);
    i64 => |x| Self::Int(x);
    DType => |x| Self::Int(x.code().into());
    bool => |x| Self::Int(x.into());
    &str => |x| Self::String(x.into());
    Vec<i64> => |x| Self::Ints(x);
    Tensor => |x| Self::Tensor(Box::new(StoredTensor::new(x)));
}
