use onnxsmith_ops::operators::Cast;

use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "cast-chain",
    manual: "\
Of two casts in a row the first goes, if its type holds every value of its input.",
    fuses: false,
    find,
};

fn find(spot: &Spot) -> Option<Step> {
    let last = spot.call.get::<Cast>().filter(|cast| is_ordinary(cast.to))?;
    let (first, call) = spot.made_by::<Cast>(spot.call.value(0)?)?;
    let (x, from) = call.value(0).and_then(|x| Some((x, spot.facts[x].dtype?)))?;
    // Out of range, an integer wraps where a float is undefined, which runtimes make something else of.
    let keeps_kind =
        from.is_float() == first.to.is_float() || !last.to.is_integer() || holds(last.to, from);
    (holds(first.to, from) && keeps_kind).then_some(())?;
    spot.rewrite(Gain::NoLoss, |b| Ok(vec![b.cast(x, last.to)?]))
}

fn is_ordinary(dtype: DType) -> bool {
    dtype == DType::Bool
        || exact_bits(dtype).is_some()
        || dtype.is_integer() && dtype.bits() >= Some(8)
}

/// The bits of a float's significand.
fn exact_bits(dtype: DType) -> Option<usize> {
    match dtype {
        DType::BF16 => Some(8),
        DType::F16 => Some(11),
        DType::F32 => Some(24),
        DType::F64 => Some(53),
        _ => None,
    }
}

fn holds(wide: DType, narrow: DType) -> bool {
    match (narrow.integer_range(), wide.integer_range()) {
        _ if !is_ordinary(wide) || !is_ordinary(narrow) => false,
        _ if narrow == DType::Bool || narrow == wide => true,
        (Some((min, max)), Some((lowest, highest))) => lowest <= min && max <= highest,
        (Some(_), None) => narrow.bits() <= exact_bits(wide),
        (None, _) => wide.is_float() && wide.bits() > narrow.bits(),
    }
}
