//! Range. Opset 27 adds half precision, with `stash_type` for the type in which it is computed.

use crate::operators::prelude::*;

/// The operands are the start, the limit and the step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Range {
    stash: Option<DType>,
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

impl Operator for Range {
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
