//! Clip. Its bounds are attributes before opset 11.

use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Variadic, compose};

/// The operands are the data, the minimum and the maximum. If the bounds cross, the maximum wins.
#[derive(Clone, Copy, Debug)]
pub struct Clip;

impl Clip {
    fn as_extremes(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (mut y, dtype) = (inputs[0], b.fact(inputs[0]).known_dtype()?);
        for (index, extreme, sign) in [(1, Variadic::MAX, -1.0), (2, Variadic::MIN, 1.0)] {
            let bound = match (b.cast_like(inputs.get(index), y)?, walk::finite_limit(dtype)) {
                (Some(bound), _) => compose::single(b, bound)?,
                (None, Some(limit)) => b.scalar(sign * limit, y)?,
                (None, None) => continue,
            };
            y = b.add(extreme, [y, bound])?;
        }
        Ok(vec![y])
    }
}

impl Operator for Clip {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "Min(Max(x, min), max)", build: Self::as_extremes }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        node.set_operand(1, node.float("min").map(Tensor::scalar));
        node.set_operand(2, node.float("max").map(Tensor::scalar));
        Ok(Clip)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if b.opset() < 11 {
            let (min, max) = (b.float_attribute(inputs.get(1))?, b.float_attribute(inputs.get(2))?);
            // These opsets do not say what crossed bounds mean, and ONNX Runtime refuses them.
            let min = min.map(|min| max.map_or(min, |max| min.min(max)));
            return b.node("Clip", [inputs[0]]).set_some("min", min).set_some("max", max).finish();
        }
        let (min, max) =
            (b.cast_like(inputs.get(1), inputs[0])?, b.cast_like(inputs.get(2), inputs[0])?);
        b.node("Clip", Operands(vec![Some(inputs[0]), min, max])).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 1..3)?;
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let mut y = inputs[0].clone();
        for (index, function, sign) in [(1, Arithmetic::Max, -1.0), (2, Arithmetic::Min, 1.0)] {
            // A bound that is left out is the type's finite limit, so infinities are clipped too.
            let limit = walk::finite_limit(y.dtype()).map(|limit| Tensor::scalar(sign * limit));
            if let Some(bound) = inputs.get(index).or(limit.as_ref()) {
                y = function.apply(&y, &bound.cast(y.dtype())?.reshape(&[])?, y.shape())?;
            }
        }
        Ok(vec![y])
    }
}
