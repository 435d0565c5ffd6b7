//! What a value of the graph is in Python, and how it is read as a tensor, a list or a number.

use onnxsmith_ops::{Fact, Result};
use onnxsmith_tensor::{DType, Tensor};

use super::literal::{self, list};
use super::script::{Kind, Script};
use super::weights::Stored;

/// A constant with more elements goes into the file of weights.
const MOST_SPELLED: usize = 8;
/// A list with more elements does not get a variable for each.
const MOST_UNPACKED: usize = 16;

#[derive(Clone)]
pub(super) enum Term {
    /// A variable that holds a tensor, a list for a sequence, or `None` for an empty optional.
    Code(String),
    /// A tensor of int64 whose elements are Python's integers, each a variable or a number.
    Sizes {
        items: Vec<String>,
        shape: Vec<usize>,
    },
    Constant(Tensor),
    /// A constant that has a name.
    Stored(Stored),
}

#[derive(Clone)]
pub(super) struct Value {
    pub(super) term: Term,
    pub(super) fact: Fact,
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Value {
        Value { fact: Fact::constant(tensor.clone()), term: Term::Constant(tensor) }
    }
}

impl Value {
    /// The elements, if training cannot change them.
    pub(super) fn constant(&self) -> Option<&Tensor> {
        match &self.term {
            Term::Constant(tensor) => Some(tensor),
            Term::Stored(stored) if !stored.is_parameter => Some(&stored.tensor),
            _ => None,
        }
    }

    /// The only element of a constant.
    pub(super) fn literal(&self) -> Option<String> {
        literal::elements(self.constant().filter(|tensor| tensor.len() == 1)?).ok()?.pop()
    }

    /// The elements, if reading them takes no statement.
    pub(super) fn ready_items(&self) -> Option<Vec<String>> {
        match &self.term {
            Term::Sizes { items, .. } => Some(items.clone()),
            _ => literal::elements(self.fact.tensor().filter(|it| it.len() <= 4 * MOST_UNPACKED)?)
                .ok(),
        }
    }
}

impl Script {
    /// A variable or an attribute.
    pub(super) fn tensor(&self, value: &Value) -> Result<String> {
        let constant = match (&value.term, value.constant()) {
            (Term::Code(code), _) => return Ok(code.clone()),
            (Term::Sizes { items, shape }, _) => return Ok(self.spelled(items, shape, "")),
            (_, Some(tensor)) if (1..=MOST_SPELLED).contains(&tensor.len()) => tensor,
            (Term::Stored(stored), _) => return self.weights.borrow_mut().named(stored),
            (Term::Constant(tensor), _) => return self.weights.borrow_mut().unnamed(tensor),
        };
        let typed = match constant.dtype() {
            DType::I64 | DType::Bool => String::new(),
            other => literal::typed(other)?,
        };
        Ok(self.spelled(&literal::elements(constant)?, constant.shape(), &typed))
    }

    fn spelled(&self, items: &[String], shape: &[usize], typed: &str) -> String {
        let data = if shape.is_empty() { items[0].clone() } else { list(items) };
        let reshape = if shape.len() > 1 {
            format!(".reshape({})", literal::joined(shape))
        } else {
            String::new()
        };
        self.set("x", format!("torch.tensor({data}{typed}, device=device){reshape}"))
    }

    /// A list of Python's numbers.
    pub(super) fn list(&self, value: &Value) -> Result<String> {
        if let Some(items) = value.ready_items() {
            return Ok(list(items));
        }
        let flat = if value.fact.rank() == Ok(1) { "" } else { ".flatten()" };
        Ok(self.share("sizes", format!("{}{flat}.tolist()", self.tensor(value)?)))
    }

    /// Each element as a number or a variable, if their count is known.
    pub(super) fn items(&self, value: &Value) -> Result<Option<Vec<String>>> {
        Ok(match (value.ready_items(), value.fact.fixed_len()) {
            (Some(items), _) => Some(items),
            (_, Some(0)) => Some(Vec::new()),
            (_, Some(1)) => Some(vec![self.number(value)?]),
            (_, Some(len @ ..=MOST_UNPACKED)) => {
                Some(self.set_all(Kind::Pure, "size", len, self.list(value)?))
            }
            _ => None,
        })
    }

    /// The only element, as a number or a variable.
    pub(super) fn number(&self, value: &Value) -> Result<String> {
        match value.ready_items().and_then(|mut items| items.pop()) {
            Some(item) => Ok(item),
            None => Ok(self.share("number", format!("{}.item()", self.tensor(value)?))),
        }
    }
}
