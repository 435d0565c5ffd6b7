//! Dropout, which is an identity unless it trains.
//!
//! Before opset 7 it trains unless `is_test` is set, from 7 to 11 never, and from 12 if an operand
//! says so. The mask has the data's type before opset 10.

use crate::operators::prelude::*;
use crate::operators::{Binary, Expand, Random, Shape, Unary, compose};

/// The operands are the data and, optionally, the ratio and whether it trains.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    pub seed: Option<i64>,
    pub has_mask: bool,
    pub mask_is_bool: bool,
    /// The operand that can make it train is present.
    may_train: bool,
}

const DEFAULT_RATIO: f32 = 0.5;

fn keeps_all(inputs: &Operands<&Fact>) -> bool {
    let is_zero = |fact: &&Fact| fact.scalar() == Some(0.0);
    inputs.get(2).is_none_or(is_zero) || inputs.get(1).is_some_and(is_zero)
}

impl Dropout {
    fn with_mask(&self, b: &mut Builder, y: ValueId, mask: ValueId) -> Result<Vec<ValueId>> {
        Ok(vec![y, if self.mask_is_bool { mask } else { b.cast(mask, b.fact(y).known_dtype()?)? }])
    }

    fn keeping_all(&self, b: &mut Builder, x: ValueId) -> Result<Vec<ValueId>> {
        if !self.has_mask {
            return Ok(vec![x]);
        }
        let operands = [b.constant(Tensor::scalar(true)), Shape::of(b, x)?];
        let mask = b.add(Expand, operands)?;
        self.with_mask(b, x, mask)
    }

    fn spelled_out(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let x = inputs[0];
        if keeps_all(&b.facts(inputs)) {
            return self.keeping_all(b, x);
        }
        let ratio =
            inputs.get(1).copied().unwrap_or_else(|| b.constant(Tensor::scalar(DEFAULT_RATIO)));
        let factors = [b.cast(ratio, DType::F64)?, b.cast(inputs[2], DType::F64)?];
        let ratio = b.add(Binary::MUL, factors)?;
        let ratio = compose::single(b, ratio)?;
        let chances = b.add(Random::chances(self.seed.map(|seed| seed as f32)), [x])?;
        let is_dropped = b.add(Binary::LESS, [chances, ratio])?;
        let (mask, one) = (b.add(Unary::Not, [is_dropped])?, b.scalar(1, ratio)?);
        let (kept, share) = (b.cast(mask, DType::F64)?, b.add(Binary::SUB, [one, ratio])?);
        let scales = b.add(Binary::DIV, [kept, share])?;
        let scales = b.cast(scales, b.fact(x).known_dtype()?)?;
        let y = b.add(Binary::MUL, [x, scales])?;
        if self.has_mask { self.with_mask(b, y, mask) } else { Ok(vec![y]) }
    }
}

impl Operator for Dropout {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "Dropout's formula", build: Self::spelled_out }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        node.set_operand(1, node.float("ratio").map(Tensor::scalar));
        let trains = node.opset < 7 && !node.flag("is_test").unwrap_or(false);
        node.set_operand(2, trains.then(|| Tensor::scalar(true)));
        Ok(Dropout {
            seed: node.int("seed"),
            has_mask: node.output_count() > 1,
            mask_is_bool: node.opset >= 10,
            may_train: node.operands.get(2).is_some(),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if b.opset() >= 12 {
            let outputs = b
                .node("Dropout", inputs)
                .set_some("seed", self.seed)
                .outputs(1 + usize::from(self.has_mask))
                .finish()?;
            return if self.has_mask {
                self.with_mask(b, outputs[0], outputs[1])
            } else {
                Ok(outputs)
            };
        }
        if !keeps_all(&b.facts(inputs)) {
            b.require_opset(12, "a Dropout that may train")?;
        }
        // These opsets do not say what the mask holds, and runtimes differ.
        if self.has_mask {
            return self.keeping_all(b, inputs[0]);
        }
        let ratio = b.float_attribute(inputs.get(1)).unwrap_or(None);
        b.node("Dropout", [inputs[0]]).set_some("ratio", ratio).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 1..3)?;
        let number = |index: usize| inputs.get(index).and_then(|fact| fact.scalar());
        if let (Some(ratio), Some(1.0)) = (number(1), number(2))
            && !(0.0..1.0).contains(&ratio)
        {
            return Err(fault!(
                Operands,
                "the ratio must be at least 0 and less than 1, not {ratio}"
            ));
        }
        let x = inputs[0];
        let mask =
            if self.mask_is_bool { Fact::new(DType::Bool, x.shape.clone()) } else { x.alike() };
        Ok(std::iter::once(x.alike()).chain(self.has_mask.then_some(mask)).collect())
    }

    fn folds(&self) -> bool {
        !self.may_train
    }
}
