//! ConvInteger and QLinearConv.
//!
//! The sums are made by the convolution of floats, which is exact while they stay below 2^24.

use onnxsmith_kernels::{Epilogue, PackedFilter, Sizes2d, Window2d};

use super::{Granularity, as_floats, is_all_zero, requantize};
use crate::operators::compose::single;
use crate::operators::prelude::*;
use crate::operators::{Binary, Conv, Transpose, data};

const EXACT_IN_FLOAT: f64 = (1 << f32::MANTISSA_DIGITS) as f64;
const PER_FILTER: Granularity = Granularity::Slices { axis: 0 };

/// The operands are the image, the weights and their optional zero points.
#[derive(Clone, Debug)]
pub struct ConvInteger {
    pub conv: Conv,
}

/// Checks an operand that has one element, or one for each filter.
fn check_per_filter(inputs: &Operands<&Fact>, index: usize, weights: &Fact) -> Result<()> {
    let Some(Ok(dims)) = inputs.get(index).map(|fact| fact.dims()) else { return Ok(()) };
    match (dims, weights.dims().ok().and_then(<[Dim]>::first)) {
        ([], _) | ([_], None) => Ok(()),
        ([len], Some(filters)) if !len.differs(filters) || !len.differs(&Dim::ONE) => Ok(()),
        _ => Err(fault!(Operands, "this operand must have one element, or one for each filter")
            .at_input(index, format!("has the shape {}", show_shape(dims)))),
    }
}

fn write_window(
    conv: &Conv,
    b: &mut Builder,
    (op_type, inputs): (&str, &Operands<ValueId>),
    weights: ValueId,
) -> Result<Vec<ValueId>> {
    let window =
        conv.window.with_kernel_of(b.fact(weights)).unwrap_or_else(|_| conv.window.clone());
    window.write(b.node(op_type, inputs)).set("group", conv.groups as i64).finish()
}

/// The largest sum of the magnitudes in one filter.
fn heaviest_filter(weights: &[f32], depth: usize) -> f64 {
    let total = |filter: &[f32]| filter.iter().map(|&w| (w as i64).abs()).sum::<i64>();
    weights.chunks(depth.max(1)).map(total).max().unwrap_or(0) as f64
}

impl ConvInteger {
    fn as_float_conv(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mut centred = Vec::new();
        for side in 0..2 {
            let mut value = as_floats(b, inputs[side])?;
            if let Some(&zero) = inputs.get(side + 2).filter(|&&zero| !is_all_zero(b.fact(zero))) {
                let zero = b.cast(zero, DType::F32)?;
                let zero = [Granularity::Tensor, PER_FILTER][side].spread(b, zero, value)?;
                value = b.add(Binary::SUB, [value, zero])?;
            }
            centred.push(value);
        }
        let weights = b.fact(centred[1]);
        let depth = Dim::product(weights.dims()?.iter().skip(1)).size();
        let heaviest = match (weights.tensor(), depth) {
            (Some(weights), Some(depth)) => heaviest_filter(weights.as_slice()?, depth),
            _ => depth.map_or(f64::INFINITY, |depth| depth as f64 * 255.0),
        };
        let exact = if heaviest * 255.0 <= EXACT_IN_FLOAT { DType::F32 } else { DType::F64 };
        let operands = [b.cast(centred[0], exact)?, b.cast(centred[1], exact)?];
        let sums = b.add(self.conv.clone(), operands)?;
        Ok(vec![b.cast(sums, DType::I32)?])
    }

    /// The sums for integers of 9 bits. Heavy filters are split into two digits.
    fn sums(&self, x: &Tensor, weights: &Tensor, may_split: bool, job: &Job) -> Result<Vec<i32>> {
        const BASE: i32 = 16;
        let values = weights.as_slice::<f32>()?;
        if heaviest_filter(values, weights.len() / weights.shape()[0]) * 255.0 <= EXACT_IN_FLOAT {
            return Ok(self.convolve(x, weights, job)?.to_vec()?);
        }
        if !may_split {
            let wide = self.convolve(&x.cast(DType::F64)?, &weights.cast(DType::F64)?, job)?;
            return Ok(wide.cast(DType::I64)?.to_vec()?);
        }
        let sums_of = |digit: fn(i32) -> i32| {
            let digits = values.iter().map(|&w| digit(w as i32) as f32).collect();
            self.sums(x, &Tensor::new(weights.shape(), digits)?, false, job)
        };
        let (high, low) = (sums_of(|w| w / BASE)?, sums_of(|w| w % BASE)?);
        Ok(high
            .iter()
            .zip(low)
            .map(|(high, low)| high.wrapping_mul(BASE).wrapping_add(low))
            .collect())
    }

    fn convolve(&self, x: &Tensor, weights: &Tensor, job: &Job) -> Result<Tensor> {
        let (shape, cpu) = (job.shape(0)?, job.context.cpu);
        let geometry = self.conv.window.with_kernel_of(job.inputs[1])?.over(&x.shape()[2..])?;
        let (Ok(input), DType::F32, false) =
            (<[usize; 2]>::try_from(geometry.input), x.dtype(), x.is_empty())
        else {
            return data::apply(self.conv.clone(), [x.clone(), weights.clone()], job.context);
        };
        let pair = |entries: &[usize]| [entries[0], entries[1]];
        let window = Window2d {
            kernel: pair(&geometry.kernel),
            strides: pair(&geometry.strides),
            dilations: pair(&geometry.dilations),
            pads_begin: [0, 1].map(|axis| geometry.pads_begin[axis] as usize),
        };
        let sizes = Sizes2d { batch: shape[0], input, output: pair(&geometry.output) };
        let [filters, channels] = pair(weights.shape());
        let (values, groups) = (weights.as_slice()?, self.conv.groups);
        let filter = PackedFilter::new(cpu, values, filters, channels, window.kernel, groups);
        let image = Transpose { order: Some(vec![0, 2, 3, 1]) }.apply(x)?;
        let (image, mut out) = (image.as_slice()?, vec![0.0; shape.iter().product()]);
        onnxsmith_kernels::conv2d(
            cpu,
            image,
            &filter,
            &window,
            &sizes,
            &mut out,
            &Epilogue::default(),
        );
        let out = Tensor::new(&[shape[0], shape[2], shape[3], filters], out)?;
        Transpose { order: Some(vec![0, 3, 1, 2]) }.apply(&out)
    }
}

impl Operator for ConvInteger {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "an exact Conv of floats", build: Self::as_float_conv }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(ConvInteger { conv: Conv::read(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        write_window(&self.conv, b, ("ConvInteger", inputs), inputs[1])
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 2..3)?;
        check_per_filter(inputs, 3, inputs[1])?;
        let y = self.conv.infer(&[inputs[0], inputs[1]].into())?.remove(0);
        Ok(vec![Fact::new(DType::I32, y.shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let centred = |side: usize| -> Result<Tensor> {
            let (shape, mut values) = (inputs[side].shape(), inputs[side].to_vec::<f32>()?);
            if let Some(zero) = inputs.get(side + 2).filter(|_| !values.is_empty()) {
                PER_FILTER.update(&mut values, shape, &zero.to_vec()?, |x, zero| x - zero)?;
            }
            Ok(Tensor::new(shape, values)?)
        };
        Ok(vec![Tensor::new(&job.shape(0)?, self.sums(&centred(0)?, &centred(1)?, true, job)?)?])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        self.conv.multiply_adds(inputs, output)
    }
}

/// The operands are the image and the weights, each followed by its scale and zero point, then the
/// output's scale and zero point, and an optional bias.
#[derive(Clone, Debug)]
pub struct QLinearConv {
    pub conv: Conv,
}

impl QLinearConv {
    fn as_integer_conv(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        const PER_CHANNEL: Granularity = Granularity::Slices { axis: 1 };
        let operands = [0, 3, 2, 5].map(|index| inputs[index]);
        let mut sums = b.add(ConvInteger { conv: self.conv.clone() }, operands)?;
        if let Some(&bias) = inputs.get(8) {
            let bias = PER_CHANNEL.spread(b, bias, sums)?;
            sums = b.add(Binary::ADD, [sums, bias])?;
        }
        let scales = [single(b, inputs[1])?, PER_CHANNEL.spread(b, inputs[4], sums)?];
        let output = [single(b, inputs[6])?, single(b, inputs[7])?];
        Ok(vec![requantize(b, sums, scales, output)?])
    }
}

impl Operator for QLinearConv {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a ConvInteger, scaled and rounded", build: Self::as_integer_conv }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(QLinearConv { conv: Conv::read(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        write_window(&self.conv, b, ("QLinearConv", inputs), inputs[3])
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 1..3)?;
        check_single(inputs, 6..8)?;
        (4..6).try_for_each(|index| check_per_filter(inputs, index, inputs[3]))?;
        let operands = Operands::from([inputs[0], inputs[3]]).with(2, inputs.get(8).copied());
        let y = self.conv.infer(&operands).map_err(|fault| fault.relabelled(&[0, 3, 8]))?;
        Ok(vec![Fact::new(inputs[7].dtype, y[0].shape.clone())])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        self.conv.multiply_adds(&[inputs[0], inputs[3]].into(), output)
    }
}
