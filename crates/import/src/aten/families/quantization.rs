//! The rounding of quantisation-aware training.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] =
    &[op!("fake_quantize_per_tensor_affine fake_quantize_per_channel_affine", fake_quantized)];

/// A pair of QuantizeLinear and DequantizeLinear where the range is a byte's, and arithmetic otherwise.
fn fake_quantized<'g>(c: &Call<'g>) -> Term<'g> {
    let (x, low, high) = (c.x(), c.int("quant_min"), c.int("quant_max"));
    let axis = c.has("axis").then(|| x.axis(c.int("axis")));
    let [scale, zero] = [c.like("scale", x), c.tensor("zero_point")]
        .map(|it| if axis.is_some() { it } else { it.scalar() });
    let storage = [DType::U8, DType::I8]
        .into_iter()
        .find(|it| it.integer_range() == Some((low.into(), high.into())));
    if let Some(storage) = storage.filter(|_| !zero.is_float()) {
        let step = |x: Term<'g>, op_type| {
            x.node(op_type)
                .inputs(&[scale, zero.cast(storage)])
                .set_if(axis.is_some(), "axis", axis.unwrap_or(0))
                .one()
        };
        return step(step(x, "QuantizeLinear"), "DequantizeLinear");
    }
    let [scale, zero] = [scale, zero.cast_like(x)]
        .map(|it| it.append_axes(axis.map_or(0, |axis| x.rank() - 1 - axis)));
    (((x * (1.0 / scale)).round() + zero).round().clamp(low, high) - zero) * scale
}
