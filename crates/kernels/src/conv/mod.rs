//! Convolution of channels-last images.

mod depthwise;
mod integer;
mod patches;
mod winograd;

pub use integer::{IntegerFilter, integer_conv2d};
pub use winograd::{LineFilter, WinogradFilter, WinogradTile, winograd_conv1d, winograd_conv2d};

use crate::buffer::{assert_len, volume};
use crate::gemm::{multiply, multiply_matrix, round_rows, with_rounded};
use crate::{Cpu, Epilogue, Matrix, PackedMatrix, Sizes2d, Window2d, transpose};
use depthwise::DepthwiseFilter;
use patches::Patches;
use std::fmt;

/// Weights prepared once for images of any size, on any [`Cpu`] with the same instruction set.
pub struct PackedFilter {
    in_channels: usize,
    out_channels: usize,
    kernel: [usize; 2],
    weights: Weights,
}

enum Weights {
    /// For each group, a matrix with a row for each tap and input channel, in that order.
    Groups(Vec<PackedMatrix>),
    Depthwise(DepthwiseFilter),
    /// One group, with a row for each tap and pair of input channels.
    Rounded(PackedMatrix),
}

impl PackedFilter {
    /// `weights` has the sizes `[out_channels, in_channels_per_group, kernel[0], kernel[1]]`.
    pub fn new(
        cpu: &Cpu,
        weights: &[f32],
        out_channels: usize,
        in_channels_per_group: usize,
        kernel: [usize; 2],
        groups: usize,
    ) -> Self {
        assert!(
            groups > 0 && out_channels.is_multiple_of(groups),
            "{out_channels} channels do not make {groups} groups"
        );
        assert_len(
            "the filter",
            weights,
            &[out_channels, in_channels_per_group, kernel[0], kernel[1]],
        );
        let (taps, in_channels) = (volume(&kernel), volume(&[in_channels_per_group, groups]));
        let weights = if out_channels == 0 {
            Weights::Groups(Vec::new())
        } else if in_channels_per_group == 1 && groups == out_channels {
            Weights::Depthwise(DepthwiseFilter::new(Matrix::new(weights, out_channels, taps)))
        } else {
            let (depth, cols) = (taps * in_channels_per_group, out_channels / groups);
            let pack = |group: usize| {
                let weights = &weights[group * cols * depth..][..cols * depth];
                if taps == 1 {
                    return PackedMatrix::new(cpu, Matrix::new(weights, cols, depth).transposed());
                }
                PackedMatrix::from_columns(cpu, depth, cols, |col, column| {
                    transpose(
                        cpu,
                        &weights[col * depth..][..depth],
                        in_channels_per_group,
                        taps,
                        column,
                    );
                })
            };
            Weights::Groups((0..groups).map(pack).collect())
        };
        Self { in_channels, out_channels, kernel, weights }
    }

    /// Makes it faster on some processors, as [`PackedMatrix::for_many_uses`] does.
    #[must_use]
    pub fn for_many_uses(mut self, cpu: &Cpu) -> Self {
        if let Weights::Groups(groups) = &mut self.weights {
            let taps = volume(&self.kernel);
            *groups = groups.drain(..).map(|group| group.crossed_if_faster(cpu, taps)).collect();
        }
        self
    }

    /// Like `new` for one group, with both factors of each product rounded to bfloat16. It needs a
    /// [`Cpu`] that [rounds factors](Cpu::rounds_factors).
    pub fn rounded(
        cpu: &Cpu,
        weights: &[f32],
        [outputs, inputs]: [usize; 2],
        kernel: [usize; 2],
    ) -> Self {
        assert_len("the filter", weights, &[outputs, inputs, kernel[0], kernel[1]]);
        let taps = volume(&kernel);
        let len = taps * inputs;
        let pairs =
            PackedMatrix::from_columns(cpu, taps * inputs.div_ceil(2), outputs, |col, column| {
                let mut by_tap = vec![0.0; len];
                transpose(cpu, &weights[col * len..][..len], inputs, taps, &mut by_tap);
                round_rows(cpu, &by_tap, inputs, column);
            });
        let weights = Weights::Rounded(pairs.of_bfloats());
        Self { in_channels: inputs, out_channels: outputs, kernel, weights }
    }

    /// Counts the channels of all groups.
    fn in_channels(&self) -> usize {
        self.in_channels
    }

    fn out_channels(&self) -> usize {
        self.out_channels
    }
}

impl fmt::Debug for PackedFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "PackedFilter({} to {} channels, {:?})",
            self.in_channels, self.out_channels, self.kernel
        )
    }
}

/// Convolves images laid out as `[batch, height, width, channels]`, padded with zeros.
pub fn conv2d(
    cpu: &Cpu,
    input: &[f32],
    filter: &PackedFilter,
    window: &Window2d,
    sizes: &Sizes2d,
    out: &mut [f32],
    epilogue: &Epilogue,
) {
    let &PackedFilter { in_channels, out_channels, kernel, ref weights } = filter;
    assert_eq!(window.kernel, kernel, "the window and the filter differ in size");
    let axes = window.axes(sizes);
    let pixels = sizes.assert_fits(input, out, [in_channels, out_channels]);
    epilogue.assert_fits(pixels, out_channels);
    if out.is_empty() {
        return;
    }
    let mut convolve = |input: &[f32], pixel_len: usize, groups: &[PackedMatrix]| {
        if groups.len() == 1 && axes.iter().all(|axis| axis.is_identity()) {
            let rows = Matrix::new(input, pixels, pixel_len);
            return multiply_matrix(cpu, rows, &groups[0], out, None, epilogue);
        }
        let len = pixel_len / groups.len();
        for (group, weights) in groups.iter().enumerate() {
            let patches =
                Patches::new(input, pixel_len, group * len..(group + 1) * len, axes, pixels);
            let place = (group * weights.cols(), out_channels);
            multiply(cpu, &patches, weights, out, place, None, epilogue);
        }
    };
    match weights {
        Weights::Depthwise(filter) => filter.convolve(cpu, input, axes, out, epilogue),
        Weights::Groups(groups) => convolve(input, in_channels, groups),
        Weights::Rounded(weights) => with_rounded(cpu, input, in_channels, |pairs| {
            convolve(pairs, in_channels.div_ceil(2), std::slice::from_ref(weights));
        }),
    }
}
