//! What is known about one value without running the model.

use std::fmt;
use std::sync::Arc;

use onnxsmith_graph::{DeclaredSize, TensorType};
use onnxsmith_tensor::{DType, Tensor};

use crate::{Container, Dim, Fault, FaultKind, Result, ensure, fault, show_shape};

/// Integer tensors up to this many elements are followed symbolically: shapes, pads and the like.
pub(crate) const MOST_SIZES: usize = 64;

/// A Gather can double the rank, so without a limit a few dozen nodes would fill the memory.
pub(crate) const MOST_AXES: usize = 64;

/// Inference reads no constant with more elements than this, so it never touches the weights.
pub(crate) const MOST_READ: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fact {
    pub dtype: Option<DType>,
    pub shape: Option<Vec<Dim>>,
    pub contents: Contents,
    pub(crate) range: Option<Interval>,
    /// Set for a value that is known not to be a tensor. The other fields are then empty.
    pub container: Option<Arc<Container>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Contents {
    #[default]
    Unknown,
    Constant(Tensor),
    /// The elements of a small integer tensor, of which at least one is not a number.
    Sizes(Vec<Dim>),
}

/// Bounds on the elements that are not NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub min: f64,
    pub max: f64,
}

impl Interval {
    pub fn of(tensor: &Tensor) -> Option<Interval> {
        let elements = tensor.to_vec::<f64>().ok()?.into_iter().filter(|x| !x.is_nan());
        elements.map(|x| Interval { min: x, max: x }).reduce(Interval::union)
    }

    pub(crate) fn union(self, other: Interval) -> Interval {
        Interval { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// Whether an integer type holds the whole interval.
    pub fn fits(self, dtype: DType) -> bool {
        dtype
            .integer_range()
            .is_some_and(|(min, max)| min as f64 <= self.min && self.max < (max + 1) as f64)
    }
}

fn undecided(what: &str) -> Fault {
    Fault::new(FaultKind::Undecided, format!("it needs {what}"))
}

impl Fact {
    pub fn new(dtype: impl Into<Option<DType>>, shape: impl Into<Option<Vec<Dim>>>) -> Fact {
        Fact { dtype: dtype.into(), shape: shape.into(), ..Fact::default() }
    }

    pub fn constant(tensor: Tensor) -> Fact {
        let shape: Vec<Dim> = tensor.shape().iter().map(|&size| size.into()).collect();
        Fact {
            dtype: Some(tensor.dtype()),
            shape: Some(shape),
            contents: Contents::Constant(tensor),
            ..Fact::default()
        }
    }

    /// What a declared type promises. Axes of one name are taken to have one size.
    pub fn declared(declared: &TensorType) -> Fact {
        let dim = |size: &DeclaredSize| match size {
            DeclaredSize::Fixed(size @ 0..) => Dim::from(*size),
            DeclaredSize::Named(name)
                if !matches!(name.as_str(), "" | "?" | "*" | "-1" | "None") =>
            {
                Dim::symbol(name)
            }
            _ => Dim::unknown(),
        };
        let shape =
            declared.shape.as_ref().map(|shape| shape.iter().map(|axis| dim(&axis.size)).collect());
        Fact::new(declared.dtype(), shape)
    }

    /// The same element type in another shape.
    pub fn reshaped(&self, shape: Vec<Dim>) -> Fact {
        Fact::new(self.dtype, shape)
    }

    /// The same element type and shape, with other contents.
    pub fn alike(&self) -> Fact {
        let container = match self.container.as_deref() {
            Some(Container::Sequence { element, items: Some(items) }) => {
                let items = Some(items.iter().map(Fact::alike).collect());
                Some(Arc::new(Container::Sequence { element: element.clone(), items }))
            }
            Some(Container::Optional(element)) => {
                Some(Arc::new(Container::Optional(element.alike())))
            }
            _ => self.container.clone(),
        };
        Fact { container, ..Fact::new(self.dtype, self.shape.clone()) }
    }

    /// What holds for a value that is either of two.
    pub fn join(&self, other: &Fact) -> Fact {
        match (self.container.as_deref(), other.container.as_deref()) {
            (Some(Container::Optional(_)), _) | (_, Some(Container::Optional(_))) => {
                return Container::Optional(self.present().join(other.present())).into();
            }
            (Some(a), Some(b)) => return a.join(b),
            _ => {}
        }
        let size = |(a, b): (&Dim, &Dim)| if a == b { a.clone() } else { Dim::unknown() };
        let shapes =
            self.shape.as_ref().zip(other.shape.as_ref()).filter(|(a, b)| a.len() == b.len());
        let shape = shapes.map(|(a, b)| a.iter().zip(b).map(size).collect());
        // Valid alternatives have one element type, so either says it.
        let mut joined = Fact::new(self.dtype.or(other.dtype), shape);
        if self.fixed_len().is_some_and(|len| len <= MOST_READ) && self.contents == other.contents {
            joined.contents = self.contents.clone();
        }
        joined
    }

    /// Records the elements of a small int32 or int64 tensor whose shape is fixed.
    pub(crate) fn with_sizes(mut self, sizes: Vec<Dim>) -> Fact {
        let (Some(dtype @ (DType::I32 | DType::I64)), Some(shape)) =
            (self.dtype, self.fixed_shape())
        else {
            return self;
        };
        if dtype == DType::I32
            && sizes.iter().filter_map(Dim::number).any(|number| i32::try_from(number).is_err())
        {
            return self;
        }
        self.contents = match sizes.iter().map(Dim::number).collect::<Option<Vec<i64>>>() {
            Some(numbers) => Tensor::new(&shape, numbers)
                .and_then(|tensor| tensor.cast(dtype))
                .map_or(Contents::Unknown, Contents::Constant),
            None => Contents::Sizes(sizes),
        };
        self
    }

    pub(crate) fn with_range(self, range: impl Into<Option<Interval>>) -> Fact {
        Fact { range: range.into(), ..self }
    }

    pub fn known_dtype(&self) -> Result<DType> {
        self.dtype.ok_or_else(|| undecided("an operand's element type, which is not known"))
    }

    pub fn dims(&self) -> Result<&[Dim]> {
        self.shape.as_deref().ok_or_else(|| undecided("an operand's rank, which is not known"))
    }

    pub fn rank(&self) -> Result<usize> {
        Ok(self.dims()?.len())
    }

    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.as_ref()?.iter().map(Dim::size).collect()
    }

    /// The number of elements, if it is a number.
    pub fn fixed_len(&self) -> Option<usize> {
        Dim::product(self.shape.as_ref()?).size()
    }

    pub fn tensor(&self) -> Option<&Tensor> {
        match &self.contents {
            Contents::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub fn ints(&self) -> Result<Vec<i64>> {
        if self.fixed_len() == Some(0) {
            return Ok(Vec::new());
        }
        Ok(self
            .tensor()
            .ok_or_else(|| undecided("a constant for an operand that is computed"))?
            .to_vec()?)
    }

    /// The value of a constant that has one element.
    pub fn scalar(&self) -> Option<f64> {
        self.tensor().filter(|tensor| tensor.len() == 1)?.to_vec().ok()?.pop()
    }

    /// The elements of a list of integers, each unknown if need be.
    pub fn sizes(&self) -> Result<Vec<Dim>> {
        ensure!(self.dtype.is_none_or(DType::is_integer), Undecided, "it needs integers");
        match (&self.contents, self.fixed_len()) {
            (Contents::Sizes(sizes), _) => Ok(sizes.clone()),
            (Contents::Constant(_), _) => Ok(self.ints()?.into_iter().map(Dim::from).collect()),
            (_, Some(len @ ..=MOST_SIZES)) => {
                Ok((0..len).map(|_| Dim::unknown_integer()).collect())
            }
            _ => Err(undecided("the length of a list, which is not known")),
        }
    }

    /// Like `sizes`, for a list that ought to have `len` elements even if nothing is known of it.
    pub(crate) fn sizes_or_unknown(&self, len: usize) -> Vec<Dim> {
        self.sizes().unwrap_or_else(|_| (0..len).map(|_| Dim::unknown()).collect())
    }

    pub fn range(&self) -> Option<Interval> {
        match self.tensor() {
            Some(tensor) if tensor.len() <= MOST_READ => Interval::of(tensor),
            _ if self.dtype == Some(DType::Bool) => Some(Interval { min: 0.0, max: 1.0 }),
            _ => self.range,
        }
    }

    /// An axis of this value, counted from the front.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        normalize_axis(axis, self.rank()?)
    }

    /// Whether the two cannot describe one value.
    pub fn contradicts(&self, other: &Fact) -> bool {
        match (self.container.as_deref(), other.container.as_deref()) {
            (Some(a), Some(b)) => return a.contradicts(b),
            (Some(_), None) => return other.dtype.is_some(),
            (None, Some(_)) => return self.dtype.is_some(),
            (None, None) => {}
        }
        self.dtype.zip(other.dtype).is_some_and(|(a, b)| a != b)
            || self
                .shape
                .as_ref()
                .zip(other.shape.as_ref())
                .is_some_and(|(a, b)| shapes_differ(a, b))
    }
}

pub(crate) fn shapes_differ(a: &[Dim], b: &[Dim]) -> bool {
    a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.differs(b))
}

pub(crate) fn normalize_axis(axis: i64, rank: usize) -> Result<usize> {
    let from_front = if axis < 0 { axis + rank as i64 } else { axis };
    let valid = usize::try_from(from_front).ok().filter(|&axis| axis < rank);
    valid.ok_or_else(|| fault!(Operands, "axis {axis} does not exist in a tensor of rank {rank}"))
}

/// For each axis of a tensor, whether the list names it.
pub(crate) fn chosen_axes(axes: &[i64], rank: usize) -> Result<Vec<bool>> {
    let mut chosen = vec![false; rank];
    for &axis in axes {
        chosen[normalize_axis(axis, rank)?] = true;
    }
    Ok(chosen)
}

/// As in ONNX's textual syntax: `float[batch,3]`, `float` for a scalar, `float[]` for any rank.
impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(container) = &self.container {
            return container.fmt(f);
        }
        f.write_str(self.dtype.map_or("?", DType::name))?;
        match self.shape.as_deref() {
            Some([]) => Ok(()),
            shape => f.write_str(&show_shape(shape.unwrap_or_default())),
        }
    }
}
