//! Products whose steps are crossed.

use super::*;
use crate::{Matrix, PackedMatrix, matmul_packed};

/// For each element of the product, a function of its terms.
fn reduced(a: &[f32], b: &[f32], [m, k, n]: [usize; 3], term: fn(f64) -> f64) -> Vec<f64> {
    let sum = |at: usize| {
        (0..k).map(|i| term(f64::from(a[at / n * k + i]) * f64::from(b[i * n + at % n]))).sum()
    };
    (0..m * n).map(sum).collect()
}

fn multiply(cpu: &Cpu, a: Matrix, b: &PackedMatrix, epilogue: &Epilogue) -> Vec<f32> {
    output_of(a.rows() * b.cols(), |out| matmul_packed(cpu, a, b, out, epilogue))
}

fn crossed(cpu: &Cpu, b: &[f32], [k, n]: [usize; 2]) -> PackedMatrix {
    PackedMatrix::new(cpu, Matrix::new(b, k, n)).crossed(cpu, 1)
}

#[test]
fn crossed_products_at_awkward_sizes() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(20));
    let large = [[401, 97, 70], [37, 768, 130], [18, 769, 64], [23, 1601, 65], [17, 33, 2100]];
    for case in 0..80 {
        let small = [rng.usize(1..40), rng.usize(1..60), rng.usize(1..140)];
        let [m, k, n] = large.get(case).copied().unwrap_or(small);
        let (a, b) = (random(&mut rng, m * k), random(&mut rng, k * n));
        let epilogue = RandomEpilogue::new(&mut rng, m, n);
        let expected = epilogue.apply(&reduced(&a, &b, [m, k, n], |term| term));
        let turned: Vec<f32> = (0..m * k).map(|at| a[at % m * k + at / m]).collect();
        let a = [Matrix::new(&a, m, k), Matrix::new(&turned, k, m).transposed()][case % 2];
        let run = |cpu: &Cpu| multiply(cpu, a, &crossed(cpu, &b, [k, n]), &epilogue.borrow());
        let results: Vec<_> = cpus.iter().map(run).collect();
        for (cpu, actual) in cpus.iter().zip(&results) {
            let case = format!("{m}x{k}x{n} on {cpu:?}");
            assert_close(actual, &expected, sum_tolerance(k), 0.0, &case);
        }
        let (one_thread, three_threads) = results.split_at(results.len() / 2);
        assert!(one_thread == three_threads, "threads change {m}x{k}x{n}");
    }
}

/// Each sum must be as near as a plain one: within a share of its own terms' sizes.
#[test]
fn crossing_keeps_small_sums_beside_large_ones() {
    const SIZES: [usize; 3] = [24, 200, 128];
    /// Gives a factor from its row, its column and a random number.
    type Change = fn(usize, usize, f32) -> f32;
    fn power(index: usize) -> f32 {
        10f32.powi(index as i32 % 21 - 10)
    }
    let same: Change = |_, _, x| x;
    let cases: [(&str, bool, Change, Change); 11] = [
        ("ordinary values", true, same, same),
        ("values of one sign", true, |_, _, x| x + 1.0, |_, _, x| x + 1.0),
        (
            "rows and columns of any size",
            true,
            |row, _, x| x * power(row),
            |_, col, x| x * power(col),
        ),
        (
            "zero rows and columns",
            true,
            |row, _, x| x * f32::from(row != 5),
            |_, col, x| x * f32::from(col != 7),
        ),
        ("an infinity", true, |row, k, x| if [row, k] == [2, 3] { f32::INFINITY } else { x }, same),
        ("a NaN weight", true, same, |k, col, x| if [k, col] == [2, 3] { f32::NAN } else { x }),
        (
            "inputs in other units",
            false,
            |_, k, x| x * if k == 9 { 1e6 } else { 1.0 },
            |k, _, x| x * if k == 9 { 1e-6 } else { 1.0 },
        ),
        (
            "a bank of filters",
            false,
            |_, k, x| x * power(k / 10),
            |k, col, x| x * f32::from(k.abs_diff(col) < 20),
        ),
        (
            "columns that pick one input",
            false,
            |_, k, x| x * power(k),
            |k, col, x| x * f32::from(col % 8 != 0 || k == col),
        ),
        ("squares that overflow", false, |_, _, x| x * 1e25, same),
        ("squares that vanish", false, same, |_, _, x| x * 1e-25),
    ];
    let ([m, k, n], cpus, mut rng) = (SIZES, cpus(), Rng::with_seed(21));
    for (name, is_crossed, left, right) in cases {
        let [a, b] = [(m, k, left), (k, n, right)].map(|(rows, cols, change)| {
            Vec::from_iter(
                (0..rows * cols).map(|at| change(at / cols, at % cols, rng.f32() * 2.0 - 1.0)),
            )
        });
        let (expected, sizes) =
            (reduced(&a, &b, SIZES, |term| term), reduced(&a, &b, SIZES, f64::abs));
        for cpu in &cpus {
            let run = |b| multiply(cpu, Matrix::new(&a, m, k), &b, &Epilogue::default());
            let (actual, case) = (run(crossed(cpu, &b, [k, n])), format!("{name} on {cpu:?}"));
            for at in 0..m * n {
                assert_close(&actual[at..=at], &expected[at..=at], 1e-6 * sizes[at], 0.0, &case);
            }
            let plain = run(PackedMatrix::new(cpu, Matrix::new(&b, k, n)));
            let differs = actual.iter().zip(&plain).any(|(a, b)| a != b && !a.is_nan());
            assert_eq!(differs, is_crossed, "{case}");
        }
    }
}
