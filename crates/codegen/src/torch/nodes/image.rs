//! Resampling, and the choice of boxes.

use onnxsmith_ops::operators::{Aspect, Beyond, Coordinates, Filter, Interpolation, Rounding};

use super::prelude::*;

const ROI: usize = 1;
const SCALES: usize = 2;
const SIZES: usize = 3;

fn is_given(job: &Job, operand: usize) -> bool {
    job.inputs.get(operand).is_some_and(|it| it.fact.fixed_len() != Some(0))
}

/// The call of `F.interpolate`, where that is known to take the same pixels.
fn interpolation(operator: &op::Resize, job: &Job) -> Option<String> {
    let (from, to) = (job.fact(0).dims().ok()?, job.outputs[0].dims().ok()?);
    let is_image =
        (3..=5).contains(&from.len()) && from[..2] == to[..2] && job.dtype(0) == Ok(DType::F32);
    let is_plain =
        !operator.antialias && !operator.exclude_outside && operator.aspect == Aspect::Stretch;
    (is_image && is_plain && operator.axes.is_empty()).then_some(())?;
    let (target, is_multiple) = match is_given(job, SCALES) {
        true => {
            let scales = job.fact(SCALES).tensor()?.to_vec::<f32>().ok()?;
            // Other scales round differently there.
            let is_exact = |scale: &f32| (0..6).any(|power| *scale == (1 << power) as f32);
            (scales[..2] == [1.0; 2] && scales.iter().all(is_exact)).then_some(())?;
            (
                format!(
                    "scale_factor={}",
                    per_axis(&scales[2..].iter().map(|&it| it as i64).collect::<Vec<_>>())
                ),
                true,
            )
        }
        false => (format!("size={}", list(job.inputs.get(SIZES)?.ready_items()?.get(2..)?)), false),
    };
    let has_pixels = is_multiple || to[2..].iter().all(|size| (size - 1).is_positive());
    let linear = ["linear", "bilinear", "trilinear"][from.len() - 3];
    let mode = match (operator.interpolation, operator.coordinates) {
        (Interpolation::Nearest(Rounding::Floor | Rounding::ByScale), Coordinates::Asymmetric)
            if is_multiple =>
        {
            "\"nearest\"".to_owned()
        }
        (Interpolation::Linear, Coordinates::HalfPixel) => format!("\"{linear}\""),
        (Interpolation::Linear, Coordinates::PytorchHalfPixel) if has_pixels => {
            format!("\"{linear}\"")
        }
        (Interpolation::Linear, Coordinates::AlignCorners) => {
            format!("\"{linear}\", align_corners=True")
        }
        _ => return None,
    };
    Some(format!("F.interpolate({}, {target}, mode={mode})", job.tensor(0).ok()?))
}

pub(super) fn resize(operator: &op::Resize, job: &Job) -> Terms {
    if let Some(call) = interpolation(operator, job) {
        return job.give(call);
    }
    let (mode, cubic) = match operator.interpolation {
        Interpolation::Nearest(Rounding::HalfDown) => ("round_prefer_floor", None),
        Interpolation::Nearest(Rounding::HalfUp) => ("round_prefer_ceil", None),
        Interpolation::Nearest(Rounding::Floor) => ("floor", None),
        Interpolation::Nearest(Rounding::Ceil) => ("ceil", None),
        Interpolation::Nearest(Rounding::ByScale) => {
            return Err(job.lacks("that rounds by its scale"));
        }
        Interpolation::Linear => job.require_floats().map(|()| ("linear", None))?,
        Interpolation::Cubic { a } => job.require_floats().map(|()| ("cubic", Some(a)))?,
    };
    let coordinates = match operator.coordinates {
        Coordinates::HalfPixel => "half_pixel",
        Coordinates::HalfPixelSymmetric => "half_pixel_symmetric",
        Coordinates::PytorchHalfPixel => "pytorch_half_pixel",
        Coordinates::AlignCorners => "align_corners",
        Coordinates::Asymmetric => "asymmetric",
        Coordinates::TfHalfPixelForNearest => "tf_half_pixel_for_nn",
        Coordinates::Crop => "crop",
    };
    let listed = |name, operand| -> Result<String> {
        Ok(if is_given(job, operand) {
            format!(", {name}={}", job.list(operand)?)
        } else {
            String::new()
        })
    };
    let crops = operator.coordinates == Coordinates::Crop;
    let rest = [
        listed("scales", SCALES)?,
        listed("sizes", SIZES)?,
        unless("[]", "dims", list(&operator.axes)),
        unless(
            "None",
            "fit",
            [(Aspect::NotLarger, "min"), (Aspect::NotSmaller, "max")]
                .iter()
                .find(|it| it.0 == operator.aspect)
                .map_or("None", |it| it.1),
        ),
        if crops {
            listed("region", ROI)? + &unless("0.0", "filler", real(operator.extrapolation))
        } else {
            String::new()
        },
        cubic.map_or(String::new(), |a| unless("-0.75", "cubic", real(a))),
        unless("False", "antialias", flag(operator.antialias)),
        unless("False", "exclude_outside", flag(operator.exclude_outside)),
    ];
    job.give(format!("_resize({}, \"{mode}\", \"{coordinates}\"{})", job.tensor(0)?, rest.concat()))
}

pub(super) fn grid_sample(operator: &op::GridSample, job: &Job) -> Terms {
    let (rank, op::Sample { filter, beyond }) = (job.fact(0).rank()?, operator.sample);
    let is_wide = job.dtype(0)? == job.dtype(1)? && job.dtype(0)?.bits() >= Some(32);
    job.require(is_wide && (4..=5).contains(&rank), "of such an image")?;
    let mode = match filter {
        Filter::Nearest => "nearest",
        Filter::Linear => "bilinear",
        Filter::Cubic if rank == 4 && matches!(beyond, Beyond::Zeros) => "bicubic",
        Filter::Cubic => return Err(job.lacks("with such a cubic filter")),
    };
    let padding = match beyond {
        Beyond::Zeros => "zeros",
        Beyond::Border => "border",
        Beyond::Mirror { .. } => "reflection",
    };
    let (x, grid, aligns) = (job.tensor(0)?, job.tensor(1)?, flag(operator.align_corners));
    job.give(format!(
        "F.grid_sample({x}, {grid}, \"{mode}\", \"{padding}\", align_corners={aligns})"
    ))
}

pub(super) fn suppress(operator: &op::NonMaxSuppression, job: &Job) -> Terms {
    let setting = |name: &str, operand| -> Result<String> {
        Ok(if is_given(job, operand) {
            format!(", {name}={}", job.number(operand)?)
        } else {
            String::new()
        })
    };
    let settings = [
        setting("most", 2)?,
        setting("most_overlap", 3)?,
        setting("least_score", 4)?,
        unless("False", "by_center", flag(operator.by_centre)),
    ];
    job.give(format!(
        "_non_max_suppression({}, {}{})",
        job.tensor(0)?,
        job.tensor(1)?,
        settings.concat()
    ))
}
