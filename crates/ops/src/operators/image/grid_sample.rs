//! GridSample. Opset 20 drops the `bi` from the names of its modes, and allows any number of axes.

use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Beyond, Filter, Sample};

fn filters(opset: i64) -> [(&'static str, Filter); 3] {
    let [linear, cubic] = if opset < 20 { ["bilinear", "bicubic"] } else { ["linear", "cubic"] };
    [(linear, Filter::Linear), ("nearest", Filter::Nearest), (cubic, Filter::Cubic)]
}

fn paddings(at_centres: bool) -> [(&'static str, Beyond); 3] {
    let mirror = Beyond::Mirror { at_centres };
    [("zeros", Beyond::Zeros), ("border", Beyond::Border), ("reflection", mirror)]
}

/// The operands are the images and the grid, whose last axis lists a point's coordinates backwards.
#[derive(Clone, Copy, Debug)]
pub struct GridSample {
    pub sample: Sample,
    /// -1 and 1 are the centres of the outer pixels, and not their edges.
    pub align_corners: bool,
}

impl GridSample {
    fn at_pixel_positions<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, grid, rank) = (inputs[0], inputs[1].widened(), inputs[0].rank()?);
        let position = |axis: usize| {
            let (shifted, size) = (grid.at(rank - 1, rank - 1 - axis) + 1.0, x.size(axis));
            match self.align_corners {
                true => shifted * ((size.cast_like(grid) - 1.0) / 2.0),
                false => shifted * (size.cast_like(grid) / 2.0) - 0.5,
            }
        };
        let wide = match x.dtype()? {
            DType::String => return Err(walk::unsupported(DType::String)),
            dtype if dtype.is_integer() && dtype.bits() > Some(16) => x.cast(DType::F64),
            _ => x.widened(),
        };
        Ok(vec![wide.apply(self.sample, &(2..rank).map(position).collect::<Vec<_>>()).cast_like(x)])
    }
}

impl Operator for GridSample {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("gathers of the pixels around each point", at_pixel_positions)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let align_corners = node.flag("align_corners").unwrap_or(false);
        let filter = node.choice("mode", &filters(node.opset))?;
        let beyond = node.choice("padding_mode", &paddings(align_corners))?;
        Ok(GridSample { sample: Sample { filter, beyond }, align_corners })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if !inputs.iter().any(|&value| b.fact(value).rank() == Ok(4)) {
            b.require_opset(20, "a GridSample of other than two axes")?;
        }
        let mode = word_for(self.sample.filter, &filters(b.opset()));
        b.node("GridSample", inputs)
            .set("align_corners", self.align_corners)
            .set("mode", mode)
            .set("padding_mode", word_for(self.sample.beyond, &paddings(self.align_corners)))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let rank = inputs[0].rank().or(inputs[1].rank())?;
        if rank < 3 {
            return Err(fault!(Operands, "an image has at least three axes").at_input(0, ""));
        }
        let image = dims_of_rank(inputs, 0, rank)?;
        let grid = dims_of_rank(inputs, 1, rank)?;
        check_size(1, "the grid's batch", &grid[0], &image[0])?;
        check_size(1, "the grid's last axis", &grid[rank - 1], &(rank - 2).into())?;
        Ok(vec![inputs[0].reshaped([&image[..2], &grid[1..rank - 1]].concat())])
    }
}
