//! BitShift. Opset 28 adds signed types, and says what an amount outside the type's width gives.

use super::broadcast::common_shape;
use crate::operators::Arithmetic;
use crate::operators::prelude::*;

const DIRECTIONS: &[(&str, bool)] = &[("LEFT", true), ("RIGHT", false)];

/// The operands are the data and the amounts.
#[derive(Clone, Copy, Debug)]
pub struct BitShift {
    pub left: bool,
    /// Amounts outside the width of the type may occur, and shift every bit out.
    pub any_amount: bool,
}

impl BitShift {
    pub const LEFT: BitShift = BitShift { left: true, any_amount: false };
    pub const RIGHT: BitShift = BitShift { left: false, any_amount: false };

    /// Whether the amounts are known to stay within the width of the type.
    fn stays_within(&self, amounts: &Fact) -> bool {
        let known = amounts.range().zip(amounts.dtype.and_then(DType::bits));
        !self.any_amount
            || known.is_some_and(|(range, bits)| range.min >= 0.0 && range.max < bits as f64)
    }
}

impl Operator for BitShift {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(BitShift { left: node.choice("direction", DIRECTIONS)?, any_amount: node.opset >= 28 })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if !self.stays_within(b.fact(inputs[1])) {
            b.require_opset(28, "a shift by any amount")?;
        }
        b.node("BitShift", inputs).set("direction", word_for(self.left, DIRECTIONS)).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].reshaped(common_shape(inputs)?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let function = if self.left { Arithmetic::ShiftLeft } else { Arithmetic::ShiftRight };
        Ok(vec![function.apply(&inputs[0], &inputs[1], &job.shape(0)?)?])
    }
}
