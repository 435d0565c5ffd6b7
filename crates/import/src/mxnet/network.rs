//! MXNet's layers that have weights or windows.

use super::layer::Layer;
use crate::sheet::Term;

fn channels_first(layer: &Layer) {
    if !layer.text("layout", "NC").starts_with("NC") {
        layer.refuse("layout");
    }
}

pub(super) fn convolution<'g>(layer: &Layer<'g, '_>, is_transposed: bool) -> Term<'g> {
    channels_first(layer);
    layer.ignore(&["num_filter"]);
    let bias = (!layer.flag("no_bias", is_transposed)).then(|| layer.input(2));
    if is_transposed && layer.ints("target_shape").iter().any(|&size| size != 0) {
        return layer.refuse("target_shape");
    }
    let extra = layer.spatial("adj", 0);
    (layer
        .x()
        .node(if is_transposed { "ConvTranspose" } else { "Conv" })
        .input(layer.input(1))
        .input(bias))
    .set("kernel_shape", layer.spatial("kernel", 1))
    .set("strides", layer.spatial("stride", 1))
    .set("dilations", layer.spatial("dilate", 1))
    .set("pads", layer.spatial("pad", 0).repeat(2))
    .set("group", layer.int("num_group", 1))
    .set_if(extra.iter().any(|&it| it != 0), "output_padding", extra)
    .one()
}

pub(super) fn flattened(x: Term) -> Term {
    if x.rank() == 2 { x } else { x.node("Flatten").set("axis", 1i64).one() }
}

pub(super) fn fully_connected<'g>(layer: &Layer<'g, '_>) -> Term<'g> {
    layer.ignore(&["num_hidden"]);
    let x = if layer.flag("flatten", true) { flattened(layer.x()) } else { layer.x() };
    let (weight, bias) = (layer.input(1), (!layer.flag("no_bias", false)).then(|| layer.input(2)));
    match x.rank() {
        2 => x.node("Gemm").input(weight).input(bias).set("transB", true).one(),
        _ => x.matmul(weight.t()) + bias.unwrap_or(x.number(0.0)),
    }
}

pub(super) fn batch_norm<'g>(layer: &Layer<'g, '_>) -> Term<'g> {
    // Inference always takes the moving statistics.
    layer.ignore(&["use_global_stats", "output_mean_var", "key", "ndev"]);
    let (x, axis) = (layer.x(), layer.int("axis", 1));
    let mut weights = [1, 2, 3, 4].map(|at| layer.input(at).cast_like(x));
    // It is on unless the file says otherwise, and then the stored scale does not count.
    if layer.flag("fix_gamma", true) {
        weights[0] = weights[0].filled(1.0);
    }
    let node = x.swap(1, axis).node("BatchNormalization").inputs(&weights);
    node.set("epsilon", layer.float("eps", 1e-3) as f32).one().swap(1, axis)
}

pub(super) fn layer_norm<'g>(layer: &Layer<'g, '_>) -> Term<'g> {
    layer.ignore(&["output_mean_var"]);
    let axis = layer.int("axis", -1);
    let node = layer
        .x()
        .swap(axis, -1)
        .node("LayerNormalization")
        .inputs(&[layer.input(1), layer.input(2)]);
    node.set("epsilon", layer.float("eps", 1e-5) as f32).one().swap(axis, -1)
}

pub(super) fn unit_length<'g>(layer: &Layer<'g, '_>) -> Term<'g> {
    let x = layer.x();
    let axes = match layer.text("mode", "instance") {
        "instance" => 1..x.rank(),
        "channel" => 1..2,
        "spatial" => 2..x.rank(),
        _ => return layer.refuse("mode"),
    };
    x / (x.square().sum(&axes.collect::<Vec<_>>(), true) + layer.float("eps", 1e-10)).sqrt()
}

pub(super) fn leaky<'g>(layer: &Layer<'g, '_>) -> Term<'g> {
    let (x, slope) = (layer.x(), layer.float("slope", 0.25));
    let middle = (layer.float("lower_bound", 0.125) + layer.float("upper_bound", 0.334)) / 2.0;
    let with_alpha = |op_type, alpha: f64| x.node(op_type).set("alpha", alpha as f32).one();
    match layer.text("act_type", "leaky") {
        "leaky" => with_alpha("LeakyRelu", slope),
        "rrelu" => with_alpha("LeakyRelu", middle),
        "elu" => with_alpha("Elu", slope),
        "selu" => x.map("Selu"),
        "gelu" => x.map("Gelu"),
        // A list of slopes goes along the channels, where ONNX would put it along the last axis.
        "prelu" if layer.input(1).rank() == 1 => {
            x.with("PRelu", layer.input(1).append_axes(x.rank() - 2))
        }
        "prelu" => x.with("PRelu", layer.input(1)),
        _ => layer.refuse("act_type"),
    }
}

/// The first version pads with zeros for a maximum too, and always divides by the whole kernel.
pub(super) fn pooling<'g>(layer: &Layer<'g, '_>, is_first_version: bool) -> Term<'g> {
    channels_first(layer);
    let (x, kind) = (layer.x(), layer.text("pool_type", "max"));
    let counts_padding = layer.flag("count_include_pad", true);
    let power = layer.float("p_value", 2.0);
    let axes: Vec<i64> = (2..x.rank()).collect();
    if layer.flag("global_pool", false) {
        layer.ignore(&["kernel", "stride", "pad", "pooling_convention"]);
        return match kind {
            "max" => x.map("GlobalMaxPool"),
            "avg" => x.map("GlobalAveragePool"),
            "sum" => x.sum(&axes, true),
            "lp" => x.pow(power).sum(&axes, true).pow(1.0 / power),
            _ => layer.refuse("pool_type"),
        };
    }
    let window = Window::of(layer);
    let means = |x: Term<'g>| window.pooled(window.padded(x, true), "AveragePool", false);
    let sums = |x| means(x) * window.kernel.iter().map(|&size| size as f64).product::<f64>();
    // The padding counts as zeros, and what a last window overhangs does not count.
    let over_zeros = |op_type| {
        let overhang = Window { pads: vec![0; axes.len()], ..window.clone() };
        overhang.pooled(window.padded(x, false), op_type, true)
    };
    match kind {
        "max" if is_first_version => over_zeros("MaxPool"),
        "avg" if is_first_version => means(x),
        "max" => window.pooled(x, "MaxPool", true),
        "avg" if !counts_padding => window.pooled(x, "AveragePool", true),
        "avg" => over_zeros("AveragePool"),
        "sum" => sums(x),
        "lp" => sums(x.pow(power)).pow(1.0 / power),
        _ => layer.refuse("pool_type"),
    }
}

#[derive(Clone)]
struct Window {
    kernel: Vec<i64>,
    strides: Vec<i64>,
    pads: Vec<i64>,
    /// How far the last window reaches past the padding. The convention `full` rounds the count
    /// of windows up, and unlike `ceil_mode` it never drops one.
    overhangs: Vec<i64>,
}

impl Window {
    fn of(layer: &Layer) -> Window {
        let (kernel, strides, pads) =
            (layer.spatial("kernel", 1), layer.spatial("stride", 1), layer.spatial("pad", 0));
        let overhang = |at: usize| {
            let (size, stride) = (|| layer.x().fixed(at as i64 + 2), strides[at].max(1));
            let past = match layer.text("pooling_convention", "valid") {
                "valid" => return 0,
                "full" if stride == 1 => return 0,
                "full" => (kernel[at] - size() - 2 * pads[at]).rem_euclid(stride),
                _ => {
                    layer.refuse("pooling_convention");
                    return 0;
                }
            };
            if past + pads[at] >= kernel[at] {
                layer.sheet.refuse(
                    "its last window lies outside its input, where MXNet's result is no number",
                );
            }
            past
        };
        Window { overhangs: (0..kernel.len()).map(overhang).collect(), kernel, strides, pads }
    }

    fn padded<'g>(&self, x: Term<'g>, with_overhangs: bool) -> Term<'g> {
        let after = |at: usize| self.pads[at] + if with_overhangs { self.overhangs[at] } else { 0 };
        let amounts: Vec<_> = (0..self.pads.len())
            .map(|at| (at as i64 + 2, x.ints(&[self.pads[at]]), x.ints(&[after(at)])))
            .collect();
        x.pad_axes(&amounts, "constant", None)
    }

    fn pooled<'g>(&self, x: Term<'g>, op_type: &str, pads: bool) -> Term<'g> {
        let after = self.pads.iter().zip(&self.overhangs).map(|(pad, overhang)| pad + overhang);
        (x.node(op_type)
            .set("kernel_shape", self.kernel.clone())
            .set("strides", self.strides.clone()))
        .set_if(pads, "pads", self.pads.iter().copied().chain(after).collect::<Vec<_>>())
        .one()
    }
}
