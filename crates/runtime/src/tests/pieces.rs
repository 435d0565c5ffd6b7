//! Batches that run a few samples at a time.

use super::*;

/// Three samples are three pieces on one thread.
const SHAPE: &[usize] = &[3, 2, 200, 200];

/// Whether the batch runs in pieces. Its results must be the interpreter's either way.
fn is_cut(batch: &str, tail: &str) -> bool {
    let text = format!(
        "(float[{batch},2,200,200] x, float[3,2,3,3] w, float[3,4] w_dense, float[3,1,1,1] w_places) => (y)
         <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] rest = {{-1}}, int64[2] baked = {{3, 3}}> {{
             c = Conv <strides = [20, 20]> (x, w)
             p = GlobalAveragePool (c)
             {tail}
         }}"
    );
    let (graph, inputs) = (parse(18, &text), random_inputs(&[SHAPE], 0));
    let runtime = Runtime::new(&graph, Cpu::with_isa(Isa::Portable, 1).unwrap()).unwrap();
    let data: Vec<Datum> = inputs.iter().cloned().map(Datum::from).collect();
    let actual = runtime.run(data.clone(), SEED).unwrap()[0].as_tensor().unwrap().clone();
    let expected = interpret(&graph, &inputs).unwrap().remove(0);
    assert_eq!(actual.shape(), expected.shape(), "{tail}");
    let [actual, expected] = [actual, expected].map(|it| it.to_vec::<f32>().unwrap());
    assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < TOLERANCE), "{tail}");
    runtime.run_in_pieces(&data, SEED).is_some()
}

#[test]
fn samples_that_never_meet_run_in_pieces() {
    let tails = [
        "f = Flatten (p) g = Gemm (f, w_dense) y = Softmax (g)",
        "s = Sigmoid (p) m = Mul (c, s) y = Concat <axis = 1> (m, c)",
        "y = ReduceMean (c, one)",
    ];
    assert!(tails.iter().all(|tail| is_cut("n", tail) && is_cut("3", tail)));
    assert!(is_cut(
        "n",
        "n = Shape <end = 1> (c) to = Concat <axis = 0> (n, rest) y = Reshape (c, to)"
    ));
}

#[test]
fn samples_that_meet_run_together() {
    let tails = [
        "y = Softmax <axis = 0> (c)",
        "m = ReduceMean (c, zero) y = Sub (c, m)",
        "y = Add (c, w_places)",
        "y = Reshape (p, baked)",
        "y = Transpose <perm = [1, 0, 2, 3]> (c)",
        "f = Flatten (p) y = MatMul (f, f)",
        "f = Flatten (p) y = Gemm <transA = 1> (f, w_dense)",
        "f = Flatten (p) v = ReduceMax <keepdims = 0> (f, one) y = Add (f, v)",
        "q, s, z = DynamicQuantizeLinear (c) y = DequantizeLinear (q, s, z)",
        "top, y = MaxPool <kernel_shape = [2, 2]> (c)",
    ];
    assert!(!tails.iter().any(|tail| is_cut("n", tail) || is_cut("3", tail)));
    assert!(!is_cut("n", "n = Shape <end = 1> (c) k = Cast <to = 1> (n) y = Div (c, k)"));
}
