//! Between the types that a file declares and Facts.

use onnxsmith_graph::{Annotation, DeclaredSize, TensorType, Type, TypeKind};
use onnxsmith_ops::{Container, Fact};
use onnxsmith_tensor::DType;

pub(crate) fn fact_of(annotation: &Annotation) -> Fact {
    annotation.declared.as_ref().map(Fact::of_type).unwrap_or_default()
}

/// The declaration of what a Fact knows, if it knows the whole type.
pub(crate) fn type_of(fact: &Fact) -> Option<Type> {
    let kind = match fact.container.as_deref() {
        None => {
            let size = |dim: &onnxsmith_ops::Dim| {
                dim.number().map_or(DeclaredSize::Unknown, DeclaredSize::Fixed).into()
            };
            let shape = fact.shape.as_ref().map(|shape| shape.iter().map(size).collect());
            TypeKind::Tensor(TensorType {
                element: Some(fact.dtype?.code()),
                shape,
                ..TensorType::default()
            })
        }
        Some(Container::Sequence { element, .. }) => TypeKind::Sequence(type_of(element)?.into()),
        Some(Container::Optional(element)) => TypeKind::Optional(type_of(element)?.into()),
        Some(Container::Map { key, value }) => {
            TypeKind::Map { key: (*key)?.code(), value: type_of(&Fact::new(*value, None))?.into() }
        }
    };
    Some(Type { kind, ..Type::default() })
}

/// The numbers of the element types in a declaration. 0 stands for one that is left out.
pub(crate) fn element_codes(declared: &Type) -> Vec<i32> {
    match &declared.kind {
        TypeKind::Tensor(tensor) | TypeKind::SparseTensor(tensor) => {
            vec![tensor.element.unwrap_or(0)]
        }
        TypeKind::Sequence(inner) | TypeKind::Optional(inner) => element_codes(inner),
        TypeKind::Map { key, value } => [vec![*key], element_codes(value)].concat(),
        TypeKind::Other if declared.is_opaque() => Vec::new(),
        TypeKind::Other => vec![0],
    }
}

/// Whether the annotation states a type, down to its elements.
pub(crate) fn is_complete(annotation: &Annotation) -> bool {
    let is_known = |&code: &i32| DType::from_code(code.into()).is_some();
    annotation
        .declared
        .as_ref()
        .is_some_and(|declared| element_codes(declared).iter().all(is_known))
}

/// Whether the annotation names an element type that does not exist.
pub(crate) fn is_nonsense(annotation: &Annotation) -> bool {
    let mut codes = annotation.declared.iter().flat_map(element_codes);
    codes.any(|code| code != 0 && DType::from_code(code.into()).is_none())
}
