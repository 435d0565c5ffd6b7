//! Convolutions.

use super::padding::padded;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("conv1d conv2d conv3d", |c| convolved(c, false)),
    op!("conv_transpose1d conv_transpose2d conv_transpose3d", |c| convolved(c, true)),
    op!("convolution _convolution", |c| convolved(c, c.flag("transposed"))),
];

/// How a kernel moves over the axes after the batch and the channels.
#[derive(Clone)]
pub(super) struct Sweep {
    pub(super) strides: Vec<i64>,
    pub(super) dilations: Vec<i64>,
    /// Those before every axis, and then those after.
    pub(super) pads: Vec<i64>,
    pub(super) groups: i64,
}

impl Sweep {
    pub(super) fn of(c: &Call, weight: Term) -> Sweep {
        let axes = weight.rank() - 2;
        let dilations = c.per_axis("dilation", axes, 1);
        let pads = match c.get("padding") {
            Value::Text(word) if word == "same" => {
                let reach =
                    |(axis, dilation): (i64, &i64)| dilation.saturating_mul(weight.fixed(axis) - 1);
                let reaches: Vec<_> = (2..).zip(&dilations).map(reach).collect();
                reaches
                    .iter()
                    .map(|it| it / 2)
                    .chain(reaches.iter().map(|it| it - it / 2))
                    .collect()
            }
            Value::Text(_) => vec![0; dilations.len() * 2],
            _ => c.per_axis("padding", axes, 0).repeat(2),
        };
        Sweep { strides: c.per_axis("stride", axes, 1), dilations, pads, groups: c.int("groups") }
    }

    /// With `extra`, the output's padding, it is the transposed convolution.
    pub(super) fn apply<'g>(
        &self,
        x: Term<'g>,
        weight: Term<'g>,
        bias: Option<Term<'g>>,
        extra: Option<Vec<i64>>,
    ) -> Term<'g> {
        let is_long = |(extra, stride): (&i64, &i64)| extra >= stride;
        if let Some(extra) = extra.as_ref().filter(|it| it.iter().zip(&self.strides).any(is_long)) {
            return self.transposed_and_padded(x, weight, bias, extra);
        }
        let kernel = weight
            .fact()
            .fixed_shape()
            .map(|shape| shape.iter().skip(2).map(|&it| it as i64).collect::<Vec<_>>());
        (x.node(if extra.is_some() { "ConvTranspose" } else { "Conv" }).input(weight).input(bias))
            .set_if(kernel.is_some(), "kernel_shape", kernel.unwrap_or_default())
            .set("strides", self.strides.clone())
            .set("dilations", self.dilations.clone())
            .set("pads", self.pads.clone())
            .set("group", self.groups)
            .set_if(
                extra.iter().flatten().any(|&it| it != 0),
                "output_padding",
                extra.unwrap_or_default(),
            )
            .one()
    }

    /// PyTorch lets the output's padding reach the dilation, and ONNX Runtime only the stride.
    fn transposed_and_padded<'g>(
        &self,
        x: Term<'g>,
        weight: Term<'g>,
        bias: Option<Term<'g>>,
        extra: &[i64],
    ) -> Term<'g> {
        let whole = Sweep { pads: vec![0; self.pads.len()], ..self.clone() };
        let pairs = (0..extra.len())
            .rev()
            .flat_map(|at| [-self.pads[at], extra[at] - self.pads[extra.len() + at]]);
        let amounts: Vec<_> = pairs.map(|amount| x.ints(&[amount])).collect();
        let plain =
            padded(whole.apply(x, weight, None, Some(Vec::new())), &amounts, "constant", None);
        bias.map_or(plain, |bias| plain + bias.append_axes(extra.len() as i64))
    }
}

/// Applies a step that needs a batch axis to a tensor that may lack it.
pub(super) fn batched<'g>(
    x: Term<'g>,
    rank: i64,
    step: impl FnOnce(Term<'g>) -> Term<'g>,
) -> Term<'g> {
    if x.rank() < rank { step(x.unsqueeze(&[0])).squeeze(&[0]) } else { step(x) }
}

fn convolved<'g>(c: &Call<'g>, is_transposed: bool) -> Term<'g> {
    let weight = c.tensor("weight");
    let extra = Some(c.per_axis("output_padding", weight.rank() - 2, 0)).filter(|_| is_transposed);
    batched(c.x(), weight.rank(), |x| Sweep::of(c, weight).apply(x, weight, c.maybe("bias"), extra))
}
