//! QuantizeLinear and DequantizeLinear, which had 16-bit and 4-bit types before the standard's.

use crate::operators::prelude::*;
use crate::operators::{self as standard, Granularity};

fn read_granularity(node: &Reader) -> Granularity {
    Granularity::Slices { axis: node.int("axis").unwrap_or(1) }
}

#[derive(Clone, Copy, Debug)]
pub struct QuantizeLinear(standard::QuantizeLinear);

impl Operator for QuantizeLinear {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "the standard QuantizeLinear",
            build: |own, b, inputs| b.add_all(own.0, inputs),
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Self(standard::QuantizeLinear {
            granularity: read_granularity(node),
            ..Default::default()
        }))
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        self.0.infer(inputs)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct DequantizeLinear(standard::DequantizeLinear);

impl Operator for DequantizeLinear {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "the standard DequantizeLinear",
            build: |own, b, inputs| b.add_all(own.0, inputs),
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Self(standard::DequantizeLinear { granularity: read_granularity(node), output: None }))
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        self.0.infer(inputs)
    }

    fn folds(&self) -> bool {
        self.0.folds()
    }
}
