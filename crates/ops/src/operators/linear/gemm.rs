//! Gemm: `alpha * A * B + beta * C`.
//!
//! C stretches only on request before opset 7, and is optional from 11. From 29, A may have any
//! rank but 0.

use super::product::{check_depth, stacked_product};
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary, Broadcast, MatMul, Transpose, steps};
use crate::{Fault, FaultKind};

/// Rows are few if each axis of the weights is so many times as long.
const FEW_ROWS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    pub alpha: f32,
    pub beta: f32,
    pub transpose_a: bool,
    pub transpose_b: bool,
    /// The rule by which the product and C meet.
    pub broadcast: Broadcast,
    any_rank: bool,
}

impl Gemm {
    /// `A * B + C`, of matrices.
    pub const PRODUCT: Gemm = Gemm {
        alpha: 1.0,
        beta: 1.0,
        transpose_a: false,
        transpose_b: false,
        broadcast: Broadcast::Numpy,
        any_rank: false,
    };

    /// The transposition that one of the two factors gets, if any.
    fn transposition(&self, side: usize, rank: usize) -> Option<Transpose> {
        ([self.transpose_a, self.transpose_b][side] && rank >= 2)
            .then(|| Transpose::swapping(rank, rank - 2, rank - 1))
    }

    /// The shapes of A and B once they are transposed.
    fn factors(&self, inputs: &Operands<&Fact>) -> Result<(Vec<Dim>, Vec<Dim>)> {
        let factor = |side: usize| {
            let mut dims = inputs[side].dims()?.to_vec();
            let rank = dims.len();
            if rank != 2 && !(side == 0 && self.any_rank && rank > 0) {
                return Err(fault!(
                    Operands,
                    "Gemm multiplies matrices, and this operand has rank {rank}"
                )
                .at_input(side, ""));
            }
            if self.transposition(side, rank).is_some() {
                dims.swap(rank - 2, rank - 1);
            }
            Ok(dims)
        };
        Ok((factor(0)?, factor(1)?))
    }

    fn as_matmul(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let is_scaled = self.alpha != 1.0 || self.beta != 1.0;
        ensure!(
            !is_scaled || b.fact(inputs[0]).known_dtype()?.is_float(),
            Unsupported,
            "integers cannot be scaled by a float"
        );
        let mut factors = [inputs[0], inputs[1]];
        for (side, factor) in factors.iter_mut().enumerate() {
            let rank = if side == 0 && self.any_rank { b.fact(*factor).rank()? } else { 2 };
            if let Some(transposition) = self.transposition(side, rank) {
                *factor = b.add(transposition, [*factor])?;
            }
        }
        let product = b.add(MatMul, factors)?;
        let product = steps::scaled(b, product, self.alpha.into())?;
        let Some(&addend) = inputs.get(2).filter(|_| self.beta != 0.0) else {
            return Ok(vec![product]);
        };
        let addend = steps::scaled(b, addend, self.beta.into())?;
        b.add_all(Binary::ADD, [product, addend])
    }
}

impl Operator for Gemm {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "MatMul and Add", build: Self::as_matmul }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Gemm {
            alpha: node.float("alpha").unwrap_or(1.0),
            beta: node.float("beta").unwrap_or(1.0),
            transpose_a: node.flag("transA").unwrap_or(false),
            transpose_b: node.flag("transB").unwrap_or(false),
            broadcast: Broadcast::read(node),
            any_rank: node.opset >= 29,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if self.any_rank && b.fact(inputs[0]).rank() != Ok(2) {
            b.require_opset(29, "a Gemm of a tensor that may not be a matrix")?;
        }
        let node = b.node("Gemm", inputs).set("alpha", self.alpha).set("beta", self.beta);
        node.set("transA", self.transpose_a).set("transB", self.transpose_b).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let is_unknown = |fault: &Fault| fault.kind == FaultKind::Undecided && !self.any_rank;
        let (mut shape, b) = match self.factors(inputs) {
            Err(fault) if is_unknown(&fault) => {
                return Ok(vec![inputs[0].reshaped(unknown_shape(2))]);
            }
            factors => factors?,
        };
        let last = shape.len() - 1;
        check_depth(&shape[last], &b[0])?;
        shape[last] = b[1].clone();
        if let Some(Ok(addend)) = inputs.get(2).map(|addend| addend.dims()) {
            check_stretches(2, addend, &shape)?;
            if self.broadcast == Broadcast::Off && shapes_differ(addend, &shape) {
                return Err(fault!(Operands, "C must have the shape {}", show_shape(&shape))
                    .at_input(2, ""));
            }
        }
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (shape, dtype) = (job.shape(0)?, inputs[0].dtype());
        let wide = |tensor: &Tensor| {
            tensor.cast(if dtype.bits() == Some(16) { DType::F32 } else { dtype })
        };
        let factor = |side: usize| match self.transposition(side, inputs[side].rank()) {
            Some(transposition) => transposition.apply(&wide(&inputs[side])?),
            None => Ok(wide(&inputs[side])?),
        };
        let scaled = |x: Tensor, factor: f32| -> Result<Tensor> {
            if factor == 1.0 {
                Ok(x)
            } else {
                Ok(walk::map_floats(&x.cast(DType::F64)?, &|x| x * f64::from(factor))?
                    .cast(x.dtype())?)
            }
        };
        let (cpu, turn) = (job.context.cpu, |x: &Tensor| Transpose::swapping(2, 0, 1).apply(x));
        let (count, depth) = (
            shape[..shape.len() - 1].iter().product(),
            inputs[1].shape()[usize::from(self.transpose_b)],
        );
        let rows = factor(0)?.reshape(&[count, depth])?;
        // Turning a layer's weights would cost far more than its product with a few rows.
        let product = match self.transpose_b && count * FEW_ROWS <= depth.min(inputs[1].shape()[0])
        {
            true => turn(&stacked_product(cpu, &wide(&inputs[1])?, &turn(&rows)?)?)?,
            false => stacked_product(cpu, &rows, &factor(1)?)?,
        };
        let mut y = scaled(product.reshape(&shape)?, self.alpha)?;
        if let Some(addend) = inputs.get(2).filter(|_| self.beta != 0.0) {
            y = Arithmetic::Add.apply(&y, &scaled(wide(addend)?, self.beta)?, &shape)?;
        }
        Ok(vec![y.cast(dtype)?])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        Ok(Dim::product(output.dims()?) * &self.factors(inputs)?.1[0])
    }
}
