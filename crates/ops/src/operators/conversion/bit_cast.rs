//! BitCast.
//!
//! No older operator can read the bits of a NaN, so a float cannot be turned into an integer.

use super::cast::required_type;
use crate::operators::prelude::*;
use crate::operators::{Binary, Cast, Gather, Identity};

/// The same bits in another type of the same width.
#[derive(Clone, Copy, Debug)]
pub struct BitCast {
    pub to: DType,
}

impl BitCast {
    /// A Cast between integers wraps, which keeps the bits.
    fn as_cast(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let from = b.fact(inputs[0]).known_dtype()?;
        if from == self.to {
            return b.add_all(Identity, inputs);
        }
        let keeps_bits = (from.is_integer() || from == DType::Bool)
            && (self.to.is_integer() || self.to == DType::Bool);
        ensure!(keeps_bits, Unsupported, "a Cast from {from} to {} changes the bits", self.to);
        b.add_all(Cast::to(self.to), inputs)
    }

    /// Only the payload of a NaN is lost.
    fn as_arithmetic(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let from = b.fact(inputs[0]).known_dtype()?;
        let (signed, exponents, mantissa_bits, wide) = match self.to {
            _ if !from.is_integer() => {
                return Err(fault!(Unsupported, "{from} is no integer type"));
            }
            DType::F16 => (DType::I16, 32, 10, DType::F32),
            DType::BF16 => (DType::I16, 256, 7, DType::F32),
            DType::F32 => (DType::I32, 256, 23, DType::F32),
            DType::F64 => (DType::I64, 2048, 52, DType::F64),
            to => return Err(fault!(Unsupported, "it cannot give {to}")),
        };
        let (bits, span) = (b.cast(inputs[0], signed)?, (1u64 << mantissa_bits) as f64);
        let bits = b.cast(bits, DType::I64)?;

        let is_negative = b.with_scalar(Binary::LESS, bits, 0)?;
        // Div truncates, so a negative number is first moved up by 1.
        let sign = b.cast(is_negative, DType::I64)?;
        let moved = b.add(Binary::ADD, [bits, sign])?;
        let truncated = b.with_scalar(Binary::DIV, moved, span)?;
        let head = b.add(Binary::SUB, [truncated, sign])?;
        let upper = b.with_scalar(Binary::MUL, head, span)?;
        let mantissa = b.add(Binary::SUB, [bits, upper])?;

        let has_mantissa = b.cast(mantissa, DType::Bool)?;
        let has_mantissa = b.cast(has_mantissa, DType::I64)?;
        let row = b.with_scalar(Binary::ADD, head, exponents as f64)?;
        let row = b.with_scalar(Binary::MUL, row, 2)?;
        let index = b.add(Binary::ADD, [row, has_mantissa])?;
        let look_up = |b: &mut Builder, entry: &dyn Fn(usize, bool) -> f64| {
            let entries = (0..4 * exponents).map(|at| entry((at / 2) ^ exponents, at % 2 == 1));
            let table = b.constant(Tensor::vector(entries.collect()).cast(wide)?);
            b.add(Gather { axis: 0 }, [table, index])
        };
        let leading = look_up(b, &|head, _| if head % exponents == 0 { 0.0 } else { span })?;
        let unit = look_up(b, &|head, any| mantissa_unit(head, [exponents, mantissa_bits], any))?;
        let mantissa = b.cast(mantissa, wide)?;
        let steps = b.add(Binary::ADD, [leading, mantissa])?;
        let y = b.add(Binary::MUL, [steps, unit])?;
        Ok(vec![b.cast(y, self.to)?])
    }
}

impl Operator for BitCast {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion { name: "a Cast that keeps the bits", build: Self::as_cast },
            Expansion { name: "a float made of its fields", build: Self::as_arithmetic },
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(BitCast { to: required_type(node.dtype("to")?)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("BitCast", inputs).set("to", self.to).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        if let Some(from) = inputs[0].dtype.filter(|from| from.bits() != self.to.bits()) {
            let fault = fault!(Operands, "{from} and {} differ in width", self.to);
            return Err(fault.at_input(0, "").at_attribute("to", ""));
        }
        Ok(vec![Fact::new(self.to, inputs[0].shape.clone())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        // A `bool` is 0 or 1, whichever byte stands for it.
        let is_logical = self.to == DType::Bool || inputs[0].dtype() == DType::Bool;
        let x = match is_logical {
            true => inputs[0].reinterpret(DType::U8, inputs[0].shape())?.cast(DType::Bool)?,
            false => inputs[0].clone(),
        };
        Ok(vec![x.reinterpret(self.to, x.shape())?])
    }
}

/// What one step of the mantissa is worth, given the sign and the exponent. The highest exponent
/// gives infinity for a mantissa of 0, and else NaN.
pub(super) fn mantissa_unit(
    head: usize,
    [exponents, mantissa_bits]: [usize; 2],
    has_mantissa: bool,
) -> f64 {
    let (exponent, sign) = (head % exponents, if head < exponents { 1.0 } else { -1.0 });
    match (exponent == exponents - 1, has_mantissa) {
        (true, true) => f64::NAN,
        (true, false) => sign * f64::INFINITY,
        // In two steps, since the reciprocal of a subnormal double overflows.
        _ => {
            let power = exponent.max(1) as i32 - (exponents as i32 / 2 - 1);
            sign * 2f64.powi(power) * 2f64.powi(-(mantissa_bits as i32))
        }
    }
}
