//! Det, which exists from opset 11.

use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Gather, Reduction};

#[derive(Clone, Copy, Debug)]
pub struct Det;

/// By elimination with partial pivoting.
fn determinant(matrix: &mut [f64], side: usize) -> f64 {
    let mut product = 1.0;
    for step in 0..side {
        let height = |row: &usize| matrix[row * side + step].abs();
        let best = (step..side).max_by(|a, b| height(a).total_cmp(&height(b))).unwrap_or(step);
        if best != step {
            (step..side).for_each(|column| matrix.swap(step * side + column, best * side + column));
            product = -product;
        }
        let (pivot_row, below) = matrix[step * side..].split_at_mut(side);
        let pivot = pivot_row[step];
        product *= pivot;
        for row in below.chunks_exact_mut(side).filter(|_| pivot != 0.0) {
            let factor = row[step] / pivot;
            row[step..].iter_mut().zip(&pivot_row[step..]).for_each(|(x, p)| *x -= factor * p);
        }
    }
    product
}

impl Det {
    /// Beyond three rows, the formula has many terms and loses precision in their sum.
    fn as_formula(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, side) = (inputs[0], fixed_size(b, inputs[0], -1));
        let (positions, signs): (&[i64], &[f64]) = match side {
            Some(1) => (&[0], &[1.0]),
            Some(2) => (&[0, 3, 1, 2], &[1.0, -1.0]),
            Some(3) => (
                &[0, 4, 8, 0, 5, 7, 1, 5, 6, 1, 3, 8, 2, 3, 7, 2, 4, 6],
                &[1.0, -1.0, 1.0, -1.0, 1.0, -1.0],
            ),
            _ => return Err(fault!(Unsupported, "it needs a fixed size of 1 to 3 rows")),
        };
        let (dtype, stack) = (b.fact(x).known_dtype()?, b.fact(x).rank()?.saturating_sub(2));
        let side = positions.len() / signs.len();
        let (wide, area) = (widened(b, x)?, b.ints(&[(side * side) as i64]));
        let flat = reshape_after(b, wide, stack, &[area])?;
        let mut terms =
            b.constant(Tensor::vector(signs.to_vec()).cast(b.fact(wide).known_dtype()?)?);
        for row in 0..side {
            let chosen: Vec<i64> = positions.iter().copied().skip(row).step_by(side).collect();
            let chosen = b.ints(&chosen);
            let factors = b.add(Gather { axis: stack as i64 }, [flat, chosen])?;
            terms = b.add(Binary::MUL, [terms, factors])?;
        }
        let total = reduce(b, Reduction::Sum, terms, stack as i64)?;
        Ok(vec![b.cast(total, dtype)?])
    }
}

impl Operator for Det {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "Leibniz's formula", build: Self::as_formula }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(Det)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Det", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        match inputs[0].dims()? {
            [stack @ .., rows, columns] if !rows.differs(columns) => {
                Ok(vec![inputs[0].reshaped(stack.to_vec())])
            }
            _ => Err(fault!(Operands, "Det needs square matrices").at_input(0, "")),
        }
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, shape) = (&inputs[0], job.shape(0)?);
        let (side, mut values) = (x.shape()[shape.len()], x.to_vec::<f64>()?);
        let each = |index| determinant(&mut values[index * side * side..][..side * side], side);
        let results = (0..shape.iter().product()).map(each).collect();
        Ok(vec![walk::narrowed(&shape, results, x.dtype())?])
    }
}
