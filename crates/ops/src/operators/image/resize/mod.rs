//! Resize, and Upsample, which it replaced at opset 10.
//!
//! Upsample's scales are attributes before opset 9. Until 10 the coordinates are `asymmetric`, and
//! the nearest pixel is found by rounding down when enlarging and up when shrinking. Opset 11 puts
//! `roi` before the scales, and 18 adds `axes`, `antialias` and `keep_aspect_ratio_policy`.

mod eval;
mod gathers;
mod older;
mod sizes;
mod taps;

use crate::formula::formula;
use crate::operators::Reshape;
use crate::operators::prelude::*;

const ROI: usize = 1;
const SCALES: usize = 2;
const SIZES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interpolation {
    Nearest(Rounding),
    Linear,
    Cubic { a: f32 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
    /// Down on an axis that is enlarged, and up on one that shrinks.
    ByScale,
}

const ROUNDINGS: &[(&str, Rounding)] = &[
    ("round_prefer_floor", Rounding::HalfDown),
    ("round_prefer_ceil", Rounding::HalfUp),
    ("floor", Rounding::Floor),
    ("ceil", Rounding::Ceil),
];

/// Where in the input a pixel of the output lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNearest,
    Crop,
}

const COORDINATES: &[(&str, Coordinates)] = &[
    ("half_pixel", Coordinates::HalfPixel),
    ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
    ("align_corners", Coordinates::AlignCorners),
    ("asymmetric", Coordinates::Asymmetric),
    ("tf_crop_and_resize", Coordinates::Crop),
    // Opset 13 dropped this one, but exporters went on writing it, and runtimes take it.
    ("tf_half_pixel_for_nn", Coordinates::TfHalfPixelForNearest),
    ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
];

/// How the sizes are meant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aspect {
    Stretch,
    NotLarger,
    NotSmaller,
}

const ASPECTS: &[(&str, Aspect)] = &[
    ("stretch", Aspect::Stretch),
    ("not_larger", Aspect::NotLarger),
    ("not_smaller", Aspect::NotSmaller),
];

/// The operands are the data, the region, the scales and the sizes. An empty one counts as absent.
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub interpolation: Interpolation,
    pub coordinates: Coordinates,
    pub antialias: bool,
    pub exclude_outside: bool,
    /// The result outside the input, where a crop reaches beyond it.
    pub extrapolation: f32,
    /// The axes to which the other operands refer. An empty list stands for all.
    pub axes: Vec<i64>,
    pub aspect: Aspect,
    /// A scale below 1 is an error, as in Upsample.
    pub only_enlarges: bool,
}

impl Resize {
    fn new(interpolation: Interpolation, coordinates: Coordinates) -> Resize {
        Resize {
            interpolation,
            coordinates,
            antialias: false,
            exclude_outside: false,
            extrapolation: 0.0,
            axes: Vec::new(),
            aspect: Aspect::Stretch,
            only_enlarges: false,
        }
    }

    fn read_before_opset_11(node: &mut Reader) -> Result<Resize> {
        let only_enlarges = node.op_type() == "Upsample";
        let rounding = if only_enlarges { Rounding::Floor } else { Rounding::ByScale };
        let linear = if node.opset < 7 { "bilinear" } else { "linear" };
        let modes =
            [("nearest", Interpolation::Nearest(rounding)), (linear, Interpolation::Linear)];
        let scales = node.operands.get(1).cloned();
        node.operands = node.operands.clone().with(ROI, None).with(SCALES, scales);
        let planar = node.float("height_scale").zip(node.float("width_scale"));
        let listed = planar.map(|(height, width)| vec![1.0, 1.0, height, width]);
        node.set_operand(SCALES, listed.or(node.floats("scales")).map(Tensor::vector));
        let resize = Resize::new(node.choice("mode", &modes)?, Coordinates::Asymmetric);
        Ok(Resize { only_enlarges, ..resize })
    }

    /// The operands that take effect.
    fn effective<T: Copy>(&self, inputs: &Operands<T>, fact: impl Fn(T) -> Fact) -> Operands<T> {
        let given = |index| inputs.get(index).copied().filter(|&x| fact(x).fixed_len() != Some(0));
        let is_listed = |&x: &T| fact(x).fixed_len().is_some();
        // Of two lists, one must be empty.
        let scales = given(SCALES).filter(|x| is_listed(x) || !given(SIZES).iter().any(is_listed));
        let sizes = given(SIZES).filter(|x| is_listed(x) || !scales.iter().any(is_listed));
        let roi = given(ROI).filter(|_| self.coordinates == Coordinates::Crop);
        Operands(vec![Some(inputs[0]), roi, scales, sizes])
    }

    fn mode(&self) -> &'static str {
        match self.interpolation {
            Interpolation::Nearest(_) => "nearest",
            Interpolation::Linear => "linear",
            Interpolation::Cubic { .. } => "cubic",
        }
    }
}

impl Operator for Resize {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            formula!("a Resize with older attributes that mean the same", with_older_attributes),
            formula!("a Resize by constant scales", by_constant_scales),
            formula!("a Resize that lists every axis", over_all_axes),
            formula!("a Resize that shrinks and one that enlarges", shrink_then_enlarge),
            formula!("an asymmetric Resize that rounds down", rounding_down),
            formula!("a Resize to constant sizes", to_constant_sizes),
            formula!("weighted gathers along each axis", as_gathers),
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        if node.opset < 11 || node.op_type() == "Upsample" {
            return Self::read_before_opset_11(node);
        }
        let modes = [
            ("nearest", Interpolation::Nearest(node.choice("nearest_mode", ROUNDINGS)?)),
            ("linear", Interpolation::Linear),
            ("cubic", Interpolation::Cubic { a: node.float("cubic_coeff_a").unwrap_or(-0.75) }),
        ];
        let interpolation = node.choice("mode", &modes)?;
        let blends = !matches!(interpolation, Interpolation::Nearest(_));
        let known = &COORDINATES[..COORDINATES.len() - usize::from(node.opset < 19)];
        Ok(Resize {
            antialias: node.flag("antialias") == Some(true) && blends,
            exclude_outside: node.flag("exclude_outside") == Some(true) && blends,
            extrapolation: node.float("extrapolation_value").unwrap_or(0.0),
            axes: node.ints("axes").unwrap_or_default(),
            aspect: node.choice("keep_aspect_ratio_policy", ASPECTS)?,
            ..Resize::new(interpolation, node.choice("coordinate_transformation_mode", known)?)
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mut operands = self.effective(inputs, |value| b.fact(value).clone());
        let facts = b.facts(&operands);
        if b.opset() < 11 {
            return self.write_before_opset_11(b, &operands);
        }
        let rounding = match self.interpolation {
            Interpolation::Nearest(Rounding::ByScale) => Some(self.rounding_for(&facts)?),
            Interpolation::Nearest(rounding) => Some(rounding),
            _ => None,
        };
        ensure!(
            self.coordinates != Coordinates::TfHalfPixelForNearest || b.opset() < 13,
            Unsupported,
            "opset 13 dropped `tf_half_pixel_for_nn`"
        );
        if let (None, Some(&sizes)) = (operands.get(SCALES), operands.get(SIZES))
            && b.fact(sizes).fixed_len().is_none()
            && let Ok(axes) = self.listed_axes(b.fact(inputs[0]))
        {
            // ONNX's checker takes a list of unknown length for an empty one.
            let length = b.ints(&[axes.len() as i64]);
            operands.0[SIZES] = Some(b.add(Reshape::default(), [sizes, length])?);
        }
        if b.opset() < 13 {
            for index in [ROI, SCALES] {
                operands.0[index]
                    .get_or_insert_with(|| b.constant(Tensor::vector(Vec::<f32>::new())));
            }
        }
        let cubic = match self.interpolation {
            Interpolation::Cubic { a } => Some(a),
            _ => None,
        };
        let keeps_aspect = self.aspect != Aspect::Stretch && operands.get(SIZES).is_some();
        let crops = self.coordinates == Coordinates::Crop;
        b.node("Resize", operands)
            .set_flag("antialias", self.antialias)
            .set_some("axes", Some(self.axes.clone()).filter(|axes| !axes.is_empty()))
            .set("coordinate_transformation_mode", word_for(self.coordinates, COORDINATES))
            .set_some("cubic_coeff_a", cubic)
            .set_flag("exclude_outside", self.exclude_outside)
            .set_some("extrapolation_value", crops.then_some(self.extrapolation))
            .set_some(
                "keep_aspect_ratio_policy",
                keeps_aspect.then(|| word_for(self.aspect, ASPECTS)),
            )
            .set("mode", self.mode())
            .set_some("nearest_mode", rounding.map(|rounding| word_for(rounding, ROUNDINGS)))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let targets = self.targets(inputs)?;
        Ok(vec![inputs[0].reshaped(targets.into_iter().map(|target| target.size).collect())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![self.resample(&inputs[0], &self.lines(job.inputs)?, job)?])
    }

    /// ONNX Runtime copies the input whenever the shape stays, whatever the scales are.
    fn dispute(&self, inputs: &Operands<&Fact>) -> Option<&'static str> {
        let lines = self.lines(inputs).ok().filter(|_| self.coordinates != Coordinates::Crop)?;
        let keeps_shape = lines.iter().all(|line| line.input == line.output);
        (keeps_shape && lines.iter().any(|line| self.moves_pixels(line)))
            .then_some("scales that change no size")
    }
}
