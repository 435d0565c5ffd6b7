//! BitShift. Opset 28 adds signed types, and says what an amount outside the type's width gives.

use super::broadcast::common_shape;
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary, Unary, Where};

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

    fn as_guarded_unsigned_shift(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let dtype = b.fact(inputs[0]).known_dtype()?;
        let (width, (lowest, _)) =
            dtype.bits().zip(dtype.integer_range()).ok_or_else(|| walk::unsupported(dtype))?;
        let (signed, unsigned) =
            if width > 32 { (DType::I64, DType::U64) } else { (DType::I32, DType::U32) };
        let (mut amounts, mut kept) = (b.cast(inputs[1], unsigned)?, None);
        if !self.stays_within(b.fact(inputs[1])) {
            // A negative amount has become a huge one.
            let is_within = b.with_scalar(Binary::LESS, amounts, width as f64)?;
            let factor = b.cast(is_within, unsigned)?;
            (amounts, kept) = (b.add(Binary::MUL, [amounts, factor])?, Some(factor));
        }
        let shift = |b: &mut Builder, x: ValueId| {
            let x = b.cast(x, unsigned)?;
            let shifted = b.add(BitShift { any_amount: false, ..*self }, [x, amounts])?;
            kept.map_or(Ok(shifted), |kept| b.add(Binary::MUL, [shifted, kept]))
        };
        if self.left || lowest == 0 {
            let shifted = shift(b, inputs[0])?;
            return Ok(vec![b.cast(shifted, dtype)?]);
        }
        // Ones come in from the left of a negative number as zeros do into its complement.
        let x = b.cast(inputs[0], signed)?;
        let is_negative = b.with_scalar(Binary::LESS, x, 0)?;
        let flip = |b: &mut Builder, x: ValueId| {
            let complement = b.add(Unary::BitwiseNot, [x])?;
            b.add(Where, [is_negative, complement, x])
        };
        let flipped = flip(b, x)?;
        let shifted = shift(b, flipped)?;
        let shifted = b.cast(shifted, signed)?;
        let result = flip(b, shifted)?;
        Ok(vec![b.cast(result, dtype)?])
    }

    fn as_scaling(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (amounts, dtype) = (b.fact(inputs[1]), b.fact(inputs[0]).known_dtype()?);
        let is_unsigned = dtype.integer_range().is_some_and(|(lowest, _)| lowest == 0);
        let is_within = BitShift { any_amount: true, ..*self }.stays_within(amounts);
        let Some(amounts) = amounts.tensor().filter(|_| is_unsigned && is_within) else {
            return Err(fault!(Unsupported, "it needs an unsigned type and constant amounts"));
        };
        let powers = Arithmetic::ShiftLeft.apply(
            &Tensor::scalar(1).cast(dtype)?,
            amounts,
            amounts.shape(),
        )?;
        let powers = b.constant(powers);
        b.add_all(if self.left { Binary::MUL } else { Binary::DIV }, [inputs[0], powers])
    }
}

impl Operator for BitShift {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion {
                name: "an unsigned shift within the width",
                build: Self::as_guarded_unsigned_shift,
            },
            Expansion { name: "scaling by a power of two", build: Self::as_scaling },
        ]
    }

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
