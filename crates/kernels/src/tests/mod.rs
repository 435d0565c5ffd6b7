//! Every kernel against naive `f64` loops. These are unit tests because only those can reach the
//! backend that imitates AVX-512's shapes.

mod activation;
mod attention;
mod conv;
mod cpu;
mod crossed;
mod matmul;
mod normalize;

use crate::simd::{Backend, Portable};
use crate::{Activation, Cpu, Epilogue, Isa};
use fastrand::Rng;

/// Every backend, on one thread and on three.
fn cpus() -> Vec<Cpu> {
    let mut cpus = Vec::new();
    for threads in [1, 3] {
        cpus.extend(Isa::available().into_iter().map(|isa| Cpu::with_isa(isa, threads).unwrap()));
        let mut wide = Cpu::with_isa(Isa::Portable, threads).unwrap();
        wide.backend = Backend::Wide(Portable);
        cpus.push(wide);
    }
    cpus
}

fn random(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

/// The backends that have bfloat16 products.
fn rounding_cpus() -> Vec<Cpu> {
    cpus().into_iter().map(|cpu| cpu.allowing_bfloats(true)).filter(Cpu::rounds_factors).collect()
}

fn as_bfloat(value: f32) -> f32 {
    half::bf16::from_f32(value).to_f32()
}

/// Runs a kernel on an output full of NaN, and checks that it writes nothing around it.
fn output_of(len: usize, kernel: impl FnOnce(&mut [f32])) -> Vec<f32> {
    const GUARD: [f32; 17] = [12345.0; 17];
    let mut memory = [&GUARD[..], &vec![f32::NAN; len], &GUARD].concat();
    kernel(&mut memory[GUARD.len()..][..len]);
    assert!(memory.starts_with(&GUARD) && memory.ends_with(&GUARD), "wrote outside the output");
    memory[GUARD.len()..][..len].to_vec()
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f64], absolute: f64, relative: f64, case: &str) {
    assert_eq!(actual.len(), expected.len(), "{case}");
    for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let agrees = if (expected as f32).is_finite() {
            (f64::from(actual) - expected).abs() <= absolute + relative * expected.abs()
        } else {
            actual == expected as f32 || (actual.is_nan() && expected.is_nan())
        };
        assert!(agrees, "{case}: value {index} is {actual:e}, not {expected:e}");
    }
}

/// Rounding in a sum of `depth` products of numbers below 1, plus an epilogue.
fn sum_tolerance(depth: usize) -> f64 {
    1e-6 + 1e-7 * depth as f64
}

/// An epilogue drawn at random, with the data that it borrows.
struct RandomEpilogue {
    bias: Option<Vec<f32>>,
    residual: Option<Vec<f32>>,
    activation: Activation,
}

impl RandomEpilogue {
    fn new(rng: &mut Rng, rows: usize, cols: usize) -> Self {
        use Activation::*;
        let choices = [
            Identity,
            Identity,
            Relu,
            Clamp { min: -1.5, max: 2.0 },
            LeakyRelu { alpha: 0.3 },
            Gelu,
        ];
        Self {
            bias: rng.bool().then(|| random(rng, cols)),
            residual: rng.bool().then(|| random(rng, rows * cols)),
            activation: rng.choice(choices).unwrap(),
        }
    }

    fn borrow(&self) -> Epilogue<'_> {
        Epilogue {
            bias: self.bias.as_deref(),
            residual: self.residual.as_deref(),
            activation: self.activation,
        }
    }

    fn apply(&self, products: &[f64]) -> Vec<f64> {
        let at = |values: &Option<Vec<f32>>, i: usize| {
            values.as_ref().map_or(0.0, |v| f64::from(v[i % v.len()]))
        };
        let finish = |(i, product)| {
            activation::reference(
                self.activation,
                product + at(&self.bias, i) + at(&self.residual, i),
            )
        };
        products.iter().enumerate().map(finish).collect()
    }
}
