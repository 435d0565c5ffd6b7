//! What a steady run allocates, and what a runtime keeps between runs.

mod counting;

use counting::{allocations_of, bytes_in_use};
use onnxsmith_graph::{Model, StoredTensor};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::Fact;
use onnxsmith_runtime::Runtime;
use onnxsmith_tensor::{Datum, Tensor};

const CONVOLUTIONS: &str = "
g (float[n,3,h,v] x, float[32,3,3,3] w1, float[32,32,3,3] w2, float[32,1,5,5] w3, float[32,32,1,1] w4,
   float[64] wg, float[128,64,3,3] w5, float[128,8,2,2] w6, float[8,10] w7) => (y)
  <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
    a = Conv <pads = [1, 1, 1, 1]> (x, w1)  b = Relu (a)  c = Conv <pads = [1, 1, 1, 1]> (b, w2)  d = Add (c, b)
    e = Conv <group = 32, auto_pad = \"SAME_UPPER\"> (d, w3)  f = HardSwish (e)  m = GlobalAveragePool (f)
    s = Conv (m, w4)  gate = HardSigmoid (s)  k = Mul (f, gate)  l = Tanh (k)  j = Concat <axis = 1> (l, d)
    o = BatchNormalization (j, wg, wg, wg, wg)  p = Pad (o, pads)  q = Conv <strides = [2, 2]> (p, w5)
    r = MaxPool <kernel_shape = [2, 2]> (q)  t = ConvTranspose <strides = [2, 2]> (r, w6)
    u = GlobalAveragePool (t)  flat = Flatten (u)  logits = Gemm (flat, w7)  y = Softmax (logits)
}";

const TRANSFORMER: &str = "
g (float[n,t,128] x, float[128] wg, float[128,384] w1, float[128,128] w2, int8[128,128] w3) => (y)
  <int64 one = {1}, int64[1] zero = {0}, int64[1] any = {-1}, int64[2] heads = {4, 32}, int64[1] end = {100},
   int64[3] thirds = {128, 128, 128}, float root = {5.6}, float step = {0.01}> {
    normal = LayerNormalization (x, wg, wg)  all = MatMul (normal, w1)  q, k, v = Split <axis = 2> (all, thirds)
    shape = Shape (x)  length = Gather (shape, one)  list = Unsqueeze (length, zero)
    apart = Concat <axis = 0> (any, list, heads)  q4 = Reshape (q, apart)  k4 = Reshape (k, apart)  v4 = Reshape (v, apart)
    queries = Transpose <perm = [0, 2, 1, 3]> (q4)  keys = Transpose <perm = [0, 2, 3, 1]> (k4)
    values = Transpose <perm = [0, 2, 1, 3]> (v4)  scores = MatMul (queries, keys)  scaled = Div (scores, root)
    p = Softmax (scaled)  mixed = MatMul (p, values)  back = Transpose <perm = [0, 2, 1, 3]> (mixed)
    joined = Reshape (back, shape)  projected = MatMul (joined, w2)  sum = Add (projected, x)  act = Gelu (sum)
    bytes, scale, offset = DynamicQuantizeLinear (act)  sums = MatMulInteger (bytes, w3, offset)
    floats = Cast <to = 1> (sums)  both = Mul (scale, step)  out = Mul (floats, both)  part = Slice (out, zero, end, any)
    y = Relu (part)
}";

const NO_LAYER: &str = "g (float[n] x) => (y) { y = Relu (x) }";

fn positive(shape: &[usize], rng: &mut fastrand::Rng) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product()).map(|_| rng.f32() * 0.1).collect()).unwrap()
}

/// Those of the run after the first, on other data. Inputs whose names begin with `w` are weights.
fn steady_allocations(text: &str, shape: &[usize]) -> usize {
    let text = format!("<ir_version: 10, opset_import: [\"\" : 20]> {text}");
    let (mut graph, mut rng) = (Model::parse(&text).unwrap().graph, fastrand::Rng::with_seed(1));
    for port in graph.main().inputs.clone().into_iter().skip(1) {
        let fact = Fact::declared(port.annotation.tensor_type().unwrap());
        let weights = positive(&fact.fixed_shape().unwrap(), &mut rng).cast(fact.dtype.unwrap());
        graph.set_initializer(port.value, StoredTensor::new(weights.unwrap()));
    }
    graph.freeze_weights();
    let runtime = Runtime::new(&graph, Cpu::new(1).unwrap()).unwrap();
    let [_, steady] = [(); 2].map(|()| {
        let inputs = vec![Datum::from(positive(shape, &mut rng))];
        allocations_of(|| _ = runtime.run(inputs, 0).unwrap())
    });
    steady
}

#[test]
fn a_steady_run_allocates_only_handles_for_its_inputs_and_outputs() {
    let handles = steady_allocations(NO_LAYER, &[5]);
    assert!(handles <= 5, "one input and one output take {handles} allocations");
    assert_eq!(steady_allocations(CONVOLUTIONS, &[2, 3, 20, 24]), handles);
    assert_eq!(steady_allocations(TRANSFORMER, &[2, 30, 128]), handles);
    assert_eq!(steady_allocations(TRANSFORMER, &[1, 1, 128]), handles);
}

const ENCODER: &str = r#"<ir_version: 10, opset_import: ["" : 20]>
g (float[1,t,2] x) => (y) <float[2,2] w = {1, 2, 3, 4}, float[2] gain = {1, 2}, float[2,2,1] k = {1, 0, 1, 1}> {
    q = MatMul (x, w)  keys = Transpose <perm = [0, 2, 1]> (x)  image = Conv (keys, k)
    scores = MatMul (q, image)  p = Softmax (scores)  mixed = MatMul (p, x)  sum = Add (mixed, x)
    normal = LayerNormalization (sum, gain)  wave = Sin (normal)  shape = Shape (x)  y = Reshape (wave, shape)
}"#;

#[test]
fn a_thousand_new_lengths_do_not_grow_memory() {
    let mut graph = Model::parse(ENCODER).unwrap().graph;
    graph.freeze_weights();
    let runtime = Runtime::new(&graph, Cpu::new(1).unwrap()).unwrap();
    let bytes_after = |length: usize| {
        let x = Tensor::new(&[1, length, 2], vec![0.5f32; 2 * length]).unwrap();
        runtime.run(vec![x.into()], 0).unwrap();
        bytes_in_use()
    };
    let bytes_after_runs = |runs: std::ops::Range<usize>| {
        runs.for_each(|run| _ = bytes_after(1 + run * 371 % 1100));
        bytes_after(1100)
    };
    let (before, after) = (bytes_after_runs(0..100), bytes_after_runs(100..1100));
    assert!(after < before + 1000, "{before} bytes were in use, and now {after} are");
}
