//! Softmax and layer normalisation of each row.

use crate::Cpu;
use crate::buffer::assert_len;
use crate::math::exp_non_positive;
use crate::simd::{Arithmetic, Interleaved, Simd, vectorized};
use std::ops::Range;

const LANE_NUMBERS: [f32; 16] =
    [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
/// Summing this many values apart before adding them to the total keeps rounding errors small.
const VALUES_PER_SUM: usize = 1024;

/// The softmax of each `row_len` values. A row with NaN, infinity or only minus infinity gives NaN.
pub fn softmax(cpu: &Cpu, input: &[f32], row_len: usize, out: &mut [f32]) {
    for_each_row(
        cpu,
        input,
        row_len,
        out,
        |row, out| vectorized!(cpu.backend, simd => softmax_row(simd, row, out)),
    );
}

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias` for each `row_len` values.
pub fn layer_norm(
    cpu: &Cpu,
    input: &[f32],
    row_len: usize,
    scale: &[f32],
    bias: Option<&[f32]>,
    epsilon: f32,
    out: &mut [f32],
) {
    assert_len("the scale", scale, &[row_len]);
    if let Some(bias) = bias {
        assert_len("the bias", bias, &[row_len]);
    }
    for_each_row(cpu, input, row_len, out, |row, out| {
        vectorized!(cpu.backend, simd => layer_norm_row(simd, row, scale, bias, epsilon, out));
    });
}

fn for_each_row(
    cpu: &Cpu,
    input: &[f32],
    row_len: usize,
    out: &mut [f32],
    kernel: impl Fn(&[f32], &mut [f32]) + Sync,
) {
    assert!(
        input.len().is_multiple_of(row_len),
        "{} values do not make rows of {row_len}",
        input.len()
    );
    assert_len("the output", out, &[input.len()]);
    if input.is_empty() {
        return;
    }
    cpu.for_each_run(out, row_len, |start, out| {
        for (row, out) in input[start..].chunks_exact(row_len).zip(out.chunks_exact_mut(row_len)) {
            kernel(row, out);
        }
    });
}

/// The first values of a slice, with `padding` past its end.
#[inline(always)]
fn read_padded<S: Simd>(s: S, values: &[f32], padding: f32) -> S::Vector {
    s.if_less(s.read(&LANE_NUMBERS), s.splat(values.len() as f32), s.read(values), s.splat(padding))
}

/// Folds a row, padded to whole vectors, into four accumulators that do not wait for each other.
#[inline(always)]
fn fold<S: Simd, T: Copy>(
    s: S,
    row: &[f32],
    padding: f32,
    start: T,
    step: impl Fn(T, S::Vector) -> T,
) -> [T; 4] {
    let mut results = [start; 4];
    let mut sets = row.chunks_exact(4 * S::LANES);
    for set in &mut sets {
        for (index, result) in results.iter_mut().enumerate() {
            *result = step(*result, s.read(&set[index * S::LANES..]));
        }
    }
    for values in sets.remainder().chunks(S::LANES) {
        results[0] = step(results[0], read_padded(s, values, padding));
    }
    results
}

#[inline(always)]
fn total<S: Simd>(s: S, [a, b, c, d]: [S::Vector; 4]) -> f64 {
    s.sum_of_lanes(s.add(s.add(a, b), s.add(c, d))).into()
}

#[inline(always)]
fn softmax_row<S: Simd>(s: S, row: &[f32], out: &mut [f32]) {
    // The maximum may miss a NaN, which then reaches every output through the sum.
    let lowest = f32::NEG_INFINITY;
    let [a, b, c, d] = fold(
        s,
        row,
        lowest,
        s.splat(lowest),
        #[inline(always)]
        |max, x| s.max(max, x),
    );
    let max = s.splat(s.max_of_lanes(s.max(s.max(a, b), s.max(c, d))));

    let (row, row_end) = row.split_at(row.len() / S::LANES * S::LANES);
    let (out, out_end) = out.split_at_mut(row.len());
    let mut end = s.splat(0.0);
    if !row_end.is_empty() {
        end = exp_non_positive(s, s.sub(read_padded(s, row_end, lowest), max));
    }
    let mut sums = end;
    for (row, out) in row.chunks(VALUES_PER_SUM).zip(out.chunks_mut(VALUES_PER_SUM)) {
        let (four, mut part) = (Interleaved(s), s.splat(0.0));
        let (mut sets, mut outs) = (
            row.chunks_exact(Interleaved::<S>::LANES),
            out.chunks_exact_mut(Interleaved::<S>::LANES),
        );
        for (x, out) in sets.by_ref().zip(&mut outs) {
            // SAFETY: the chunk holds four vectors.
            let e = exp_non_positive(four, four.sub(unsafe { four.load(x.as_ptr()) }, [max; 4]));
            // SAFETY: the chunk holds four vectors.
            unsafe { four.store(out.as_mut_ptr(), e) };
            part = s.add(part, s.add(s.add(e[0], e[1]), s.add(e[2], e[3])));
        }
        for (x, out) in sets
            .remainder()
            .chunks_exact(S::LANES)
            .zip(outs.into_remainder().chunks_exact_mut(S::LANES))
        {
            let e = exp_non_positive(s, s.sub(s.read(x), max));
            s.write(out, e);
            part = s.add(part, e);
        }
        sums = s.add(sums, part);
    }
    let factor = s.splat(1.0 / s.sum_of_lanes(sums));
    for out in out.chunks_exact_mut(S::LANES) {
        s.write(out, s.mul(s.read(out), factor));
    }
    if !out_end.is_empty() {
        s.write(out_end, s.mul(end, factor));
    }
}

#[inline(always)]
fn layer_norm_row<S: Simd>(
    s: S,
    row: &[f32],
    scale: &[f32],
    bias: Option<&[f32]>,
    epsilon: f32,
    out: &mut [f32],
) {
    let (zero, share) = (s.splat(0.0), 1.0 / row.len() as f64);
    let mut sum = 0.0;
    for part in row.chunks(VALUES_PER_SUM) {
        sum += total(
            s,
            fold(
                s,
                part,
                0.0,
                zero,
                #[inline(always)]
                |sum, x| s.add(sum, x),
            ),
        );
    }
    let mean = (sum * share) as f32;

    // The deviations' own mean is the rounding error of `mean`, which matters if that is large.
    let (mut deviations, mut squares) = (0.0, 0.0);
    for part in row.chunks(VALUES_PER_SUM) {
        let [a, b, c, d] = fold(
            s,
            part,
            mean,
            (zero, zero),
            #[inline(always)]
            |(sum, squares), x| {
                let deviation = s.sub(x, s.splat(mean));
                (s.add(sum, deviation), s.mul_add(deviation, deviation, squares))
            },
        );
        deviations += total(s, [a.0, b.0, c.0, d.0]);
        squares += total(s, [a.1, b.1, c.1, d.1]);
    }
    let error = deviations * share;
    let variance = (squares * share - error * error).abs() as f32;
    let (mean, error, factor) =
        (s.splat(mean), s.splat(error as f32), s.splat(1.0 / (variance + epsilon).sqrt()));

    for_each_vector::<S>(
        row.len(),
        #[inline(always)]
        |at| {
            let normal = s.mul(s.sub(s.sub(s.read(&row[at.clone()]), mean), error), factor);
            let bias = match bias {
                Some(bias) => s.read(&bias[at.clone()]),
                None => zero,
            };
            let scale = s.read(&scale[at.clone()]);
            s.write(&mut out[at], s.mul_add(normal, scale, bias));
        },
    );
}

/// Visits `0..len` a vector at a time, in a way that shows the compiler which vectors are whole.
#[inline(always)]
fn for_each_vector<S: Simd>(len: usize, mut visit: impl FnMut(Range<usize>)) {
    let whole = len / S::LANES;
    for index in 0..whole {
        visit(index * S::LANES..(index + 1) * S::LANES);
    }
    if whole * S::LANES < len {
        visit(whole * S::LANES..len);
    }
}
