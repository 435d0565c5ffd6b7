//! Matrix products and their epilogues.

use super::*;

#[test]
fn a_product_takes_in_scale_bias_residual_and_activation() {
    Case::new(
        "(float[N,S,19] x, float[N,S,37] r, float[19,37] w, float[37] wb, float[1,1,37] ws) => (y) {
            p = MatMul (x, w)  b = Add (wb, p)  s = Mul (b, ws)  a = Add (r, s)  y = Gelu (a) }",
    )
    .plans("MatMul+Add+Mul+Add+Gelu")
    .is_tuned_for(&[&[1, 1, 19], &[1, 1, 37]])
    .is_tuned_for(&[&[3, 70, 19], &[3, 70, 37]])
    .is_tuned_for(&[&[2, 5, 19], &[1, 5, 37]])
    .agrees_on(&[&[1, 5, 19], &[2, 5, 37]])
    .agrees_on(&[&[0, 5, 19], &[0, 5, 37]])
    .agrees_on(&[&[1, 5, 19], &[0, 5, 37]])
    .fails_on(&[&[2, 5, 19], &[2, 4, 37]]);
}

#[test]
fn an_epilogue_reaches_through_reshapes() {
    Case::new(
        "(float[N,S,8] x, float[N,S,12] r, float[8,12] w, float[12] wb) => (y) <int64[2] rows = {-1, 8}> {
            m = Reshape (x, rows)  p = Gemm (m, w, wb)
            shape = Shape (r)  q = Reshape (p, shape)  a = Add (q, r)  y = Relu (a) }",
    )
    .plans("Reshape Shape Gemm+Reshape+Add+Relu")
    .is_tuned_for(&[&[2, 5, 8], &[2, 5, 12]])
    .is_tuned_for(&[&[5, 2, 8], &[2, 5, 12]])
    .fails_on(&[&[2, 5, 8], &[2, 4, 12]]);
}

#[test]
fn a_list_added_after_a_reshape_is_no_bias() {
    Case::new(
        "(float[N,8] x, float[8,6] w, float[6,1] wa, float[6] wb) => (y) <int64[3] shape = {-1, 6, 6}> {
            p = MatMul (x, w)  q = Reshape (p, shape)  a = Add (q, wa)  y = Mul (a, wb) }",
    )
    .plans("MatMul+Reshape+Add Mul")
    .is_tuned_for(&[&[12, 8]]);
}

#[test]
fn gemm_in_all_its_forms() {
    for (attributes, weights, addend, plan) in [
        ("<transB = 1>", "7,7", "7", "Gemm"),
        ("<alpha = 0.5, beta = -2.0>", "7,5", "1,5", "Gemm"),
        ("<alpha = 3.0, transB = 1>", "5,7", "7,5", "Gemm"),
        ("<beta = 0.0>", "7,5", "5", "Gemm"),
        ("<beta = 1.0>", "7,7", "7,1", "Gemm"),
        ("<beta = 2.0>", "7,5", "7,5", "(Gemm)"),
        ("<transA = 1>", "7,5", "1", "(Gemm)"),
    ] {
        Case::new(&format!(
            "(float[7,7] x, float[{weights}] w, float[{addend}] wc) => (y) {{ y = Gemm {attributes} (x, w, wc) }}"
        ))
        .plans(plan)
        .is_tuned_for(&[&[7, 7]]);
    }
}

#[test]
fn an_epilogue_stops_at_what_it_cannot_express() {
    for (outputs, nodes, plan) in [
        ("y, p", "y = Relu (p)", "MatMul Relu"),
        ("y", "a = Relu (p)  y = Add (a, p)", "MatMul Relu>Add"),
        ("y", "y = Add (p, p)", "MatMul Add"),
        ("y", "y = Sub (wb, p)", "MatMul Sub"),
        ("y", "y = Div (var, p)", "MatMul Div"),
        ("y", "y = Div (p, var)", "MatMul+Div"),
        ("y", "a = Relu (p)  y = Add (a, wb)", "MatMul+Relu Add"),
        ("y", "a = Relu (p)  y = Tanh (a)", "MatMul+Relu Tanh"),
        ("y", "a = Add (p, x)  y = Mul (a, wb)", "MatMul+Add Mul"),
        ("y", "a = Add (p, x)  y = Add (a, x)", "MatMul+Add Add"),
        ("y", "y = Add (p, wide)", "MatMul Add"),
        ("y", "y = Mul (p, huge)", "MatMul Mul"),
    ] {
        Case::new(&format!(
            "(float[N,4] x, float[4,4] w, float[4] wb, float[4] var, float[3,1,4] wide) => ({outputs})
            <float huge = {{1e30}}> {{ p = MatMul (x, w)  {nodes} }}"
        ))
        .plans(plan)
        .is_tuned_for(&[&[4, 4]]);
    }
}

#[test]
fn biases_that_cancel_still_round() {
    let case = Case::new(
        "(float[N,1] x) => (y) <float[1,1] one = {1}, float up = {12582912}, float down = {-12582912}> {
            p = MatMul (x, one)  a = Add (p, up)  y = Add (a, down) }",
    );
    let column = |values: [f32; 4]| vec![Tensor::new(&[4, 1], values.to_vec()).unwrap()];
    for runtime in &case.plans("MatMul+Add+Add").runtimes {
        let rounded = runtime.run_tensors(column([0.4, 1.6, -2.3, 2.5]), SEED).unwrap();
        assert_eq!(rounded, column([0.0, 2.0, -2.0, 2.0]));
    }
}

#[test]
fn transposed_weights_are_packed_in_place() {
    Case::new("(float[N,9] x, float[20,9] w) => (y) { t = Transpose (w)  y = MatMul (x, t) }")
        .plans("Transpose+MatMul")
        .is_tuned_for(&[&[3, 9]])
        .is_tuned_for(&[&[1, 9]])
        .agrees_on(&[&[0, 9]]);
}

#[test]
fn stacks_broadcast_and_are_read_through_transposes() {
    Case::new(
        "(float[A,B,K,M] a, float[C,N,K] b) => (y) {
            s = Transpose <perm = [0, 1, 3, 2]> (a)  t = Transpose <perm = [0, 2, 1]> (b)  y = MatMul (s, t) }",
    )
    .plans("Transpose Transpose MatMul")
    .is_tuned_for(&[&[2, 3, 17, 9], &[3, 21, 17]])
    .is_tuned_for(&[&[2, 1, 17, 1], &[3, 21, 17]])
    .is_tuned_for(&[&[2, 3, 17, 9], &[1, 1, 17]])
    .agrees_on(&[&[2, 3, 0, 9], &[3, 21, 0]])
    .fails_on(&[&[2, 3, 17, 9], &[3, 21, 16]])
    .fails_on(&[&[2, 3, 17, 9], &[2, 21, 17]]);
}

#[test]
fn vectors_are_rows_and_columns() {
    Case::new("(float[K] v, float[N,K,K] m, float[5,5] w) => (a, b, c) { a = MatMul (v, m)  b = MatMul (m, v)  c = MatMul (v, w) }")
        .agrees_on(&[&[5], &[5, 5, 5]]);
}

#[test]
fn recurrent_layers_run_both_ways_from_a_given_state() {
    for (operator, attribute, gates, more) in [
        ("LSTM", "", 4, [", c", ", h0", ", float[?,?,?] c"]),
        ("GRU", ", linear_before_reset = 1", 3, [""; 3]),
        ("GRU", "", 3, [""; 3]),
    ] {
        let (width, [output, input, port]) = (gates * 7, more);
        Case::new(&format!(
            "(float[t,n,5] x, float[2,n,7] h0, float[2,{width},5] w, float[2,{width},7] wr, float[2,{}] wb)
            => (float[?,?,?,?] y, float[?,?,?] h{port}) {{
              y, h{output} = {operator} <hidden_size = 7, direction = \"bidirectional\"{attribute}>
                (x, w, wr, wb, \"\", h0{input}) }}",
            2 * width
        ))
        .plans(operator)
        .is_tuned_for(&[&[6, 3, 5], &[2, 3, 7]]);
    }
}

#[test]
fn layers_large_enough_to_be_crossed() {
    Case::new(
        "(float[n,t,100] x, float[100,130] w, float[130] wg, float[130,130,3] wk) => (y) {
            p = MatMul (x, w)  s = Mul (p, wg)  r = Relu (s)  line = Transpose <perm = [0, 2, 1]> (r)
            y = Conv <pads = [1, 1], strides = [2]> (line, wk) }",
    )
    .plans("MatMul+Mul+Relu Transpose Conv")
    .is_tuned_for(&[&[2, 21, 100]])
    .is_tuned_for(&[&[1, 1, 100]]);
}
