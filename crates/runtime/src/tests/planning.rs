//! Folding, dead nodes, views, errors and the state that runs share.

use std::fmt::Write;

use super::*;
use crate::buffers::Buffers;

#[test]
fn constants_are_folded_and_dead_nodes_dropped() {
    Case::new(
        "(float[N,4] x, float[2,4] w) => (y, both, x) {
            n = Neg (w)  both = Concat <axis = 0> (w, n)  dead = Exp (x)  also = Neg (dead)  y = MatMul (x, both) }",
    )
    .plans("MatMul")
    .is_tuned_for(&[&[3, 4]]);
}

#[test]
fn folding_does_not_inflate() {
    Case::new("(float[1] w) => (y) <int64[2] shape = {300, 300}> { y = Expand (w, shape) }")
        .plans("(Expand)")
        .agrees_on(&[]);
    let doublings: String =
        (0..40).map(|i| format!("w{} = Concat <axis = 0> (w{i}, w{i})\n", i + 1)).collect();
    let graph = parse(20, &format!("(float[1] w0) => (w40) {{ {doublings} }}"));
    assert_eq!(crate::Plan::of(&graph).unwrap().steps.len(), 17);
}

#[test]
fn axes_of_one_name_are_not_taken_to_be_equal() {
    Case::new(
        "(float[N] a, float[N] b) => (y) {
            m = Shape (a)  n = Shape (b)  d = Sub (m, n)  f = Cast <to = 1> (d)  y = Add (a, f) }",
    )
    .is_tuned_for(&[&[5], &[2]]);
}

#[test]
fn random_operators_give_the_interpreters_stream() {
    let case = Case::new("(float[50] w) => (y) { y = RandomNormalLike (w) }");
    case.plans("(RandomNormalLike)").agrees_on(&[]);
    let [first, second] =
        [1, 2].map(|seed| case.runtimes[0].run_tensors(Vec::new(), seed).unwrap());
    assert_ne!(first, second);
}

#[test]
fn views_reach_eager_operators_and_outputs() {
    Case::new(
        "(float[N,6,S] x) => (a, b, r, y, shape) <int64[2] rows = {0, -1}, int64[2] sizes = {1, 5}> {
            t = Transpose <perm = [2, 0, 1]> (x)  a, b = Split <axis = -1> (t, sizes)
            r = Reshape (b, rows)  n = Neg (b)  y = Sub (a, n)  shape = Shape (b) }",
    )
    .plans("Transpose Split Reshape (Neg) Sub Shape")
    .is_tuned_for(&[&[3, 6, 4]])
    .is_tuned_for(&[&[1, 6, 1]])
    .is_tuned_for(&[&[70, 6, 51]])
    .agrees_on(&[&[0, 6, 4]]);
}

#[test]
fn other_element_types_are_eager() {
    Case::new("(float[N,N] x) => (y) { d = Cast <to = 11> (x)  p = MatMul (d, d)  y = Relu (p) }")
        .plans("(Cast) (MatMul) (Relu)")
        .agrees_on(&[&[3, 3]]);
}

#[test]
fn a_node_that_cannot_be_read_is_named() {
    let graph = parse(20, "(float[1] x) => (y) { [odd] y = Unheard (x) }");
    let error = Runtime::new(&graph, Cpu::with_isa(Isa::Portable, 1).unwrap()).err().unwrap();
    assert_eq!(error.node, "the Unheard node \"odd\"");
}

#[test]
fn kernels_obey_the_size_limit() {
    for operator in ["Add", "MatMul"] {
        Case::new(&format!("(float[N,1] a, float[1,N] b) => (y) {{ y = {operator} (a, b) }}"))
            .fails_on(&[&[50_000, 1], &[1, 50_000]]);
    }
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    const LENGTH: usize = 5000;
    let mut text = format!(
        "(float[N,2] x, float[2,2] w) => (v{LENGTH}) <float one = {{1}}> {{ v0 = MatMul (x, w)\n"
    );
    (0..LENGTH).for_each(|index| writeln!(text, "v{} = Mul (v{index}, one)", index + 1).unwrap());
    let (graph, inputs) = (parse(20, &(text + "}")), random_inputs(&[&[3, 2]], 0));
    let runtime = Runtime::new(&graph, Cpu::with_isa(Isa::Portable, 1).unwrap()).unwrap();
    assert_eq!(runtime.plan.steps.len(), 1);
    let expected = &interpret(&graph, &inputs).unwrap()[0];
    assert_eq!(difference(&runtime.run_tensors(inputs, SEED).unwrap()[0], expected), None);
}

#[test]
fn threads_share_one_runtime() {
    let case = Case::new(
        "(float[N,40] x, float[40,40] w) => (y) { p = MatMul (x, w)  s = Softmax (p)  y = Add (s, p) }",
    );
    std::thread::scope(|scope| {
        for rows in [1, 30, 31, 200] {
            let case = &case;
            scope.spawn(move || case.agrees_on(&[&[rows, 40]]));
        }
    });
}

#[test]
fn buffers_return_unless_they_are_shared_or_stale() {
    let buffers = Buffers::default();
    let contents = || buffers.filled(3, |_| {}).to_vec();
    let shared = buffers.filled(3, |values| values.fill(1.0));
    assert_eq!(contents(), [0.0; 3]);
    drop(shared);
    buffers.filled(3, |values| values.fill(2.0));
    buffers.drop_unused();
    assert_eq!(contents(), [2.0; 3]);
    buffers.drop_unused();
    buffers.drop_unused();
    assert_eq!(contents(), [0.0; 3]);
}

#[test]
fn later_runs_leave_an_output_as_it_is() {
    let runtime = &Case::new("(float[3] x) => (y) { y = Relu (x) }").runtimes[0];
    let run = |value: f32| runtime.run_tensors(vec![filled(&[3], || value)], SEED).unwrap();
    let outputs = [1.0, 2.0, 3.0].map(|value| (value, run(value)));
    outputs.into_iter().for_each(|(value, output)| assert_eq!(output, [filled(&[3], || value)]));
}

#[test]
fn sizes_that_are_data_count_in_every_run() {
    let case = Case::new(
        "(float[4,6] x, int64[2] shape, int64[1] start) => (y) <int64[1] one = {1}, int64[1] two = {2}> {
            r = Reshape (x, shape)  end = Add (start, two)  s = Slice (r, start, end, one)  y = Relu (s) }",
    );
    let x = random_inputs(&[&[4, 6]], 0).remove(0);
    let inputs = |shape: [i64; 2], start: i64| {
        vec![x.clone(), Tensor::vector(shape.to_vec()), Tensor::vector(vec![start])]
    };
    for (shape, start) in [([4, 6], 0), ([4, 6], 3), ([3, 8], 3), ([3, 8], 9), ([3, 8], 1)] {
        case.agrees_for(&inputs(shape, start));
    }
    assert!(case.runtimes[0].run_tensors(inputs([5, 5], 1), SEED).is_err());
}
