//! A Resize in the terms of older opsets, where those can say the same.

use onnxsmith_graph::AttributeValue;

use super::sizes::scaled;
use super::taps::MOST_COMPARED;
use super::{Aspect, Coordinates, Interpolation, ROI, Resize, Rounding, SCALES, SIZES};
use crate::formula::{Term, Terms};
use crate::operators::prelude::*;

impl Resize {
    /// The scale of every axis, if all are known.
    fn known_scales(&self, inputs: &Operands<&Fact>) -> Option<Vec<f32>> {
        self.targets(inputs).ok()?.iter().map(|target| target.scale).collect()
    }

    fn never_shrinks(&self, inputs: &Operands<&Fact>) -> bool {
        let enlarges = |scales: Vec<f32>| scales.iter().all(|&scale| scale >= 1.0);
        self.only_enlarges || self.known_scales(inputs).is_some_and(enlarges)
    }

    /// The one rounding that [`Rounding::ByScale`] amounts to.
    pub(super) fn rounding_for(&self, inputs: &Operands<&Fact>) -> Result<Rounding> {
        let shrinks = |scales: Vec<f32>| scales.iter().all(|&scale| scale <= 1.0);
        if self.never_shrinks(inputs) {
            return Ok(Rounding::Floor);
        }
        let never_enlarges = self.known_scales(inputs).is_some_and(shrinks);
        ensure!(never_enlarges, Unsupported, "only opset 10 rounds each axis by its scale");
        Ok(Rounding::Ceil)
    }

    /// Whether both take the same pixels, as far as the sizes are fixed.
    fn picks_like(&self, other: &Resize, inputs: &Operands<&Fact>) -> Option<bool> {
        let (Interpolation::Nearest(own), Interpolation::Nearest(others)) =
            (self.interpolation, other.interpolation)
        else {
            return None;
        };
        let lines = self.lines(inputs).ok()?;
        lines.iter().all(|line| line.input > 0 && line.output <= MOST_COMPARED).then(|| {
            lines.iter().all(|line| self.nearest(line, own) == other.nearest(line, others))
        })
    }

    /// Whether it means what a Resize of opset 10 does with the same scales.
    fn has_the_old_meaning(&self, inputs: &Operands<&Fact>) -> bool {
        use {Coordinates::*, Interpolation::*, Rounding::*};
        let is_whole = |scales: Vec<f32>| scales.iter().all(|scale| scale.fract() == 0.0);
        let repeats = self.known_scales(inputs).is_some_and(is_whole);
        match (self.interpolation, self.coordinates) {
            (Linear, Asymmetric) => !self.antialias,
            (Nearest(ByScale), Asymmetric) => true,
            (Nearest(own), Asymmetric) if self.rounding_for(inputs) == Ok(own) => true,
            (Nearest(HalfDown | HalfUp), HalfPixel | PytorchHalfPixel | HalfPixelSymmetric)
            | (Nearest(Floor), TfHalfPixelForNearest)
                if repeats =>
            {
                true
            }
            (_, Crop) => false,
            _ => self.picks_like(&Resize::new(Nearest(ByScale), Asymmetric), inputs) == Some(true),
        }
    }

    pub(super) fn write_before_opset_11(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let facts = b.facts(inputs);
        if !self.axes.is_empty() || inputs.get(SIZES).is_some() || inputs.get(SCALES).is_none() {
            b.require_opset(11, "a Resize without a scale for each axis")?;
        }
        if !self.has_the_old_meaning(&facts) {
            b.require_opset(11, "this way to interpolate")?;
        }
        if !self.never_shrinks(&facts) {
            b.require_opset(10, "a Resize that may shrink")?;
        }
        let node = match (b.opset(), facts[SCALES].tensor()) {
            (10, _) => b.node("Resize", [inputs[0], inputs[SCALES]]),
            (9, _) => b.node("Upsample", [inputs[0], inputs[SCALES]]),
            (_, Some(scales)) => {
                let scales = scales.to_vec::<f32>()?;
                b.node("Upsample", [inputs[0]]).set("scales", AttributeValue::Floats(scales))
            }
            _ => return Err(fault!(Unsupported, "computed scales need opset 9")),
        };
        node.set("mode", self.mode()).finish()
    }

    pub(super) fn with_older_attributes<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let facts = self.effective(inputs, Term::fact).map(|term| term.fact());
        let facts = facts.map(|fact| fact);
        let mut older = self.clone();
        // Integers are rounded in another way with `antialias`.
        if self.never_shrinks(&facts) && inputs[0].dtype()?.is_float() {
            older.antialias = false;
        }
        if self.interpolation == Interpolation::Linear && !older.antialias {
            older.exclude_outside = false;
        }
        match (self.coordinates, self.interpolation) {
            (Coordinates::HalfPixelSymmetric, _) if self.fills_the_output(&facts)? => {
                older.coordinates = Coordinates::HalfPixel;
            }
            (Coordinates::TfHalfPixelForNearest, Interpolation::Nearest(Rounding::Floor)) => {
                older.coordinates = Coordinates::HalfPixel;
                older.interpolation = Interpolation::Nearest(Rounding::HalfUp);
            }
            _ => {}
        }
        ensure!(older != *self, Unsupported, "there are none");
        ensure!(
            self.picks_like(&older, &facts) != Some(false),
            Unsupported,
            "they round otherwise"
        );
        Ok(vec![inputs[0].call(&older, inputs)])
    }

    /// Whether no output size was rounded.
    fn fills_the_output(&self, inputs: &Operands<&Fact>) -> Result<bool> {
        if inputs.get(SCALES).is_none() && self.aspect == Aspect::Stretch {
            return Ok(true);
        }
        let mut axes = self.targets(inputs)?.into_iter().zip(inputs[0].dims()?);
        Ok(axes.all(|(target, size)| {
            let times = |scale: f32| size.number().unwrap_or(1) as f32 * scale;
            target.scale.is_some_and(|scale| times(scale).fract() == 0.0)
        }))
    }

    pub(super) fn by_constant_scales<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, facts) = (inputs[0], inputs.map(|term| term.fact()));
        let mut scales = Vec::new();
        for (target, size) in self.targets(&facts.map(|fact| fact))?.iter().zip(x.dims()?) {
            let scale = target.scale.ok_or_else(|| fault!(Undecided, "a scale is not known"))?;
            // Some runtimes multiply in single precision, and others in double.
            let in_double = size.number().map(|size| (size as f64 * f64::from(scale)) as i64);
            let agrees = scaled(&size, scale) == target.size && in_double == target.size.number();
            let is_given = facts.get(SIZES).is_none();
            ensure!(agrees || is_given, Unsupported, "the scale {scale} may give another size");
            scales.push(scale);
        }
        let inputs = self.effective(inputs, Term::fact);
        let operands = Operands(vec![
            Some(x),
            self.region_of_all_axes(&inputs)?,
            Some(x.constant(Tensor::vector(scales))),
        ]);
        Ok(vec![x.call(&Resize { axes: Vec::new(), ..self.clone() }, &operands)])
    }

    /// Rounding down from `asymmetric` coordinates is the one nearest Resize that is right everywhere.
    pub(super) fn rounding_down<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let facts = self.effective(inputs, Term::fact).map(|term| term.fact());
        let (facts, interpolation) =
            (facts.map(|fact| fact), Interpolation::Nearest(Rounding::Floor));
        let plain = Resize { interpolation, coordinates: Coordinates::Asymmetric, ..self.clone() };
        let is_nearest = matches!(self.interpolation, Interpolation::Nearest(_));
        let is_alike = self.has_the_old_meaning(&facts) && self.never_shrinks(&facts);
        ensure!(plain != *self && is_nearest && is_alike, Unsupported, "it takes other pixels");
        Ok(vec![inputs[0].call(&plain, inputs)])
    }

    pub(super) fn to_constant_sizes<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, inputs) = (inputs[0], self.effective(inputs, Term::fact));
        let facts = inputs.map(|term| term.fact());
        let facts = facts.map(|fact| fact);
        let mut sizes = Vec::new();
        for (target, size) in self.targets(&facts)?.iter().zip(x.dims()?) {
            let Some((from, to)) = size.number().zip(target.size.number()) else {
                return Err(fault!(Undecided, "it needs fixed sizes"));
            };
            ensure!(
                target.scale == Some(to as f32 / from as f32),
                Unsupported,
                "a size is rounded"
            );
            sizes.push(to);
        }
        let operands = vec![Some(x), self.region_of_all_axes(&inputs)?, None, Some(x.ints(&sizes))];
        let resize = Resize { axes: Vec::new(), aspect: Aspect::Stretch, ..self.clone() };
        Ok(vec![x.call(&resize, &Operands(operands))])
    }

    /// Where each axis is found in a list for `axes` that is followed by one for all axes.
    fn positions_of_all_axes(&self, x: Term) -> Result<Vec<usize>> {
        let axes = self.listed_axes(&x.fact())?;
        let position = |axis| axes.iter().position(|&at| at == axis).unwrap_or(axes.len() + axis);
        Ok((0..x.rank()?).map(position).collect())
    }

    fn region_of_all_axes<'f>(&self, inputs: &Terms<'f>) -> Result<Option<Term<'f>>> {
        let (Some(&region), count @ 1..) = (inputs.get(ROI), self.axes.len()) else {
            return Ok(inputs.get(ROI).copied());
        };
        let whole = region.constant(Tensor::vector(vec![0.0f32, 1.0])).cast_like(region);
        let positions = self.positions_of_all_axes(inputs[0])?;
        let bounds = |side: usize| {
            let position = move |&at| if at < count { side * count + at } else { 2 * count + side };
            positions.iter().map(position)
        };
        Ok(Some(Term::concat(0, &[region, whole]).pick(bounds(0).chain(bounds(1)))))
    }

    pub(super) fn over_all_axes<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, inputs) = (inputs[0], self.effective(inputs, Term::fact));
        ensure!(!self.axes.is_empty(), Unsupported, "it lists them already");
        let keeps_aspect = self.aspect != Aspect::Stretch && inputs.get(SIZES).is_some();
        ensure!(!keeps_aspect, Unsupported, "the other axes would count in the aspect ratio");
        let positions = self.positions_of_all_axes(x)?;
        let complete = |list, rest| Term::concat(0, &[list, rest]).pick(positions.clone());
        let ones = Tensor::vector(vec![1.0f32; positions.len()]);
        let operands = Operands(vec![
            Some(x),
            self.region_of_all_axes(&inputs)?,
            inputs.get(SCALES).map(|&scales| complete(scales, x.constant(ones))),
            inputs.get(SIZES).map(|&sizes| complete(sizes, x.shape())),
        ]);
        Ok(vec![x.call(&Resize { axes: Vec::new(), ..self.clone() }, &operands)])
    }

    pub(super) fn shrink_then_enlarge<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (Interpolation::Nearest(Rounding::ByScale), Some(&scales)) =
            (self.interpolation, inputs.get(SCALES))
        else {
            return Err(fault!(Unsupported, "all axes are rounded alike"));
        };
        let step = |x: Term<'f>, scales: Term<'f>, rounding| {
            let resize = Resize { interpolation: Interpolation::Nearest(rounding), ..self.clone() };
            x.call(&resize, &Operands(vec![Some(x), None, Some(scales)]))
        };
        let shrunk = step(inputs[0], scales.min(1.0), Rounding::Ceil);
        Ok(vec![step(shrunk, scales.max(1.0), Rounding::Floor)])
    }
}
