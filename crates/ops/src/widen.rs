//! Chooses another element type for operands whose own an opset or a toolchain does not take.

use onnxsmith_graph::Node;
use onnxsmith_tensor::DType;

use crate::{Dim, Fact, Interval, Operands, Place, Reading, Signature, Toolchain, Written};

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

/// Operators whose second operand is a position on an axis, or the number of one.
const INDEXERS: &[&str] =
    &["CumSum", "Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"];

/// In the order in which runtimes are likely to have a kernel.
const CANDIDATES: [DType; 4] = [DType::I32, DType::I64, DType::F32, DType::F64];

/// The inputs to cast, each with its new type.
pub(crate) fn types(
    node: &Node,
    signature: &Signature,
    inputs: &Operands<&Fact>,
) -> Option<Vec<(usize, DType)>> {
    let name = node.op_type.as_str();
    if is_bound_to_types(node, inputs) {
        return None;
    }
    let given = || signature.given_inputs(inputs);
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

/// The inputs to cast so that the toolchain takes a node that it refuses, each with its new type.
pub(crate) fn accepted_types(
    Written { node, inputs, .. }: &Written,
    signature: &Signature,
    toolchain: &dyn Toolchain,
) -> Option<Vec<(usize, DType)>> {
    if is_bound_to_types(node, inputs) {
        return None;
    }
    let name = node.op_type.as_str();
    let blamed = |facts: &Operands<Fact>| {
        let inputs = facts.map(|fact| fact);
        let fact_of = |value| {
            let index = node.inputs.iter().position(|&input| input == Some(value));
            &facts[index.expect("it is an input")]
        };
        let outputs = &Reading::of(node, fact_of).outputs;
        let refusal = toolchain.price(&Written { node, inputs, outputs }).err()?;
        let input = |(place, _)| if let Place::Input(index) = place { Some(index) } else { None };
        Some(refusal.labels.into_iter().filter_map(input).collect::<Vec<_>>())
    };
    let mut facts = inputs.map(|&fact| fact.clone());
    let mut casts: Vec<(usize, DType)> = Vec::new();
    while let Some(culprits) = blamed(&facts) {
        let mend = |&index: &usize| {
            let parameter = signature.input(index)?;
            let is_peer = |&other: &usize| {
                let theirs = signature.input(other);
                facts.get(other).is_some()
                    && theirs.is_some_and(|theirs| theirs.variable == parameter.variable)
            };
            let peers: Vec<_> = (0..facts.0.len()).filter(is_peer).collect();
            let is_index = peers == [1] && INDEXERS.contains(&name);
            let is_new = casts.iter().all(|&(done, _)| done != index) && peers.contains(&index);
            CANDIDATES.into_iter().filter(|_| is_new).find_map(|dtype| {
                let serves = |&peer: &usize| is_index || stands_in(dtype, &facts[peer], name);
                (parameter.allows(dtype.name()) && peers.iter().all(serves)).then_some(())?;
                let mut retyped = facts.clone();
                for &peer in &peers {
                    retyped.0[peer].as_mut()?.dtype = Some(dtype);
                }
                let is_cleared = |left: Vec<usize>| !left.iter().any(|at| peers.contains(at));
                blamed(&retyped).is_none_or(is_cleared).then(|| (retyped, peers.clone(), dtype))
            })
        };
        let (retyped, peers, dtype) = culprits.iter().find_map(mend)?;
        casts.extend(peers.into_iter().map(|peer| (peer, dtype)));
        facts = retyped;
    }
    Some(casts)
}

/// Whether no other types of its operands can make the node compute the same.
pub fn is_bound_to_types(node: &Node, inputs: &Operands<&Fact>) -> bool {
    // The largest element of nothing is the smallest number of the type.
    let may_be_empty = |x: &&Fact| {
        let is_filled = |size: &Dim| size.is_named() && *size != Dim::ZERO;
        !x.dtype.is_some_and(DType::is_float)
            && !x.dims().is_ok_and(|dims| dims.iter().all(is_filled))
    };
    let is_extreme = node.is("ReduceMax") || node.is("ReduceMin");
    BOUND_TO_TYPE.contains(&node.op_type.as_str())
        || node.bodies().next().is_some()
        || is_extreme && inputs.get(0).is_some_and(may_be_empty)
}

/// Whether an operator gives the same for integers that are held as floats, while those hold them.
pub fn is_exact_on_floats(operator: &str) -> bool {
    CHOOSERS.contains(&operator)
        || WRAPPERS.contains(&operator) && !matches!(operator, "Div" | "Mod")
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

pub(crate) fn whole_range(dtype: DType) -> Option<Interval> {
    dtype.integer_range().map(|(min, max)| Interval { min: min as f64, max: max as f64 })
}

/// Whether a type holds every integer of an interval.
pub fn holds(dtype: DType, range: Interval) -> bool {
    let largest = range.max.max(-range.min);
    match dtype {
        DType::F32 => largest <= f64::from(1 << f32::MANTISSA_DIGITS),
        // Beyond that, the interval's own bounds are rounded.
        DType::F64 => largest < (1u64 << f64::MANTISSA_DIGITS) as f64,
        _ => range.fits(dtype),
    }
}
