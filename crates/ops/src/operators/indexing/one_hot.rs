//! OneHot. From opset 11 a negative index counts from the end; before, it sets nothing.

use crate::operators::prelude::*;
use crate::operators::{Binary, Gather, compose};

/// The operands are the indices, the depth, and the pair of values for off and on.
#[derive(Clone, Copy, Debug)]
pub struct OneHot {
    /// Where the new axis stands in the output.
    pub axis: i64,
    /// A negative index counts from the end.
    pub wraps: bool,
}

impl OneHot {
    fn as_comparison(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let rank = b.fact(inputs[0]).rank()?;
        let (axis, depth) = (normalize_axis(self.axis, rank + 1)?, b.cast(inputs[1], DType::I64)?);
        let (zero, depth) = (compose::int(b, 0), compose::single(b, depth)?);
        // The largest uint64 must not become -1.
        let wraps = self.wraps && b.fact(inputs[0]).known_dtype()? != DType::U64;
        let indices = if wraps {
            compose::from_front(b, inputs[0], depth)?
        } else {
            b.cast(inputs[0], DType::I64)?
        };
        let (indices, classes) =
            (compose::unsqueeze(b, indices, &[axis as i64])?, compose::count(b, zero, depth)?);
        let classes = b.append_axes(classes, rank - axis)?;
        let is_on = b.add(Binary::EQUAL, [indices, classes])?;
        let choices = b.cast(is_on, DType::I32)?;
        b.add_all(Gather { axis: 0 }, [inputs[2], choices])
    }
}

impl Operator for OneHot {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a comparison with every class", build: Self::as_comparison }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(OneHot { axis: node.int("axis").unwrap_or(-1), wraps: node.opset >= 11 })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let indices = b.fact(inputs[0]);
        let is_never_negative = indices.range().is_some_and(|range| range.min >= 0.0);
        ensure!(
            self.wraps == (b.opset() >= 11) || is_never_negative,
            Unsupported,
            "OneHot at opset {} reads negative indices in another way",
            b.opset()
        );
        let axis = match self.axis {
            ..-1 if b.opset() < 11 => normalize_axis(self.axis, indices.rank()? + 1)? as i64,
            axis => axis,
        };
        b.node("OneHot", inputs).set("axis", axis).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 1..2)?;
        if inputs[2].dims().is_ok_and(|dims| shapes_differ(dims, &[2.into()])) {
            return Err(
                fault!(Operands, "the values must be a pair, for off and on").at_input(2, "")
            );
        }
        let depth = match inputs[1].ints() {
            Ok(depth) => vec![depth[0].into()],
            Err(_) => inputs[1].sizes_or_unknown(1),
        };
        let mut shape = inputs[0].dims()?.to_vec();
        shape.insert(normalize_axis(self.axis, shape.len() + 1)?, as_shape(depth, 1)?.remove(0));
        Ok(vec![inputs[2].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let shape = job.shape(0)?;
        let (_, depth, inner) = walk::around(&shape, normalize_axis(self.axis, shape.len())?);
        let mut choices = vec![0; shape.iter().product()];
        for (at, index) in inputs[0].to_vec::<f64>()?.into_iter().map(f64::trunc).enumerate() {
            let index = if index < 0.0 && self.wraps { index + depth as f64 } else { index };
            if (0.0..depth as f64).contains(&index) {
                choices[(at / inner * depth + index as usize) * inner + at % inner] = 1;
            }
        }
        Ok(vec![walk::take_blocks(&inputs[2], &shape, &choices, 1)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        2..3
    }
}
