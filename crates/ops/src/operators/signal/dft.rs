//! DFT. Its axis is an attribute with the default 1 before opset 20, and then an input with the
//! default -2.

use super::count;
use super::matrices::{check_parts, is_complex, waves};
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Reduction, Slice};

const LENGTH: usize = 1;
const AXIS: usize = 2;

/// The operands are the signal, whose last axis holds the real and maybe the imaginary part, and,
/// optionally, the length and the axis.
#[derive(Clone, Copy, Debug)]
pub struct Dft {
    pub inverse: bool,
    /// The signal is real, and so only half of its spectrum is given.
    pub onesided: bool,
}

fn axis_of(signal: &Fact, axis: Option<&Fact>) -> Result<usize> {
    let given = axis.map_or(Ok(vec![-2]), Fact::ints)?;
    ensure!(given.len() == 1, Operands, "the axis must be a single number");
    let axis = signal.axis(given[0])?;
    ensure!(axis + 1 < signal.rank()?, Operands, "the last axis cannot be transformed");
    Ok(axis)
}

impl Dft {
    fn length(&self, inputs: &Operands<&Fact>, size: &Dim) -> Result<Dim> {
        let length = match inputs.get(LENGTH) {
            Some(_) => count(inputs, LENGTH, "the length", 1)?,
            None if self.inverse && self.onesided => (size - 1) * 2,
            None => size.clone(),
        };
        ensure!(length.number().is_none_or(|len| len > 0), Operands, "the signal is too short");
        Ok(length)
    }

    fn as_products<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let axis = axis_of(&inputs[0].fact(), inputs.get(AXIS).map(|axis| axis.fact()).as_ref())?;
        let (mut x, last) = (inputs[0].widened(), inputs[0].rank()? - 1);
        let (is_half, size) = (self.inverse && self.onesided, x.size(axis));
        let mut length = if is_half { (size - 1.0) * 2.0 } else { size };
        if let Some(given) = inputs.get(LENGTH) {
            length = given.cast(DType::I64).reshape_to(&[1]);
            let used = if is_half { length / 2.0 + 1.0 } else { length };
            x = x.apply(Slice, &[x.ints(&[0]), used, x.ints(&[axis as i64])]);
        }
        let columns = if self.onesided && !self.inverse { length / 2.0 + 1.0 } else { length };
        let [mut cosines, mut sines] = waves(x.size(axis), columns, length, x);
        if self.inverse {
            let mut share = 1.0 / length.cast_like(x);
            if is_half {
                // Every frequency but 0 and the highest stands for its mirror image too.
                let doubled = x.size(axis).count_up() * 2.0;
                let is_paired = doubled.greater(0.0) & doubled.less(length);
                share = (share * (is_paired.cast_like(x) + 1.0)).append_axes(1);
            }
            (cosines, sines) = (cosines * share, sines * share);
        } else {
            sines = sines * -1.0;
        }
        let mut swap: Vec<i64> = (0..=last as i64).collect();
        swap.swap(axis, last - 1);
        let x = x.transpose(&swap);
        let (real, imaginary) = (x.at(last, 0), is_complex(x)?.then(|| x.at(last, 1)));
        let y = real.matmul(cosines);
        let mut parts = vec![imaginary.map_or(y, |imaginary| y - imaginary.matmul(sines))];
        if !is_half {
            let y = real.matmul(sines);
            parts.push(imaginary.map_or(y, |imaginary| y + imaginary.matmul(cosines)));
        }
        let parts: Vec<Term> = parts.iter().map(|part| part.unsqueeze(&[last as i64])).collect();
        Ok(vec![Term::concat(last, &parts).transpose(&swap).cast_like(inputs[0])])
    }

    fn along_a_fixed_axis<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let computed = inputs.get(AXIS).filter(|axis| axis.fact().tensor().is_none());
        let axis = computed.ok_or_else(|| fault!(Unsupported, "the axis is fixed already"))?;
        let (x, axis, last) = (inputs[0], axis.reshape_to(&[1]), inputs[0].rank()? - 1);
        let before = x.shape().apply(Slice, &[x.ints(&[0]), axis]);
        let after = x.shape().apply(Slice, &[axis + 1.0, x.ints(&[-1])]);
        let [outer, inner] = [before, after]
            .map(|sizes| Term::concat(0, &[sizes, x.ints(&[1])]).reduce(Reduction::Prod, &[0]));
        let lines = x.reshape(&[outer, x.shape().gather(0, axis), inner, x.size(last)]);
        let middle = x.constant(Tensor::scalar(1i64));
        let y = x.call(self, &inputs.clone().with(0, Some(lines)).with(AXIS, Some(middle)));
        // Picking the sizes lets inference see the rank.
        let shape = Term::concat(0, &[before, y.size(1), after]).pick(0..last);
        Ok(vec![y.reshape(&[shape, y.size(3)])])
    }
}

impl Operator for Dft {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            formula!("products with matrices of cosines and sines", as_products),
            formula!("a DFT along a fixed axis of the reshaped signal", along_a_fixed_axis),
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        if node.opset < 20 {
            node.set_operand(AXIS, Some(Tensor::scalar(node.int("axis").unwrap_or(1))));
        }
        let flag = |name| node.flag(name).unwrap_or(false);
        Ok(Dft { inverse: flag("inverse"), onesided: flag("onesided") })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = if b.opset() < 20 {
            let axis = axis_of(b.fact(inputs[0]), inputs.get(AXIS).map(|&axis| b.fact(axis)))?;
            b.node("DFT", inputs.clone().with(AXIS, None)).set("axis", axis as i64)
        } else {
            b.node("DFT", inputs)
        };
        node.set("inverse", self.inverse).set("onesided", self.onesided).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let mut shape = inputs[0].dims()?.to_vec();
        ensure!(shape.len() >= 2, Operands, "a signal has at least two axes");
        let (parts, is_half) = (shape.pop().expect("checked above"), self.inverse && self.onesided);
        check_parts(&parts)?;
        if self.onesided {
            check_size(
                0,
                "the last axis in a one-sided DFT",
                &parts,
                &(1 + i32::from(is_half)).into(),
            )?;
        }
        match axis_of(inputs[0], inputs.get(AXIS).copied()) {
            Ok(axis) => {
                let length = self.length(inputs, &shape[axis])?;
                let is_halved = self.onesided && !self.inverse;
                shape[axis] = if is_halved { length.floor_div(&2.into()) + 1 } else { length };
            }
            Err(fault) if fault.is_invalid() => return Err(fault),
            Err(_) if self.onesided || inputs.get(LENGTH).is_some() => {
                shape = unknown_shape(shape.len())
            }
            Err(_) => {}
        }
        shape.push((2 - i32::from(is_half)).into());
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (shape, axis) = (job.shape(0)?, axis_of(job.inputs[0], job.inputs.get(AXIS).copied())?);
        let length = self.length(job.inputs, &inputs[0].shape()[axis].into())?.size();
        let length = length.ok_or_else(|| fault!(Operands, "the length overflows"))?;
        Ok(vec![self.transform(&inputs[0], axis, length, &shape)?])
    }
}
