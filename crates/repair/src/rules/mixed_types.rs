use onnxsmith_graph::{BodyId, TensorType};
use onnxsmith_ops::{Place, Result, ensure, fault};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};
use onnxsmith_tensor::DType;

use super::types::{Group, Member, groups, holds, includes, is_plain};

pub(super) static RULE: Rule = Rule {
    name: "mixed-types",
    scope: Scope::Always,
    manual: "\
Operands that must have one element type have several. Frameworks convert silently, and ONNX does not:
NumPy's constants are `double`, Python's whole numbers become `int64`, and conversions to half precision
miss tensors.

The fix is assumed: the operands are cast to one of their types. It is the one that the declared outputs
call for; failing that, that of the operands which are not constants, nor made by a Cast; failing that,
the widest. Integers and booleans that meet floats become floats. A type is not taken if a constant would
overflow, vanish or lose its fraction in it. If it is open whether a division is one of integers, there
is no fix.",
    elsewhere: &[],
    find,
};

/// Operators that only pick among their operands' elements or compare them, so that the type in
/// which they do so does not matter as long as it holds them.
const SELECTING: &[&str] = &[
    "Clip",
    "Concat",
    "Equal",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
    "Max",
    "Min",
    "Pad",
    "Range",
    "ScatterElements",
    "ScatterND",
    "Where",
];

fn find(site: &Site) -> Option<Finding> {
    let group = groups(site).into_iter().find(|group| {
        group.is_mixed() && !group.is_of_indices() && group.parameter.types.len() > 1
    })?;
    let first = &group.members[0];
    let other = group.members.iter().find(|member| member.dtype != first.dtype)?;
    let message = format!(
        "{} needs operands of one type, and has {} and {}",
        site.node.op_type, first.dtype, other.dtype
    );
    let finding = Finding::error(message)
        .label(Place::Input(other.index), "")
        .label(Place::Input(first.index), "");
    Some(match common_type(site, &group) {
        Ok(to) => finding.patch(
            FixKind::Assumed,
            format!("the node computes in {to}"),
            group.cast(site, to),
        ),
        Err(fault) => finding
            .unmendable(&fault)
            .note("convert the operands to the type that is meant, and export again"),
    })
}

fn common_type(site: &Site, group: &Group) -> Result<DType> {
    let members = &group.members;
    let is_quantised = site.node.op_type.to_lowercase().contains("quantize")
        || !group.ever_allows(DType::F32) && !group.ever_allows(DType::I64);
    ensure!(
        members.iter().all(|member| is_plain(member.dtype)) || is_quantised,
        Type,
        "a cast between these types is more than a change of precision"
    );
    // The types that have the best claim come first.
    let mut ranked: Vec<_> = members.iter().collect();
    let is_cast = |member: &Member| {
        site.graph.producer(member.value).is_some_and(|node| site.graph[node].is("Cast"))
    };
    ranked.sort_by_key(|member| {
        let is_constant = member.fact.tensor().is_some();
        (is_constant, is_cast(member), std::cmp::Reverse(member.dtype.bits()))
    });
    let leader = ranked[0].dtype;
    // Where every constant of a long graph is a double, the search would tell nothing each time.
    let is_settled = |member: &Member| {
        member.dtype == leader || member.dtype.is_float() && !is_returned(site, member.dtype)
    };
    let is_open = !leader.is_float() || !members.iter().all(is_settled);
    let expected = is_open.then(|| group.expected(site)).flatten();
    let is_selecting = SELECTING.contains(&site.node.op_type.as_str());
    let takes = |to: DType, member: &Member| match member.fact.tensor() {
        _ if member.dtype == to => true,
        Some(tensor) => holds(tensor, to),
        None => !is_quantised && (to.is_float() || includes(to, member.dtype)),
    };
    let takes_all = |&to: &DType| members.iter().all(|member| takes(to, member));
    let is_present = |&dtype: &DType| members.iter().any(|member| member.dtype == dtype);
    if let Some(to) = expected.filter(is_present).filter(takes_all) {
        return Ok(to);
    }

    if is_quantised {
        let fault = fault!(Type, "the zero point does not fit the type of the data");
        return Some(leader).filter(takes_all).ok_or(fault);
    }
    let has_floats = members.iter().any(|member| member.dtype.is_float());
    if has_floats
        && !leader.is_float()
        && takes_all(&leader)
        && !expected.is_some_and(DType::is_float)
    {
        if is_selecting && leader != DType::Bool {
            return Ok(leader);
        }
        ensure!(!site.node.is("Div"), Type, "it may divide integers, or floats");
    }
    ensure!(
        !has_floats || !expected.is_some_and(DType::is_integer),
        Type,
        "its result is used as an integer, and nothing says how to round"
    );
    let wider = if has_floats { [DType::F32, DType::F64] } else { [DType::I32, DType::I64] };
    let candidates = ranked.iter().map(|member| member.dtype).chain(wider);
    let mut candidates = candidates.filter(|&to| to.is_float() == has_floats && to != DType::Bool);
    candidates.find(takes_all).ok_or_else(|| fault!(Type, "no type holds all operands"))
}

/// Whether the model, or the subgraph that holds the node, declares an output of this type.
fn is_returned(site: &Site, dtype: DType) -> bool {
    let bodies = [BodyId::MAIN, site.graph.body_of(site.id)];
    let mut outputs = bodies.into_iter().flat_map(|body| &site.graph[body].outputs);
    outputs.any(|port| port.annotation.tensor_type().and_then(TensorType::dtype) == Some(dtype))
}
