use onnxsmith_ops::operators::Binary;
use onnxsmith_tensor::Tensor;

use crate::masking::{Coordinate, pick};
use crate::{Finding, Goal, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "rounded-coordinate",
    scope: Scope::Profile,
    manual: "\
A float is scaled, rounded, cast to an integer and compared with constants, as the bound of a
[mask](masks.md) is. The target would quantise that arithmetic, or lacks the integers.

The float itself is compared instead, with the thresholds at which the outcome changes. They are found
by bisection over all floats, so the change is exact for every number that the integer type holds.
An infinite coordinate, or the largest float, may escape a clamp. It is not reported.

Leave it off for a toolchain that computes in float16. A threshold may lie just beside a whole pixel,
and would be rounded onto it.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    let comparison =
        *call.get::<Binary>().filter(|it| [Binary::LESS, Binary::GREATER].contains(it))?;
    let number = call.value(0).filter(|&number| site.facts[number].fixed_len() == Some(1))?;
    let limits = site.input(1)?.tensor()?.to_vec::<f64>().ok()?;
    let shape = site.reading.outputs[0].fixed_shape().filter(|shape| !shape.is_empty())?;
    let coordinate =
        Coordinate::trace(site.graph, site.facts, number, 0).rounded_from_float(site.facts)?;

    let rises = coordinate.at(f32::MIN.into()) <= coordinate.at(f32::MAX.into());
    let holds_below = rises == (comparison == Binary::LESS);
    // Greater is Less in a mirror.
    let sign = if holds_below { 1.0 } else { -1.0 };
    let threshold = |&limit: &f64| {
        sign * first_failure(|x| match coordinate.at((sign * x).into()) {
            number if comparison == Binary::LESS => number < limit,
            number => number > limit,
        })
    };
    let thresholds = Tensor::new(&shape, limits.iter().map(threshold).collect()).ok()?;
    let edit = Site { goal: &Goal::bare(site.goal.opset), ..*site }.replace(|b| {
        let source = pick(b, coordinate.source, coordinate.element, shape.len())?;
        let thresholds = b.constant(thresholds);
        b.add_all(if holds_below { Binary::LESS } else { Binary::GREATER }, [source, thresholds])
    });
    edit.ok().map(Finding::tidy)
}

/// The least float for which a test fails that holds for all below it, or else the largest.
fn first_failure(holds: impl Fn(f32) -> bool) -> f32 {
    // Floats are in the order of their bits, taken with their sign.
    let float = |rank: i64| f32::from_bits(rank.unsigned_abs() as u32).copysign(rank as f32);
    let mut high = i64::from(f32::MAX.to_bits());
    let mut low = -high;
    while low < high {
        let middle = (low + high).div_euclid(2);
        if holds(float(middle)) { low = middle + 1 } else { high = middle }
    }
    float(low)
}
