//! NonZero, whose output has a column for each element that is not zero.

use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct NonZero;

impl Operator for NonZero {
    fn read(_: &mut Reader) -> Result<Self> {
        Ok(NonZero)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("NonZero", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let rank = inputs[0].rank().map_or_else(|_| Dim::unknown(), Dim::from);
        Ok(vec![Fact::new(DType::I64, vec![rank, Dim::unknown()])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let found: Vec<usize> = are_set(x)?
            .into_iter()
            .enumerate()
            .filter_map(|(offset, set)| set.then_some(offset))
            .collect();
        let rows = walk::strides(x.shape()).into_iter().zip(x.shape());
        let coordinates = rows.flat_map(|(stride, size)| {
            found.iter().map(move |offset| (offset / stride as usize % size) as i64)
        });
        Ok(vec![Tensor::new(&[x.rank(), found.len()], coordinates.collect())?])
    }
}

fn are_set(x: &Tensor) -> Result<Vec<bool>> {
    let part = match x.dtype() {
        DType::Complex64 => DType::F32,
        DType::Complex128 => DType::F64,
        _ => return Ok(x.to_vec()?),
    };
    let parts = x.reinterpret(part, &[x.len(), 2])?.to_vec::<bool>()?;
    Ok(parts.chunks_exact(2).map(|pair| pair[0] || pair[1]).collect())
}
