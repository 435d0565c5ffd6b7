//! Cuts a row of integers into digits and joins them in another way, in plain arithmetic.

use crate::operators::prelude::*;
use crate::operators::{Binary, Gather, Reduction, steps};

/// `input[offset] / divisor % modulus * factor`
#[derive(Clone, Copy)]
struct Term {
    offset: i64,
    divisor: i64,
    modulus: i64,
    factor: i64,
}

const WHOLE: Term = Term { offset: 0, divisor: 1, modulus: i64::MAX, factor: 1 };

/// A pattern that repeats along the row.
pub(super) struct Regrouping {
    /// How many inputs one period reads.
    inputs: i64,
    /// The terms of each output of one period.
    outputs: Vec<Vec<Term>>,
    /// No output is larger.
    largest: i64,
}

fn remainder(b: &mut Builder, x: ValueId, modulus: ValueId) -> Result<ValueId> {
    let quotient = b.add(Binary::DIV, [x, modulus])?;
    let multiple = b.add(Binary::MUL, [quotient, modulus])?;
    b.add(Binary::SUB, [x, multiple])
}

impl Regrouping {
    /// Each output is the number that has so many inputs as its digits.
    pub(super) fn joining(radix: i64, digits: i64) -> Regrouping {
        let term = |offset| Term { offset, factor: radix.pow(offset as u32), ..WHOLE };
        Regrouping {
            inputs: digits,
            outputs: vec![(0..digits).map(term).collect()],
            largest: radix.pow(digits as u32),
        }
    }

    /// Each input gives so many digits.
    pub(super) fn splitting(radix: i64, digits: i64) -> Regrouping {
        let terms =
            |digit| vec![Term { divisor: radix.pow(digit as u32), modulus: radix, ..WHOLE }];
        Regrouping { inputs: 1, outputs: (0..digits).map(terms).collect(), largest: radix }
    }

    /// The same stream of bits in fields of another width.
    pub(super) fn of_bits(from: i64, to: i64) -> Regrouping {
        let period = (1..from).find(|count| count * to % from == 0).unwrap_or(from);
        let terms = |output: i64| {
            let (start, end) = (output * to, (output + 1) * to);
            let term = |offset: i64| {
                let (first, next) = (offset * from, (offset + 1) * from);
                let low = start.max(first);
                let modulus = if end < next { 1 << (end - low) } else { WHOLE.modulus };
                Term { offset, divisor: 1 << (low - first), modulus, factor: 1 << (low - start) }
            };
            (start / from..=(end - 1) / from).map(term).collect()
        };
        Regrouping {
            inputs: period * to / from,
            outputs: (0..period).map(terms).collect(),
            largest: i64::MAX >> (63 - to),
        }
    }

    /// Applies the pattern to an axis of `int64` numbers, given its size before and after.
    /// What lies past the end counts as 0.
    pub(super) fn apply(
        &self,
        b: &mut Builder,
        x: ValueId,
        axis: usize,
        [size, new_size]: [ValueId; 2],
    ) -> Result<ValueId> {
        let period = self.outputs.len();
        if (self.inputs, period) == (1, 1) {
            return Ok(x);
        }
        let later_axes = b.fact(x).rank()? - 1 - axis;
        let terms = self.outputs.iter().map(Vec::len).max().unwrap_or(1);
        let (outputs, length) =
            (steps::indices(b, new_size)?, b.constant(Tensor::scalar(period as i64)));
        let phases = remainder(b, outputs, length)?;
        // A field of each term of each output, unless it never differs from that of `WHOLE`.
        let table = |b: &mut Builder, field: fn(&Term) -> i64| -> Result<Option<ValueId>> {
            let padding = Term { factor: 0, ..WHOLE };
            let row = |row: &'_ Vec<Term>| -> Vec<i64> {
                (0..terms).map(|term| field(row.get(term).unwrap_or(&padding))).collect()
            };
            let entries: Vec<i64> = self.outputs.iter().flat_map(row).collect();
            if entries.iter().all(|&entry| entry == field(&WHOLE)) {
                return Ok(None);
            }
            let table = b.constant(Tensor::new(&[period, terms], entries)?);
            b.add(Gather { axis: 0 }, [table, phases]).map(Some)
        };

        let periods = b.add(Binary::DIV, [outputs, length])?;
        let starts = b.with_scalar(Binary::MUL, periods, self.inputs as f64)?;
        let mut indices = b.append_axes(starts, 1)?;
        if let Some(offsets) = table(b, |term| term.offset)? {
            indices = b.add(Binary::ADD, [indices, offsets])?;
        }

        let is_inside = b.add(Binary::LESS, [indices, size])?;
        let mut factors = b.cast(is_inside, DType::I64)?;
        let indices = b.add(Binary::MUL, [indices, factors])?;

        let mut y = b.add(Gather { axis: axis as i64 }, [x, indices])?;
        if let Some(divisors) = table(b, |term| term.divisor)? {
            let divisors = b.append_axes(divisors, later_axes)?;
            y = b.add(Binary::DIV, [y, divisors])?;
        }
        if let Some(moduli) = table(b, |term| term.modulus)? {
            let moduli = b.append_axes(moduli, later_axes)?;
            y = remainder(b, y, moduli)?;
        }
        if let Some(own) = table(b, |term| term.factor)? {
            factors = b.add(Binary::MUL, [factors, own])?;
        }
        let factors = b.append_axes(factors, later_axes)?;
        let y = b.add(Binary::MUL, [y, factors])?;
        self.sum(b, y, axis as i64 + 1, terms)
    }

    fn sum(&self, b: &mut Builder, y: ValueId, axis: i64, terms: usize) -> Result<ValueId> {
        // ONNX Runtime's ReduceSum adds integers as doubles.
        if self.largest <= 1 << f64::MANTISSA_DIGITS {
            return steps::reduce(b, Reduction::Sum, y, axis);
        }
        (1..terms as i64).try_fold(steps::pick(b, y, axis, 0)?, |sum, index| {
            let term = steps::pick(b, y, axis, index)?;
            b.add(Binary::ADD, [sum, term])
        })
    }
}
