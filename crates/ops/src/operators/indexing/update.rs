//! How the scattering operators combine an element with its updates.

use crate::operators::prelude::*;
use crate::operators::{Binary, Gather, Reduction, Shape, TopK, Unique, Variadic, Where, compose};

/// They can add and multiply from opset 16, take extremes from 18, and average from 29.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Update {
    /// Of several updates to one element, the last stays.
    #[default]
    Replace,
    Add,
    Mul,
    Max,
    Min,
    /// The old element counts as one term. Integers round down.
    Mean,
}

const NAMES: &[(&str, Update)] = &[
    ("none", Update::Replace),
    ("add", Update::Add),
    ("mul", Update::Mul),
    ("max", Update::Max),
    ("min", Update::Min),
    ("mean", Update::Mean),
];

impl Update {
    pub(super) fn read(node: &Reader) -> Result<Update> {
        let available = match node.opset {
            ..18 => &NAMES[..3],
            18..29 => &NAMES[..5],
            _ => NAMES,
        };
        node.choice("reduction", available)
    }

    /// The value of the attribute `reduction`, unless it is the default.
    pub(super) fn attribute(self) -> Option<&'static str> {
        (self != Update::Replace).then(|| word_for(self, NAMES))
    }

    /// Applies each of the updates, in order, to the element of `data` at its offset in `targets`.
    pub(super) fn apply(
        self,
        data: &Tensor,
        updates: &Tensor,
        targets: &[usize],
    ) -> Result<Tensor> {
        if self == Update::Replace {
            return walk::overwritten(data, updates, targets.iter().copied().zip(0..));
        }
        let mut counts = vec![1u32; data.len()];
        if self == Update::Mean {
            targets.iter().for_each(|&target| counts[target] += 1);
        }
        if data.dtype().is_float() {
            let mut totals = data.to_vec::<f64>()?;
            for (&target, new) in targets.iter().zip(updates.to_vec()?) {
                totals[target] = self.on_floats(totals[target], new);
            }
            let means =
                totals.into_iter().zip(counts).map(|(total, count)| total / f64::from(count));
            return walk::narrowed(data.shape(), means.collect(), data.dtype());
        }
        let mut totals = walk::wide_integers(data)?;
        for (&target, new) in targets.iter().zip(walk::wide_integers(updates)?) {
            totals[target] = self.on_integers(totals[target], new);
        }
        let means =
            totals.into_iter().zip(counts).map(|(total, count)| total.div_euclid(count.into()));
        walk::wrapped(data.shape(), means, data.dtype())
    }

    /// For updates to `rows` of a matrix: each of those rows once, and what it is to become.
    pub(super) fn results_by_row(
        self,
        b: &mut Builder,
        matrix: ValueId,
        rows: ValueId,
        updates: ValueId,
    ) -> Result<(ValueId, ValueId)> {
        let dtype = b.fact(matrix).known_dtype()?;
        let wide = match dtype {
            DType::F64 => dtype,
            _ if dtype.is_float() => DType::F32,
            DType::U64 if !matches!(self, Update::Add | Update::Mul) => {
                return Err(walk::unsupported(dtype));
            }
            DType::String => return Err(walk::unsupported(dtype)),
            _ => DType::I64,
        };
        let groups = Groups::of(b, rows)?;
        let mut take = |from: ValueId, indices: ValueId| {
            let taken = b.add(Gather { axis: 0 }, [from, indices])?;
            b.cast(taken, wide)
        };
        let (old, table) = (take(matrix, groups.keys)?, take(updates, groups.members)?);
        let result = match self {
            Update::Max | Update::Min => {
                let (reduction, extreme) = if self == Update::Max {
                    (Reduction::Max, Variadic::MAX)
                } else {
                    (Reduction::Min, Variadic::MIN)
                };
                let new = compose::reduce(b, reduction, table, 1)?;
                b.add(extreme, [old, new])?
            }
            _ => {
                let (reduction, operator, neutral) = if self == Update::Mul {
                    (Reduction::Prod, Binary::MUL, 1)
                } else {
                    (Reduction::Sum, Binary::ADD, 0)
                };
                let (is_own, neutral) =
                    (b.append_axes(groups.is_own, 1)?, b.scalar(neutral, table)?);
                let terms = b.add(Where, [is_own, table, neutral])?;
                let new = compose::reduce(b, reduction, terms, 1)?;
                b.add(operator, [old, new])?
            }
        };
        let result = if self == Update::Mean { mean(b, result, groups.sizes)? } else { result };
        Ok((groups.keys, b.cast(result, dtype)?))
    }

    fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Update::Mul => a * b,
            Update::Max | Update::Min if a.is_nan() || b.is_nan() => f64::NAN,
            Update::Max => a.max(b),
            Update::Min => a.min(b),
            _ => a + b,
        }
    }

    fn on_integers(self, a: i128, b: i128) -> i128 {
        match self {
            Update::Mul => a.wrapping_mul(b),
            Update::Max => a.max(b),
            Update::Min => a.min(b),
            _ => a + b,
        }
    }
}

/// The mean of an old element and so many updates, from their sum.
fn mean(b: &mut Builder, mut sum: ValueId, updates: ValueId) -> Result<ValueId> {
    let (terms, dtype) = (b.with_scalar(Binary::ADD, updates, 1)?, b.fact(sum).known_dtype()?);
    let terms = b.cast(terms, dtype)?;
    if dtype.is_integer() {
        let rest = b.add(Binary::MOD, [sum, terms])?;
        sum = b.add(Binary::SUB, [sum, rest])?;
    }
    b.add(Binary::DIV, [sum, terms])
}

/// The places in a list of integers, grouped by what they hold.
struct Groups {
    /// Each integer once.
    keys: ValueId,
    /// A column of how often each occurs.
    sizes: ValueId,
    /// A row of places for each. A short one is filled up with its first place.
    members: ValueId,
    /// Which members are not such filling.
    is_own: ValueId,
}

impl Groups {
    fn of(b: &mut Builder, list: ValueId) -> Result<Groups> {
        let len = Shape::of(b, list)?;
        let sorted = b.add_all(TopK { axis: 0, largest: false, sorted: true }, [list, len])?;
        let found = b.add_all(Unique::default(), [sorted[0]])?;
        let (starts, sizes) = (b.append_axes(found[1], 1)?, b.append_axes(found[3], 1)?);
        // The list may be empty.
        let candidates = [found[3], b.ints(&[1])];
        let candidates = compose::join(b, candidates)?;
        let (zero, largest) =
            (compose::int(b, 0), compose::reduce(b, Reduction::Max, candidates, 0)?);
        let ranks = compose::count(b, zero, largest)?;
        let (is_own, places) =
            (b.add(Binary::LESS, [ranks, sizes])?, b.add(Binary::ADD, [starts, ranks])?);
        let places = b.add(Where, [is_own, places, starts])?;
        Ok(Groups {
            keys: found[0],
            sizes,
            members: b.add(Gather { axis: 0 }, [sorted[1], places])?,
            is_own,
        })
    }
}
