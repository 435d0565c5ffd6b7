//! Element-wise chains, and the other steps that keep a layout.

use super::*;

#[test]
fn a_chain_takes_operands_on_either_side_and_in_any_layout() {
    Case::new(
        "(float[n,5,h,7] x, float[n,h,7,5] z, float[5,1,1] var, float[7] w) => (y) {
          t = Transpose <perm = [0, 3, 1, 2]> (z)  a = Sub (t, x)  b = Div (a, var)  c = Sigmoid (b)
          d = Sub (w, c)  e = Mul (d, x)  f = Exp (e)  g = Div (t, f)  y = Add (g, x) }",
    )
    .plans("Transpose Sub>Div>Sigmoid>Sub>Mul>Exp>Div>Add")
    .is_tuned_for(&[&[2, 5, 3, 7], &[2, 3, 7, 5]])
    .is_tuned_for(&[&[1, 5, 1, 7], &[3, 211, 7, 5]]);
}

#[test]
fn a_chain_ends_at_a_value_that_is_needed_again() {
    Case::new("(float[n] x) => (y, c) { a = Relu (x)  b = Mul (a, a)  c = Tanh (b)  y = Exp (c) }")
        .plans("Relu Mul>Tanh Exp")
        .is_tuned_for(&[&[9]]);
}

#[test]
fn resize_and_concat_keep_the_channels_last() {
    for mode in ["nearest", "linear", "cubic"] {
        Case::new(&format!(
            "(float[n,3,h,v] x, float[6,3,1,1] w) => (y, z) <float[4] by = {{1, 1, 2.5, 0.6}}, int64[2] sizes = {{2, 4}}> {{
              c = Conv (x, w)  r = Resize <mode = \"{mode}\"> (c, , by)  a, b = Split <axis = 1> (r, sizes)
              y = Concat <axis = 1> (b, r, a)  z = Resize <mode = \"{mode}\"> (r, , by) }}"
        ))
        .plans("Conv Resize Split Concat Resize")
        .is_tuned_for(&[&[2, 3, 31, 37]]);
    }
}

#[test]
fn attention_takes_in_the_factors_of_its_operands() {
    let case = Case::new(
        "(float[n,3,s,4] q, float[n,3,4,t] k, float[n,3,t,5] v, float[1] f) => (y) <float half = {0.5}> {
          a = Mul (q, f)  b = Mul (half, k)  p = MatMul (a, b)  m = Softmax (p)  y = MatMul (m, v) }",
    );
    let shapes: Shapes = &[&[2, 3, 9, 4], &[2, 3, 4, 7], &[2, 3, 7, 5], &[1]];
    case.plans("Mul+Mul+MatMul+Softmax+MatMul").is_tuned_for(shapes);
    let mut inputs = random_inputs(shapes, 0);
    inputs[3] = filled(&[1], || 0.0);
    case.agrees_for(&inputs);
}
