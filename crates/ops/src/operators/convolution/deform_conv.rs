//! DeformConv, whose taps are moved by offsets that differ from place to place.

use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Beyond, Conv, Filter, Sample};

/// The operands are the image, the weights, the offsets and, optionally, the bias and the mask.
#[derive(Clone, Debug)]
pub struct DeformConv {
    pub conv: Conv,
    pub offset_groups: usize,
}

impl DeformConv {
    fn as_samples_and_a_product<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let [x, weights, offsets] = [0, 1, 2].map(|index| inputs[index].widened());
        let window = self.conv.window.with_kernel_of(&weights.fact())?;
        let (axes, taps) = (window.kernel.len(), window.kernel.iter().product::<i64>());
        let (groups, offset_groups) = (self.conv.groups as f64, self.offset_groups as f64);
        let (batch, channels, places) = (x.size(0), x.size(1), offsets.sizes(2..axes + 2));

        // Each group of channels with offsets of its own becomes an image of its own.
        let images = batch * offset_groups;
        let grouped = x.reshape(&[images, channels / offset_groups, x.sizes(2..axes + 2)]);
        let offsets = offsets.reshape(&[images, x.ints(&[taps, axes as i64]), places]);
        let position = |axis: usize| {
            let later: i64 = window.kernel[axis + 1..].iter().product();
            let tap = |tap: i64| tap / later % window.kernel[axis] * window.dilation(axis);
            let reached = x.ints(&(0..taps).map(tap).collect::<Vec<_>>()).append_axes(axes);
            let starts = places.pick([axis]).count_up() * window.stride(axis) as f64
                - window.explicit_pads(axis).0 as f64;
            offsets.at(2, axis) + (reached + starts.append_axes(axes - 1 - axis)).cast_like(x)
        };
        let sample = Sample { filter: Filter::Linear, beyond: Beyond::Zeros };
        let mut columns = grouped.apply(sample, &(0..axes).map(position).collect::<Vec<_>>());
        if let Some(mask) = inputs.get(4) {
            columns = columns * mask.widened().reshape(&[images, x.ints(&[1, taps]), places]);
        }

        let (filters, depth) = (weights.size(0), channels / groups * taps as f64);
        let plane = (1..axes).fold(places.pick([0]), |plane, axis| plane * places.pick([axis]));
        let groups_list = x.ints(&[self.conv.groups as i64]);
        let matrices = weights.reshape(&[groups_list, filters / groups, depth]);
        let products = matrices.matmul(columns.reshape(&[batch, groups_list, depth, plane]));
        let y = products.reshape(&[batch, filters, places]);
        let y = inputs.get(3).map_or(y, |bias| y + bias.widened().append_axes(axes));
        Ok(vec![y.cast_like(inputs[0])])
    }
}

impl Operator for DeformConv {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("gathers of the moved taps and a MatMul", as_samples_and_a_product)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let Ok(offset_groups @ 1..) = usize::try_from(node.int("offset_group").unwrap_or(1)) else {
            return Err(fault!(Operands, "`offset_group` must be positive")
                .at_attribute("offset_group", ""));
        };
        Ok(DeformConv { conv: Conv::read(node)?, offset_groups })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = self.conv.window.write(b.node("DeformConv", inputs));
        node.set("group", self.conv.groups as i64)
            .set("offset_group", self.offset_groups as i64)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let plain = Operands::from([inputs[0], inputs[1]]).with(2, inputs.get(3).copied());
        let y = self.conv.infer(&plain).map_err(|fault| fault.relabelled(&[0, 1, 3]))?.remove(0);
        let (channels, groups) = (&inputs[0].dims()?[1], self.offset_groups);
        let divides = channels.size().is_none_or(|channels| channels % groups == 0);
        ensure!(divides, Operands, "{channels} channels do not divide into {groups} offset groups");
        let mut shape = y.dims()?.to_vec();
        let taps = Dim::product(&inputs[1].dims()?[2..]) * groups;
        for (index, name, channels) in
            [(2, "offsets", &taps * (shape.len() - 2)), (4, "mask", taps)]
        {
            shape[1] = channels;
            if inputs
                .get(index)
                .is_some_and(|fact| fact.contradicts(&Fact::new(None, shape.clone())))
            {
                return Err(fault!(
                    Operands,
                    "the {name} must have the shape {}",
                    show_shape(&shape)
                )
                .at_input(index, ""));
            }
        }
        Ok(vec![y])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        self.conv.multiply_adds(inputs, output)
    }
}
