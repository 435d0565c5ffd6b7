//! Operators on plain tensors, most of which the standard has too.

use crate::operators::linear::product::check_depth;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{self, Binary, MatMul, Reduce, Reduction, Unary, Unsqueeze};

#[derive(Clone, Copy, Debug)]
pub struct Trilu(pub operators::Trilu);

impl Operator for Trilu {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "the standard Trilu",
            build: |own, b, inputs| b.add_all(own.0, inputs),
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        operators::Trilu::read(node).map(Trilu)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct GridSample(pub operators::GridSample);

impl Operator for GridSample {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "the standard GridSample",
            build: |own, b, inputs| b.add_all(own.0, inputs),
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        operators::GridSample::read(node).map(GridSample)
    }
}

/// The operands are the data and the position of a new axis.
#[derive(Clone, Copy, Debug)]
pub struct ExpandDims;

impl Operator for ExpandDims {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "an Unsqueeze of one axis",
            build: |_, b, inputs| {
                let (axis, one) = (b.cast(inputs[1], DType::I64)?, b.ints(&[1]));
                let axes = reshape(b, axis, &[one])?;
                b.add_all(Unsqueeze, [inputs[0], axes])
            },
        }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(ExpandDims)
    }
}

/// The distance of each row of one matrix from each row of another.
#[derive(Clone, Copy, Debug)]
pub struct CDist {
    pub squared: bool,
}

impl CDist {
    /// The differences themselves would take memory for every feature of every pair.
    fn as_products(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (rows, columns) = (inputs[0], transpose(b, inputs[1], &[1, 0])?);
        let squared_norms = |b: &mut Builder, x: ValueId, axis: i64| {
            let operands = [b.add(Binary::MUL, [x, x])?, b.ints(&[axis])];
            b.add(Reduce::new(Reduction::Sum), operands)
        };
        let norms = [squared_norms(b, rows, 1)?, squared_norms(b, columns, 0)?];
        let products = b.add(MatMul, [rows, columns])?;
        let terms = [b.add(Binary::ADD, norms)?, scaled(b, products, 2.0)?];
        let squares = b.add(Binary::SUB, terms)?;
        // Rounding can make them negative.
        let squares = b.add(Unary::Abs, [squares])?;
        if self.squared { Ok(vec![squares]) } else { b.add_all(Unary::Sqrt, [squares]) }
    }
}

impl Operator for CDist {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "squared norms and a matrix product", build: Self::as_products }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        match node.text("metric") {
            None | Some("sqeuclidean") => Ok(CDist { squared: true }),
            Some("euclidean") => Ok(CDist { squared: false }),
            Some(metric) => Err(node.unimplemented(metric).at_attribute("metric", "")),
        }
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let ([rows, features], [columns, others]) = (axes_of(inputs, 0)?, axes_of(inputs, 1)?);
        check_depth(&features, &others)?;
        Ok(vec![inputs[0].reshaped(vec![rows, columns])])
    }
}
