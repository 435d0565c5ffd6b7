//! CausalConvWithState, which exists from opset 27, and has a dilation from 29.

use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Conv, Unary, Window};

const PAST: usize = 3;
const ACTIVATIONS: &[(&str, bool)] = &[("none", false), ("silu", true), ("swish", true)];

/// The operands are the samples, a kernel for each channel and, optionally, a bias and the history.
#[derive(Clone, Copy, Debug)]
pub struct CausalConvWithState {
    pub dilation: i64,
    pub silu: bool,
}

impl CausalConvWithState {
    fn as_conv(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, kernel) = (inputs[0], inputs[1]);
        let joined = match inputs.get(PAST) {
            Some(&past) => concat(b, &[past, x], 2)?,
            None => {
                let taps = size(b, kernel, 2)?;
                let gaps = b.with_scalar(Binary::SUB, taps, 1)?;
                let amounts = [scaled(b, gaps, self.dilation as f64)?, b.ints(&[0])];
                pad(b, x, 2, amounts, 0.0)?
            }
        };
        let bounds = [size(b, x, 2)?, b.ints(&[END])];
        let state = slice(b, joined, 2, bounds)?;
        if b.fact(x).fixed_len() == Some(0) {
            return Ok(vec![x, state]);
        }
        let channels = fixed_size(b, kernel, 0).or(fixed_size(b, x, 1));
        let groups =
            channels.ok_or_else(|| fault!(Undecided, "it needs a fixed number of channels"))?;
        let conv = Conv { window: Window::dilated(vec![self.dilation]), groups: groups as usize };
        let y = b.add(conv, Operands::from([joined, kernel]).with(2, inputs.get(2).copied()))?;
        if !self.silu {
            return Ok(vec![y, state]);
        }
        let (dtype, wide) = (b.fact(y).known_dtype()?, widened(b, y)?);
        let gate = b.add(Unary::Sigmoid, [wide])?;
        let gated = b.add(Binary::MUL, [wide, gate])?;
        Ok(vec![b.cast(gated, dtype)?, state])
    }
}

impl Operator for CausalConvWithState {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Conv of the history and the samples", build: Self::as_conv }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(CausalConvWithState {
            dilation: node.count("dilation", 1)?.unwrap_or(1),
            silu: node.choice("activation", ACTIVATIONS)?,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("CausalConvWithState", inputs)
            .set("activation", word_for(self.silu, ACTIVATIONS))
            .set_some("dilation", Some(self.dilation).filter(|&dilation| dilation != 1))
            .outputs(2)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let ([batch, channels, length], [_, _, taps]) = (axes_of(inputs, 0)?, axes_of(inputs, 1)?);
        if taps == Dim::ZERO {
            return Err(fault!(Operands, "the kernel is empty").at_input(1, ""));
        }
        let history = ((&taps - 1) * self.dilation).into_size();
        expect_shape(inputs, 1, &[&channels, &Dim::ONE, &taps])?;
        expect_shape(inputs, 2, &[&channels])?;
        expect_shape(inputs, PAST, &[&batch, &channels, &history])?;
        let fact = |last: Dim| inputs[0].reshaped(vec![batch.clone(), channels.clone(), last]);
        Ok(vec![fact(length), fact(history)])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        Ok(Dim::product(output.dims()?.iter().chain(inputs[1].dims()?.last())))
    }
}
