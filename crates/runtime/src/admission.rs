//! What a step's shape rules give for the tensors at hand. It holds for as long as those keep their
//! shapes, so a steady run applies no rule.

use std::any::Any;
use std::cell::OnceCell;

use onnxsmith_ambient::limits::TENSOR_BYTES;
use onnxsmith_graph::ValueId;
use onnxsmith_ops::{Dim, Fact, Operand, Operands};
use onnxsmith_tensor::{DType, element_count};

use crate::plan::{Member, Step};
use crate::view::{Axes, View};

pub(crate) struct Admission {
    /// All that the rules were shown of each of the step's inputs.
    shown: Vec<Option<Shown>>,
    /// For each member, unless a rule has refused.
    results: Vec<Vec<Outcome>>,
    /// What the kernel has worked out from the same.
    pub(crate) derived: OnceCell<Box<dyn Any + Send>>,
}

/// One output of a node.
pub(crate) struct Outcome {
    value: Option<ValueId>,
    pub(crate) fact: Fact,
    pub(crate) shape: Axes,
}

enum Shown {
    /// No rule of a step needs the elements of floats or bytes.
    Shape(DType, Axes),
    Elements(View),
}

impl Shown {
    fn of(view: &View) -> Shown {
        match view.storage.dtype() {
            dtype @ (DType::F32 | DType::U8 | DType::I8) => Shown::Shape(dtype, view.shape.clone()),
            _ => Shown::Elements(view.snapshot()),
        }
    }

    fn matches(&self, view: &View) -> bool {
        match self {
            Shown::Shape(dtype, shape) => *dtype == view.storage.dtype() && *shape == view.shape,
            Shown::Elements(shown) => shown.is_same_tensor(view),
        }
    }

    fn fact(&self) -> Option<Fact> {
        match self {
            Shown::Shape(dtype, shape) => {
                Some(Fact::new(*dtype, Vec::from_iter(shape.iter().map(|&size| Dim::from(size)))))
            }
            Shown::Elements(view) => view.as_tensor().map(Fact::constant),
        }
    }
}

impl Admission {
    /// Applies the nodes' own shape rules to the real shapes, since those that planning saw hold
    /// only while axes of one name have one size.
    pub(crate) fn new(step: &Step, values: &[Option<View>]) -> Admission {
        let shown = step.inputs.iter().map(|it| values[it.index()].as_ref().map(Shown::of));
        let mut admission =
            Admission { shown: shown.collect(), results: Vec::new(), derived: OnceCell::new() };
        for member in &step.members {
            let Some(outcomes) = admission.apply_rule(step, member) else { break };
            admission.results.push(outcomes);
        }
        admission
    }

    fn apply_rule(&self, step: &Step, member: &Member) -> Option<Vec<Outcome>> {
        let inputs = self.facts_of(step, &member.call.operands)?;
        let outputs = member.call.operator.output_facts(&inputs.map(|fact| fact)).ok()?;
        let outcome = |(index, fact): (usize, Fact)| {
            let shape = Axes::from_vec(fact.fixed_shape()?);
            let fits =
                (1..=TENSOR_BYTES.get() / size_of::<f32>()).contains(&element_count(&shape)?);
            let value = member.outputs.get(index).copied().flatten();
            fits.then_some(Outcome { value, fact, shape })
        };
        member.rank.is_none_or(|rank| inputs[0].rank() == Ok(rank)).then_some(())?;
        outputs.into_iter().enumerate().map(outcome).collect()
    }

    /// Whether the rules would be shown the same again.
    pub(crate) fn holds_for(&self, step: &Step, values: &[Option<View>]) -> bool {
        step.inputs.iter().zip(&self.shown).all(|(value, shown)| {
            match (shown, &values[value.index()]) {
                (Some(shown), Some(view)) => shown.matches(view),
                (shown, view) => shown.is_none() && view.is_none(),
            }
        })
    }

    /// If so, a kernel may rely on what the rules demand, on the ranks that planning saw, and on
    /// results that are neither empty nor too large.
    pub(crate) fn is_granted(&self, step: &Step) -> bool {
        self.results.len() == step.members.len()
    }

    /// Those of the matrix products and convolutions among the admitted nodes.
    pub(crate) fn multiply_adds(&self, step: &Step) -> usize {
        let count = |(member, outputs): (&Member, &Vec<Outcome>)| {
            let (inputs, output) = (self.facts_of(step, &member.call.operands)?, outputs.first()?);
            let operator = &member.call.operator;
            operator.count_multiply_adds(&inputs.map(|fact| fact), &output.fact).ok()?.size()
        };
        step.members.iter().zip(&self.results).filter_map(count).fold(0, usize::saturating_add)
    }

    /// The shapes of floats and bytes, and the elements of constants and of other types.
    pub(crate) fn facts_of(
        &self,
        step: &Step,
        operands: &Operands<Operand>,
    ) -> Option<Operands<Fact>> {
        let fact = |operand: &Operand| match operand {
            Operand::Constant(tensor) => Some(Fact::constant(tensor.clone())),
            Operand::Value(value) => {
                match step.inputs.binary_search_by_key(&value.index(), |it| it.index()) {
                    Ok(place) => self.shown[place].as_ref()?.fact(),
                    Err(_) => Some(self.outcome(*value)?.fact.clone()),
                }
            }
        };
        let optional = |operand: &Option<Operand>| {
            operand.as_ref().map_or(Some(None), |it| fact(it).map(Some))
        };
        operands.0.iter().map(optional).collect::<Option<_>>().map(Operands)
    }

    /// A value that one of the step's nodes gives.
    pub(crate) fn outcome(&self, value: ValueId) -> Option<&Outcome> {
        self.results.iter().flatten().rfind(|outcome| outcome.value == Some(value))
    }

    /// What the step must give.
    pub(crate) fn outputs(&self) -> &[Outcome] {
        self.results.last().map_or(&[], Vec::as_slice)
    }
}
