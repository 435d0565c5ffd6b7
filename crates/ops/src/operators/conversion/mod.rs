//! Changes of the element type.

mod cast;
mod quantize;

registry! {
    cast: Cast;
    quantize: DequantizeLinear, DynamicQuantizeLinear;
}
