//! How an element follows from the bytes of its block. A formula is computed, or written as nodes.

use std::ops::{Add, Mul, Sub};

use onnxsmith_tensor::f16;

use crate::operators::conversion::bit_cast::mantissa_unit;
use crate::operators::prelude::*;
use crate::operators::{Binary, Gather, Unary};

/// Depends on the number of an element in its block.
type ByElement = Box<dyn Fn(usize) -> usize>;

pub(super) enum Formula {
    /// So many bits from a position in the block. They lie within one byte.
    Bits(usize, ByElement),
    Integer(ByElement),
    /// A little-endian float of 2 or 4 bytes, at an offset in bytes.
    Float {
        offset: usize,
        bytes: usize,
    },
    LookUp(Vec<f32>, Box<Formula>),
    Combine(Binary, Box<[Formula; 2]>),
}

pub(super) fn bits(width: usize, position: impl Fn(usize) -> usize + 'static) -> Formula {
    Formula::Bits(width, Box::new(position))
}

pub(super) fn integer(value: impl Fn(usize) -> usize + 'static) -> Formula {
    Formula::Integer(Box::new(value))
}

macro_rules! operators {
    ($($trait:ident $method:ident $operator:ident),*) => {$(
        impl $trait for Formula {
            type Output = Formula;
            fn $method(self, other: Formula) -> Formula {
                Formula::Combine(Binary::$operator, Box::new([self, other]))
            }
        }

        impl $trait<usize> for Formula {
            type Output = Formula;
            fn $method(self, other: usize) -> Formula {
                self.$method(integer(move |_| other))
            }
        }
    )*};
}

operators!(Add add ADD, Sub sub SUB, Mul mul MUL);

impl Formula {
    /// The entry at this index of a table of the given length.
    pub(super) fn look_up(self, len: usize, entry: impl Fn(usize) -> f32) -> Formula {
        Formula::LookUp((0..len).map(entry).collect(), Box::new(self))
    }

    pub(super) fn value(&self, block: &[u8], element: usize) -> f32 {
        match self {
            Formula::Bits(width, position) => {
                let position = position(element);
                f32::from(u16::from(block[position / 8] >> (position % 8)) & ((1 << width) - 1))
            }
            Formula::Integer(value) => value(element) as f32,
            &Formula::Float { offset, bytes: 2 } => {
                f16::from_le_bytes([block[offset], block[offset + 1]]).to_f32()
            }
            &Formula::Float { offset, .. } => {
                f32::from_le_bytes([0, 1, 2, 3].map(|byte| block[offset + byte]))
            }
            Formula::LookUp(table, index) => table[index.value(block, element) as usize],
            Formula::Combine(operator, operands) => {
                let [a, b] = operands.each_ref().map(|operand| operand.value(block, element));
                match *operator {
                    Binary::ADD => a + b,
                    Binary::SUB => a - b,
                    _ => a * b,
                }
            }
        }
    }

    /// A row for each row of `blocks`, which holds the bytes as floats. It has one column if all
    /// `elements` are equal.
    pub(super) fn build(
        &self,
        b: &mut Builder,
        blocks: ValueId,
        elements: usize,
    ) -> Result<ValueId> {
        let list = |entry: &dyn Fn(usize) -> usize| -> Vec<i64> {
            let is_uniform = (1..elements).all(|element| entry(element) == entry(0));
            (0..if is_uniform { 1 } else { elements })
                .map(|element| entry(element) as i64)
                .collect()
        };
        let floats = |b: &mut Builder, list: Vec<i64>| -> Result<ValueId> {
            Ok(b.constant(Tensor::vector(list).cast(DType::F32)?))
        };
        match self {
            Formula::Bits(width, position) => {
                let columns = b.ints(&list(&|element| position(element) / 8));
                let mut y = b.add(Gather { axis: 1 }, [blocks, columns])?;
                let units = list(&|element| 1 << (position(element) % 8));
                let is_highest = units.iter().all(|unit| unit << width == 256);
                if units != [1] {
                    let units = floats(b, units)?;
                    y = floor_div(b, y, units)?;
                }
                if is_highest {
                    return Ok(y);
                }
                let modulus = floats(b, vec![1 << width])?;
                let higher = floor_div(b, y, modulus)?;
                let higher = b.add(Binary::MUL, [higher, modulus])?;
                b.add(Binary::SUB, [y, higher])
            }
            Formula::Integer(value) => floats(b, list(value)),
            &Formula::Float { offset, bytes } => {
                from_fields(offset, bytes).build(b, blocks, elements)
            }
            Formula::LookUp(table, index) => {
                let index = index.build(b, blocks, elements)?;
                let operands =
                    [b.constant(Tensor::vector(table.clone())), b.cast(index, DType::I32)?];
                b.add(Gather { axis: 0 }, operands)
            }
            Formula::Combine(operator, operands) => {
                let [left, right] = &**operands;
                let operands =
                    [left.build(b, blocks, elements)?, right.build(b, blocks, elements)?];
                b.add(*operator, operands)
            }
        }
    }
}

fn floor_div(b: &mut Builder, x: ValueId, divisor: ValueId) -> Result<ValueId> {
    let quotient = b.add(Binary::DIV, [x, divisor])?;
    b.add(Unary::Floor, [quotient])
}

/// A float from its sign, exponent and mantissa. It is exact, also in infinity and NaN.
fn from_fields(offset: usize, bytes: usize) -> Formula {
    let (mantissa_bits, exponents) = if bytes == 2 { (10, 32) } else { (23, 256) };
    // The bits of the number in a range, cut at the bytes.
    let pieces = move |range: Positions<usize>| {
        let starts = range.clone().filter(move |&bit| bit == range.start || bit % 8 == 0);
        starts.map(move |bit| {
            let width = (range.end - bit).min(8 - bit % 8);
            (bits(width, move |_| offset * 8 + bit), 1usize << (bit - range.start))
        })
    };
    let sum =
        |terms: &mut dyn Iterator<Item = Formula>| terms.reduce(Add::add).expect("there are bits");
    let field = |range| {
        sum(&mut pieces(range).map(|(piece, unit)| if unit == 1 { piece } else { piece * unit }))
    };
    let head = || field(mantissa_bits..bytes * 8);
    let leading =
        head().look_up(2 * exponents, |head| ((head % exponents).min(1) << mantissa_bits) as f32);
    // Only whether the mantissa is 0 tells infinity from NaN.
    let tail = sum(&mut pieces(0..mantissa_bits).map(|(piece, _)| piece));
    let has_tail = tail.look_up(3 * 256, |tail| (tail.min(1) * 2 * exponents) as f32);
    let unit = (head() + has_tail).look_up(4 * exponents, |index| {
        let head = index % (2 * exponents);
        mantissa_unit(head, [exponents, mantissa_bits], index != head) as f32
    });
    (leading + field(0..mantissa_bits)) * unit
}
