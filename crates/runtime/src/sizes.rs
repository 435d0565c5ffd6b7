//! Arithmetic on shapes, which the interpreter need not repeat while its operands stay the same.

use onnxsmith_tensor::DType;

use crate::plan::Step;
use crate::view::View;

/// Enough for the pads of any usual rank.
const MOST_SIZES: usize = 16;

/// What a step has last computed from a few integers.
pub(crate) struct ComputedSizes {
    inputs: Vec<View>,
    pub(crate) outputs: Vec<View>,
}

impl ComputedSizes {
    /// `None` unless the step, which has just run, takes and gives sizes and depends on nothing else.
    pub(crate) fn of(step: &Step, values: &[Option<View>]) -> Option<ComputedSizes> {
        let [member] = &step.members[..] else { return None };
        let operator = &member.call.operator;
        (operator.may_fold() && !operator.is_on_data()).then_some(())?;
        let sizes = |index: usize| {
            let holds_sizes = |view: &&View| {
                matches!(view.storage.dtype(), DType::I64 | DType::I32 | DType::Bool)
                    && view.len() <= MOST_SIZES
            };
            values[index].as_ref().filter(holds_sizes).map(View::snapshot)
        };
        Some(ComputedSizes {
            outputs: member.outputs.iter().map(|&it| sizes(it?.index())).collect::<Option<_>>()?,
            inputs: step.inputs.iter().map(|it| sizes(it.index())).collect::<Option<_>>()?,
        })
    }

    pub(crate) fn holds_for(&self, step: &Step, values: &[Option<View>]) -> bool {
        step.inputs.iter().zip(&self.inputs).all(|(value, before)| {
            values[value.index()].as_ref().is_some_and(|now| now.is_same_tensor(before))
        })
    }
}
