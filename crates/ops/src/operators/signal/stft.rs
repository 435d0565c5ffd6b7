//! STFT. A real signal may lack its last axis: PyTorch exports it so, and ONNX Runtime takes it.

use super::count;
use super::matrices::{check_parts, is_complex, waves};
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Conv, Dft, Slice, Window};

const STEP: usize = 1;
const WINDOW: usize = 2;
const LENGTH: usize = 3;

/// The operands are the signal, the step and, optionally, the window and the length of a frame.
#[derive(Clone, Copy, Debug)]
pub struct Stft {
    pub onesided: bool,
}

/// The signal with all three axes, and the length of a frame.
fn signal_and_length<'f>(inputs: &Terms<'f>) -> Result<(Term<'f>, Term<'f>)> {
    let x = inputs[0].widened().append_axes(usize::from(inputs[0].rank()? == 2));
    let given = inputs.get(LENGTH).map(|length| length.cast(DType::I64).reshape_to(&[1]));
    let is_fixed = |length: &Term| length.fact().tensor().is_some();
    let by_window = || inputs.get(WINDOW).map(|window| window.size(0));
    Ok((x, given.filter(is_fixed).or_else(by_window).or(given).unwrap_or_else(|| x.size(1))))
}

impl Stft {
    fn as_transform_of_frames<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, length) = signal_and_length(inputs)?;
        let step = inputs[STEP].cast(DType::I64).into_scalar();
        let starts = ((x.size(1) - length) / step + 1.0).count_up() * step;
        let frames = x.gather(1, starts.append_axes(1) + length.count_up());
        let frames =
            inputs.get(WINDOW).map_or(frames, |window| frames * window.widened().append_axes(1));
        let onesided = self.onesided && !is_complex(x)?;
        let mut y = frames.apply(Dft { inverse: false, onesided }, &[]);
        if onesided != self.onesided {
            y = y.apply(Slice, &[x.ints(&[0]), length / 2.0 + 1.0, x.ints(&[2])]);
        }
        Ok(vec![y.cast_like(inputs[0])])
    }

    fn as_convolution<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, length) = signal_and_length(inputs)?;
        let is_plain = x.dtype()? == DType::F32 && !is_complex(x)?;
        ensure!(is_plain, Unsupported, "the signal is not real and in single precision");
        let window = Window::plain(length.fact().ints()?, Vec::new());
        let window = window.with_strides(inputs[STEP].fact().ints()?);
        let bins = if self.onesided { length / 2.0 + 1.0 } else { length };
        let [cosines, sines] = waves(bins, length, length, x).map(|wave| wave.unsqueeze(&[1]));
        let filters = Term::concat(1, &[cosines, sines * -1.0]);
        let filters = inputs.get(WINDOW).map_or(filters, |window| filters * window.widened());
        let filters = filters.reshape(&[x.ints(&[-1, 1]), length]);
        let y = x.transpose(&[0, 2, 1]).apply(Conv { window, groups: 1 }, &[filters]);
        let y = y.transpose(&[0, 2, 1]).reshape(&[x.ints(&[0, 0]), bins, x.ints(&[2])]);
        Ok(vec![y.cast_like(inputs[0])])
    }
}

impl Operator for Stft {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            formula!("a DFT of the gathered frames", as_transform_of_frames),
            formula!("a Conv with windowed cosines and sines", as_convolution),
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Stft { onesided: node.flag("onesided").unwrap_or(true) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("STFT", inputs).set("onesided", self.onesided).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let signal = dims_of_rank(inputs, 0, if inputs[0].rank() == Ok(2) { 2 } else { 3 })?;
        signal.get(2).map(check_parts).transpose()?;
        let given =
            inputs.get(LENGTH).map(|_| count(inputs, LENGTH, "the length", 1)).transpose()?;
        let window = inputs.get(WINDOW).map(|_| dims_of_rank(inputs, WINDOW, 1)).transpose()?;
        let length = match (window.map(|mut dims| dims.remove(0)), given) {
            (Some(window), Some(given)) => {
                check_size(WINDOW, "the window", &window, &given)?;
                if given.number().is_some() { given } else { window }
            }
            (window, given) => window.or(given).unwrap_or(signal[1].clone()),
        };
        let slack = &signal[1] - &length;
        if slack.number().is_some_and(|slack| slack < 0) || length == Dim::ZERO {
            return Err(fault!(Operands, "a frame of {length} does not fit into the signal")
                .at_input(0, ""));
        }
        let frames = slack.floor_div(&count(inputs, STEP, "the step", 1)?) + 1;
        let bins = if self.onesided { length.floor_div(&2.into()) + 1 } else { length };
        Ok(vec![inputs[0].reshaped(vec![signal[0].clone(), frames, bins, 2.into()])])
    }
}
