//! What a runtime keeps between runs. The allocator counts, so no other test may share this program.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use onnxsmith_graph::Model;
use onnxsmith_kernels::Cpu;
use onnxsmith_runtime::Runtime;
use onnxsmith_tensor::Tensor;

struct Counting;

static BYTES_IN_USE: AtomicUsize = AtomicUsize::new(0);

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES_IN_USE.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        BYTES_IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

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
        BYTES_IN_USE.load(Relaxed)
    };
    let bytes_after_runs = |runs: std::ops::Range<usize>| {
        runs.for_each(|run| _ = bytes_after(1 + run * 371 % 1100));
        bytes_after(1100)
    };
    let (before, after) = (bytes_after_runs(0..100), bytes_after_runs(100..1100));
    assert!(after < before + 1000, "{before} bytes were in use, and now {after} are");
}
