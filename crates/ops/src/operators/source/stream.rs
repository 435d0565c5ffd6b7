//! The numbers that random operators draw. The standard fixes distributions, but not the stream.

use std::f64::consts::TAU;

use rand_mt::Mt;

use crate::operators::prelude::*;

/// For a whole seed, the uniform numbers are those of NumPy's `RandomState`, as in ONNX's reference.
pub(super) struct Stream(Mt);

impl Stream {
    /// The node's own seed, if it has one, takes the place of the run's.
    pub(super) fn new(seed: Option<f32>, job: &Job) -> Stream {
        Stream(match seed {
            Some(seed) if seed as u32 as f32 == seed => Mt::new(seed as u32),
            Some(seed) => Mt::new_with_key([seed.to_bits()]),
            None => Mt::new_with_key([job.context.seed as u32, (job.context.seed >> 32) as u32]),
        })
    }

    /// At least 0, and less than 1.
    pub(super) fn uniform(&mut self) -> f64 {
        let (high, low) = (u64::from(self.0.next_u32() >> 5), u64::from(self.0.next_u32() >> 6));
        (high << 26 | low) as f64 / (1u64 << 53) as f64
    }

    /// By the Box-Muller transform.
    pub(super) fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (TAU * self.uniform()).cos()
    }
}
