//! Pack and Unpack.
//!
//! Along one axis, each group of codes is read as the digits of an index, and the indices follow
//! one another in a stream of bits. The lowest digit and the lowest bit come first.

use super::regroup::Regrouping;
use crate::builder::NodeBuilder;
use crate::operators::Binary;
use crate::operators::prelude::*;
use crate::operators::steps::{size, unsqueeze};

#[derive(Clone, Copy, Debug)]
pub struct Packing {
    axis: i64,
    radix: i64,
    /// The codes in one index.
    group: i64,
    /// The bits of one index.
    width: i64,
}

impl Packing {
    /// Codes of 1 to 8 bits each.
    fn bits(axis: i64, bits: i64) -> Packing {
        Packing { axis, radix: 1 << bits, group: 1, width: bits }
    }

    fn read(node: &Reader) -> Result<Packing> {
        let axis = node.int("axis").unwrap_or(-1);
        let invalid = |name: &str, rule: &str| fault!(Form, "{rule}").at_attribute(name, "");
        match (node.int("bits"), node.int("radix"), node.int("group_size")) {
            (Some(bits @ 1..=8), None, None) => Ok(Packing::bits(axis, bits)),
            (Some(_), None, None) => Err(invalid("bits", "`bits` must be from 1 to 8")),
            (None, Some(radix @ 2..=256), Some(group)) => {
                let exponent = u32::try_from(group).ok().filter(|&group| group > 0);
                let indices =
                    exponent.and_then(|group| radix.checked_pow(group)).ok_or_else(|| {
                        invalid("group_size", "a group must have a code, and fit into 63 bits")
                    })?;
                Ok(Packing { axis, radix, group, width: i64::from((indices - 1).ilog2()) + 1 })
            }
            (None, Some(_), Some(_)) => Err(invalid("radix", "`radix` must be from 2 to 256")),
            _ => Err(fault!(Form, "it takes either `bits`, or both `radix` and `group_size`")),
        }
    }

    fn write<'b, 'a>(self, node: NodeBuilder<'b, 'a>) -> NodeBuilder<'b, 'a> {
        let node = node.set("axis", self.axis);
        match self.radix == 1 << self.width {
            true => node.set("bits", self.width),
            false => node.set("group_size", self.group).set("radix", self.radix),
        }
    }

    fn words(self, codes: &Dim, word_bits: i64) -> Dim {
        (&codes.ceil_div(self.group) * self.width).ceil_div(word_bits)
    }

    /// Makes each row of the output from that of the input.
    fn map_rows(
        self,
        x: &Tensor,
        job: &Job,
        convert: impl Fn(&[u32], &mut [u32]) -> Result<()>,
    ) -> Result<Vec<Tensor>> {
        let (shape, axis) = (job.shape(0)?, job.inputs[0].axis(self.axis)?);
        let ((outer, size, inner), new_size) = (walk::around(x.shape(), axis), shape[axis]);
        let (values, mut out) = (x.to_vec::<u32>()?, vec![0; shape.iter().product()]);
        let (mut row, mut new_row) = (Vec::new(), vec![0; new_size]);
        for (block, first) in (0..outer).flat_map(|block| (0..inner).map(move |i| (block, i))) {
            row.clear();
            row.extend(values[block * size * inner + first..].iter().step_by(inner).take(size));
            convert(&row, &mut new_row)?;
            let places = out[block * new_size * inner + first..].iter_mut().step_by(inner);
            places.zip(&new_row).for_each(|(place, &value)| *place = value);
        }
        Ok(vec![Tensor::new(&shape, out)?.cast(job.outputs[0].known_dtype()?)?])
    }
}

fn word_bits(storage: DType) -> i64 {
    if storage == DType::U32 { 32 } else { 8 }
}

fn ceil_div(b: &mut Builder, count: ValueId, divisor: i64) -> Result<ValueId> {
    if divisor == 1 {
        return Ok(count);
    }
    let raised = b.with_scalar(Binary::ADD, count, (divisor - 1) as f64)?;
    b.with_scalar(Binary::DIV, raised, divisor as f64)
}

#[derive(Clone, Copy, Debug)]
pub struct Pack {
    pub packing: Packing,
    pub storage: DType,
}

impl Pack {
    fn as_arithmetic(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (Packing { radix, group, width, .. }, word) = (self.packing, word_bits(self.storage));
        let axis = b.fact(inputs[0]).axis(self.packing.axis)?;
        let count = size(b, inputs[0], axis as i64)?;
        let groups = ceil_div(b, count, group)?;
        let bits = b.with_scalar(Binary::MUL, groups, width as f64)?;
        let (words, codes) = (ceil_div(b, bits, word)?, b.cast(inputs[0], DType::I64)?);
        let indices = Regrouping::joining(radix, group).apply(b, codes, axis, [count, groups])?;
        let packed = Regrouping::of_bits(width, word).apply(b, indices, axis, [groups, words])?;
        Ok(vec![b.cast(packed, self.storage)?])
    }
}

impl Operator for Pack {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "sums of shifted codes", build: Self::as_arithmetic }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        match node.dtype("output_type")?.unwrap_or(DType::U8) {
            storage @ (DType::U8 | DType::U32) => {
                Ok(Pack { packing: Packing::read(node)?, storage })
            }
            _ => Err(fault!(Form, "Pack gives uint8 or uint32").at_attribute("output_type", "")),
        }
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.packing.write(b.node("Pack", inputs)).set("output_type", self.storage).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let mut shape = inputs[0].shape.clone();
        if let Some(shape) = &mut shape {
            let axis = inputs[0].axis(self.packing.axis)?;
            shape[axis] = self.packing.words(&shape[axis], word_bits(self.storage));
        }
        Ok(vec![Fact::new(self.storage, shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (Packing { radix, group, width, .. }, word) = (self.packing, word_bits(self.storage));
        self.packing.map_rows(&inputs[0], job, |codes, words| {
            if let Some(code) = codes.iter().find(|&&code| i64::from(code) >= radix) {
                return Err(
                    fault!(Operands, "the code {code} is not below {radix}").at_input(0, "")
                );
            }
            let (mut groups, mut pending, mut filled) = (codes.chunks(group as usize), 0u128, 0);
            for place in words {
                while filled < word {
                    let digits = groups.next().unwrap_or_default().iter();
                    let index = digits.rfold(0, |index, &digit| index * radix + i64::from(digit));
                    (pending, filled) = (pending | (index as u128) << filled, filled + width);
                }
                *place = (pending & ((1 << word) - 1)) as u32;
                (pending, filled) = (pending >> word, filled - word);
            }
            Ok(())
        })
    }
}

/// The operands are the words, and the number of codes in a row.
#[derive(Clone, Copy, Debug)]
pub struct Unpack {
    pub packing: Packing,
}

impl Unpack {
    fn as_arithmetic(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (Packing { radix, group, width, .. }, x) = (self.packing, b.fact(inputs[0]));
        let (axis, word) = (x.axis(self.packing.axis)?, word_bits(x.known_dtype()?));
        let count = unsqueeze(b, inputs[1], &[0])?;
        let (words, groups) = (size(b, inputs[0], axis as i64)?, ceil_div(b, count, group)?);
        let packed = b.cast(inputs[0], DType::I64)?;
        let indices = Regrouping::of_bits(word, width).apply(b, packed, axis, [words, groups])?;
        let codes = Regrouping::splitting(radix, group).apply(b, indices, axis, [groups, count])?;
        Ok(vec![b.cast(codes, DType::U8)?])
    }
}

impl Operator for Unpack {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "quotients and remainders of the words", build: Self::as_arithmetic }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Unpack { packing: Packing::read(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.packing.write(b.node("Unpack", inputs)).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        if inputs[1].rank().is_ok_and(|rank| rank != 0) {
            return Err(fault!(Operands, "the count must be a scalar").at_input(1, ""));
        }
        let Ok(dims) = inputs[0].dims() else { return Ok(vec![Fact::new(DType::U8, None)]) };
        let (mut shape, axis) = (dims.to_vec(), inputs[0].axis(self.packing.axis)?);
        shape[axis] = as_shape(inputs[1].sizes_or_unknown(1), 1)?.remove(0);
        if let (Some(storage), Some(count), Some(given)) =
            (inputs[0].dtype, shape[axis].number(), dims[axis].number())
            && self.packing.words(&count.into(), word_bits(storage)).number() != Some(given)
        {
            let fault = fault!(Operands, "{count} codes do not take {given} words");
            return Err(fault.at_input(1, "").at_input(0, ""));
        }
        Ok(vec![Fact::new(DType::U8, shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let Packing { radix, group, width, .. } = self.packing;
        let (word, radix) = (word_bits(inputs[0].dtype()), radix as u64);
        let limit = radix.pow(group as u32);
        self.packing.map_rows(&inputs[0], job, |words, codes| {
            let (mut words, mut pending, mut filled) = (words.iter(), 0u128, 0);
            for digits in codes.chunks_mut(group as usize) {
                while filled < width {
                    pending |= u128::from(words.next().copied().unwrap_or(0)) << filled;
                    filled += word;
                }
                let mut index = pending as u64 & ((1 << width) - 1);
                (pending, filled) = (pending >> width, filled - width);
                ensure!(index < limit, Operands, "the packed index {index} is not below {limit}");
                for digit in digits {
                    (*digit, index) = ((index % radix) as u32, index / radix);
                }
            }
            Ok(())
        })
    }
}
