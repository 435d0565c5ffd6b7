//! Col2Im, which adds blocks into an image.

use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Reduction, Window};

/// The operands are blocks `[batch, channels * taps, positions]`, the image's sizes and a block's.
#[derive(Clone, Debug)]
pub struct Col2Im {
    /// It has no kernel, which is an operand.
    pub window: Window,
}

impl Col2Im {
    fn spatial_axes(&self, image: &Fact, block: &Fact) -> Result<usize> {
        let axes = image.fixed_len().or(block.fixed_len());
        match axes.ok_or_else(|| fault!(Undecided, "it needs the number of axes"))? {
            axes @ 1..=30 => Ok(axes),
            axes => Err(fault!(Operands, "an image cannot have {axes} axes").at_input(1, "")),
        }
    }

    /// Along each axis in turn, a pixel is the sum over the taps of the block that has it there.
    fn as_gathers<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let axes = self.spatial_axes(&inputs[1].fact(), &inputs[2].fact())?;
        let (x, window) = (inputs[0], self.window.with_kernel(vec![1; axes])?);
        let [image, block] =
            [1, 2].map(|list| (0..axes).map(|axis| inputs[list].pick([axis])).collect::<Vec<_>>());
        let positions = |axis: usize| {
            let (begin, end) = window.explicit_pads(axis);
            let reach = (block[axis] - 1.0) * window.dilation(axis) as f64 + 1.0;
            (image[axis] + (begin + end) as f64 - reach) / window.stride(axis) as f64 + 1.0
        };
        let positions: Vec<Term> = (0..axes).map(positions).collect();
        let channels = block.iter().fold(x.size(1), |channels, &taps| channels / taps);
        let pairs = (2..2 + axes as i64).flat_map(|axis| [axis, axis + axes as i64]);
        let merged = block.iter().zip(&positions).map(|(&taps, &positions)| taps * positions);
        let mut y = x
            .reshape(&[&[x.ints(&[0]), channels], &block[..], &positions].concat())
            .transpose(&(0..2).chain(pairs).collect::<Vec<_>>())
            .reshape(&std::iter::once(x.ints(&[0, 0])).chain(merged).collect::<Vec<_>>());
        for axis in 0..axes {
            let (taps, stride) = (block[axis].count_up(), window.stride(axis) as f64);
            let pixels = image[axis].count_up() + window.explicit_pads(axis).0 as f64;
            let start = pixels.append_axes(1) - taps * window.dilation(axis) as f64;
            let position = start / stride;
            let exists = (position * stride).equal(start)
                & start.greater(-1.0)
                & position.less(positions[axis]);
            let taken =
                y.gather(axis + 2, (taps * positions[axis] + position) * exists.cast_like(taps));
            let taken = x.number(0).unless(exists.append_axes(axes - 1 - axis), taken);
            y = taken.collapse(Reduction::Sum, &[axis as i64 + 3]);
        }
        Ok(vec![y])
    }
}

impl Operator for Col2Im {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("sums of gathered blocks along each axis", as_gathers)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Col2Im { window: Window::read(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.window.write(b.node("Col2Im", inputs)).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, axes) = (dims_of_rank(inputs, 0, 3)?, self.spatial_axes(inputs[1], inputs[2])?);
        let list = |index: usize| {
            check_size(index, "this list", &dims_of_rank(inputs, index, 1)?[0], &axes.into())?;
            as_shape(inputs[index].sizes_or_unknown(axes), index)
        };
        let (image, block) = (list(1)?, list(2)?);
        let kernel = block.iter().map(|size| size.number().unwrap_or(1)).collect();
        let (window, taps) = (self.window.with_kernel(kernel)?, Dim::product(&block));
        let channels = x[1].floor_div(&taps).into_size();
        let y = inputs[0].reshaped([vec![x[0].clone(), channels.clone()], image].concat());
        let positions = Dim::product(&window.output_shape(&y, Dim::clone)?[2..]);
        if block.iter().all(|size| size.number().is_some()) {
            let divides = x[1].number().is_none() || &channels * &taps == x[1];
            ensure!(divides, Operands, "{} rows do not divide into blocks of {taps}", x[1]);
            check_size(0, "the axis of the positions", &x[2], &positions)?;
        }
        Ok(vec![y])
    }
}
