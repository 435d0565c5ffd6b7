//! MatMulNBits: a product with weights of 2, 4 or 8 bits that have a scale for each block.
//!
//! `accuracy_level` only allows a runtime to round the other factor, which onnxsmith never does.

use super::bytes::{decoded, first, middle_code, per_byte, read_code_type};
use crate::builder::Mode;
use crate::operators::linear::product::{Accumulator, check_depth};
use crate::operators::prelude::*;
use crate::operators::{Binary, DequantizeLinear, Gather, Granularity, MatMul, Reshape, Transpose};

const WEIGHTS: usize = 1;
const SCALES: usize = 2;
const ZERO_POINTS: usize = 3;
/// For each row of the weight matrix, its block.
const GROUPS: usize = 4;
const BIAS: usize = 5;

/// The weights are stored column by column.
#[derive(Clone, Copy, Debug)]
pub struct MatMulNBits {
    pub depth: usize,
    pub columns: usize,
    pub block: usize,
    codes: DType,
}

fn transposed(b: &mut Builder, matrix: ValueId) -> Result<ValueId> {
    b.add(Transpose::swapping(2, 0, 1), [matrix])
}

impl MatMulNBits {
    pub fn bits(&self) -> usize {
        8 / per_byte(self.codes)
    }

    fn blocks(&self) -> usize {
        self.depth.div_ceil(self.block)
    }

    /// An operand with a row for each column of the product.
    fn rows(&self, b: &mut Builder, operand: ValueId, length: usize) -> Result<ValueId> {
        let shape = b.ints(&[self.columns as i64, length as i64]);
        b.add(Reshape::default(), [operand, shape])
    }

    fn weight_bytes(&self) -> usize {
        self.blocks() * self.block / per_byte(self.codes)
    }

    fn zero_point_bytes(&self) -> usize {
        self.blocks().div_ceil(per_byte(self.codes))
    }

    /// The zero points as floats, in the shape of the scales.
    fn zero_points(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<ValueId> {
        let Some(&zeros) = inputs.get(ZERO_POINTS) else {
            let middle = Tensor::scalar(f32::from(middle_code(self.codes)));
            return Ok(b.constant(walk::broadcast_to(&middle, &[self.columns, self.blocks()])?));
        };
        if b.fact(zeros).known_dtype()?.is_float() {
            let zeros = self.rows(b, zeros, self.blocks())?;
            return b.cast(zeros, DType::F32);
        }
        let bytes = self.rows(b, zeros, self.zero_point_bytes())?;
        let zeros = decoded(b, bytes, self.codes)?;
        first(b, zeros, 1, self.blocks())
    }

    /// A constant's codes in their own type, with a column for each column of the product.
    fn codes(&self, b: &mut Builder, bytes: &Tensor, count: usize) -> Result<ValueId> {
        let shape = [self.columns, bytes.len() / self.columns * per_byte(self.codes)];
        let codes = b.constant(bytes.reinterpret(self.codes, &shape)?);
        let codes = first(b, codes, 1, count)?;
        transposed(b, codes)
    }

    /// The weight matrix as a DequantizeLinear, which runtimes know how to fuse, if that can say it.
    fn dequantized(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Option<ValueId>> {
        let bytes = |index: usize| {
            b.fact(inputs[index]).tensor().filter(|bytes| bytes.dtype() == DType::U8).cloned()
        };
        let zeros = inputs.get(ZERO_POINTS).map(|_| bytes(ZERO_POINTS));
        let (Some(weights), None | Some(Some(_)), None) =
            (bytes(WEIGHTS), &zeros, inputs.get(GROUPS))
        else {
            return Ok(None);
        };
        let zeros = match zeros.flatten() {
            Some(zeros) => self.codes(b, &zeros, self.blocks())?,
            None => {
                let middle = Tensor::scalar(middle_code(self.codes)).cast(self.codes)?;
                b.constant(walk::broadcast_to(&middle, &[self.blocks(), self.columns])?)
            }
        };
        let scales = self.rows(b, inputs[SCALES], self.blocks())?;
        let operands = [self.codes(b, &weights, self.depth)?, transposed(b, scales)?, zeros];
        let granularity = Granularity::Blocks { axis: 0, size: self.block };
        b.add(DequantizeLinear { granularity, output: None }, operands).map(Some)
    }

    /// The weight matrix in plain arithmetic.
    fn computed(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<ValueId> {
        let bytes = self.rows(b, inputs[WEIGHTS], self.weight_bytes())?;
        let codes = decoded(b, bytes, self.codes)?;
        let mut weights = first(b, codes, 1, self.depth)?;
        let scales = self.rows(b, inputs[SCALES], self.blocks())?;
        let parameters = [self.zero_points(b, inputs)?, b.cast(scales, DType::F32)?];
        let groups =
            inputs.get(GROUPS).map(|&groups| first(b, groups, 0, self.depth)).transpose()?;
        for (operator, parameter) in [Binary::SUB, Binary::MUL].into_iter().zip(parameters) {
            let parameter = match groups {
                Some(groups) => b.add(Gather { axis: 1 }, [parameter, groups])?,
                None => Granularity::Blocks { axis: 1, size: self.block }
                    .spread(b, parameter, weights)?,
            };
            weights = b.add(operator, [weights, parameter])?;
        }
        let weights = transposed(b, weights)?;
        b.cast(weights, b.fact(inputs[SCALES]).known_dtype()?)
    }

    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.infer(&b.facts(inputs))?;
        let weights = match self.dequantized(b, inputs)? {
            Some(weights) => weights,
            None => self.computed(b, inputs)?,
        };
        let y = b.add(MatMul, [inputs[0], weights])?;
        inputs.get(BIAS).map_or(Ok(vec![y]), |&bias| b.add_all(Binary::ADD, [y, bias]))
    }

    /// Fills a column of the weight matrix, with the padding of its last block.
    fn decode_column(
        &self,
        bytes: &[u8],
        [zeros, scales]: [&[f32]; 2],
        groups: Option<&[usize]>,
        out: &mut [f32],
    ) {
        fn unpack<const COUNT: usize>(bytes: &[u8], out: &mut [f32]) {
            let (bits, mask) = (8 / COUNT, u8::MAX >> (8 - 8 / COUNT));
            for (codes, byte) in out.as_chunks_mut::<COUNT>().0.iter_mut().zip(bytes) {
                *codes = std::array::from_fn(|index| (byte >> (index * bits) & mask).into());
            }
        }
        match per_byte(self.codes) {
            4 => unpack::<4>(bytes, out),
            2 => unpack::<2>(bytes, out),
            _ => unpack::<1>(bytes, out),
        }
        if let Some(groups) = groups {
            let pairs = out.iter_mut().zip(groups);
            return pairs.for_each(|(x, &group)| *x = (*x - zeros[group]) * scales[group]);
        }
        for ((block, zero), scale) in out.chunks_mut(self.block).zip(zeros).zip(scales) {
            block.iter_mut().for_each(|x| *x = (*x - zero) * scale);
        }
    }
}

impl Operator for MatMulNBits {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a MatMul with dequantised weights", build: Self::as_standard }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let size = |name: &str| {
            let size = node.int(name).filter(|size| (1..1 << 30).contains(size));
            let fault = || fault!(Operands, "`{name}` must be positive, and below 2^30");
            size.map(|size| size as usize).ok_or_else(|| fault().at_attribute(name, ""))
        };
        let (depth, columns, block) = (size("K")?, size("N")?, size("block_size")?);
        if !block.is_power_of_two() || block < 16 {
            let fault = fault!(Operands, "`block_size` must be a power of two from 16 on");
            return Err(fault.at_attribute("block_size", ""));
        }
        if node.flag("weight_prepacked") == Some(true) {
            let fault =
                fault!(Unsupported, "onnxsmith does not read weights that are packed for a GPU");
            return Err(fault.at_attribute("weight_prepacked", ""));
        }
        node.ignore("accuracy_level");
        Ok(MatMulNBits { depth, columns, block, codes: read_code_type(node)? })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        ensure!(
            inputs[WEIGHTS].fixed_len() != Some(0),
            Unsupported,
            "onnxsmith does not implement MatMulNBits without weights"
        );
        let is_packed = inputs.get(ZERO_POINTS).is_some_and(|zeros| zeros.dtype == Some(DType::U8));
        let zero_points = if is_packed { self.zero_point_bytes() } else { self.blocks() };
        let padded = self.blocks() * self.block;
        for (index, lens) in [
            (WEIGHTS, [self.columns * self.weight_bytes(); 2]),
            (SCALES, [self.columns * self.blocks(); 2]),
            (ZERO_POINTS, [self.columns * zero_points; 2]),
            (GROUPS, [self.depth, padded]),
            (BIAS, [self.columns; 2]),
        ] {
            let Some(operand) = inputs.get(index).filter(|fact| fact.dtype.is_some()) else {
                continue;
            };
            if operand.fixed_len().is_some_and(|len| !lens.contains(&len)) {
                let fault = fault!(Operands, "this operand must have {} elements", lens[0]);
                return Err(fault.at_input(index, format!("is {operand}")));
            }
            if index >= GROUPS && operand.rank().is_ok_and(|rank| rank != 1) {
                return Err(fault!(Operands, "this operand must be a list").at_input(index, ""));
            }
        }
        let mut shape = inputs[0].shape.clone();
        if let Some(shape) = &mut shape {
            let depth = shape
                .pop()
                .ok_or_else(|| fault!(Operands, "a scalar is not a matrix").at_input(0, ""))?;
            check_depth(&depth, &self.depth.into())?;
            shape.push(self.columns.into());
        }
        Ok(vec![Fact::new(inputs[0].dtype, shape)])
    }

    /// Decodes a few columns at a time, since all the weights as floats may not fit the memory.
    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        const FLOATS_AT_A_TIME: usize = 1 << 17;
        let (mut b, values) = Builder::detached(Mode::Eval(*job.context), job.inputs);
        let zeros = self.zero_points(&mut b, &values)?;
        let zeros = b.fact(zeros).tensor().expect("it was computed").as_slice::<f32>()?;
        let (blocks, scales) = (self.blocks(), inputs[SCALES].to_vec::<f32>()?);
        let group = |&group: &i32| {
            let block = usize::try_from(group).ok().filter(|&group| group < blocks);
            block.ok_or_else(|| fault!(Operands, "there is no block {group}").at_input(GROUPS, ""))
        };
        let groups: Option<Result<Vec<_>>> =
            inputs.get(GROUPS).map(|groups| groups.as_slice()?.iter().map(group).collect());
        let (groups, bias) = (groups.transpose()?, inputs.get(BIAS).map(Tensor::to_vec::<f32>));

        let (rows, swap) = (inputs[0].len() / self.depth, Transpose::swapping(2, 0, 1));
        let x = swap.apply(&inputs[0].cast(DType::F32)?.reshape(&[rows, self.depth])?)?;
        let (bytes, step) =
            (inputs[WEIGHTS].as_slice::<u8>()?, (FLOATS_AT_A_TIME / self.depth).max(32));
        let (mut y, mut weights) = (vec![0.0; self.columns * rows], Vec::new());
        let mut column = vec![0.0; blocks * self.block];
        for (piece, y) in y.chunks_mut(step * rows).enumerate() {
            weights.clear();
            for index in piece * step..piece * step + y.len() / rows {
                let parameters = [zeros, &scales].map(|all| &all[index * blocks..]);
                let bytes = &bytes[index * self.weight_bytes()..];
                self.decode_column(bytes, parameters, groups.as_deref(), &mut column);
                weights.extend_from_slice(&column[..self.depth]);
            }
            f32::product(
                job.context.cpu,
                &weights,
                x.as_slice()?,
                [y.len() / rows, self.depth, rows],
                y,
            );
        }
        for (y, bias) in y.chunks_mut(rows).zip(bias.transpose()?.unwrap_or_default()) {
            y.iter_mut().for_each(|y| *y += bias);
        }
        let y = swap.apply(&Tensor::new(&[self.columns, rows], y)?)?;
        Ok(vec![y.reshape(&job.shape(0)?)?.cast(inputs[0].dtype())?])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        MatMul.multiply_adds(inputs, output)
    }
}
