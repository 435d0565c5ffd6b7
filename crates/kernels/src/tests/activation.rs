//! Activations against their plain formulas.

use super::*;
use crate::Activation::*;
use crate::activate;
use std::f64::consts::{PI, SQRT_2};

pub(super) fn reference(activation: Activation, x: f64) -> f64 {
    let clamp = |x: f64, min: f64, max: f64| if x.is_nan() { x } else { x.max(min).min(max) };
    match activation {
        Identity => x,
        Relu => clamp(x, 0.0, f64::INFINITY),
        Clamp { min, max } => clamp(x, min.into(), max.into()),
        LeakyRelu { alpha } if x < 0.0 => x * f64::from(alpha),
        LeakyRelu { .. } => x,
        HardSigmoid { alpha, beta } => clamp(x * f64::from(alpha) + f64::from(beta), 0.0, 1.0),
        HardSwish => x * clamp(x / 6.0 + 0.5, 0.0, 1.0),
        Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Swish => x / (1.0 + (-x).exp()),
        Quantize { step, min, max } => {
            ((x as f32 / step).round_ties_even().max(min).min(max) * step).into()
        }
        Tanh => x.tanh(),
        Erf => libm::erf(x),
        Exp => x.exp(),
        Gelu => 0.5 * x * (1.0 + libm::erf(x / SQRT_2)),
        GeluTanh => 0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
    }
}

#[test]
fn activations_are_accurate_everywhere() {
    let mut rng = Rng::with_seed(1);
    let mut input = vec![
        0.0,
        -0.0,
        f32::NAN,
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::MAX,
        f32::MIN,
        88.72,
        88.73,
    ];
    for scale in [1.0, 7.0, 110.0] {
        input.extend(random(&mut rng, 10_000).iter().map(|x| x * scale));
    }
    input.extend((0..5_000).map(|_| f32::from_bits(rng.u32(..))));
    // The absolute errors allowed; the relative error allowed is 3e-7.
    let cases = [
        (Identity, 0.0),
        (Relu, 0.0),
        (Clamp { min: -1.0, max: 6.0 }, 0.0),
        (Clamp { min: 2.0, max: 1.0 }, 0.0),
        (LeakyRelu { alpha: -0.5 }, 2e-45),
        (HardSigmoid { alpha: 0.2, beta: 0.5 }, 1e-7),
        (HardSwish, 2e-7),
        (Sigmoid, 2e-38),
        (Swish, 2e-36),
        (Quantize { step: 0.03, min: -100.0, max: 155.0 }, 0.0),
        (Tanh, 2e-45),
        (Erf, 2e-45),
        (Exp, 2e-45),
        (Gelu, 1e-7),
        (GeluTanh, 1e-7),
    ];
    let cpus = cpus();
    for (activation, absolute) in cases {
        let expected: Vec<f64> = input.iter().map(|&x| reference(activation, x.into())).collect();
        for cpu in &cpus {
            for len in (0..50).chain([input.len()]) {
                let actual = output_of(len, |out| activate(cpu, activation, &input[..len], out));
                assert_close(
                    &actual,
                    &expected[..len],
                    absolute,
                    3e-7,
                    &format!("{activation:?} on {cpu:?}"),
                );
            }
        }
    }
}
