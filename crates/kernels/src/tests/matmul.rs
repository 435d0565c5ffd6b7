//! Matrix products and transposition.

use super::*;
use crate::{
    Matrix, PackedMatrix, RoundedMatrix, matmul, matmul_packed, matmul_rounded, transpose,
};

/// Values and strides for a matrix: row-major, column-major, padded, scattered or broadcast.
fn random_layout(rng: &mut Rng, rows: usize, cols: usize) -> (Vec<f32>, usize, usize) {
    let layouts =
        [(cols, 1), (cols, 1), (1, rows), (cols + 3, 1), (1, rows + 5), (2 * cols + 1, 2), (0, 1)];
    let (row_stride, col_stride) = rng.choice(layouts).unwrap();
    let len =
        if rows * cols == 0 { 0 } else { (rows - 1) * row_stride + (cols - 1) * col_stride + 1 };
    (random(rng, len), row_stride, col_stride)
}

fn check(cpus: &[Cpu], rng: &mut Rng, m: usize, k: usize, n: usize) {
    let (a, a_row, a_col) = random_layout(rng, m, k);
    let (b, b_row, b_col) = random_layout(rng, k, n);
    let term = |row: usize, col: usize, i: usize| {
        f64::from(a[row * a_row + i * a_col]) * f64::from(b[i * b_row + col * b_col])
    };
    let products: Vec<f64> =
        (0..m * n).map(|at| (0..k).map(|i| term(at / n, at % n, i)).sum()).collect();
    let epilogue = RandomEpilogue::new(rng, m, n);
    let finished = epilogue.apply(&products);
    let (a, b) = (Matrix::strided(&a, m, k, a_row, a_col), Matrix::strided(&b, k, n, b_row, b_col));
    for cpu in cpus {
        let case = format!("{m}x{k}x{n}, strides {a_row},{a_col} and {b_row},{b_col}, on {cpu:?}");
        let actual = output_of(m * n, |out| matmul(cpu, a, b, out));
        assert_close(&actual, &products, sum_tolerance(k), 0.0, &case);
        let packed = PackedMatrix::new(cpu, b);
        let actual =
            output_of(m * n, |out| matmul_packed(cpu, a, &packed, out, &epilogue.borrow()));
        assert_close(&actual, &finished, sum_tolerance(k), 0.0, &case);
    }
}

#[test]
fn every_tile_edge() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(2));
    for m in (0..=8).chain([13]) {
        for n in (0..=66).chain([127, 128, 129]) {
            let k = rng.usize(0..20);
            check(&cpus, &mut rng, m, k, n);
        }
    }
}

#[test]
fn several_blocks_and_tasks() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(3));
    let sizes = [
        (1, 301, 1031),
        (2, 1601, 131),
        (7, 800, 260),
        (401, 19, 70),
        (181, 1535, 17),
        (9, 33, 2100),
        (61, 769, 83),
        (400, 0, 5),
    ];
    for (m, k, n) in sizes {
        for _ in 0..4 {
            check(&cpus, &mut rng, m, k, n);
        }
    }
}

#[test]
fn threads_do_not_change_results() {
    let mut rng = Rng::with_seed(4);
    for (m, k, n) in [(1, 500, 700), (50, 500, 90), (90, 500, 50)] {
        let (a, b) = (random(&mut rng, m * k), random(&mut rng, k * n));
        let run = |cpu: &Cpu| {
            output_of(m * n, |out| matmul(cpu, Matrix::new(&a, m, k), Matrix::new(&b, k, n), out))
        };
        let results: Vec<_> = cpus().iter().map(run).collect();
        let (one_thread, three_threads) = results.split_at(results.len() / 2);
        assert!(one_thread == three_threads);
    }
}

#[test]
fn nan_passes_through_a_fused_relu() {
    for cpu in cpus() {
        let b = PackedMatrix::new(&cpu, Matrix::new(&[f32::NAN, -1.0, f32::INFINITY], 1, 3));
        let epilogue = Epilogue { activation: Activation::Relu, ..Epilogue::default() };
        let actual =
            output_of(3, |out| matmul_packed(&cpu, Matrix::new(&[1.0], 1, 1), &b, out, &epilogue));
        assert_close(&actual, &[f64::NAN, 0.0, f64::INFINITY], 0.0, 0.0, "Relu");
    }
}

#[test]
fn factors_rounded_to_bfloat16() {
    let (cpus, mut rng) = (rounding_cpus(), Rng::with_seed(18));
    for case in 0..300 {
        let (m, n) = (rng.usize(..15), rng.usize(..140));
        let k = if case < 8 { 1537 + case } else { rng.usize(..40) };
        let (a, (b, b_row, b_col)) = (random(&mut rng, m * k), random_layout(&mut rng, k, n));
        let term = |row: usize, col: usize, i: usize| {
            f64::from(as_bfloat(a[row * k + i]) * as_bfloat(b[i * b_row + col * b_col]))
        };
        let products: Vec<f64> =
            (0..m * n).map(|at| (0..k).map(|i| term(at / n, at % n, i)).sum()).collect();
        let epilogue = RandomEpilogue::new(&mut rng, m, n);
        for cpu in &cpus {
            let b = RoundedMatrix::new(cpu, Matrix::strided(&b, k, n, b_row, b_col));
            let actual =
                output_of(m * n, |out| matmul_rounded(cpu, (&a, m), &b, out, &epilogue.borrow()));
            let case = format!("{m}x{k}x{n}, strides {b_row},{b_col}, on {cpu:?}");
            assert_close(&actual, &epilogue.apply(&products), sum_tolerance(k), 0.0, &case);
        }
    }
}

#[test]
fn rounding_to_bfloat16_keeps_nan_and_breaks_ties_to_even() {
    let bits =
        [0x3f80_8000, 0x3f81_8000, 0x3f80_8001, 0x7f80_0001, u32::MAX, 0xff80_0000, 0x7f7f_ffff];
    let values = bits.map(f32::from_bits);
    for cpu in rounding_cpus() {
        let one = RoundedMatrix::new(&cpu, Matrix::new(&[1.0], 1, 1));
        let actual = output_of(bits.len(), |out| {
            matmul_rounded(&cpu, (&values, bits.len()), &one, out, &Epilogue::default());
        });
        assert_close(&actual, &values.map(|it| as_bfloat(it).into()), 0.0, 0.0, "rounding");
    }
}

#[test]
fn transposition() {
    let (cpus, sizes) = (cpus(), [0, 1, 3, 8, 13, 64, 71, 600]);
    for (rows, cols) in sizes.into_iter().flat_map(|rows| sizes.map(|cols| (rows, cols))) {
        let input: Vec<f32> = (0..rows * cols).map(|i| i as f32).collect();
        let expected: Vec<f32> =
            (0..rows * cols).map(|i| input[i % rows * cols + i / rows]).collect();
        for cpu in &cpus {
            let actual = output_of(input.len(), |out| transpose(cpu, &input, rows, cols, out));
            assert!(actual == expected, "{rows}x{cols} on {cpu:?}");
        }
    }
}

#[test]
#[should_panic(expected = "does not fit in 6 values")]
fn a_view_cannot_leave_its_slice() {
    Matrix::strided(&[0.0; 6], 3, 2, usize::MAX / 2 + 1, 1);
}

#[test]
#[should_panic(expected = "the copy does not fit")]
fn a_copy_whose_length_wraps_round_is_refused() {
    let stretched = Matrix::strided(&[1.0], usize::MAX / 2 + 1, 2, 0, 0);
    crate::transpose::copy_matrix(Portable::<4, 2>, stretched, &mut [0.0; 16], 2);
}

#[test]
#[should_panic(expected = "the bias has 1 values")]
fn a_short_bias_is_refused() {
    let (cpu, a) = (Cpu::with_isa(Isa::Portable, 1).unwrap(), Matrix::new(&[0.0; 4], 2, 2));
    let epilogue = Epilogue { bias: Some(&[0.0]), ..Epilogue::default() };
    matmul_packed(&cpu, a, &PackedMatrix::new(&cpu, a), &mut [0.0; 4], &epilogue);
}

#[test]
fn weights_of_a_few_bits() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(17));
    for case in 0..90 {
        let (bits, block) = ([2, 4, 8][case % 3], 16 << rng.usize(..3));
        let (rows, cols) = (rng.usize(1..5), rng.usize(1..150));
        let depth: usize = if case < 9 { 2100 } else { rng.usize(1..100) };
        let (blocks, most) = (depth.div_ceil(block), (1 << bits) as f32);
        let codes: Vec<u8> = (0..cols * blocks * block * bits / 8).map(|_| rng.u8(..)).collect();
        let scales: Vec<f32> = random(&mut rng, cols * blocks).iter().map(|x| x / most).collect();
        let zeros: Vec<f32> = (0..cols * blocks).map(|_| rng.f32() * most).collect();
        let weight = |k: usize, col: usize| {
            let (bit, at) = ((col * blocks * block + k) * bits, col * blocks + k / block);
            let code = (u32::from(codes[bit / 8]) >> (bit % 8)) % (1 << bits);
            (f64::from(code) - f64::from(zeros[at])) * f64::from(scales[at])
        };
        let a = random(&mut rng, rows * depth);
        let sum = |at: usize| {
            (0..depth).map(|k| f64::from(a[at / cols * depth + k]) * weight(k, at % cols)).sum()
        };
        let epilogue = RandomEpilogue::new(&mut rng, rows, cols);
        let expected = epilogue.apply(&(0..rows * cols).map(sum).collect::<Vec<_>>());
        let given = crate::BlockWeights {
            codes: &codes,
            bits,
            depth,
            block,
            scales: &scales,
            zeros: &zeros,
        };
        for cpu in &cpus {
            let packed = crate::PackedBlocks::new(cpu, &given);
            let actual = output_of(rows * cols, |out| {
                crate::matmul_blocks(cpu, &a, &packed, out, &epilogue.borrow())
            });
            assert_close(
                &actual,
                &expected,
                sum_tolerance(depth),
                0.0,
                &format!("case {case} on {cpu:?}"),
            );
        }
    }
}
