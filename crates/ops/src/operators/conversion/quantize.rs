//! QuantizeLinear.
//!
//! From opset 23 the division has the precision of the scale, unless another is given. Earlier
//! opsets leave it open, and ONNX Runtime divides in single precision.

use onnxsmith_tensor::Rounding;

use super::Granularity;
use crate::operators::prelude::*;
use crate::operators::{Binary, Cast, Clip, Unary};

/// The operands are the numbers, the scale and, optionally, the zero point.
#[derive(Clone, Copy, Debug)]
pub struct QuantizeLinear {
    pub granularity: Granularity,
    /// By default the zero point's type, or else `uint8`.
    pub output: Option<DType>,
    /// The type of the division. By default the scale's.
    pub precision: Option<DType>,
    /// Only for 8-bit floats.
    pub saturate: bool,
}

impl Default for QuantizeLinear {
    fn default() -> QuantizeLinear {
        let (granularity, precision) = (Granularity::Tensor, Some(DType::F32));
        QuantizeLinear { granularity, output: None, precision, saturate: true }
    }
}

fn is_arithmetic(dtype: DType) -> bool {
    dtype.is_float() && !dtype.is_narrow()
}

fn precision_of(scale: DType) -> DType {
    if is_arithmetic(scale) { scale } else { DType::F32 }
}

impl QuantizeLinear {
    fn output_type(&self, inputs: &Operands<&Fact>) -> Option<DType> {
        self.output.or(inputs.get(2).map_or(Some(DType::U8), |zero| zero.dtype))
    }

    fn known_output_type(&self, b: &Builder, inputs: &Operands<ValueId>) -> Result<DType> {
        Fact::new(self.output_type(&b.facts(inputs)), None).known_dtype()
    }

    fn division_type(&self, scale: &Fact) -> Result<DType> {
        self.precision.map_or_else(|| scale.known_dtype().map(precision_of), Ok)
    }

    fn rounding(&self) -> Rounding {
        Rounding { saturate: self.saturate, ..Rounding::default() }
    }

    fn of_floats(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let precision = self.division_type(b.fact(inputs[1]))?;
        ensure!(precision == DType::F32, Unsupported, "the division is in {precision}");
        let operands = [b.cast(inputs[0], DType::F32)?, b.cast(inputs[1], DType::F32)?];
        self.write(b, &Operands::from(operands).with(2, inputs.get(2).copied()))
    }

    /// `x / scale`, as floats or doubles.
    fn quotient(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<ValueId> {
        let precision = self.division_type(b.fact(inputs[1]))?;
        // No runtime divides in bfloat16, and rounding a float's quotient gives the same.
        let wide = if precision == DType::F64 { precision } else { DType::F32 };
        let rounded = |b: &mut Builder, value: ValueId| {
            let value = b.cast(value, precision)?;
            b.cast(value, wide)
        };
        let (x, scale) = (rounded(b, inputs[0])?, rounded(b, inputs[1])?);
        let scale = self.granularity.spread(b, scale, x)?;
        let quotient = b.add(Binary::DIV, [x, scale])?;
        rounded(b, quotient)
    }

    fn as_arithmetic(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (to, quotient) = (self.known_output_type(b, inputs)?, self.quotient(b, inputs)?);
        let zero = match inputs.get(2) {
            Some(&zero) if !super::is_all_zero(b.fact(zero)) => {
                let zero = b.cast(zero, DType::F32)?;
                Some(self.granularity.spread(b, zero, inputs[0])?)
            }
            _ => None,
        };
        Ok(vec![round_into(b, quotient, zero, Cast { to, rounding: self.rounding() })?])
    }
}

/// Rounds numbers that are already scaled, adds a zero point that broadcasts, and saturates.
pub(crate) fn round_into(
    b: &mut Builder,
    mut y: ValueId,
    zero: Option<ValueId>,
    cast: Cast,
) -> Result<ValueId> {
    let range = cast.to.integer_range();
    if range.is_some() {
        y = b.add(Unary::Round, [y])?;
        y = b.cast(y, DType::F32)?;
    }
    if let Some(zero) = b.cast_like(zero.as_ref(), y)? {
        y = b.add(Binary::ADD, [y, zero])?;
    }
    if let Some((min, max)) = range {
        let (min, max) = (b.scalar(min as f64, y)?, b.scalar(max as f64, y)?);
        y = b.add(Clip, [y, min, max])?;
    }
    b.add(cast, [y])
}

impl Operator for QuantizeLinear {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion { name: "a QuantizeLinear of floats", build: Self::of_floats },
            Expansion { name: "Round(x / scale) + zero point", build: Self::as_arithmetic },
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let precision = if node.opset < 23 { Some(DType::F32) } else { node.dtype("precision")? };
        if let Some(precision) = precision.filter(|&precision| !is_arithmetic(precision)) {
            let fault = fault!(Unsupported, "onnxsmith does not divide in {precision}");
            return Err(fault.at_attribute("precision", ""));
        }
        Ok(QuantizeLinear {
            granularity: Granularity::read(node)?,
            output: node.dtype("output_dtype")?,
            precision,
            saturate: node.flag("saturate").unwrap_or(true),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (scale, mut operands) = (b.fact(inputs[1]).clone(), inputs.clone());
        let implied = if b.opset() < 23 { Some(DType::F32) } else { scale.dtype.map(precision_of) };
        let precision = match self.precision {
            None if b.opset() >= 23 => None,
            _ => Some(self.division_type(&scale)?).filter(|&own| Some(own) != implied),
        };
        let mut output = self.output.filter(|&to| to != DType::U8 && inputs.get(2).is_none());
        if let (Some(to), Some(shape), ..21) = (output, scale.fixed_shape(), b.opset()) {
            let zero = walk::broadcast_to(&Tensor::scalar(0u8).cast(to)?, &shape)?;
            (operands, output) = (operands.with(2, Some(b.constant(zero))), None);
        }
        let to = self.output_type(&b.facts(inputs));
        let overflows = !self.saturate && to.is_none_or(|to| to.is_float() && to.bits() == Some(8));
        self.granularity
            .with_scale(&scale)
            .write(b.node("QuantizeLinear", operands))
            .set_some("output_dtype", output)
            .set_some("precision", precision)
            .set_some("saturate", overflows.then_some(false))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        self.granularity.check(inputs)?;
        if let Some((output, zero)) = self.output.zip(inputs.get(2).and_then(|zero| zero.dtype))
            && output != zero
        {
            let fault = fault!(Operands, "the output is {output}, and the zero point {zero}");
            return Err(fault.at_input(2, "").at_attribute("output_dtype", ""));
        }
        Ok(vec![Fact::new(self.output_type(inputs), inputs[0].shape.clone())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (shape, to) = (inputs[0].shape(), job.outputs[0].known_dtype()?);
        let (precision, parts) = (self.division_type(job.inputs[1])?, self.granularity);
        let mut values = inputs[0].cast(precision)?.to_vec::<f64>()?;
        let scales = inputs[1].cast(precision)?.to_vec()?;
        if precision == DType::F32 {
            parts
                .update(&mut values, shape, &scales, |x, scale| (x as f32 / scale as f32).into())?;
        } else {
            parts.update(&mut values, shape, &scales, |x, scale| x / scale)?;
            values = walk::narrowed(shape, values, precision)?.to_vec()?;
        }
        let zeros = inputs.get(2).map_or(Ok(vec![-0.0]), Tensor::to_vec)?;
        match to.integer_range().map(|(min, max)| (min as f64, max as f64)) {
            // NaN becomes the minimum, as it does in ONNX Runtime and in ONNX's reference.
            Some((min, max)) => parts.update(&mut values, shape, &zeros, |x, zero| {
                (round_small(x) + zero).max(min).min(max)
            })?,
            None => parts.update(&mut values, shape, &zeros, |x, zero| x + zero)?,
        }
        Ok(vec![Tensor::new(shape, values)?.cast_rounding(to, self.rounding())?])
    }
}

/// `round_ties_even` for magnitudes below 2^51, without a call into the C library.
#[inline]
pub(super) fn round_small(x: f64) -> f64 {
    const SHIFT: f64 = (3u64 << 51) as f64;
    x + SHIFT - SHIFT
}
