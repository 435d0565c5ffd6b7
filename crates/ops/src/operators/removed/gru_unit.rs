//! GRUUnit. ONNX never gave its formula, so this is that of Caffe2, from which it came.

use crate::formula::{Term, Terms, formula};
use crate::operators::Unary;
use crate::operators::prelude::*;

/// The operands are the state `[1, batch, size]`, the reset, update and output gates side by side, the
/// sequences' lengths, and the step. The reset gate has been applied already.
#[derive(Clone, Copy, Debug)]
pub struct GruUnit {
    /// The state of a sequence that has ended is 0, and not its last one.
    pub drop_states: bool,
}

impl GruUnit {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let state = inputs[0];
        let gates = inputs[1].reshape_to(&[0, 0, 3, -1]);
        let (update, candidate) =
            (gates.at(2, 1).map(Unary::Sigmoid), gates.at(2, 2).map(Unary::Tanh));
        let next = state * update + candidate * (1.0 - update);
        let goes_on = inputs[3].reshape_to(&[1]).less(inputs[2].reshape_to(&[-1, 1]));
        let ended = if self.drop_states { state.number(0) } else { state };
        Ok(vec![ended.unless(goes_on, next)])
    }
}

impl Operator for GruUnit {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("the gates of one GRU step", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(GruUnit { drop_states: node.flag("drop_states").unwrap_or(false) })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (state, gates) = (dims_of_rank(inputs, 0, 3)?, dims_of_rank(inputs, 1, 3)?);
        check_size(1, "the gates' first axis", &gates[0], &state[0])?;
        check_size(1, "the gates' batch", &gates[1], &state[1])?;
        check_size(1, "the gates' last axis", &gates[2], &(&state[2] * 3))?;
        if let Ok(lengths) = inputs[2].dims() {
            check_size(2, "the list of lengths", &Dim::product(lengths), &state[1])?;
        }
        check_single(inputs, 3..4)?;
        Ok(vec![inputs[0].reshaped(state)])
    }
}
