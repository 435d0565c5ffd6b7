use onnxsmith_ops::AnyOperator;
use onnxsmith_ops::operators::{BatchNormalization, Binary};

use crate::simplify::layer::{Layer, is_per_channel};
use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "affine-into-weights",
    manual: "\
A BatchNormalization, or arithmetic with one constant for each channel, goes into the weights and the
bias of the Conv, ConvTranspose, Gemm, MatMul or normalisation before it. Weights of half precision
stay as they are, since they would be rounded again, and so do large ones that other nodes share.",
    fuses: true,
    find,
};

/// `x * scale + shift` for one channel.
#[derive(Clone, Copy)]
struct Affine {
    scale: f64,
    shift: f64,
}

fn find(spot: &Spot) -> Option<Step> {
    let dtype = spot.result().dtype.filter(|dtype| matches!(dtype, DType::F32 | DType::F64))?;
    let (layer, map) = after_normalisation(spot).or_else(|| after_arithmetic(spot))?;
    let list = |values: Vec<f64>| Tensor::vector(values).cast(dtype).ok().filter(is_finite);
    let bias = match layer.bias {
        None if map.iter().all(|channel| channel.shift == 0.0) => None,
        _ if !layer.has_room_for_bias() => return None,
        None => Some(list(map.iter().map(|channel| channel.shift).collect())?),
        Some(bias) => {
            let old = spot.facts[bias].tensor()?.to_vec::<f64>().ok()?;
            Some(list(old.iter().zip(&map).map(|(old, it)| old * it.scale + it.shift).collect())?)
        }
    };
    if map.iter().all(|channel| channel.scale == 1.0) {
        return spot.rewrite(Gain::Some, |b| Ok(vec![layer.rebuild(b, layer.weights(), bias)?]));
    }
    let weights = spot.facts[layer.weights()].tensor().filter(|it| it.dtype() == dtype)?;
    let is_shared = spot.graph.sole_consumer(layer.weights()).is_none();
    let spare = spot.spare_bytes.get() - if is_shared { byte_len(weights) } else { 0 };
    (spare >= 0).then_some(())?;
    let factors = list(map.iter().map(|channel| channel.scale).collect())?;
    let weights = scaled(&layer, weights, &factors).ok().filter(is_finite)?;
    let step = spot.rewrite(Gain::Some, |b| {
        let weights = b.constant(weights);
        Ok(vec![layer.rebuild(b, weights, bias)?])
    })?;
    spot.spare_bytes.set(spare);
    Some(step)
}

fn is_finite(tensor: &Tensor) -> bool {
    match tensor.as_slice::<f32>() {
        Ok(elements) => elements.iter().fold(true, |all, element| all & element.is_finite()),
        Err(_) => tensor.to_vec::<f64>().is_ok_and(|it| it.into_iter().all(f64::is_finite)),
    }
}

fn scaled(layer: &Layer, weights: &Tensor, factors: &Tensor) -> Result<Tensor> {
    let [for_weights, for_factors] = &layer.alignment;
    let operands = [weights.for_one_use().reshape(for_weights)?, factors.reshape(for_factors)?];
    let multiplication: &dyn AnyOperator = &Binary::MUL;
    Ok(multiplication.fold(&operands.into())?[0].reshape(weights.shape())?)
}

fn layer_before(spot: &Spot, x: ValueId) -> Option<Layer> {
    spot.graph.sole_consumer(x).and_then(|_| Layer::giving(spot, x))
}

fn after_normalisation(spot: &Spot) -> Option<(Layer, Vec<Affine>)> {
    let norm = spot.call.get::<BatchNormalization>().filter(|norm| is_per_channel(norm))?;
    let x = spot.call.value(0)?;
    let layer = layer_before(spot, x)?;
    // A convolution has the rank of its weights, whatever is known of its input.
    (spot.dims(x).map_or(layer.later_axes > 0, |dims| dims.len() == layer.later_axes + 2))
        .then_some(())?;
    let list = |index| {
        let values = spot.input(index)?.tensor()?.to_vec::<f64>().ok();
        values.filter(|values| values.len() == layer.channels)
    };
    let (gain, bias, mean, variance) = (list(1)?, list(2)?, list(3)?, list(4)?);
    let channel = |index: usize| {
        let scale = gain[index] / (variance[index] + f64::from(norm.epsilon)).sqrt();
        Affine { scale, shift: bias[index] - mean[index] * scale }
    };
    let map = (0..layer.channels).map(channel).collect();
    Some((layer, map))
}

fn after_arithmetic(spot: &Spot) -> Option<(Layer, Vec<Affine>)> {
    let &binary = spot.call.get::<Binary>()?;
    let side = (0..2).find(|&side| spot.input(side).is_some_and(|it| it.tensor().is_some()))?;
    let (constant, x) = (spot.input(side)?.tensor()?, spot.call.value(1 - side)?);
    let channel: fn(f64) -> Affine = match (binary, side) {
        (Binary::ADD, _) => |shift| Affine { scale: 1.0, shift },
        (Binary::MUL, _) => |scale| Affine { scale, shift: 0.0 },
        (Binary::SUB, 1) => |number| Affine { scale: 1.0, shift: -number },
        (Binary::SUB, _) => |shift| Affine { scale: -1.0, shift },
        (Binary::DIV, 1) => |number| Affine { scale: number.recip(), shift: 0.0 },
        _ => return None,
    };
    let layer = layer_before(spot, x)?;
    let least_rank = spot.dims(x).map_or(layer.later_axes + 1, <[_]>::len);
    let on_channels = constant.shape().iter().nth_back(layer.later_axes);
    let fits = constant.rank() <= least_rank
        && (constant.len() == 1
            || constant.len() == layer.channels && on_channels == Some(&layer.channels));
    let numbers = fits.then(|| constant.to_vec::<f64>().ok())??;
    let map = numbers.into_iter().cycle().take(layer.channels).map(channel).collect();
    Some((layer, map))
}
