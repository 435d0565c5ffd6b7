//! Convolution and products of 8-bit integers.
//!
//! Less their zero points they need 9 bits, so two of them share the 32 bits of a float, and go
//! through the same packing and blocking. The sums are exact, which those of byte instructions that
//! saturate are not.

use super::patches::Patches;
use crate::gemm::{multiply, multiply_matrix};
use crate::quantize::pair;
use crate::{Cpu, Epilogue, Matrix, PackedMatrix, Sizes2d, Window2d};

/// Weights of one group, prepared once for any [`Cpu`] with the same instruction set.
pub struct IntegerFilter {
    weights: PackedMatrix,
    pairs: usize,
    kernel: [usize; 2],
}

impl IntegerFilter {
    /// `weight` gives a number from -255 to 255 for an output channel, an input channel and a tap.
    pub fn new(
        cpu: &Cpu,
        [outputs, inputs]: [usize; 2],
        kernel: [usize; 2],
        weight: impl Fn(usize, usize, usize) -> i16 + Sync,
    ) -> Self {
        let (pairs, taps) = (inputs.div_ceil(2), kernel[0] * kernel[1]);
        let weights = PackedMatrix::from_columns(cpu, taps * pairs, outputs, |output, column| {
            for (tap, run) in column.chunks_exact_mut(pairs).enumerate() {
                let at = |input| if input < inputs { weight(output, input, tap) } else { 0 };
                for (index, both) in run.iter_mut().enumerate() {
                    *both = pair(at(2 * index), at(2 * index + 1));
                }
            }
        });
        Self { weights, pairs, kernel }
    }
}

/// Like [`conv2d`](super::conv2d) for an image [in pairs](crate::floats_to_pairs). The sum for each
/// output channel is multiplied by its `scale` before the epilogue.
pub fn integer_conv2d(
    cpu: &Cpu,
    input: &[f32],
    filter: &IntegerFilter,
    (window, sizes): (&Window2d, &Sizes2d),
    out: &mut [f32],
    scale: &[f32],
    epilogue: &Epilogue,
) {
    let &IntegerFilter { ref weights, pairs, kernel } = filter;
    assert_eq!(window.kernel, kernel, "the window and the filter differ in size");
    let axes = window.axes(sizes);
    let pixels = sizes.assert_fits(input, out, [pairs, weights.cols()]);
    if axes.iter().all(|axis| axis.is_identity()) {
        let rows = Matrix::new(input, pixels, pairs);
        multiply_matrix(cpu, rows, weights, out, Some(scale), epilogue);
    } else {
        let patches = Patches::new(input, pairs, 0..pairs, axes, pixels);
        multiply(cpu, &patches, weights, out, (0, weights.cols()), Some(scale), epilogue);
    }
}
