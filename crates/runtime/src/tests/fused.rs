//! Operators that other runtimes have fused or quantised.

use super::quantized::bytes;
use super::*;

#[test]
fn a_fused_convolution_is_one_step_again() {
    Case::new(
        "(float[n,3,h,v] x, float[4,3,2,2] w, float[4] wb) => (y) {
          y = com.microsoft.FusedConv <activation = \"Relu\"> (x, w, wb) }",
    )
    .plans("Conv+Relu")
    .is_tuned_for(&[&[2, 3, 5, 6]]);
}

#[test]
fn the_attention_operator_does_not_rely_on_the_names_of_axes() {
    let case = Case::at_opset(
        23,
        "(float[n,2,t,4] q, float[n,2,t,4] k, float[n,2,t,3] v) => (y) {
          y = Attention <is_causal = 1> (q, k, v) }",
    );
    assert!(
        case.plan().contains("Softmax") && !case.plan().contains("(Attention)"),
        "{}",
        case.plan()
    );
    for (queries, keys) in [(5, 5), (3, 7), (7, 1), (0, 3), (3, 0)] {
        let shapes: Shapes = &[&[2, 2, queries, 4], &[2, 2, keys, 4], &[2, 2, keys, 3]];
        case.agrees_for(&random_inputs(shapes, 0));
    }
}

#[test]
fn qlinear_operators_stay_in_floats_between_them() {
    let (first, second) = (bytes("int8", "k", &[4, 3, 2, 2]), bytes("int8", "m", &[4, 4, 1, 1]));
    let rounded = "QuantizeLinear+DequantizeLinear";
    Case::new(&format!(
        "(float[n,3,h,v] x) => (y) <{first}, {second}, float s = {{0.015625}}, uint8 z = {{101}},
            float[4] ks = {{0.0078125, 0.015625, 0.0078125, 0.00390625}}, int8[4] kz = {{0, 1, -2, 0}},
            float t = {{0.125}}, int32[4] ib = {{700, -900, 4, 0}}> {{
          q = QuantizeLinear (x, s, z)  c = QLinearConv (q, s, z, k, ks, kz, t, z, ib)
          p = MaxPool <kernel_shape = [2, 2]> (c)  d = QLinearConv (p, t, z, m, ks, kz, t, z)
          e = com.microsoft.QLinearAdd (d, t, z, p, t, z, t, z)  y = DequantizeLinear (e, t, z) }}"
    ))
    .plans(&format!(
        "{rounded} DequantizeLinear+Conv+{rounded} MaxPool {rounded} DequantizeLinear+Conv+{rounded} Add>QuantizeLinear>DequantizeLinear"
    ))
    .is_tuned_for(&[&[2, 3, 6, 7]]);
}

#[test]
fn weights_of_a_few_bits_have_a_kernel() {
    for bits in [2, 4, 8] {
        let codes = bytes("uint8", "c", &[19, 3, 2 * bits]);
        let packed = bytes("uint8", "z", &[19 * (3 * bits).div_ceil(8)]);
        for zeros in ["", "z", "wz"] {
            Case::new(&format!(
                "(float[n,40] x, float[57] ws, float[57] wz, float[19] wb, float[19] wf) => (y) <{codes}, {packed}> {{
                  p = com.microsoft.MatMulNBits <K = 40, N = 19, bits = {bits}, block_size = 16> (x, c, ws, {zeros}, , wb)
                  f = Mul (p, wf)  y = Relu (f) }}"
            ))
            .plans("MatMulNBits+Mul+Relu")
            .is_tuned_for(&[&[1, 40]])
            .is_tuned_for(&[&[9, 40]]);
        }
    }
}
