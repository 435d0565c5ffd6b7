//! Trilu and EyeLike, which both count diagonals upwards from the main one.

use crate::operators::prelude::*;
use crate::operators::{Binary, Unary, compose};

/// The operands are the matrices and, optionally, the last diagonal that is kept.
#[derive(Clone, Copy, Debug)]
pub struct Trilu {
    pub upper: bool,
}

/// The diagonal on which each element of a stack of matrices lies.
fn diagonals(shape: &[usize]) -> impl Iterator<Item = i64> {
    let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    (0..shape.iter().product())
        .map(move |at: usize| (at % columns) as i64 - (at / columns % rows) as i64)
}

/// The diagonal on which each element of one of the matrices lies.
fn diagonal_matrix(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (rows, columns) = (compose::positions(b, x, -2)?, compose::positions(b, x, -1)?);
    let rows = b.append_axes(rows, 1)?;
    b.add(Binary::SUB, [columns, rows])
}

impl Trilu {
    fn as_choice(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, dtype) = (inputs[0], b.fact(inputs[0]).known_dtype()?);
        let last = match inputs.get(1) {
            Some(&last) => compose::single(b, last)?,
            None => compose::int(b, 0),
        };
        let diagonals = diagonal_matrix(b, x)?;
        let is_cleared =
            b.add(if self.upper { Binary::LESS } else { Binary::GREATER }, [diagonals, last])?;
        if dtype == DType::Bool {
            let is_kept = b.add(Unary::Not, [is_cleared])?;
            return b.add_all(Binary::AND, [x, is_kept]);
        }
        let zero = b.constant(walk::zeros(&[], dtype)?);
        Ok(vec![compose::choose(b, is_cleared, zero, x)?])
    }
}

impl Operator for Trilu {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a choice by a triangular mask", build: Self::as_choice }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Trilu { upper: node.flag("upper").unwrap_or(true) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Trilu", inputs).set("upper", self.upper).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 1..2)?;
        if inputs[0].rank().is_ok_and(|rank| rank < 2) {
            return Err(
                fault!(Operands, "{} is no matrix, nor a stack of them", inputs[0]).at_input(0, "")
            );
        }
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, last) = (&inputs[0], job.inputs.get(1).map_or(Ok(vec![0]), |k| k.ints())?[0]);
        let cleared = diagonals(x.shape())
            .enumerate()
            .filter(|&(_, diagonal)| if self.upper { diagonal < last } else { diagonal > last });
        Ok(vec![walk::overwritten(
            x,
            &walk::zeros(&[], x.dtype())?,
            cleared.map(|(at, _)| (at, 0)),
        )?])
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct EyeLike {
    /// By default, that of the input.
    pub dtype: Option<DType>,
    pub diagonal: i64,
}

impl EyeLike {
    fn as_comparison(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let dtype = self.dtype.map_or_else(|| b.fact(inputs[0]).known_dtype(), Ok)?;
        let operands = [diagonal_matrix(b, inputs[0])?, compose::int(b, self.diagonal)];
        let is_set = b.add(Binary::EQUAL, operands)?;
        Ok(vec![b.cast(is_set, dtype)?])
    }
}

impl Operator for EyeLike {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a comparison of rows and columns", build: Self::as_comparison }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(EyeLike { dtype: node.dtype("dtype")?, diagonal: node.int("k").unwrap_or(0) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("EyeLike", inputs).set_some("dtype", self.dtype).set("k", self.diagonal).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let shape = inputs[0].shape.clone().unwrap_or_else(|| unknown_shape(2));
        if shape.len() != 2 {
            return Err(fault!(Operands, "{} is no matrix", inputs[0]).at_input(0, ""));
        }
        Ok(vec![Fact::new(self.dtype.or(inputs[0].dtype), shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let shape = inputs[0].shape();
        let is_set = diagonals(shape).map(|diagonal| diagonal == self.diagonal).collect();
        Ok(vec![Tensor::new(shape, is_set)?.cast(job.outputs[0].known_dtype()?)?])
    }
}
