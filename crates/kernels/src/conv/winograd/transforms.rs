//! Winograd's transforms along one axis.

use crate::simd::Simd;

/// Computes `SIDE - 2` neighbouring outputs from `SIDE` inputs with `SIDE` multiplications.
pub(super) trait Transforms<const SIDE: usize> {
    /// What each product takes of the three taps.
    const FILTER: [[f32; 3]; SIDE];
    fn input<S: Simd>(s: S, values: [S::Vector; SIDE]) -> [S::Vector; SIDE];
    /// The last two entries mean nothing.
    fn output<S: Simd>(s: S, products: [S::Vector; SIDE]) -> [S::Vector; SIDE];
}

/// Interpolates at 0, 1, -1 and infinity.
pub(super) struct TwoOutputs;

impl Transforms<4> for TwoOutputs {
    const FILTER: [[f32; 3]; 4] = [[1.0, 0.0, 0.0], [0.5; 3], [0.5, -0.5, 0.5], [0.0, 0.0, 1.0]];

    #[inline(always)]
    fn input<S: Simd>(s: S, [a, b, c, d]: [S::Vector; 4]) -> [S::Vector; 4] {
        [s.sub(a, c), s.add(b, c), s.sub(c, b), s.sub(d, b)]
    }

    #[inline(always)]
    fn output<S: Simd>(s: S, [a, b, c, d]: [S::Vector; 4]) -> [S::Vector; 4] {
        [s.add(a, s.add(b, c)), s.add(s.sub(b, c), d), a, a]
    }
}

/// Interpolates at 0, ±`P`, ±`Q` and infinity. Points near each other's inverse round least.
pub(super) struct FourOutputs;

const P: f32 = 0.625;
const Q: f32 = 1.5;

const fn at_point(point: f32, other: f32) -> [f32; 3] {
    let weight = 2.0 * point * point * (point * point - other * other);
    [1.0 / weight, point / weight, point * point / weight]
}

/// `a * factor + b`
#[inline(always)]
fn scaled<S: Simd>(s: S, a: S::Vector, factor: f32, b: S::Vector) -> S::Vector {
    s.mul_add(a, s.splat(factor), b)
}

impl Transforms<6> for FourOutputs {
    const FILTER: [[f32; 3]; 6] = [
        [1.0 / (P * P * Q * Q), 0.0, 0.0],
        at_point(P, Q),
        at_point(-P, Q),
        at_point(Q, P),
        at_point(-Q, P),
        [0.0, 0.0, 1.0],
    ];

    #[inline(always)]
    fn input<S: Simd>(s: S, [a, b, c, d, e, f]: [S::Vector; 6]) -> [S::Vector; 6] {
        let (product, sum) = (P * P * Q * Q, -(P * P + Q * Q));
        let (even_p, odd_p) = (scaled(s, c, -Q * Q, e), scaled(s, b, -Q * Q, d));
        let (even_q, odd_q) = (scaled(s, c, -P * P, e), scaled(s, b, -P * P, d));
        [
            scaled(s, a, product, scaled(s, c, sum, e)),
            scaled(s, odd_p, P, even_p),
            scaled(s, odd_p, -P, even_p),
            scaled(s, odd_q, Q, even_q),
            scaled(s, odd_q, -Q, even_q),
            scaled(s, b, product, scaled(s, d, sum, f)),
        ]
    }

    #[inline(always)]
    fn output<S: Simd>(s: S, [a, b, c, d, e, f]: [S::Vector; 6]) -> [S::Vector; 6] {
        let (even_p, odd_p, even_q, odd_q) = (s.add(b, c), s.sub(b, c), s.add(d, e), s.sub(d, e));
        [
            s.add(a, s.add(even_p, even_q)),
            scaled(s, odd_p, P, s.mul(odd_q, s.splat(Q))),
            scaled(s, even_p, P * P, s.mul(even_q, s.splat(Q * Q))),
            scaled(s, odd_p, P * P * P, scaled(s, odd_q, Q * Q * Q, f)),
            a,
            a,
        ]
    }
}

/// Computes four neighbouring outputs of up to five taps. It interpolates at 0, ±1, ±2, ±1/2 and
/// infinity, which only a fifth tap needs.
pub(super) struct EightInputs;

impl EightInputs {
    /// What the product at a place takes of a tap.
    pub(super) fn share(place: usize, tap: usize) -> f32 {
        let (point, weight): (f64, f64) = match place {
            0 => (0.0, 1.0),
            1 | 2 => (1.0, -2.0 / 9.0),
            3 | 4 => (2.0, 1.0 / 90.0),
            5 | 6 => (0.5, 32.0 / 45.0),
            _ => return f32::from(tap == 4),
        };
        let point = if place.is_multiple_of(2) { -point } else { point };
        (point.powi(tap as i32) * weight) as f32
    }

    #[inline(always)]
    pub(super) fn input<S: Simd>(s: S, [a, b, c, d, e, f, g, h]: [S::Vector; 8]) -> [S::Vector; 8] {
        let (even_1, odd_1) = (scaled(s, e, -4.25, s.add(c, g)), scaled(s, d, -4.25, s.add(b, f)));
        let even_2 = scaled(s, e, -1.25, scaled(s, c, 0.25, g));
        let odd_2 = scaled(s, d, -1.25, scaled(s, b, 0.25, f));
        let even_half = scaled(s, e, -5.0, scaled(s, c, 4.0, g));
        let odd_half = scaled(s, d, -5.0, scaled(s, b, 4.0, f));
        [
            scaled(s, s.sub(e, c), 5.25, s.sub(a, g)),
            s.add(even_1, odd_1),
            s.sub(even_1, odd_1),
            scaled(s, odd_2, 2.0, even_2),
            scaled(s, odd_2, -2.0, even_2),
            scaled(s, odd_half, 0.5, even_half),
            scaled(s, odd_half, -0.5, even_half),
            scaled(s, s.sub(d, f), 5.25, s.sub(h, b)),
        ]
    }

    #[inline(always)]
    pub(super) fn output<S: Simd>(
        s: S,
        [a, b, c, d, e, f, g, h]: [S::Vector; 8],
    ) -> [S::Vector; 4] {
        let (even_1, even_2, even_half) = (s.add(b, c), s.add(d, e), s.add(f, g));
        let (odd_1, odd_2, odd_half) = (s.sub(b, c), s.sub(d, e), s.sub(f, g));
        [
            s.add(s.add(a, even_2), s.add(even_1, even_half)),
            scaled(s, odd_half, 0.5, scaled(s, odd_2, 2.0, odd_1)),
            scaled(s, even_half, 0.25, scaled(s, even_2, 4.0, even_1)),
            scaled(s, odd_half, 0.125, scaled(s, odd_2, 8.0, s.add(odd_1, h))),
        ]
    }
}
