//! Conv, over any number of spatial axes.

use super::one_row::on_one_row;
use crate::formula::{Term, Terms, formula};
use crate::operators::Window;
use crate::operators::linear::product::{Accumulator, accumulating};
use crate::operators::prelude::*;

/// The operands are the image, weights of shape `[outputs, inputs / groups, kernel…]`, and a bias.
#[derive(Clone, Debug)]
pub struct Conv {
    pub window: Window,
    pub groups: usize,
}

impl Conv {
    /// The window, once the image has the channels that the weights expect and the bias fits.
    pub(crate) fn checked_window(
        &self,
        inputs: &Operands<&Fact>,
        transposed: bool,
    ) -> Result<(Window, Dim)> {
        let window = self.window.with_kernel_of(inputs[1])?;
        window.spatial(inputs[0])?;
        let (given, weights) = (&inputs[0].dims()?[1], inputs[1].dims()?);
        let (whole, grouped) = (weights[0].clone(), &weights[1] * self.groups);
        if whole.size().is_some_and(|channels| channels % self.groups != 0) {
            return Err(fault!(
                Operands,
                "{whole} channels do not divide into {} groups",
                self.groups
            )
            .at_input(1, "")
            .at_attribute("group", ""));
        }
        let (expected, produced) = if transposed { (whole, grouped) } else { (grouped, whole) };
        if given.differs(&expected) {
            let fault = fault!(
                Operands,
                "the weights are for {expected} input channels, and the input has {given}"
            );
            return Err(fault
                .at_input(0, format!("{given} channels"))
                .at_input(1, format!("expects {expected}")));
        }
        if let Some(Ok(bias)) = inputs.get(2).map(|bias| bias.dims())
            && shapes_differ(bias, std::slice::from_ref(&produced))
        {
            return Err(
                fault!(Operands, "the bias must have the shape [{produced}]").at_input(2, "")
            );
        }
        Ok((window, produced))
    }

    fn with_explicit_pads(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let window = self.window.with_kernel_of(b.fact(inputs[1]))?.with_explicit_pads(
            b.fact(inputs[0]),
            false,
            false,
        )?;
        b.add_all(Conv { window, ..*self }, inputs)
    }

    fn of_one_row(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        on_one_row(b, inputs, 2, Conv { window: self.window.on_one_row(), ..*self })
    }

    fn after_a_pad<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let window = self.window.with_kernel_of(&inputs[1].fact())?;
        ensure!(window.has_pads(), Unsupported, "it lists no pads");
        let (padded, conv) =
            (window.pad(inputs[0], 0.0), Conv { window: window.with_pads(|_| (0, 0)), ..*self });
        Ok(vec![padded.call(&conv, &inputs.clone().with(0, Some(padded)))])
    }

    /// Copies each piece of the image into a matrix with a column for each window, and multiplies.
    fn convolve<T: Accumulator>(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Tensor> {
        let (x, weights, shape) =
            (inputs[0].cast(T::DTYPE)?, inputs[1].cast(T::DTYPE)?, job.shape(0)?);
        let geometry = self.window.with_kernel_of(job.inputs[1])?.over(&x.shape()[2..])?;
        let (plane, out_plane): (usize, usize) =
            (geometry.input.iter().product(), geometry.output.iter().product());
        let (channels, filters, taps) =
            (weights.shape()[1], shape[1] / self.groups, geometry.taps());
        let (x, weights, depth) = (x.as_slice::<T>()?, weights.read_once::<T>()?, channels * taps);
        let mut out = biased::<T>(inputs.get(2), &shape)?;
        for piece in geometry.pieces(depth).filter(|_| depth > 0) {
            let landings: Vec<_> =
                (0..taps).map(|tap| geometry.landings(tap, piece.clone())).collect();
            let (mut columns, mut products) =
                (Vec::new(), vec![T::default(); filters * piece.len()]);
            for group in 0..shape[0] * self.groups {
                columns.clear();
                for channel in 0..channels {
                    let image = &x[(group * channels + channel) * plane..];
                    let sample = |landing: &Option<usize>| {
                        landing.map_or(T::default(), |offset| image[offset])
                    };
                    landings
                        .iter()
                        .for_each(|landings| columns.extend(landings.iter().map(sample)));
                }
                let weights = &weights[group % self.groups * filters * depth..][..filters * depth];
                T::product(
                    job.context.cpu,
                    weights,
                    &columns,
                    [filters, depth, piece.len()],
                    &mut products,
                );
                for (filter, products) in products.chunks_exact(piece.len()).enumerate() {
                    let row = &mut out[(group * filters + filter) * out_plane..][piece.clone()];
                    row.iter_mut()
                        .zip(products)
                        .for_each(|(sum, &product)| *sum = sum.plus(product));
                }
            }
        }
        Ok(Tensor::new(&shape, out)?)
    }
}

/// An output of a convolution that holds only the bias so far.
pub(crate) fn biased<T: Accumulator>(bias: Option<&Tensor>, shape: &[usize]) -> Result<Vec<T>> {
    let bias = bias.map_or(Ok(vec![T::default(); shape[1]]), Tensor::to_vec::<T>)?;
    let plane = shape[2..].iter().product();
    Ok(bias
        .iter()
        .cycle()
        .take(shape[0] * shape[1])
        .flat_map(|&bias| std::iter::repeat_n(bias, plane))
        .collect())
}

impl Operator for Conv {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion { name: "a Conv with its pads written out", build: Self::with_explicit_pads },
            Expansion { name: "a Conv of an image of one row", build: Self::of_one_row },
            formula!("a Pad and a Conv without pads", after_a_pad),
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let groups =
            usize::try_from(node.int("group").unwrap_or(1)).ok().filter(|&groups| groups > 0);
        let groups = groups.ok_or_else(|| {
            fault!(Operands, "`group` must be positive").at_attribute("group", "")
        })?;
        Ok(Conv { window: Window::read(node)?, groups })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let window =
            self.window.with_kernel_of(b.fact(inputs[1])).unwrap_or_else(|_| self.window.clone());
        // Some toolchains have a default only for two spatial axes.
        let is_plain_volume =
            window.kernel.len() == 3 && (0..3).all(|axis| window.dilation(axis) == 1);
        let node = window
            .write(b.node("Conv", inputs))
            .set_some("dilations", is_plain_volume.then(|| vec![1i64; 3]));
        node.set("group", self.groups as i64).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (window, channels) = self.checked_window(inputs, false)?;
        Ok(vec![inputs[0].reshaped(window.output_shape(inputs[0], |_| channels)?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![accumulating!(inputs[0].dtype(), T => self.convolve::<T>(inputs, job))?])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        Ok(Dim::product(output.dims()?.iter().chain(inputs[1].dims()?.iter().skip(1))))
    }

    fn dispute(&self, inputs: &Operands<&Fact>) -> Option<&'static str> {
        self.window.with_kernel_of(inputs[1]).ok()?.dispute(inputs[0], false)
    }
}
