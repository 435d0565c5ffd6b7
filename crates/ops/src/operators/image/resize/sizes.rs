//! The output size and the scale of each axis.
//!
//! A size is multiplied by its scale in single precision, as in ONNX Runtime: 10 * 0.7 is 7. ONNX's
//! inference and its reference take double precision, and get 6.

use super::{Aspect, Coordinates, ROI, Resize, SCALES, SIZES};
use crate::operators::prelude::*;

/// What becomes of one axis.
pub(super) struct Target {
    pub(super) size: Dim,
    pub(super) scale: Option<f32>,
}

/// `floor(size * scale)`, which is symbolic where the product is never rounded.
pub(super) fn scaled(size: &Dim, scale: f32) -> Dim {
    const DENOMINATORS: [i64; 7] = [1, 2, 4, 8, 16, 32, 64];
    let divides = |&denominator: &i64| (scale * denominator as f32).fract() == 0.0;
    match (size.number(), DENOMINATORS.into_iter().find(divides)) {
        _ if scale == 1.0 => size.clone(),
        (Some(size), _) => Dim::from((size as f32 * scale) as i64),
        (None, Some(denominator)) => {
            (size * (scale * denominator as f32) as i64).floor_div(&denominator.into()).into_size()
        }
        (None, None) => Dim::unknown(),
    }
}

/// The scale that takes one size to another.
fn ratio(from: &Dim, to: &Dim) -> Option<f32> {
    if from == to {
        return Some(1.0);
    }
    if let (Some(from), Some(to)) = (from.number(), to.number()) {
        return Some(to as f32 / from as f32);
    }
    from.number().xor(to.number()).is_none().then_some(())?;
    to.floor_div(from).number().filter(|&times| from * times == *to).map(|times| times as f32)
}

impl Resize {
    /// The axes to which the lists refer.
    pub(super) fn listed_axes(&self, x: &Fact) -> Result<Vec<usize>> {
        if self.axes.is_empty() {
            return Ok((0..x.rank()?).collect());
        }
        let axes = self.axes.iter().map(|&axis| x.axis(axis)).collect::<Result<Vec<_>>>()?;
        if (1..axes.len()).any(|index| axes[..index].contains(&axes[index])) {
            return Err(fault!(Operands, "an axis is listed twice").at_attribute("axes", ""));
        }
        Ok(axes)
    }

    pub(super) fn targets(&self, inputs: &Operands<&Fact>) -> Result<Vec<Target>> {
        let inputs = self.effective(inputs, Fact::clone);
        let listed_len = [SCALES, SIZES].into_iter().find_map(|at| inputs.get(at)?.fixed_len());
        let x = match (&inputs[0].shape, listed_len) {
            (None, Some(rank @ ..=64)) if self.axes.is_empty() => {
                &inputs[0].reshaped(unknown_shape(rank))
            }
            _ => inputs[0],
        };
        let (dims, axes) = (x.dims()?, self.listed_axes(x)?);
        self.check_lists(&inputs, axes.len())?;
        let listed: Vec<&Dim> = axes.iter().map(|&axis| &dims[axis]).collect();
        let known = match (inputs.get(SCALES), inputs.get(SIZES)) {
            (Some(scales), None) => self.by_scales(&listed, scales)?,
            (None, Some(sizes)) => self.by_sizes(&listed, sizes)?,
            _ => None,
        };
        let unknown = || Target { size: Dim::unknown(), scale: None };
        let known = known.unwrap_or_else(|| axes.iter().map(|_| unknown()).collect());
        let mut targets: Vec<Target> =
            dims.iter().map(|size| Target { size: size.clone(), scale: Some(1.0) }).collect();
        for (&axis, target) in axes.iter().zip(known) {
            if dims[axis] == Dim::ZERO && target.size.differs(&Dim::ZERO) {
                return Err(fault!(Operands, "an empty axis cannot be enlarged").at_input(0, ""));
            }
            targets[axis] = target;
        }
        Ok(targets)
    }

    fn check_lists(&self, inputs: &Operands<&Fact>, axes: usize) -> Result<()> {
        match [SCALES, SIZES].map(|index| inputs.get(index).map(|list| list.fixed_len())) {
            [None, None] => return Err(fault!(Operands, "it needs either scales or sizes")),
            [Some(Some(_)), Some(Some(_))] => {
                return Err(fault!(Operands, "scales and sizes cannot both be given")
                    .at_input(SCALES, "")
                    .at_input(SIZES, ""));
            }
            _ => {}
        }
        let lacks_region = self.coordinates == Coordinates::Crop && inputs.get(ROI).is_none();
        ensure!(!lacks_region, Operands, "`tf_crop_and_resize` needs a region");
        for (index, name, len) in
            [(ROI, "region", 2 * axes), (SCALES, "scales", axes), (SIZES, "sizes", axes)]
        {
            if let Some(list) = inputs.get(index) {
                let fits = list.fixed_len().is_none_or(|found| found == len);
                ensure!(fits, Operands, "the {name} must be a list of {len} numbers, not {list}");
            }
        }
        Ok(())
    }

    fn by_scales(&self, dims: &[&Dim], scales: &Fact) -> Result<Option<Vec<Target>>> {
        let Some(scales) = scales.tensor() else { return Ok(None) };
        let target = |(size, scale): (&&Dim, f32)| {
            ensure!(scale > 0.0 && scale.is_finite(), Operands, "{scale} cannot be a scale");
            let shrinks = self.only_enlarges && scale < 1.0;
            ensure!(!shrinks, Operands, "Upsample takes no scale below 1, such as {scale}");
            Ok(Target { size: scaled(size, scale), scale: Some(scale) })
        };
        dims.iter().zip(scales.to_vec()?).map(target).collect::<Result<_>>().map(Some)
    }

    fn by_sizes(&self, dims: &[&Dim], sizes: &Fact) -> Result<Option<Vec<Target>>> {
        let Ok(sizes) = sizes.sizes() else { return Ok(None) };
        let sizes = as_shape(sizes, SIZES)?;
        let ratios = dims.iter().zip(&sizes).map(|(from, to)| ratio(from, to));
        if self.aspect == Aspect::Stretch {
            let target = |(size, scale): (&Dim, _)| Target { size: size.clone(), scale };
            return Ok(Some(sizes.iter().zip(ratios).map(target).collect()));
        }
        let choose = if self.aspect == Aspect::NotLarger { f32::min } else { f32::max };
        let scale = ratios.reduce(|a, b| Some(choose(a?, b?))).flatten();
        let target = |size: &&Dim| {
            let size = Dim::from((size.number()? as f32 * scale?).round() as i64);
            Some(Target { size, scale })
        };
        Ok(dims.iter().map(target).collect())
    }
}
