//! What each MXNet operator is in ONNX's.

use onnxsmith_tensor::DType;

use super::layer::Layer;
use super::network::{self, flattened};
use crate::sheet::Term;

/// The heads that training adds. Inference reads only their first input, and not the label.
pub(super) fn is_loss(op: &str) -> bool {
    matches!(
        op,
        "SoftmaxOutput"
            | "Softmax"
            | "LinearRegressionOutput"
            | "LogisticRegressionOutput"
            | "MAERegressionOutput"
            | "MakeLoss"
    )
}

/// `None` for an operator that is not in the table.
pub(super) fn lower<'g>(op: &str, layer: &Layer<'g, '_>) -> Option<Vec<Term<'g>>> {
    if matches!(op, "SliceChannel" | "split") {
        let (axis, count) = (layer.int("axis", 1), layer.int("num_outputs", 1).clamp(1, 1 << 16));
        let squeezed = if layer.flag("squeeze_axis", false) { vec![axis] } else { Vec::new() };
        return Some(
            layer
                .x()
                .chunks(axis, count as usize)
                .into_iter()
                .map(|part| part.squeeze(&squeezed))
                .collect(),
        );
    }
    let families = [layers, arithmetic, arrangement];
    families.into_iter().find_map(|family| family(op, layer)).map(|result| vec![result])
}

fn layers<'g>(op: &str, layer: &Layer<'g, '_>) -> Option<Term<'g>> {
    let x = || layer.x();
    if is_loss(op) {
        layer.ignore(&[
            "grad_scale",
            "ignore_label",
            "use_ignore",
            "normalization",
            "out_grad",
            "smooth_alpha",
            "valid_thresh",
        ]);
    }
    let per_instance = |x: Term<'g>| flattened(x).along("Softmax", 1).reshape(x.shape());
    Some(match op {
        "Convolution" | "Convolution_v1" => network::convolution(layer, false),
        "Deconvolution" => network::convolution(layer, true),
        "FullyConnected" => network::fully_connected(layer),
        "BatchNorm" | "BatchNorm_v1" | "_contrib_SyncBatchNorm" => network::batch_norm(layer),
        "LayerNorm" => network::layer_norm(layer),
        "InstanceNorm" => {
            let node = x().node("InstanceNormalization").inputs(&[layer.input(1), layer.input(2)]);
            node.set("epsilon", layer.float("eps", 1e-3) as f32).one()
        }
        "L2Normalization" => network::unit_length(layer),
        "LRN" => (x().node("LRN").set("size", layer.int("nsize", 5)))
            .set("alpha", layer.float("alpha", 1e-4) as f32)
            .set("beta", layer.float("beta", 0.75) as f32)
            .set("bias", layer.float("knorm", 2.0) as f32)
            .one(),
        "Pooling" | "Pooling_v1" => network::pooling(layer, op == "Pooling_v1"),
        "_contrib_AdaptiveAvgPooling2D" if layer.ints("output_size").iter().all(|&it| it == 1) => {
            x().map("GlobalAveragePool")
        }
        "LeakyReLU" => network::leaky(layer),
        "Activation" => match layer.text("act_type", "") {
            "softrelu" => x().map("Softplus"),
            kind @ ("relu" | "sigmoid" | "tanh" | "softsign") => arithmetic(kind, layer)?,
            _ => layer.refuse("act_type"),
        },
        "Embedding" => {
            layer.ignore(&["input_dim", "output_dim", "dtype"]);
            layer.input(1).gather(0, x().long().max(0).min(layer.input(1).size(0).scalar() - 1))
        }
        "Dropout" if layer.text("mode", "training") != "training" => layer.refuse("mode"),
        "Dropout" => {
            layer.ignore(&["p", "axes"]);
            x()
        }
        "softmax" | "log_softmax" => {
            let op_type = if op == "softmax" { "Softmax" } else { "LogSoftmax" };
            (x() / layer.float("temperature", 1.0)).along(op_type, layer.int("axis", -1))
        }
        "SoftmaxActivation" if layer.text("mode", "instance") == "channel" => {
            x().along("Softmax", 1)
        }
        "SoftmaxActivation" => per_instance(x()),
        "SoftmaxOutput" | "Softmax" => {
            match (layer.flag("multi_output", false), layer.flag("preserve_shape", false)) {
                (true, _) => x().along("Softmax", 1),
                (_, true) => x().along("Softmax", -1),
                _ => per_instance(x()),
            }
        }
        "LogisticRegressionOutput" => x().sigmoid(),
        "LinearRegressionOutput"
        | "MAERegressionOutput"
        | "MakeLoss"
        | "BlockGrad"
        | "_copy"
        | "identity" => x(),
        "UpSampling" if layer.text("sample_type", "") != "nearest" || layer.inputs.len() > 1 => {
            layer.refuse("sample_type")
        }
        "UpSampling" => {
            layer.ignore(&["num_args", "num_filter", "multi_input_mode"]);
            let scale = layer.int("scale", 1);
            let node = x()
                .node("Resize")
                .input(None)
                .input(x().ints(&[1, 1, scale, scale]).cast(DType::F32));
            node.set("coordinate_transformation_mode", "asymmetric")
                .set("nearest_mode", "floor")
                .one()
        }
        _ => return None,
    })
}

fn arithmetic<'g>(op: &str, layer: &Layer<'g, '_>) -> Option<Term<'g>> {
    let x = || layer.x();
    let name = op.to_lowercase().replace("broadcast_", "").replace("elemwise_", "");
    let name = name.trim_start_matches('_');
    let (name, with_number) = name
        .strip_suffix("scalar")
        .map_or((name, false), |name| (name.trim_end_matches('_'), true));
    let other = || {
        layer.ignore(&["is_int"]);
        if with_number { x().number(layer.float("scalar", 0.0)) } else { layer.input(1) }
    };
    Some(match name {
        "plus" | "add" => x() + other(),
        "minus" | "sub" => x() - other(),
        "rminus" => other() - x(),
        "mul" => x() * other(),
        "div" => x() / other(),
        "rdiv" => other() / x(),
        "power" => x().pow(other()),
        "maximum" => x().max(other()),
        "minimum" => x().min(other()),
        "add_n" | "elementwisesum" => {
            layer.ignore(&["num_args"]);
            layer.inputs.iter().skip(1).fold(x(), |sum, &term| sum + term)
        }
        "relu" => x().relu(),
        "sigmoid" => x().sigmoid(),
        "tanh" => x().tanh(),
        "softsign" => x().map("Softsign"),
        "exp" => x().exp(),
        "log" => x().log(),
        "sqrt" => x().sqrt(),
        "rsqrt" => 1.0 / x().sqrt(),
        "square" => x().square(),
        "abs" => x().abs(),
        "negative" => -x(),
        "erf" => x().map("Erf"),
        "hard_sigmoid" => (x() * layer.float("alpha", 0.2) + layer.float("beta", 0.5)).clamp(0, 1),
        "clip" => {
            x().clamp(layer.float("a_min", f64::NEG_INFINITY), layer.float("a_max", f64::INFINITY))
        }
        "cast" => match layer.text("dtype", "") {
            "float32" => x().cast(DType::F32),
            "float64" => x().cast(DType::F64),
            other => DType::from_name(other)
                .map_or_else(|| layer.refuse("dtype"), |dtype| x().cast(dtype)),
        },
        "sum" => reduced(layer, "ReduceSum"),
        "mean" => reduced(layer, "ReduceMean"),
        "max" => reduced(layer, "ReduceMax"),
        "min" => reduced(layer, "ReduceMin"),
        _ => return None,
    })
}

/// MXNet has no tensors of rank 0.
fn reduced<'g>(layer: &Layer<'g, '_>, op_type: &str) -> Term<'g> {
    let (x, named, excludes) = (layer.x(), layer.ints("axis"), layer.flag("exclude", false));
    let axes = if excludes || named.is_empty() { x.other_axes(&named) } else { named };
    x.reduce(op_type, &axes, layer.flag("keepdims", false)).at_rank(1)
}

fn arrangement<'g>(op: &str, layer: &Layer<'g, '_>) -> Option<Term<'g>> {
    let x = || layer.x();
    Some(match op {
        "Flatten" | "flatten" => flattened(x()),
        "Reshape" | "reshape" => reshaped(layer),
        "Concat" | "concat" => {
            layer.ignore(&["num_args"]);
            layer.sheet.concat(&layer.inputs, layer.int("dim", 1))
        }
        "transpose" => match layer.ints("axes") {
            none if none.is_empty() => x().reverse_axes(),
            order => x().permute(&order),
        },
        "SwapAxis" | "swapaxes" => x().swap(layer.int("dim1", 0), layer.int("dim2", 0)),
        "expand_dims" => x().unsqueeze(&[layer.int("axis", 0)]),
        "squeeze" if layer.has("axis") => x().squeeze(&layer.ints("axis")).at_rank(1),
        "squeeze" => x()
            .squeeze(&(0..x().rank()).filter(|&axis| x().fixed(axis) == 1).collect::<Vec<_>>())
            .at_rank(1),
        "slice_axis" => {
            x().slice(layer.int("axis", 0), layer.int("begin", 0), layer.int("end", i64::MAX))
        }
        "slice" => {
            let (ends, steps) = (layer.bounds("end"), layer.bounds("step"));
            layer.bounds("begin").into_iter().enumerate().fold(x(), |x, (axis, start)| {
                let (end, step) = (
                    ends.get(axis).copied().flatten(),
                    steps.get(axis).copied().flatten().unwrap_or(1),
                );
                let (first, last) = if step < 0 { (-1, -i64::MAX) } else { (0, i64::MAX) };
                x.slice_by(axis as i64, start.unwrap_or(first), end.unwrap_or(last), step)
            })
        }
        "Pad" | "pad" => {
            let widths = layer.ints("pad_width");
            let amounts: Vec<_> = (0..)
                .zip(widths.chunks_exact(2))
                .map(|(axis, it)| (axis, x().ints(&it[..1]), x().ints(&it[1..])))
                .collect();
            x().pad_axes(
                &amounts,
                layer.text("mode", "constant"),
                Some(x().number(layer.float("constant_value", 0.0))),
            )
        }
        _ => return None,
    })
}

/// 0 copies a size, -1 takes what is left, -2 copies the rest, -3 merges two and -4 splits one.
fn reshaped<'g>(layer: &Layer<'g, '_>) -> Term<'g> {
    let x = layer.x();
    let (mut codes, mut old): (_, Vec<_>) =
        (layer.ints("shape"), (0..x.rank()).map(|axis| x.size(axis)).collect());
    let is_reversed = layer.flag("reverse", false);
    if is_reversed {
        codes.reverse();
        old.reverse();
    }
    let (mut codes, mut old, mut new) = (codes.into_iter(), old.into_iter(), Vec::new());
    let needed = |size: Option<Term<'g>>| size.unwrap_or_else(|| layer.refuse("shape"));
    while let Some(code) = codes.next() {
        match code {
            0 => new.push(needed(old.next())),
            -2 => new.extend(&mut old),
            -3 => new.push(needed(old.next()) * needed(old.next())),
            -4 => {
                let (whole, [a, b]) = (
                    needed(old.next()),
                    [(); 2].map(|()| needed(codes.next().map(|it| x.ints(&[it])))),
                );
                new.extend(
                    [(a, b), (b, a)].map(
                        |(own, other)| if own.known() == Some(-1) { whole / other } else { own },
                    ),
                );
            }
            size => {
                old.next();
                new.push(x.ints(&[size]));
            }
        }
    }
    if is_reversed {
        new.reverse();
    }
    x.regroup(&new)
}
