//! CenterCropPad. An odd element is cut from the end, or added to it.

use crate::operators::prelude::*;
use crate::operators::{Binary, Pad, compose};

/// The operands are the data and the new size of each of the axes.
#[derive(Clone, Debug)]
pub struct CenterCropPad {
    /// By default, all.
    pub axes: Option<Vec<i64>>,
}

impl CenterCropPad {
    fn axes_of(&self, x: &Fact) -> Result<Vec<usize>> {
        let Some(given) = &self.axes else { return Ok((0..x.rank()?).collect()) };
        let mut axes = Vec::new();
        for &axis in given {
            let axis = x.axis(axis)?;
            if axes.contains(&axis) {
                return Err(fault!(Operands, "axis {axis} is named twice").at_attribute("axes", ""));
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    fn as_pad(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axes = self.axes_of(b.fact(inputs[0]))?;
        let sizes = [b.cast(inputs[1], DType::I64)?, compose::sizes(b, inputs[0], axes.clone())?];
        let growth = b.add(Binary::SUB, sizes)?;
        let before = b.with_scalar(Binary::DIV, growth, 2)?;
        let after = b.add(Binary::SUB, [growth, before])?;
        let amounts = compose::join(b, [before, after])?;
        let axes: Vec<_> = axes.into_iter().map(|axis| axis as i64).collect();
        let axes = self.axes.is_some().then(|| b.ints(&axes));
        b.add_all(Pad::default(), Operands::from([inputs[0], amounts]).with(3, axes))
    }
}

impl Operator for CenterCropPad {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Pad by half the difference on each side", build: Self::as_pad }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(CenterCropPad { axes: node.ints("axes") })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("CenterCropPad", inputs).set_some("axes", self.axes.clone()).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (axes, mut shape) = (self.axes_of(inputs[0])?, inputs[0].dims()?.to_vec());
        let sizes = inputs[1].sizes_or_unknown(axes.len());
        if sizes.len() != axes.len() || inputs[1].rank().is_ok_and(|rank| rank != 1) {
            return Err(fault!(Operands, "the shape must be a list of {} sizes", axes.len())
                .at_input(1, ""));
        }
        axes.into_iter().zip(as_shape(sizes, 1)?).for_each(|(axis, size)| shape[axis] = size);
        Ok(vec![inputs[0].reshaped(shape)])
    }
}
