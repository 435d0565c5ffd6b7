//! MatMul and Gemm with a constant matrix of weights.

use std::borrow::Cow;

use onnxsmith_kernels::{Cpu, Matrix, PackedMatrix, RoundedMatrix};
use onnxsmith_tensor::{DType, Tensor};

use super::prelude::*;
use super::{Epilogue, Product, rounds};

pub(crate) struct Linear<Weights = Unpacked> {
    input: Operand,
    weights: Weights,
    pub(super) epilogue: Epilogue,
}

pub(crate) struct Unpacked {
    matrix: Tensor,
    is_transposed: bool,
}

pub(super) struct Packed {
    /// The matrix's rows.
    depth: usize,
    values: Values,
}

enum Values {
    Floats(PackedMatrix),
    Rounded(RoundedMatrix),
}

impl Linear {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let mut nodes = vec![site.node];
        let gemm = site.call.get::<operators::Gemm>().filter(|gemm| !gemm.transpose_a);
        if gemm.is_none() {
            site.call.get::<operators::MatMul>()?;
        }
        let mut is_transposed = gemm.is_some_and(|gemm| gemm.transpose_b);
        let matrix = site.weights(1).or_else(|| {
            let (node, call) = site.sole_source(site.call.value(1)?)?;
            let matrix = site.facts[site.graph[node].input(0)?].tensor()?;
            is_transposed ^= call.get::<operators::Transpose>()?.order_for(2).ok()? == [1, 0];
            nodes.push(node);
            (matrix.dtype() == DType::F32 && !matrix.is_empty()).then_some(matrix)
        })?;
        let &[rows, columns] = matrix.shape() else { return None };
        let channels = if is_transposed { rows } else { columns };
        let mut epilogue = Epilogue::new(channels, None);
        if let Some(gemm) = gemm {
            if gemm.alpha != 1.0 {
                epilogue.multiply(vec![gemm.alpha; channels])?;
            }
            match (site.call.operands.get(2), gemm.beta) {
                (None, _) | (_, 0.0) => {}
                (Some(addend), 1.0) => epilogue.add(addend, site.graph[site.node].output(0)?)?,
                (Some(addend), beta) => {
                    epilogue
                        .shift(epilogue.per_channel(addend)?.iter().map(|c| c * beta).collect());
                }
            }
        }
        let weights = Unpacked { matrix: matrix.clone(), is_transposed };
        Some(Found {
            operator: Work::Linear(Linear { input: site.operand(0)?, weights, epilogue }),
            nodes,
        })
    }

    pub(super) fn product(&self) -> Product {
        Product {
            input: self.input.clone(),
            weights: self.weights.matrix.clone(),
            output_axis: usize::from(!self.weights.is_transposed),
            window: None,
            groups: 1,
            integers: None,
            epilogue: self.epilogue.clone(),
        }
    }

    pub(super) fn pack(&self, cpu: &Cpu) -> Option<Linear<Packed>> {
        let Unpacked { ref matrix, is_transposed } = self.weights;
        let &[rows, columns] = matrix.shape() else { return None };
        let values = self.epilogue.scaled(matrix, if is_transposed { columns } else { 1 })?;
        if let Cow::Owned(_) = values {
            release(matrix);
        }
        let given = Matrix::new(&values, rows, columns);
        let given = if is_transposed { given.transposed() } else { given };
        let values = match rounds(cpu, given.rows()) {
            true => Values::Rounded(RoundedMatrix::new(cpu, given)),
            false => Values::Floats(PackedMatrix::new(cpu, given).for_many_uses(cpu)),
        };
        let weights = Packed { depth: given.rows(), values };
        release(matrix);
        Some(Linear { input: self.input.clone(), weights, epilogue: self.epilogue.clone() })
    }
}

impl Kernel for Linear<Packed> {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let (input, Packed { depth, values }) = (job.input(&self.input)?, &self.weights);
        let (rows, cpu) = (input.len() / depth, job.cpu);
        let input = job.reshape(&input, &[rows, *depth])?;
        let output = self.epilogue.of_rows(job, rows, |out, epilogue| match values {
            Values::Floats(weights) => {
                kernels::matmul_packed(cpu, input.matrix(), weights, out, epilogue);
            }
            Values::Rounded(weights) => {
                let input = job.dense(input.clone());
                kernels::matmul_rounded(cpu, (input.values(), rows), weights, out, epilogue);
            }
        })?;
        Some(smallvec![output])
    }
}
