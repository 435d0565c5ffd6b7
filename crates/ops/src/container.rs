//! What is known about a sequence, an optional or a map.

use std::fmt;
use std::sync::Arc;

use onnxsmith_graph::{DeclaredSize, TensorType, Type, TypeKind};
use onnxsmith_tensor::{DType, Datum};

use crate::{Dim, Fact};

/// The items of a longer sequence are not followed one by one.
pub(crate) const MOST_ITEMS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub enum Container {
    Sequence {
        /// What holds for every item. A size without a name may differ from item to item.
        element: Fact,
        /// Each item, if their number is known.
        items: Option<Vec<Fact>>,
    },
    Optional(Fact),
    Map {
        key: Option<DType>,
        value: Option<DType>,
    },
}

impl From<Container> for Fact {
    fn from(container: Container) -> Fact {
        Fact { container: Some(Arc::new(container)), ..Fact::default() }
    }
}

impl Fact {
    /// A sequence of unknown length.
    pub fn sequence(element: Fact) -> Fact {
        Container::Sequence { element: element.alike(), items: None }.into()
    }

    /// A sequence of these items. `empty` describes the element if there are none.
    pub(crate) fn sequence_of(items: Vec<Fact>, empty: Fact) -> Fact {
        let element = items.iter().map(Fact::alike).reduce(|a, b| a.join(&b)).unwrap_or(empty);
        let items = Some(items).filter(|items| items.len() <= MOST_ITEMS);
        Container::Sequence { element, items }.into()
    }

    /// What a declared type of any kind promises.
    pub fn of_type(declared: &Type) -> Fact {
        match &declared.kind {
            TypeKind::Tensor(tensor) | TypeKind::SparseTensor(tensor) => Fact::declared(tensor),
            TypeKind::Sequence(element) => Fact::sequence(Fact::of_type(element)),
            TypeKind::Optional(element) => Container::Optional(Fact::of_type(element)).into(),
            TypeKind::Map { key, value } => {
                let key = DType::from_code((*key).into());
                Container::Map { key, value: Fact::of_type(value).dtype }.into()
            }
            TypeKind::Other => Fact::default(),
        }
    }

    /// The type to declare, if the kind and the element type are known.
    pub fn to_type(&self, size: &mut dyn FnMut(&Dim) -> DeclaredSize) -> Option<Type> {
        let kind = match self.container.as_deref() {
            None => TypeKind::Tensor(TensorType {
                element: Some(self.dtype?.code()),
                shape: self
                    .shape
                    .as_ref()
                    .map(|shape| shape.iter().map(|dim| size(dim).into()).collect()),
                ..TensorType::default()
            }),
            Some(Container::Sequence { element, .. }) => {
                // Only a named size is the same for all items.
                let mut shared =
                    |dim: &Dim| if dim.is_named() { size(dim) } else { DeclaredSize::Unknown };
                TypeKind::Sequence(element.to_type(&mut shared)?.into())
            }
            Some(Container::Optional(element)) => TypeKind::Optional(element.to_type(size)?.into()),
            Some(&Container::Map { key, value }) => TypeKind::Map {
                key: key?.code(),
                value: Fact::new(value, None).to_type(size)?.into(),
            },
        };
        Some(Type { kind, ..Type::default() })
    }

    pub fn of_datum(datum: &Datum) -> Fact {
        match datum {
            Datum::Tensor(tensor) => Fact::constant(tensor.clone()),
            Datum::Sequence(items) => {
                Fact::sequence_of(items.iter().map(Fact::of_datum).collect(), Fact::default())
            }
            Datum::Map { keys, values } => {
                Container::Map { key: Some(keys.dtype()), value: Some(values.dtype()) }.into()
            }
            _ => Container::Optional(Fact::default()).into(),
        }
    }

    /// The same type, with nothing known of shapes or lengths.
    pub fn shapeless(&self) -> Fact {
        match self.container.as_deref() {
            None => Fact::new(self.dtype, None),
            Some(Container::Sequence { element, .. }) => Fact::sequence(element.shapeless()),
            Some(Container::Optional(element)) => Container::Optional(element.shapeless()).into(),
            Some(map) => map.clone().into(),
        }
    }

    /// The same, with nothing known of a sequence's single items.
    pub(crate) fn without_items(&self) -> Fact {
        match self.container.as_deref() {
            Some(Container::Sequence { element, .. }) => Fact::sequence(element.clone()),
            Some(Container::Optional(inner)) => Container::Optional(inner.without_items()).into(),
            _ => self.clone(),
        }
    }

    /// The element of an optional, or else the value itself.
    pub fn present(&self) -> &Fact {
        match self.container.as_deref() {
            Some(Container::Optional(element)) => element,
            _ => self,
        }
    }

    /// Any one item of a sequence.
    pub fn item(&self) -> Fact {
        let Some(Container::Sequence { element, .. }) = self.container.as_deref() else {
            return Fact::default();
        };
        let own = |dim: &Dim| if dim.is_named() { dim.clone() } else { Dim::unknown() };
        let shape = element.shape.as_ref().map(|shape| shape.iter().map(own).collect());
        Fact { shape, ..element.clone() }
    }

    /// The items of a sequence whose length is known.
    pub fn items(&self) -> Option<&[Fact]> {
        match self.container.as_deref()? {
            Container::Sequence { items, .. } => items.as_deref(),
            _ => None,
        }
    }

    /// The type without its shapes, as the table of signatures spells it, if all of it is known.
    pub fn type_name(&self) -> Option<String> {
        Some(match self.container.as_deref() {
            None => self.dtype?.name().to_owned(),
            Some(Container::Sequence { element, .. }) => format!("seq({})", element.type_name()?),
            Some(Container::Optional(element)) => format!("optional({})", element.type_name()?),
            Some(Container::Map { key, value }) => format!("map({};{})", (*key)?, (*value)?),
        })
    }
}

impl Container {
    /// What holds for both.
    pub(crate) fn join(&self, other: &Container) -> Fact {
        use Container::*;
        match (self, other) {
            (Sequence { element: a, items: these }, Sequence { element: b, items: those }) => {
                let element = match (these.as_deref(), those.as_deref()) {
                    (Some([]), _) => b.clone(),
                    (_, Some([])) => a.clone(),
                    _ => a.join(b),
                };
                let pairs = these.as_ref().zip(those.as_ref()).filter(|(a, b)| a.len() == b.len());
                let items = pairs.map(|(a, b)| a.iter().zip(b).map(|(a, b)| a.join(b)).collect());
                Sequence { element, items }.into()
            }
            (Optional(a), Optional(b)) => Optional(a.join(b)).into(),
            _ if self == other => self.clone().into(),
            _ => Fact::default(),
        }
    }

    pub(crate) fn contradicts(&self, other: &Container) -> bool {
        use Container::*;
        let differ = |a: &Option<DType>, b: &Option<DType>| a.zip(*b).is_some_and(|(a, b)| a != b);
        match (self, other) {
            (Sequence { element: a, items: these }, Sequence { element: b, items: those }) => {
                let mut pairs = (these.iter().flatten().map(|item| (item, b)))
                    .chain(those.iter().flatten().map(|item| (item, a)));
                a.contradicts(b) || pairs.any(|(item, element)| item.contradicts(element))
            }
            (Optional(a), Optional(b)) => a.contradicts(b),
            (Map { key: a, value: x }, Map { key: b, value: y }) => differ(a, b) || differ(x, y),
            _ => true,
        }
    }
}

/// As in ONNX's textual syntax.
impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |dtype: &Option<DType>| dtype.map_or("?", DType::name);
        match self {
            Container::Sequence { element, .. } => write!(f, "seq({element})"),
            Container::Optional(element) => write!(f, "optional({element})"),
            Container::Map { key, value } => write!(f, "map({}, {})", name(key), name(value)),
        }
    }
}
