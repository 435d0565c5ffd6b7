//! Attention.

use super::*;
use crate::{Head, Matrix, attention};

fn at(matrix: &Matrix, row: usize, col: usize) -> f64 {
    matrix.data[row * matrix.row_stride + col * matrix.col_stride].into()
}

fn reference(head: &Head, query: usize) -> Vec<f64> {
    let score = |key| {
        let terms =
            (0..head.keys.rows).map(|k| at(&head.queries, query, k) * at(&head.keys, k, key));
        terms.sum::<f64>() * f64::from(head.scale) + head.mask.map_or(0.0, |it| at(&it, query, key))
    };
    let scores: Vec<f64> = (0..head.keys.cols).map(score).collect();
    let max = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = scores.iter().map(|score| (score - max).exp()).sum();
    let weight = |key: usize| match head.zeroes_nan && total.is_nan() {
        true => 0.0,
        false => (scores[key] - max).exp() / total,
    };
    let sum = |col| (0..scores.len()).map(|key| weight(key) * at(&head.values, key, col)).sum();
    (0..head.values.cols).map(sum).collect()
}

#[test]
fn attention_at_awkward_sizes_with_every_kind_of_mask() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(16));
    for case in 0..120 {
        let (batch, heads, queries) =
            (rng.usize(1..3), rng.usize(1..3), rng.usize(1..if case % 4 == 3 { 4 } else { 80 }));
        let keys = if case < 5 { 1100 } else { rng.usize(1..30) };
        let (depth, width, count) = (rng.usize(1..20), rng.usize(1..20), batch * heads);
        let [q, k, v] =
            [queries * depth, depth * keys, keys * width].map(|len| random(&mut rng, len + count));
        let mut mask = random(&mut rng, queries * keys);
        for addend in &mut mask {
            *addend = if rng.usize(..4) == 0 { f32::NEG_INFINITY } else { *addend * 3.0 };
        }
        if case > 10 {
            mask[rng.usize(..queries * keys)] = [f32::NAN, f32::INFINITY, 0.0][case % 3];
            mask[rng.usize(..queries) * keys..][..keys].fill(f32::NEG_INFINITY);
        }
        let mask_strides =
            [None, Some([keys, 1]), Some([0, 1]), Some([1, 0]), Some([1, queries])][case % 5];
        let (key_strides, zeroes_nan) =
            (if rng.bool() { [keys, 1] } else { [1, depth] }, rng.bool());
        let head = |index: usize| Head {
            queries: Matrix::strided(&q[index..], queries, depth, depth, 1),
            keys: Matrix::strided(&k[index..], depth, keys, key_strides[0], key_strides[1]),
            values: Matrix::strided(&v[index..], keys, width, width, 1),
            mask: mask_strides.map(|[row, col]| Matrix::strided(&mask, queries, keys, row, col)),
            scale: 0.7,
            zeroes_nan,
        };
        let row = |row: usize| {
            reference(&head(row / heads / queries * heads + row % heads), row / heads % queries)
        };
        let expected: Vec<f64> = (0..count * queries).flat_map(row).collect();
        for cpu in &cpus {
            let sizes = [batch, queries, heads, width];
            let actual = output_of(expected.len(), |out| attention(cpu, sizes, head, out));
            assert_close(&actual, &expected, 2e-6, 0.0, &format!("case {case} on {cpu:?}"));
        }
    }
}
