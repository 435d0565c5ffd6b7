//! The operators on images whose channels may be the last axis.

use crate::operators::prelude::*;
use crate::operators::{self as standard, Pool, Pooling, Window, steps};

/// Applies an operator on images with the channels first to one with the channels last, if asked.
pub(super) fn with_channels_first(
    b: &mut Builder,
    x: ValueId,
    channels_last: bool,
    apply: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    if !channels_last {
        return apply(b, x);
    }
    let image = b.fact(x);
    ensure!(image.rank()? >= 3, Operands, "an image needs at least 3 axes, and {image} is none");
    let x = steps::channels_first(b, x)?;
    let y = apply(b, x)?;
    steps::channels_last(b, y)
}

#[derive(Clone, Debug)]
pub struct NhwcMaxPool(Pool);

impl NhwcMaxPool {
    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        Ok(vec![with_channels_first(b, inputs[0], true, |b, x| b.add(self.0.clone(), [x]))?])
    }
}

impl Operator for NhwcMaxPool {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a MaxPool between two transposes", build: Self::as_standard }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(NhwcMaxPool(Pool { pooling: Pooling::Max, window: Window::read(node)? }))
    }
}

/// The weights have their standard layout in either case.
#[derive(Clone, Debug)]
pub struct QLinearConv {
    conv: standard::QLinearConv,
    channels_last: bool,
}

impl QLinearConv {
    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let convolve =
            |b: &mut Builder, x| b.add(self.conv.clone(), inputs.clone().with(0, Some(x)));
        Ok(vec![with_channels_first(b, inputs[0], self.channels_last, convolve)?])
    }
}

impl Operator for QLinearConv {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "the standard QLinearConv", build: Self::as_standard }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let channels_last = node.flag("channels_last").unwrap_or(false);
        Ok(QLinearConv { conv: standard::QLinearConv::read(node)?, channels_last })
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        self.conv.multiply_adds(inputs, output)
    }
}
