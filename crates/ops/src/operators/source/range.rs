//! Range. Opset 27 adds half precision, with `stash_type` for the type in which it is computed.

use crate::operators::prelude::*;
use crate::operators::{Binary, Expand, NonZero, Unary, Variadic, compose};

/// The operands are the start, the limit and the step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Range {
    pub stash: Option<DType>,
}

fn count(inputs: &Operands<&Fact>) -> Result<Dim> {
    if inputs[2].scalar() == Some(0.0) {
        return Err(fault!(Operands, "the step of a Range cannot be 0").at_input(2, ""));
    }
    if inputs[0].known_dtype()?.is_float() {
        let [Some(start), Some(limit), Some(step)] = [0, 1, 2].map(|index| inputs[index].scalar())
        else {
            return Ok(Dim::unknown());
        };
        return Ok(Dim::from(((limit - start) / step).ceil().max(0.0) as i64));
    }
    let (start, limit) = (&inputs[0].sizes()?[0], &inputs[1].sizes()?[0]);
    let Some(step) = inputs[2].sizes()?[0].number() else { return Ok(Dim::unknown()) };
    let (low, high) = if step > 0 { (start, limit) } else { (limit, start) };
    Ok(match low.number().zip(high.number()) {
        // The span may not fit 64 bits although the count does.
        Some((low, high)) => {
            i64::try_from(high.max(low).abs_diff(low).div_ceil(step.unsigned_abs()))
                .unwrap_or(i64::MAX)
                .into()
        }
        None => (high - low).ceil_div(step.saturating_abs()).at_least(&Dim::ZERO).into_size(),
    })
}

impl Range {
    /// NonZero finds every position in a list of ones.
    fn by_counting_ones(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let dtype = b.fact(inputs[0]).known_dtype()?;
        let wide = if dtype.is_float() { DType::F64 } else { DType::I64 };
        let mut operand = |index: usize| {
            let value = compose::single(b, inputs[index])?;
            b.cast(value, wide)
        };
        let [start, limit, step] = [operand(0)?, operand(1)?, operand(2)?];
        let starts_at_zero = b.fact(start).scalar() == Some(0.0);
        let has_unit_step = b.fact(step).scalar() == Some(1.0);
        let span = if starts_at_zero { limit } else { b.add(Binary::SUB, [limit, start])? };
        let mut count = b.cast(span, DType::F64)?;
        if dtype.is_float() || !has_unit_step {
            let step = b.cast(step, DType::F64)?;
            let steps = b.add(Binary::DIV, [count, step])?;
            count = b.add(Unary::Ceil, [steps])?;
        }
        let zero = b.scalar(0, count)?;
        let count = b.add(Variadic::MAX, [count, zero])?;
        let count = b.cast(count, DType::I64)?;
        let (one, shape) = (b.constant(Tensor::scalar(true)), b.append_axes(count, 1)?);
        let ones = b.add(Expand, [one, shape])?;
        let found = b.add(NonZero, [ones])?;
        let positions = compose::squeeze(b, found, 0)?;
        let positions = b.cast(positions, wide)?;
        let offsets =
            if has_unit_step { positions } else { b.add(Binary::MUL, [positions, step])? };
        let values = if starts_at_zero { offsets } else { b.add(Binary::ADD, [offsets, start])? };
        Ok(vec![b.cast(values, dtype)?])
    }
}

impl Operator for Range {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "the positions in a list of ones", build: Self::by_counting_ones }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Range { stash: node.dtype("stash_type")?.filter(|&stash| stash != DType::F32) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Range", inputs).set_some("stash_type", self.stash).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 0..3)?;
        let count = count(inputs)
            .or_else(|fault| if fault.is_invalid() { Err(fault) } else { Ok(Dim::unknown()) })?;
        Ok(vec![inputs[0].reshaped(vec![count])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (count, dtype) = (job.shape(0)?[0], inputs[0].dtype());
        let wide = if dtype.is_float() {
            let (start, step) = (inputs[0].to_vec::<f64>()?[0], inputs[2].to_vec::<f64>()?[0]);
            Tensor::vector((0..count).map(|i| start + i as f64 * step).collect())
        } else {
            let (start, step) = (inputs[0].to_vec::<i64>()?[0], inputs[2].to_vec::<i64>()?[0]);
            Tensor::vector(
                (0..count as i64).map(|i| start.wrapping_add(i.wrapping_mul(step))).collect(),
            )
        };
        Ok(vec![wide.cast(dtype)?])
    }
}
