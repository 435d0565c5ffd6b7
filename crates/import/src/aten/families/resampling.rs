//! Resizing, and sampling at given places.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("upsample_nearest1d upsample_nearest2d upsample_nearest3d", |c| nearest(c, 0.0)),
    op!("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", |c| {
        nearest(c, 0.5)
    }),
    op!("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", |c| interpolated(
        c,
        |x, all| smooth(c, x, all, "linear")
    )),
    op!("upsample_bicubic2d", |c| interpolated(c, |x, all| smooth(c, x, all, "cubic"))),
    op!("_upsample_bilinear2d_aa", |c| interpolated(c, |x, all| antialiased(c, x, all, |gap| {
        (1.0 - gap).relu()
    }))),
    op!("_upsample_bicubic2d_aa", |c| interpolated(c, |x, all| antialiased(c, x, all, |gap| {
        cubic_weight(gap, -0.5)
    }))),
    op!("grid_sampler grid_sampler_2d grid_sampler_3d", |c| {
        let word = |name, words: [&'static str; 3]| {
            words.get(c.int(name) as usize).copied().unwrap_or("unknown")
        };
        (c.x().node("GridSample").input(c.tensor("grid")))
            .set("mode", word("interpolation_mode", ["linear", "nearest", "cubic"]))
            .set("padding_mode", word("padding_mode", ["zeros", "border", "reflection"]))
            .set("align_corners", c.flag("align_corners"))
            .one()
    }),
    op!("affine_grid_generator", |c| {
        // PyTorch puts the one point of an axis of size 1 in the middle.
        let (theta, sizes) = (c.x(), c.sizes("size"));
        let line = |&size: &Term<'g>| {
            let span = if c.flag("align_corners") { (size - 1).max(1) } else { size };
            (size.count_up() * 2 - (size - 1)).cast_like(theta) / span.cast_like(theta)
        };
        let mut points = super::views::grid(&sizes.iter().skip(2).map(line).collect::<Vec<_>>());
        points.reverse();
        points.extend(points.first().map(|it| it.filled(1.0)));
        let points = c.sheet.stack(&points, -1);
        points.merge(0, -2).matmul(theta.t()).replace_axes(
            1,
            1,
            &[points.sizes(0..points.rank() - 1)],
        )
    }),
];

/// One axis that is resized.
#[derive(Clone, Copy)]
struct Stretch<'g> {
    axis: i64,
    from: Term<'g>,
    to: Term<'g>,
    /// If it is given, it places the samples instead of the ratio of the sizes.
    factor: Option<f64>,
}

fn stretches<'g>(c: &Call<'g>) -> Vec<Stretch<'g>> {
    let (x, sizes) = (c.x(), c.sizes("output_size"));
    let named =
        c.arguments.iter().filter(|it| it.name.starts_with("scales")).map(|it| c.get(&*it.name));
    let factors: Vec<_> =
        named.chain(c.get("scale_factors").items()).map(Value::as_float).collect();
    let stretch = |axis: i64| {
        let (from, at) = (x.size(axis), axis as usize - 2);
        let factor = factors.get(at).copied().flatten().filter(|&it| it > 0.0);
        let to = sizes.get(at).copied().unwrap_or_else(|| match factor {
            Some(whole) if whole.fract() == 0.0 => from * whole,
            Some(factor) => (from.cast(DType::F64) * factor).long(),
            None => c.refuse("it needs sizes or fixed factors"),
        });
        Stretch { axis, from, to, factor }
    };
    (2..x.rank()).map(stretch).collect()
}

impl<'g> Stretch<'g> {
    /// The whole number by which the axis grows, if there is one.
    fn times(&self) -> Option<i64> {
        let times = self.to.expression()?.floor_div(&self.from.expression()?).number()?;
        let is_exact = self.to.expression()? == self.from.expression()? * times;
        (is_exact && self.factor.is_none_or(|factor| factor == times as f64)).then_some(times)
    }

    fn follows_sizes(&self) -> bool {
        let sizes = self.from.known().zip(self.to.known());
        let is_ratio = |factor| sizes.is_some_and(|(from, to)| from as f64 * factor == to as f64);
        self.factor.is_none_or(is_ratio) || self.times().is_some()
    }

    /// The distance between samples, rounded as PyTorch rounds it.
    fn step(&self, dtype: DType) -> Term<'g> {
        match self.factor {
            Some(factor) => self.from.sheet.number(1.0 / factor, dtype),
            None => self.from.cast(dtype) / self.to.cast(dtype),
        }
    }

    fn centres(&self, dtype: DType) -> Term<'g> {
        (self.to.count_up().cast(dtype) + 0.5) * self.step(dtype)
    }
}

fn resized<'g>(x: Term<'g>, stretches: &[Stretch<'g>], mode: &str, coordinates: &str) -> Term<'g> {
    let factors: Option<Vec<i64>> = stretches.iter().map(Stretch::times).collect();
    let node = match factors {
        Some(factors) => x
            .node("Resize")
            .input(None)
            .input(x.ints(&[&[1, 1], &factors[..]].concat()).cast(DType::F32)),
        None => {
            let sizes = std::iter::once(x.sizes([0, 1])).chain(stretches.iter().map(|it| it.to));
            x.node("Resize").input(None).input(None).input(x.sheet.list(sizes))
        }
    };
    node.set("mode", mode)
        .set("coordinate_transformation_mode", coordinates)
        .set_if(mode == "nearest", "nearest_mode", "floor")
        .one()
}

/// Resize rounds otherwise than PyTorch, so it serves only where no sample falls on a border.
fn nearest<'g>(c: &Call<'g>, offset: f64) -> Term<'g> {
    let stretches = stretches(c);
    if stretches.iter().all(|it| it.times().is_some_and(|times| times <= 32)) {
        return resized(c.x(), &stretches, "nearest", "asymmetric");
    }
    stretches.iter().fold(c.x(), |x, it| {
        let places = ((it.to.count_up().cast(DType::F32) + offset) * it.step(DType::F32)).long();
        x.gather(it.axis, places.min(it.from - 1))
    })
}

/// PyTorch resizes bytes axis by axis from the last, and rounds and saturates after each.
fn interpolated<'g>(
    c: &Call<'g>,
    resize: impl Fn(Term<'g>, &[Stretch<'g>]) -> Term<'g>,
) -> Term<'g> {
    let stretches = stretches(c);
    if c.x().dtype() != DType::U8 {
        return resize(c.x(), &stretches);
    }
    let pass = |x: Term<'g>, own: &Stretch<'g>| {
        let kept = |axis| Stretch { axis, from: x.size(axis), to: x.size(axis), factor: None };
        let alone: Vec<_> =
            (2..x.rank()).map(|axis| if axis == own.axis { *own } else { kept(axis) }).collect();
        (resize(x, &alone) + 0.5).floor().clamp(0, 255)
    };
    stretches.iter().rev().fold(c.x().widened(), pass).cast(DType::U8)
}

fn smooth<'g>(c: &Call<'g>, x: Term<'g>, stretches: &[Stretch<'g>], mode: &str) -> Term<'g> {
    if c.flag("align_corners") {
        return resized(x, stretches, mode, "align_corners");
    }
    if stretches.iter().all(Stretch::follows_sizes) {
        return resized(x, stretches, mode, "half_pixel");
    }
    let along = |x: Term<'g>, it: &Stretch<'g>| {
        let places = it.centres(x.dtype()) - 0.5;
        let (places, taps) = match mode {
            "linear" => (places.unless(it.from.equal(it.to), it.to.count_up().cast_like(x)), 0..2),
            _ => (places, -1..3),
        };
        let tap = |offset: i64| {
            let place = places.floor() + offset;
            let gap = (places - place).abs();
            let weight = if mode == "linear" { 1.0 - gap } else { cubic_weight(gap, -0.75) };
            x.gather(it.axis, place.long().max(0).min(it.from - 1))
                * weight.append_axes(x.rank() - 1 - it.axis)
        };
        taps.map(tap).reduce(|sum, term| sum + term).unwrap_or(x)
    };
    stretches.iter().fold(x.widened(), along).cast_like(x)
}

/// Keys' cubic convolution kernel.
fn cubic_weight(gap: Term, a: f64) -> Term {
    let near = (gap * (a + 2.0) - (a + 3.0)) * gap.square() + 1;
    let far = (((gap - 5) * gap + 8) * gap - 4) * a;
    far.unless(gap.less(1), near).unless(gap.at_least(2), 0)
}

/// A product with a matrix of weights for each axis. When an axis shrinks, the kernel widens.
fn antialiased<'g>(
    c: &Call<'g>,
    x: Term<'g>,
    stretches: &[Stretch<'g>],
    weight: fn(Term<'g>) -> Term<'g>,
) -> Term<'g> {
    let aligns = c.flag("align_corners");
    let along = |x: Term<'g>, it: &Stretch<'g>| {
        let corners = ((it.from - 1).cast_like(x) / (it.to - 1).max(1).cast_like(x))
            .unless(it.to.equal(1), 0);
        let step = if aligns { corners } else { it.step(x.dtype()) };
        let centres = (it.to.count_up().cast_like(x) + 0.5) * step;
        let gaps = (it.from.count_up().cast_like(x).append_axes(1) + 0.5 - centres) / step.max(1);
        let weights = weight(gaps.abs());
        let mixed = x.swap(it.axis, -1).matmul(weights / weights.sum(&[0], true)).swap(it.axis, -1);
        if it.from.expression() == it.to.expression() { x } else { mixed }
    };
    stretches.iter().fold(x.widened(), along).cast_like(x)
}
