//! Chooses a wider element type for operands whose own type an older opset does not take.

use onnxsmith_graph::Node;
use onnxsmith_tensor::DType;

use crate::signature::parameter_at;
use crate::{Fact, Interval, Operands, Signature};

/// Operators that only move, choose or compare elements, so any type that holds them will do.
const CHOOSERS: &[&str] = &[
    "ArgMax",
    "ArgMin",
    "Clip",
    "Compress",
    "Concat",
    "DepthToSpace",
    "Equal",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
    "Max",
    "MaxPool",
    "Min",
    "NonZero",
    "Pad",
    "ReduceMax",
    "ReduceMin",
    "Relu",
    "Reshape",
    "ReverseSequence",
    "Shape",
    "Sign",
    "Size",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Tile",
    "TopK",
    "Transpose",
    "Trilu",
    "Unique",
    "Unsqueeze",
    "Where",
];

/// Operators for which a wider integer gives the same bits once it is cast back.
const WRAPPERS: &[&str] = &[
    "Abs",
    "Add",
    "CumSum",
    "Div",
    "MatMul",
    "Mod",
    "Mul",
    "Neg",
    "ReduceProd",
    "ReduceSum",
    "Sub",
];

/// Operators whose meaning is that of their operand's bits or precision.
const BOUND_TO_TYPE: &[&str] = &["BitCast", "Cast", "CastLike", "Pack", "QuantizeLinear", "Unpack"];

/// In the order in which runtimes are likely to have a kernel.
const CANDIDATES: [DType; 4] = [DType::I32, DType::I64, DType::F32, DType::F64];

/// The inputs to cast, each with its new type.
pub(crate) fn types(
    node: &Node,
    signature: &Signature,
    inputs: &Operands<&Fact>,
) -> Option<Vec<(usize, DType)>> {
    let name = node.op_type.as_str();
    // The largest element of nothing is the smallest number of the type.
    let is_empty = inputs.iter().any(|fact| fact.fixed_len() == Some(0));
    if BOUND_TO_TYPE.contains(&name)
        || node.bodies().next().is_some()
        || is_empty && name.starts_with("ReduceM")
    {
        return None;
    }
    let given = || {
        let positions = 0..inputs.0.len();
        positions.filter_map(|index| {
            Some((index, parameter_at(&signature.inputs, index)?, *inputs.get(index)?))
        })
    };
    let mut casts = Vec::new();
    for (index, parameter, fact) in given() {
        let peers = || {
            given()
                .filter(|(_, other, _)| other.variable == parameter.variable)
                .map(|(.., fact)| fact)
        };
        let own = fact.dtype?;
        if parameter.allows(own.name()) && peers().all(|peer| peer.dtype == Some(own)) {
            continue;
        }
        let serves = |&wide: &DType| {
            parameter.allows(wide.name()) && peers().all(|peer| stands_in(wide, peer, name))
        };
        casts.push((index, CANDIDATES.into_iter().find(serves)?));
    }
    Some(casts).filter(|casts| !casts.is_empty())
}

fn stands_in(wide: DType, operand: &Fact, operator: &str) -> bool {
    use DType::*;
    match operand.dtype {
        Some(own) if own == wide => true,
        Some(F16 | BF16 | F32) => wide.is_float(),
        Some(Bool) => CHOOSERS.contains(&operator),
        Some(own) if own.is_integer() && CHOOSERS.contains(&operator) => {
            let known = operand.range().filter(|range| range.fits(own)).or(whole_range(own));
            known.is_some_and(|range| holds(wide, range))
        }
        Some(own) if own.is_integer() && WRAPPERS.contains(&operator) => {
            wide.is_integer() && whole_range(own).is_some_and(|range| holds(wide, range))
        }
        _ => false,
    }
}

fn whole_range(dtype: DType) -> Option<Interval> {
    dtype.integer_range().map(|(min, max)| Interval { min: min as f64, max: max as f64 })
}

/// Whether a type holds every integer of an interval.
fn holds(dtype: DType, range: Interval) -> bool {
    let largest = range.max.max(-range.min);
    match dtype {
        DType::F32 => largest <= f64::from(1 << f32::MANTISSA_DIGITS),
        // Beyond that, the interval's own bounds are rounded.
        DType::F64 => largest < (1u64 << f64::MANTISSA_DIGITS) as f64,
        _ => range.fits(dtype),
    }
}
