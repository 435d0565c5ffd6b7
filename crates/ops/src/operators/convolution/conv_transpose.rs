//! ConvTranspose.
//!
//! The texts of opsets 1 and 11 put an odd pad on opposite sides. Runtimes follow 11 for both.

use super::conv::biased;
use super::one_row::on_one_row;
use crate::operators::linear::product::{Accumulator, accumulating};
use crate::operators::prelude::*;
use crate::operators::{Conv, Geometry, Transpose, Window, compose};

/// The operands are the image, weights of shape `[inputs, outputs / groups, kernel…]`, and a bias.
#[derive(Clone, Debug)]
pub struct ConvTranspose {
    /// The convolution of which this is the gradient.
    forward: Conv,
    output_padding: Option<Vec<i64>>,
    /// Spatial sizes that override the pads.
    output_shape: Option<Vec<i64>>,
}

impl ConvTranspose {
    pub fn groups(&self) -> usize {
        self.forward.groups
    }

    pub fn window(&self, weights: &Fact) -> Result<Window> {
        self.forward.window.with_kernel_of(weights)
    }

    pub fn output_padding(&self, axis: usize) -> i64 {
        self.output_padding.as_ref().map_or(0, |list| list[axis])
    }

    /// The size of an axis before the pads are cut off.
    fn full_size(&self, window: &Window, axis: usize, size: &Dim) -> Dim {
        (size - 1) * window.stride(axis) + window.reach(axis) + self.output_padding(axis)
    }

    fn output_size(&self, window: &Window, axis: usize, size: &Dim) -> Dim {
        let (full, (begin, end)) = (self.full_size(window, axis, size), window.explicit_pads(axis));
        match &self.output_shape {
            Some(shape) => shape[axis + shape.len() - window.kernel.len()].into(),
            None if window.is_same() => size * window.stride(axis),
            None => full - begin - end,
        }
    }

    /// What is cut off before and after an axis of the full result.
    pub fn cut(&self, window: &Window, axis: usize, size: &Dim) -> Option<(i64, i64)> {
        if !window.is_same() && self.output_shape.is_none() {
            return Some(window.explicit_pads(axis));
        }
        let excess = self.full_size(window, axis, size) - self.output_size(window, axis, size);
        excess.number().filter(|&excess| excess >= 0).map(|excess| window.split_pad(excess))
    }

    /// The pads are explicit and alike on both sides. A Slice cuts off the rest.
    fn with_even_pads(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let window = self.window(b.fact(inputs[1]))?;
        let sizes = window.spatial(b.fact(inputs[0]))?.iter().enumerate();
        let cuts: Option<Vec<_>> =
            sizes.map(|(axis, size)| self.cut(&window, axis, size)).collect();
        let cuts = cuts.ok_or_else(|| fault!(Undecided, "it needs to know what is cut off"))?;
        let even = |axis: usize| cuts[axis].0.min(cuts[axis].1);
        let forward =
            Conv { window: window.with_pads(|axis| (even(axis), even(axis))), ..self.forward };
        let mut y = b.add(ConvTranspose { forward, output_shape: None, ..self.clone() }, inputs)?;
        for (axis, &(begin, end)) in cuts.iter().enumerate().filter(|(_, cut)| cut.0 != cut.1) {
            let (start, end) = if begin > end { (begin - end, i64::MAX) } else { (0, begin - end) };
            y = compose::slice(b, y, axis as i64 + 2, start, end)?;
        }
        Ok(vec![y])
    }

    fn of_one_row(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let with_row = |list: &Option<Vec<i64>>, entry| Some(vec![entry, *list.as_ref()?.last()?]);
        let operator = ConvTranspose {
            forward: Conv { window: self.forward.window.on_one_row(), ..self.forward },
            output_padding: with_row(&self.output_padding, 0),
            output_shape: with_row(&self.output_shape, 1),
        };
        on_one_row(b, inputs, 2, operator)
    }

    /// That of the convolution from `output` back to `input`. Both are spatial sizes.
    pub fn geometry(&self, weights: &Fact, input: &[usize], output: &[usize]) -> Result<Geometry> {
        let window = self.window(weights)?;
        let cut = |axis| self.cut(&window, axis, &input[axis].into()).unwrap_or((0, 0));
        Ok(window.geometry(output, input, cut))
    }

    /// Multiplies each piece of the image by the weights, and adds every tap where it lands.
    fn spread<T: Accumulator>(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Tensor> {
        let (x, shape, groups) = (inputs[0].cast(T::DTYPE)?, job.shape(0)?, self.forward.groups);
        let geometry = self.geometry(job.inputs[1], &x.shape()[2..], &shape[2..])?;
        let (plane, out_plane): (usize, usize) =
            (geometry.output.iter().product(), geometry.input.iter().product());
        let (channels, filters, taps) = (x.shape()[1] / groups, shape[1] / groups, geometry.taps());
        let rows = filters * taps;
        let weights = Transpose::swapping(3, 1, 2)
            .apply(&inputs[1].cast(T::DTYPE)?.reshape(&[groups, channels, rows])?)?;
        let (x, weights) = (x.as_slice::<T>()?, weights.as_slice::<T>()?);
        let mut out = biased::<T>(inputs.get(2), &shape)?;
        for piece in geometry.pieces(rows).filter(|_| channels > 0) {
            let landings: Vec<_> =
                (0..taps).map(|tap| geometry.landings(tap, piece.clone())).collect();
            let mut products = vec![T::default(); rows * piece.len()];
            for group in 0..shape[0] * groups {
                let columns: Vec<T> = (0..channels)
                    .flat_map(|channel| &x[(group * channels + channel) * plane..][piece.clone()])
                    .copied()
                    .collect();
                let weights = &weights[group % groups * rows * channels..][..rows * channels];
                T::product(
                    job.context.cpu,
                    weights,
                    &columns,
                    [rows, channels, piece.len()],
                    &mut products,
                );
                for (row, products) in products.chunks_exact(piece.len()).enumerate() {
                    let image = &mut out[(group * filters + row / taps) * out_plane..];
                    for (landing, &product) in landings[row % taps].iter().zip(products) {
                        if let Some(offset) = *landing {
                            image[offset] = image[offset].plus(product);
                        }
                    }
                }
            }
        }
        Ok(Tensor::new(&shape, out)?)
    }
}

impl Operator for ConvTranspose {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion {
                name: "a ConvTranspose with even pads, and a Slice",
                build: Self::with_even_pads,
            },
            Expansion { name: "a ConvTranspose of an image of one row", build: Self::of_one_row },
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let list = |name| node.ints(name).filter(|list| !list.is_empty());
        Ok(ConvTranspose {
            output_padding: list("output_padding"),
            output_shape: list("output_shape"),
            forward: Conv::read(node)?,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = self
            .forward
            .window
            .write(b.node("ConvTranspose", inputs))
            .set("group", self.forward.groups as i64);
        node.set_some("output_padding", self.output_padding.clone())
            .set_some("output_shape", self.output_shape.clone())
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (window, channels) = self.forward.checked_window(inputs, true)?;
        let (dims, axes) = (inputs[0].dims()?, window.kernel.len());
        // Some exporters put the batch and the channels into `output_shape` too.
        for (name, list, lengths) in [
            ("output_padding", &self.output_padding, [axes; 2]),
            ("output_shape", &self.output_shape, [axes, axes + 2]),
        ] {
            if list.as_ref().is_some_and(|list| {
                !lengths.contains(&list.len())
                    || list[list.len() - axes..].iter().any(|&entry| entry < 0)
            }) {
                return Err(fault!(Operands, "`{name}` must have {axes} entries, none negative")
                    .at_attribute(name, ""));
            }
        }
        let sizes = (0..axes).map(|axis| self.output_size(&window, axis, &dims[axis + 2]));
        Ok(vec![inputs[0].reshaped(as_shape(
            [dims[0].clone(), channels].into_iter().chain(sizes).collect(),
            0,
        )?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![accumulating!(inputs[0].dtype(), T => self.spread::<T>(inputs, job))?])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, _: &Fact) -> Result<Dim> {
        self.forward.multiply_adds(inputs, inputs[0])
    }

    fn dispute(&self, inputs: &Operands<&Fact>) -> Option<&'static str> {
        // The shape rule checks the length of `output_padding`.
        self.infer(inputs).ok()?;
        let window = self.window(inputs[1]).ok()?;
        let mut sizes = window.spatial(inputs[0]).ok()?.iter().enumerate();
        let is_padded_by_rule = window.is_same() && self.output_shape.is_none();
        (is_padded_by_rule && sizes.any(|(axis, size)| self.cut(&window, axis, size).is_none()))
            .then_some("`auto_pad` with a stride above the kernel")
    }
}
