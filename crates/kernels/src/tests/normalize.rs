//! Softmax and layer normalisation.

use super::*;
use crate::{layer_norm, softmax};

fn shapes() -> impl Iterator<Item = (usize, usize)> {
    (1..70).map(|len| (3, len)).chain([(0, 5), (200, 197), (2, 50257)])
}

fn check_softmax(cpus: &[Cpu], input: &[f32], len: usize) {
    let mut expected = Vec::new();
    for row in input.chunks(len) {
        let max = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let powers = row.iter().map(|&x| (f64::from(x) - f64::from(max)).exp());
        let sum: f64 = powers.clone().sum();
        expected.extend(powers.map(|power| power / sum));
    }
    for cpu in cpus {
        let actual = output_of(input.len(), |out| softmax(cpu, input, len, out));
        assert_close(&actual, &expected, 0.0, 1e-6, &format!("rows of {len} on {cpu:?}"));
    }
}

#[test]
fn softmax_of_ordinary_rows() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(9));
    for (rows, len) in shapes() {
        let offset = rng.choice([-500.0, 0.0, 500.0]).unwrap();
        let input: Vec<f32> =
            random(&mut rng, rows * len).iter().map(|x| x * 4.0 + offset).collect();
        check_softmax(&cpus, &input, len);
    }
}

#[test]
fn softmax_of_masked_and_undefined_rows() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(10));
    for len in [1, 5, 16, 83] {
        for special in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MIN, f32::MAX, -10_000.0] {
            let mut input = random(&mut rng, len * len);
            input.iter_mut().step_by(len + 1).for_each(|value| *value = special);
            input.extend(vec![special; len]);
            check_softmax(&cpus, &input, len);
        }
    }
}

#[test]
fn layer_norm_even_with_a_large_mean() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(11));
    for ((rows, len), offset) in shapes().flat_map(|shape| [(shape, 0.0), (shape, 10_000.0)]) {
        let input: Vec<f32> = random(&mut rng, rows * len).iter().map(|x| x + offset).collect();
        let (scale, bias) = (random(&mut rng, len), rng.bool().then(|| random(&mut rng, len)));
        let mut expected = Vec::new();
        for row in input.chunks(len) {
            let row = row.iter().map(|&x| f64::from(x));
            let mean = row.clone().sum::<f64>() / len as f64;
            let variance = row.clone().map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64;
            expected.extend(row.enumerate().map(|(i, x)| {
                (x - mean) / (variance + 1e-3).sqrt() * f64::from(scale[i])
                    + bias.as_ref().map_or(0.0, |bias| f64::from(bias[i]))
            }));
        }
        for cpu in &cpus {
            let actual = output_of(input.len(), |out| {
                layer_norm(cpu, &input, len, &scale, bias.as_deref(), 1e-3, out)
            });
            assert_close(&actual, &expected, 1e-6, 0.0, &format!("rows of {len} on {cpu:?}"));
        }
    }
}

#[test]
fn group_normalisation() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(15));
    for (pixels, groups, width) in [(1, 1, 3), (7, 19, 1), (1300, 3, 11), (65, 2, 16)] {
        let channels = groups * width;
        let image: Vec<f32> = random(&mut rng, pixels * channels).iter().map(|x| x + 3.0).collect();
        let (scale, bias) = (random(&mut rng, channels), random(&mut rng, channels));
        let statistics = |group: usize| {
            let own = image.iter().enumerate().filter(|(at, _)| at % channels / width == group);
            let own: Vec<f64> = own.map(|(_, &x)| x.into()).collect();
            let mean = own.iter().sum::<f64>() / own.len() as f64;
            (mean, own.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / own.len() as f64)
        };
        let statistics: Vec<_> = (0..groups).map(statistics).collect();
        let normalised = |(at, &x): (usize, &f32)| {
            let (channel, (mean, variance)) = (at % channels, statistics[at % channels / width]);
            (f64::from(x) - mean) / (variance + 1e-3).sqrt() * f64::from(scale[channel])
                + f64::from(bias[channel])
        };
        let expected: Vec<_> = image.iter().enumerate().map(normalised).collect();
        for cpu in &cpus {
            let actual = output_of(image.len(), |out| {
                crate::group_norm(cpu, &image, groups, [&scale, &bias], 1e-3, out)
            });
            assert_close(&actual, &expected, 2e-6, 1e-6, &format!("{pixels} pixels on {cpu:?}"));
        }
    }
}
