//! MatMulNBits, whose weights stay as small as they are in the file.

use onnxsmith_kernels::{BlockWeights, Cpu, PackedBlocks};
use onnxsmith_ops::operators::microsoft_quantized::MatMulNBits;
use onnxsmith_tensor::{DType, Tensor};

use super::Epilogue;
use super::prelude::*;

pub(crate) struct BlockProduct<Weights = Unpacked> {
    input: Operand,
    weights: Weights,
    pub(super) epilogue: Epilogue,
}

pub(crate) struct Unpacked {
    operator: MatMulNBits,
    codes: Tensor,
    scales: Tensor,
    zeros: Option<Tensor>,
}

impl BlockProduct {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let operator = *site.call.get::<MatMulNBits>().filter(|_| site.operand(4).is_none())?;
        let constant = |index| match site.operand(index)? {
            Operand::Constant(tensor) => Some(tensor),
            Operand::Value(_) => None,
        };
        let codes = constant(1).filter(|codes| codes.dtype() == DType::U8)?;
        let zeros = site.operand(3).map_or(Some(None), |_| constant(3).map(Some))?;
        let mut epilogue = Epilogue::new(operator.columns, None);
        if let Some(bias) = site.operand(5) {
            epilogue.add(&bias, site.graph[site.node].output(0)?)?;
        }
        let weights = Unpacked { operator, codes, scales: site.weights(2)?.clone(), zeros };
        site.alone(Work::BlockProduct(BlockProduct { input: site.operand(0)?, weights, epilogue }))
    }

    pub(super) fn pack(&self, cpu: &Cpu) -> Option<BlockProduct<PackedBlocks>> {
        let Unpacked { operator, codes, scales, zeros } = &self.weights;
        let (&MatMulNBits { depth, columns, block, .. }, bits) = (operator, operator.bits());
        let blocks = depth.div_ceil(block);
        (scales.len() == columns * blocks && codes.len() == scales.len() * block * bits / 8)
            .then_some(())?;
        let zeros = match zeros {
            None => vec![f32::from(1u8 << (bits - 1)); scales.len()],
            Some(zeros) if zeros.dtype() == DType::U8 => {
                let code = |row: &[u8], at: usize| {
                    row[at * bits / 8] >> (at * bits % 8) & u8::MAX >> (8 - bits)
                };
                let rows = zeros.bytes()?.chunks_exact((blocks * bits).div_ceil(8));
                rows.flat_map(|row| (0..blocks).map(move |at| f32::from(code(row, at)))).collect()
            }
            Some(zeros) => zeros.to_vec().ok()?,
        };
        let factors = self.epilogue.scaled(scales, blocks)?;
        // A block's sum is scaled as a whole, which would hide the NaN of zero times infinity.
        (zeros.len() == factors.len() && factors.iter().all(|it| it.is_finite())).then_some(())?;
        let given = BlockWeights {
            codes: codes.bytes()?,
            bits,
            depth,
            block,
            scales: &factors,
            zeros: &zeros,
        };
        let weights = PackedBlocks::new(cpu, &given);
        [codes, scales].into_iter().for_each(release);
        Some(BlockProduct { input: self.input.clone(), weights, epilogue: self.epilogue.clone() })
    }
}

impl Kernel for BlockProduct<PackedBlocks> {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let input = job.dense(job.input(&self.input)?);
        let rows = input.len() / self.weights.rows();
        let output = self.epilogue.of_rows(job, rows, |out, epilogue| {
            kernels::matmul_blocks(job.cpu, input.values(), &self.weights, out, epilogue);
        })?;
        Some(smallvec![output])
    }
}
