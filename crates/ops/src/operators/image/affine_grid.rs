//! AffineGrid.

use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;

/// The operands are the matrices, and the shape of the images for which the grid is.
#[derive(Clone, Copy, Debug)]
pub struct AffineGrid {
    /// -1 and 1 are the centres of the outer pixels, and not their edges.
    pub align_corners: bool,
}

/// The number of spatial axes.
fn spatial_axes(theta: &Fact, size: &Fact) -> Result<usize> {
    let by_size = size.fixed_len().map(|len| len.saturating_sub(2));
    let axes = by_size.or_else(|| theta.shape.as_ref()?.get(1)?.size());
    match axes.ok_or_else(|| fault!(Undecided, "it needs the number of axes"))? {
        axes @ (2 | 3) => Ok(axes),
        _ => Err(fault!(Operands, "a grid has two or three spatial axes").at_input(1, "")),
    }
}

impl AffineGrid {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let axes = spatial_axes(&inputs[0].fact(), &inputs[1].fact())?;
        let theta = inputs[0].widened().unsqueeze(&(1..=axes as i64).collect::<Vec<_>>());
        let mut grid = theta.at(axes + 2, axes);
        for column in 0..axes {
            let size = inputs[1].pick([axes + 1 - column]);
            let (doubled, size) = (size.count_up().cast_like(theta) * 2.0, size.cast_like(theta));
            let from_zero = match self.align_corners {
                true => doubled / (size - 1.0).max(1.0),
                false => (doubled + 1.0) / size,
            };
            grid = grid + theta.at(axes + 2, column) * (from_zero - 1.0).append_axes(column + 1);
        }
        Ok(vec![grid.cast_like(inputs[0])])
    }
}

impl Operator for AffineGrid {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("the matrices times evenly spaced coordinates", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(AffineGrid { align_corners: node.flag("align_corners").unwrap_or(false) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("AffineGrid", inputs).set("align_corners", self.align_corners).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (theta, axes) = (dims_of_rank(inputs, 0, 3)?, spatial_axes(inputs[0], inputs[1])?);
        dims_of_rank(inputs, 1, 1)?;
        let size = as_shape(inputs[1].sizes_or_unknown(axes + 2), 1)?;
        check_size(0, "the batch of matrices", &theta[0], &size[0])?;
        check_size(0, "a column of a matrix", &theta[1], &axes.into())?;
        check_size(0, "a row of a matrix", &theta[2], &(axes + 1).into())?;
        Ok(vec![inputs[0].reshaped([&theta[..1], &size[2..], &[axes.into()]].concat())])
    }
}
