//! A reduction over windows: what lies outside them becomes its neutral element.

use onnxsmith_graph::ValueId;
use onnxsmith_ops::operators::{Binary, Reduce, Reduction};
use onnxsmith_ops::{Dim, Result, ensure};
use onnxsmith_tensor::DType;

use super::Padded;
use super::masks::Along;

impl Padded<'_, '_> {
    pub(super) fn reduce(
        &mut self,
        mut reduce: Reduce,
        data: ValueId,
        is_reduced: &[bool],
    ) -> Result<ValueId> {
        let (mut x, dims) = (self.padded(data)?, self.dims(data)?);
        let (dtype, axes) =
            (self.b.fact(x).known_dtype()?, (0..dims.len()).filter(|&it| is_reduced[it]));
        if axes.clone().any(|axis| self.regions.window(&dims[axis]).is_some()) {
            let mask = self.joint_mask(dims, |axis| is_reduced[axis])?;
            let neutral = self.b.scalar(neutral(reduce.reduction, dtype), x)?;
            x = self.choose(mask, x, neutral)?;
            if reduce.reduction == Reduction::Mean {
                ensure!(dtype.is_float(), Unsupported, "it is a mean of integers");
                // Dividing first keeps the sum within range where a toolchain computes in float16.
                let count = self.element_count(dims, axes.clone())?;
                let (wide, count) = match dtype {
                    DType::F64 => (x, self.b.cast(count, dtype)?),
                    _ => (self.b.cast(x, DType::F32)?, count),
                };
                x = self.b.add(Binary::DIV, [wide, count])?;
                reduce.reduction = Reduction::Sum;
            }
        }
        let x = self.filled(x, dims, |axis| is_reduced[axis])?;
        let axes = self.b.ints(&axes.map(|axis| axis as i64).collect::<Vec<_>>());
        let y = self.b.add(reduce, [x, axes])?;
        self.b.cast(y, dtype)
    }

    fn element_count(
        &mut self,
        dims: &[Dim],
        axes: impl Iterator<Item = usize>,
    ) -> Result<ValueId> {
        let mut count = None;
        for axis in axes.filter(|&axis| dims[axis] != Dim::ONE) {
            let length = self.length(&dims[axis], Along { axis, rank: dims.len() })?;
            count = Some(count.map_or(Ok(length), |it| self.b.add(Binary::MUL, [it, length]))?);
        }
        Ok(count.expect("one of the axes has a window"))
    }
}

fn neutral(reduction: Reduction, dtype: DType) -> f64 {
    let (lowest, highest) = match dtype.integer_range() {
        _ if dtype == DType::Bool => (0.0, 1.0),
        Some((lowest, highest)) => (lowest as f64, highest as f64),
        None => (f64::NEG_INFINITY, f64::INFINITY),
    };
    match reduction {
        Reduction::Max | Reduction::LogSumExp => lowest,
        Reduction::Min => highest,
        Reduction::Prod => 1.0,
        _ => 0.0,
    }
}
