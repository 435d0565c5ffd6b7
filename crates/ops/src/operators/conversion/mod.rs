//! Changes of the element type, and the operators on quantised numbers.

mod bit_cast;
mod cast;
mod conv_integer;
mod dequantize;
mod dynamic_quantize;
mod granularity;
mod numerals;
mod pack;
mod packed;
mod qlinear_matmul;
mod quantize;
mod regroup;

pub(crate) use dequantize::as_floats;
pub(crate) use dynamic_quantize::{round_to_bytes, rounded_to_bytes};
pub use granularity::Granularity;
pub use pack::Packing;
pub(crate) use qlinear_matmul::{check_per_line, per_column, requantize};
pub(crate) use quantize::round_into;

use crate::Fact;

registry! {
    bit_cast: BitCast;
    cast: Cast, CastLike;
    conv_integer: ConvInteger, QLinearConv;
    dequantize: DequantizeLinear;
    dynamic_quantize: DynamicQuantizeLinear;
    pack: Pack, Unpack;
    packed: DequantizePacked;
    qlinear_matmul: QLinearMatMul;
    quantize: QuantizeLinear;
}

/// Whether a zero point is known to have no effect.
pub(crate) fn is_all_zero(fact: &Fact) -> bool {
    let values = fact.tensor().and_then(|tensor| tensor.to_vec::<f32>().ok());
    values.is_some_and(|values| values.iter().all(|&value| value == 0.0))
}
