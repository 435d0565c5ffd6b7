//! Types as a file declares them. They may be wrong or stale; only the model's inputs are trusted.

use onnxsmith_tensor::DType;

use crate::Extra;

/// What a file says about a named value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotation {
    pub declared: Option<Type>,
    pub extra: Extra,
}

impl Annotation {
    pub fn tensor_type(&self) -> Option<&TensorType> {
        match &self.declared.as_ref()?.kind {
            TypeKind::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// Declares a tensor type, and keeps the doc string and metadata.
    pub fn declare(&mut self, tensor: TensorType) {
        self.declared.get_or_insert_default().kind = TypeKind::Tensor(tensor);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Type {
    pub kind: TypeKind,
    pub extra: Extra,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum TypeKind {
    Tensor(TensorType),
    SparseTensor(TensorType),
    Sequence(Box<Type>),
    Optional(Box<Type>),
    Map {
        key: i32,
        value: Box<Type>,
    },
    /// Absent, or of a kind that stays in [`Type::extra`].
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TensorType {
    /// The element type's number, which may be unknown to us.
    pub element: Option<i32>,
    pub shape: Option<Vec<DeclaredDim>>,
    pub extra: Extra,
}

impl TensorType {
    pub fn dtype(&self) -> Option<DType> {
        DType::from_code(self.element?.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeclaredDim {
    pub size: DeclaredSize,
    pub extra: Extra,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DeclaredSize {
    /// Some exporters write -1 for a dynamic axis.
    Fixed(i64),
    Named(String),
    #[default]
    Unknown,
}

impl From<DeclaredSize> for DeclaredDim {
    fn from(size: DeclaredSize) -> DeclaredDim {
        DeclaredDim { size, extra: Extra::default() }
    }
}
