//! Convolution with constant weights over one or two axes. Its result is channels-last.

use std::borrow::Cow;
use std::sync::OnceLock;

use onnxsmith_kernels::{Cpu, Isa, LineFilter, PackedFilter, WinogradFilter, WinogradTile};
use onnxsmith_ops::operators::Window;
use onnxsmith_ops::{Dim, Fact};
use onnxsmith_tensor::Tensor;

use super::prelude::*;
use super::window::{Sweep, pair};
use super::{Epilogue, Product, rounds};

#[derive(Clone)]
pub(crate) struct Conv {
    input: Operand,
    weights: Tensor,
    window: Window,
    groups: usize,
    tile: Option<WinogradTile>,
    /// The image is so small that the widest vectors would only wait for Winograd's weights.
    is_marginal: bool,
    /// For Winograd's method along one axis.
    suits_lines: bool,
    pub(super) epilogue: Epilogue,
}

pub(super) struct PackedConv {
    work: Conv,
    winograd: Option<Winograd>,
    /// Beside Winograd's weights, these are packed only once a sum is not finite or a line is short.
    direct: OnceLock<Option<PackedFilter>>,
}

enum Winograd {
    Image(WinogradFilter),
    Line(LineFilter),
}

impl Conv {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let operators::Conv { window, groups } = site.call.get()?;
        let weights = site.weights(1).filter(|weights| matches!(weights.rank(), 3 | 4))?.clone();
        let channels =
            Some(weights.shape()[0]).filter(|channels| channels.is_multiple_of(*groups))?;
        let window = window.with_kernel_of(&Fact::constant(weights.clone())).ok()?;
        let mut epilogue = Epilogue::new(channels, Some(weights.rank()));
        epilogue.bias = site.bias(channels)?;
        let result = &site.facts[site.graph[site.node].output(0)?];
        let pixels = result.dims().ok().and_then(|dims| Dim::product(dims.iter().skip(2)).size());
        site.alone(Work::Conv(Conv {
            is_marginal: pixels.is_some_and(|pixels| pixels <= 64) && weights.len() > 1 << 20,
            tile: winograd_tile(weights.shape(), &window, result).filter(|_| *groups == 1),
            suits_lines: *groups == 1 && suits_lines(weights.shape(), &window, pixels),
            input: site.operand(0)?,
            weights,
            window,
            groups: *groups,
            epilogue,
        }))
    }

    /// The weights and the window must suit the larger tile.
    pub(super) fn by_winograd(
        input: Operand,
        weights: Tensor,
        window: Window,
        epilogue: Epilogue,
    ) -> Conv {
        Conv {
            input,
            weights,
            window,
            groups: 1,
            tile: Some(WinogradTile::Four),
            is_marginal: false,
            suits_lines: false,
            epilogue,
        }
    }

    pub(super) fn product(&self) -> Product {
        Product {
            input: self.input.clone(),
            weights: self.weights.clone(),
            output_axis: 0,
            window: Some(self.window.clone()),
            groups: self.groups,
            integers: None,
            epilogue: self.epilogue.clone(),
        }
    }

    pub(super) fn pack(&self, cpu: &Cpu) -> Option<PackedConv> {
        let &[filters, depth, ..] = self.weights.shape() else { return None };
        let mut packed = PackedConv { work: self.clone(), direct: OnceLock::new(), winograd: None };
        let tile = self.tile.filter(|_| !(self.is_marginal && cpu.isa() == Isa::Avx512));
        match (tile, self.weights.shape()) {
            _ if self.is_rounded(cpu) => _ = packed.direct(cpu)?,
            (Some(tile), _) => {
                let filter = WinogradFilter::new(cpu, &self.scaled()?, [filters, depth], tile);
                packed.winograd = Some(Winograd::Image(filter));
            }
            (None, &[_, _, taps]) if self.suits_lines => {
                let filter = LineFilter::new(cpu, &self.scaled()?, [filters, depth, taps]);
                packed.winograd = Some(Winograd::Line(filter));
            }
            _ => _ = packed.direct(cpu)?,
        }
        release(&self.weights);
        Some(packed)
    }

    /// The larger tile saves more than bfloat16 does, and is too sensitive to be used with it.
    fn is_rounded(&self, cpu: &Cpu) -> bool {
        self.groups == 1
            && self.tile != Some(WinogradTile::Four)
            && rounds(cpu, self.weights.shape()[1])
    }

    fn scaled(&self) -> Option<Cow<'_, [f32]>> {
        self.epilogue.scaled(&self.weights, self.weights.len() / self.weights.shape()[0])
    }
}

/// Larger tiles save more arithmetic, and need more weights. Small images do not repay fetching those.
pub(super) fn winograd_tile(
    weights: &[usize],
    window: &Window,
    result: &Fact,
) -> Option<WinogradTile> {
    let &[filters @ (16..), depth @ (16..), 3, 3] = weights else { return None };
    (0..2).all(|axis| window.stride(axis) == 1 && window.dilation(axis) == 1).then_some(())?;
    let is_light = filters * depth <= 256 * 256;
    let size = |axis: usize| result.dims().ok()?.get(axis)?.size();
    let Some((height, width)) = size(2).zip(size(3)) else {
        return Some(if is_light { WinogradTile::Four } else { WinogradTile::Two });
    };
    let tiles = |side: usize| height.div_ceil(side).saturating_mul(width.div_ceil(side));
    match height.min(width) {
        ..4 => None,
        _ if tiles(4) >= if is_light { 12 } else { 36 } => Some(WinogradTile::Four),
        _ => (tiles(2) >= 12).then_some(WinogradTile::Two),
    }
}

/// Heavy layers would take too much memory, and wait for it.
fn suits_lines(weights: &[usize], window: &Window, length: Option<usize>) -> bool {
    let &[filters @ (16..), depth @ (16..), (3..)] = weights else { return false };
    window.stride(0) == 1
        && filters * depth <= 256 * 512
        && length.is_none_or(|length| is_long(length, window.dilation(0) as usize))
}

/// Whether a line fills its tiles, and repays fetching their weights.
fn is_long(length: usize, dilation: usize) -> bool {
    length / dilation.max(4) >= 8
}

impl PackedConv {
    fn direct(&self, cpu: &Cpu) -> Option<&PackedFilter> {
        let pack = || {
            let &[filters, depth, ref kernel @ ..] = self.work.weights.shape() else { return None };
            let (weights, kernel) = (self.work.scaled()?, pair(kernel, 1)?);
            Some(match self.work.is_rounded(cpu) {
                true => PackedFilter::rounded(cpu, &weights, [filters, depth], kernel),
                false => PackedFilter::new(cpu, &weights, filters, depth, kernel, self.work.groups)
                    .for_many_uses(cpu),
            })
        };
        self.direct.get_or_init(pack).as_ref()
    }
}

impl Kernel for PackedConv {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let (Conv { input, weights, window, epilogue, .. }, cpu) = (&self.work, job.cpu);
        let sweep = Sweep::new(job, &job.input(input)?, window, weights.shape()[0])?;
        let Sweep { ref image, window, sizes, .. } = sweep;
        let output = epilogue.of_image(job, &sweep, |out, epilogue| {
            let (image, pads) = (image.values(), window.pads_begin);
            let is_done = match &self.winograd {
                Some(Winograd::Image(filter)) => {
                    kernels::winograd_conv2d(cpu, image, filter, pads, &sizes, out, epilogue)
                }
                Some(Winograd::Line(filter)) if is_long(sizes.output[1], window.dilations[1]) => {
                    kernels::winograd_conv1d(cpu, image, filter, &window, &sizes, out, epilogue)
                }
                _ => false,
            };
            if !is_done {
                let filter = self.direct(cpu).expect("the weights were read when they were bound");
                kernels::conv2d(cpu, image, filter, &window, &sizes, out, epilogue);
            }
        })?;
        Some(smallvec![output])
    }
}
