//! Why a node cannot be read, inferred, evaluated or written.

use std::fmt;

use onnxsmith_tensor::TensorError;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// The parts of the node that are to blame, and what to say under each.
    pub labels: Vec<(Place, String)>,
    /// For an operator that could not be written: each of its expansions, and why that failed too.
    pub attempts: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The standard has no such operator at the node's opset.
    UnknownOperator,
    /// The inputs, outputs or attributes are not those of the operator.
    Form,
    Type,
    /// The operands' shapes or values do not fit the operator or each other.
    Operands,
    /// The node may be valid, but onnxsmith, the opset or the toolchain cannot do what is asked.
    Unsupported,
    /// A result would pass the limit on the size of a tensor.
    TooLarge,
    /// The Facts are too weak to say. Inference stops quietly at this.
    Undecided,
}

/// A part of a node.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Operator,
    Input(usize),
    Attribute(String),
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Fault {
        Fault { kind, message: message.into(), labels: Vec::new(), attempts: Vec::new() }
    }

    pub fn at_input(mut self, index: usize, label: impl Into<String>) -> Fault {
        self.labels.push((Place::Input(index), label.into()));
        self
    }

    pub(crate) fn at_attribute(mut self, name: &str, label: impl Into<String>) -> Fault {
        self.labels.push((Place::Attribute(name.to_owned()), label.into()));
        self
    }

    /// For the fault of an inner operator, whose labels would point at the wrong operands.
    pub(crate) fn unlabelled(self) -> Fault {
        Fault::new(self.kind, self.message)
    }

    /// The fault of an inner operator, whose operands stand at these positions in the node.
    pub(crate) fn relabelled(mut self, positions: &[usize]) -> Fault {
        for (place, _) in &mut self.labels {
            if let Place::Input(index) = place {
                *index = positions[*index];
            }
        }
        self
    }

    /// Whether the model is wrong, as opposed to beyond us.
    pub fn is_invalid(&self) -> bool {
        !matches!(self.kind, FaultKind::Unsupported | FaultKind::TooLarge | FaultKind::Undecided)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl From<TensorError> for Fault {
    fn from(error: TensorError) -> Fault {
        let kind = match error {
            TensorError::UnsupportedType(_) => FaultKind::Unsupported,
            TensorError::WrongType { .. } => FaultKind::Type,
            _ => FaultKind::Operands,
        };
        Fault::new(kind, error.to_string())
    }
}

/// A [`Fault`] of the named kind, with a formatted message.
#[macro_export]
macro_rules! fault {
    ($kind:ident, $($message:tt)*) => {
        $crate::Fault::new($crate::FaultKind::$kind, format!($($message)*))
    };
}

/// Returns a [`Fault`] of the named kind unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($fault:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::fault!($($fault)*));
        }
    };
}
