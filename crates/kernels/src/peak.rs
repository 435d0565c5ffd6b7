//! The rate of multiply-adds that no kernel can exceed.

use crate::Cpu;
use crate::simd::{Simd, vectorized};
use std::hint::black_box;
use std::time::Instant;

/// Enough independent sums to hide the latency on two units.
const SUMS: usize = 12;
const STEPS: usize = 200_000;
const TRIES: usize = 20;

/// Floating-point operations per second on all threads: the best of some short bursts.
pub fn peak_flops(cpu: &Cpu) -> f64 {
    let burst = |_| {
        let start = Instant::now();
        cpu.for_each(cpu.threads(), |_| vectorized!(cpu.backend, simd => multiply_adds(simd)));
        start.elapsed().as_secs_f64()
    };
    let seconds = (0..TRIES).map(burst).fold(f64::INFINITY, f64::min);
    (2 * SUMS * STEPS * cpu.backend.widths().0) as f64 * cpu.threads() as f64 / seconds
}

#[inline(always)]
fn multiply_adds<S: Simd>(s: S) {
    let (factor, addend) = (s.splat(black_box(0.5)), s.splat(black_box(1.0)));
    let mut sums = black_box([addend; SUMS]);
    for _ in 0..STEPS {
        for sum in &mut sums {
            *sum = s.mul_add(*sum, factor, addend);
        }
    }
    black_box(sums);
}
