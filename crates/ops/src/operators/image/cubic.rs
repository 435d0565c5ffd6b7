//! The cubic convolution kernel of Keys.

use crate::formula::Term;

pub(super) fn cubic_weight(distance: f64, a: f64) -> f64 {
    match distance.abs() {
        2.0.. => 0.0,
        d @ 1.0.. => a * (d - 1.0) * (d - 2.0) * (d - 2.0),
        d => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
    }
}

/// The same for distances that are not negative.
pub(super) fn cubic_weights(distance: Term, a: f64) -> Term {
    // Each piece is 0 where the other one holds, so the two can be added.
    let (near, far) = (distance.clamp(0.0, 1.0), distance.clamp(1.0, 2.0));
    let beyond = far - 2.0;
    (near * (a + 2.0) - (a + 3.0)) * near * near + 1.0 + (far - 1.0) * beyond * beyond * a
}
