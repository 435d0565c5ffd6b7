//! Steps on quantised numbers. The scales are powers of two, so no rounding can tip a step.

use super::*;

/// A constant of seeded bytes, in the text form.
pub(super) fn bytes(dtype: &str, name: &str, shape: &[usize]) -> String {
    let (mut rng, low) = (Rng::with_seed(SEED), if dtype == "int8" { -128 } else { 0 });
    let numbers: Vec<_> =
        (0..shape.iter().product()).map(|_| rng.i32(low..low + 256).to_string()).collect();
    format!("{dtype}{shape:?} {name} = {{{}}}", numbers.join(","))
}

const GRID: &str =
    "float step = {0.015625}, uint8 zero = {101}, float coarse = {0.25}, int8 low = {-20}";
const ROUNDED_INPUT: &str =
    "q = QuantizeLinear (x, step, zero) a = DequantizeLinear (q, step, zero)";

#[test]
fn a_quantized_convolution_sums_integers() {
    let (kernel, zeros) = (bytes("int8", "k", &[3, 5, 3, 2]), bytes("int8", "kz", &[3]));
    Case::new(&format!(
        "(float[n,5,h,v] x) => (float[?,?,?,?] y)
        <{GRID}, {kernel}, {zeros}, float[3] ks = {{0.0078125, 0.015625, 0.03125}}, int32[3] ib = {{7, -9, 4}}> {{
          {ROUNDED_INPUT} d = DequantizeLinear <axis = 0> (k, ks, kz) b = DequantizeLinear (ib, coarse)
          c = Conv <pads = [1, 0, 1, 1], strides = [1, 2]> (a, d, b)
          r = QuantizeLinear (c, coarse, low) y = DequantizeLinear (r, coarse, low) }}"
    ))
    .plans("QuantizeLinear+DequantizeLinear DequantizeLinear+Conv+QuantizeLinear+DequantizeLinear")
    .is_tuned_for(&[&[2, 5, 7, 9]]);
}

#[test]
fn a_quantized_product_takes_scales_only_along_its_columns() {
    for (product, axis, plan) in [
        ("MatMul", 1, "DequantizeLinear+MatMul"),
        ("Gemm <transB = 1>", 0, "DequantizeLinear+Gemm"),
        ("MatMul", 0, "MatMul"),
    ] {
        let (matrix, zeros) = (bytes("uint8", "m", &[3, 3]), bytes("uint8", "mz", &[3]));
        Case::new(&format!(
            "(float[n,3] x) => (float[?,?] y) <{GRID}, {matrix}, {zeros}, float[3] ms = {{1, 2, 4}}> {{
              {ROUNDED_INPUT} d = DequantizeLinear <axis = {axis}> (m, ms, mz) y = {product} (a, d) }}"
        ))
        .plans(&format!("QuantizeLinear+DequantizeLinear {plan}"))
        .is_tuned_for(&[&[13, 3]]);
    }
}

#[test]
fn dynamic_quantization_is_two_steps() {
    let (matrix, zeros) = (bytes("int8", "m", &[37, 19]), bytes("int8", "mz", &[19]));
    Case::new(&format!(
        "(float[n,t,37] x, float[19] ws, float[19] wb) => (float[?,?,?] y) <{matrix}, {zeros}> {{
          q, step, zero = DynamicQuantizeLinear (x) both = Mul (step, ws)
          p = MatMulInteger (q, m, zero, mz) f = Cast <to = 1> (p) s = Mul (f, both)
          b = Add (wb, s) y = Relu (b) }}"
    ))
    .plans("DynamicQuantizeLinear Mul MatMulInteger+Cast+Mul+Add+Relu")
    .is_tuned_for(&[&[2, 9, 37]]);
}

#[test]
fn a_scale_for_each_row_is_left_to_the_nodes() {
    let matrix = bytes("int8", "m", &[4, 3]);
    Case::new(&format!(
        "(float[3,4] x, float[3,1] rows) => (float[?,?] y) <{matrix}> {{
          q, step, zero = DynamicQuantizeLinear (x)
          p = MatMulInteger (q, m, zero) f = Cast <to = 1> (p) y = Mul (rows, f) }}"
    ))
    .agrees_on(&[&[3, 4], &[3, 1]]);
}

#[test]
fn a_quantized_convolution_that_suits_winograd() {
    let kernel = bytes("int8", "k", &[16, 16, 3, 3]);
    Case::new(&format!(
        "(float[n,16,h,v] x) => (y) <{GRID}, {kernel}> {{
          {ROUNDED_INPUT} d = DequantizeLinear (k, coarse, low) y = Conv <pads = [1, 1, 1, 1]> (a, d) }}"
    ))
    .plans("QuantizeLinear+DequantizeLinear DequantizeLinear+Conv")
    .is_tuned_for(&[&[1, 16, 9, 10]]);
}
