//! Fourier transforms.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("fft_fft fft_fft2 fft_fftn", |c| Plan::of(c).complex(c, false)),
    op!("fft_ifft fft_ifft2 fft_ifftn", |c| Plan::of(c).complex(c, true)),
    op!("fft_rfft fft_rfft2 fft_rfftn", |c| Plan::of(c).halved(c, false)),
    op!("fft_ihfft fft_ihfft2 fft_ihfftn", |c| Plan::of(c).halved(c, true)),
    op!("fft_irfft fft_irfft2 fft_irfftn", |c| Plan::of(c).real(c, true)),
    op!("fft_hfft fft_hfft2 fft_hfftn", |c| Plan::of(c).real(c, false)),
    op!("_fft_c2c", |c| Plan::of(c).complex(c, !c.flag("forward"))),
    op!("_fft_c2r", |c| Plan::of(c).real(c, true)),
    op!("_fft_r2c", |c| match c.flag("onesided") {
        true => Plan::of(c).halved(c, false),
        false => Plan::of(c).complex(c, false),
    }),
    op!("fft_fftshift", |c| shifted(c, |size| size / 2)).linear(),
    op!("fft_ifftshift", |c| shifted(c, |size| (size + 1) / 2)).linear(),
    op!("stft", stft),
];

/// A tensor with a last axis for the two parts, as DFT takes it.
fn paired<'g>(c: &Call<'g>) -> Term<'g> {
    match *c.get(0) {
        Value::Complex(real, imaginary) => c.sheet.stack(&[real, imaginary], -1),
        _ => c.real().append_axes(1),
    }
}

fn unpaired(pairs: Term) -> Value {
    Value::Complex(pairs.at(-1, 0), pairs.at(-1, 1))
}

/// The plain sum, with no factor in either direction.
fn transform(pairs: Term, axis: i64, is_inverse: bool) -> Term {
    // The inverse is the conjugate's transform, conjugated.
    let conjugate = |it| conjugated(it, is_inverse);
    let batched = conjugate(pairs).unsqueeze(&[0]);
    conjugate(batched.node("DFT").input(None).input(pairs.sheet.int(axis + 1)).one().squeeze(&[0]))
}

fn conjugated(pairs: Term, is_wanted: bool) -> Term {
    let has_parts = pairs.dim(-1).number() == Some(2);
    if is_wanted && has_parts { pairs * pairs.ints(&[1, -1]).cast_like(pairs) } else { pairs }
}

/// Cuts an axis to a length, or pads it with zeros.
fn resized<'g>(x: Term<'g>, axis: i64, length: Term<'g>) -> Term<'g> {
    let cut = x.slice(axis, 0, length);
    cut.pad(axis, 0, length - cut.size(axis), 0.0)
}

/// The axes of a transform, each with its length if one is given.
struct Plan<'g>(Vec<(i64, Option<Term<'g>>)>);

impl<'g> Plan<'g> {
    fn of(c: &Call<'g>) -> Plan<'g> {
        let x = c.parts(0).0;
        let lengths = if c.has("n") { c.sizes("n") } else { c.sizes("s") };
        let axes = match c.has("dim") || lengths.is_empty() {
            true => c.axes(x),
            false => x.axes(&(-(lengths.len() as i64)..0).collect::<Vec<_>>()),
        };
        let length = |index: usize| lengths.get(index).copied().filter(|it| it.known() != Some(-1));
        let mut axes: Vec<_> =
            axes.into_iter().enumerate().map(|(index, axis)| (axis, length(index))).collect();
        if let Some(last) = axes.last_mut().filter(|_| c.has("last_dim_size")) {
            last.1 = Some(c.size("last_dim_size"));
        }
        Plan(axes)
    }

    fn along(axes: &[(i64, Option<Term<'g>>)], pairs: Term<'g>, is_inverse: bool) -> Term<'g> {
        axes.iter().fold(pairs, |pairs, &(axis, length)| {
            transform(length.map_or(pairs, |length| resized(pairs, axis, length)), axis, is_inverse)
        })
    }

    fn normalised(&self, c: &Call<'g>, pairs: Term<'g>, is_inverse: bool) -> Term<'g> {
        let count =
            pairs.count(&self.0.iter().map(|it| it.0).collect::<Vec<_>>()).scalar_like(pairs);
        let usual = match c.text("norm") {
            "ortho" => 1,
            norm if (norm == "forward") != is_inverse => 2,
            _ => 0,
        };
        match c.int_or("normalization", usual) {
            0 => pairs,
            1 => pairs / count.sqrt(),
            _ => pairs / count,
        }
    }

    fn whole(&self, c: &Call<'g>, is_inverse: bool) -> Term<'g> {
        self.normalised(c, Plan::along(&self.0, paired(c), is_inverse), is_inverse)
    }

    fn complex(&self, c: &Call<'g>, is_inverse: bool) -> Value<'g> {
        unpaired(self.whole(c, is_inverse))
    }

    /// Of a real signal's spectrum, the half that says all.
    fn halved(&self, c: &Call<'g>, is_inverse: bool) -> Value<'g> {
        let (whole, axis) = (self.whole(c, is_inverse), self.0.last().map_or(0, |it| it.0));
        unpaired(whole.slice(axis, 0, whole.size(axis) / 2 + 1))
    }

    /// The real signal for such a half.
    fn real(&self, c: &Call<'g>, is_inverse: bool) -> Term<'g> {
        let Some((&(axis, length), others)) = self.0.split_last() else {
            return c.refuse("it transforms no axis");
        };
        let half = Plan::along(others, paired(c), is_inverse);
        let length = length.unwrap_or((half.size(axis) - 1) * 2);
        let half = resized(half, axis, length / 2 + 1);
        let mirrored = (length - length / 2 - 1).count_up();
        let rest = conjugated(half.gather(axis, ((length - 1) / 2).scalar() - mirrored), true);
        let whole = transform(c.sheet.concat(&[half, rest], axis), axis, is_inverse);
        self.normalised(c, whole, is_inverse).at(-1, 0)
    }
}

fn shifted<'g>(c: &Call<'g>, amount: fn(Term<'g>) -> Term<'g>) -> Term<'g> {
    c.axes(c.x())
        .into_iter()
        .fold(c.x(), |x, axis| super::joining::rolled(x, axis, amount(x.size(axis))))
}

/// A convolution with the windowed waves, which every toolchain takes.
fn stft<'g>(c: &Call<'g>) -> Value<'g> {
    let (x, size) = (c.x(), c.count("n_fft"));
    let mut signal = x.at_rank(2).unsqueeze(&[1]);
    if c.flag("center") {
        let half = c.sheet.ints(&[size / 2]);
        signal = super::padding::padded(signal, &[half, half], c.text("pad_mode"), None);
    }
    let length = c.int_or("win_length", size).clamp(0, size);
    let window = c.maybe_like("window", x).unwrap_or(x.number(1.0).expand(x.ints(&[length])));
    let window = window.pad(0, (size - length) / 2, size - length - (size - length) / 2, 0.0);
    let bins = if c.int_or("onesided", 1) != 0 { size / 2 + 1 } else { size };
    let turns =
        (c.sheet.int(bins).count_up().append_axes(2) * c.sheet.int(size).count_up()).modulo(size);
    let angles = turns.cast_like(x.widened()) * (-std::f64::consts::TAU / size as f64);
    let scale = if c.flag("normalized") { (size as f64).sqrt().recip() } else { 1.0 };
    let [real, imaginary] = [angles.cos(), angles.sin()].map(|waves| {
        let node = signal.node("Conv").input(waves.cast_like(x) * (window * scale));
        let part = node.set("strides", vec![c.int_or("hop_length", size / 4)]).one();
        if x.rank() == 1 { part.squeeze(&[0]) } else { part }
    });
    match c.flag("return_complex") {
        true => Value::Complex(real, imaginary),
        false => c.sheet.stack(&[real, imaginary], -1).into(),
    }
}
