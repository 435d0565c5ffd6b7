//! GELU as a product of `0.5`, `x` and one plus a curve, in any order.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_ops::Facts;
use onnxsmith_ops::operators::{Binary, Unary};

use super::trail::{Found, Trail};

/// The coefficients of a cubic, from the constant up.
type Cubic = [f64; 4];

/// How many operators deep the curve's argument may be.
const DEPTH: usize = 5;
/// Allows for constants that were rounded to single precision, and no more.
const TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gelu {
    pub input: ValueId,
    /// The approximation by tanh, and not the definition by erf.
    pub tanh: bool,
}

impl Gelu {
    pub fn ending_at(graph: &Graph, facts: &Facts, last: NodeId) -> Option<Found<Gelu>> {
        Trail::follow(graph, facts, last, |trail, result| {
            trail.either_way(result, Binary::MUL, |trail, a, pair| {
                trail.either_way(pair, Binary::MUL, |trail, b, c| {
                    [[a, b, c], [b, a, c], [b, c, a]]
                        .into_iter()
                        .find_map(|factors| trail.attempt(|trail| of_factors(trail, factors)))
                })
            })
        })
    }
}

fn of_factors(trail: &mut Trail, [half, x, gate]: [ValueId; 3]) -> Option<Gelu> {
    if trail.scalar(half, x)? != 0.5 {
        return None;
    }
    trail.either_way(gate, Binary::ADD, |trail, one, curve| {
        let (function, call) = trail.pass::<Unary>(curve)?;
        let expected = match function {
            Unary::Erf => [0.0, FRAC_1_SQRT_2, 0.0, 0.0],
            Unary::Tanh => [0.0, 1.0, 0.0, 0.044715].map(|term| term * FRAC_2_PI.sqrt()),
            _ => return None,
        };
        let argument = cubic(trail, call.value(0)?, x, DEPTH)?;
        let agrees = argument.iter().zip(expected).all(|(a, b)| (a - b).abs() <= TOLERANCE * b);
        (agrees && trail.scalar(one, x)? == 1.0)
            .then_some(Gelu { input: x, tanh: function == Unary::Tanh })
    })
}

/// A value as a polynomial in `x`. Its constants must be positive, so that no terms cancel.
fn cubic(trail: &mut Trail, value: ValueId, x: ValueId, depth: usize) -> Option<Cubic> {
    if value == x {
        return Some([0.0, 1.0, 0.0, 0.0]);
    }
    if let Some(number) = trail.scalar(value, x) {
        return (number > 0.0).then_some([number, 0.0, 0.0, 0.0]);
    }
    let (depth, (operator, call)) = (depth.checked_sub(1)?, trail.pass::<Binary>(value)?);
    let a = cubic(trail, call.value(0)?, x, depth)?;
    match (operator, cubic(trail, call.value(1)?, x, depth)?) {
        (Binary::ADD, b) => Some(std::array::from_fn(|power| a[power] + b[power])),
        (Binary::MUL, b) => times(a, b),
        (Binary::DIV, [divisor, 0.0, 0.0, 0.0]) => Some(a.map(|term| term / divisor)),
        (Binary::POW, [2.0, 0.0, 0.0, 0.0]) => times(a, a),
        (Binary::POW, [3.0, 0.0, 0.0, 0.0]) => times(times(a, a)?, a),
        _ => None,
    }
}

fn times(a: Cubic, b: Cubic) -> Option<Cubic> {
    let mut product = [0.0; 7];
    for (i, a) in a.iter().enumerate() {
        product[i..].iter_mut().zip(b).for_each(|(term, b)| *term += a * b);
    }
    product.first_chunk().copied().filter(|_| product[4..] == [0.0; 3])
}
