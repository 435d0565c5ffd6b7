use onnxsmith_graph::{BodyId, Node, NodeId, Origin, ValueId};
use onnxsmith_ops::operators::{Constant, Identity};
use onnxsmith_ops::{Call, Fact, Place, Result};
use onnxsmith_tensor::{DType, Tensor};

use super::fold_constants::as_weights;
use super::missing_integer_type::fits;
use crate::{Edit, Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "int64-cut-to-int32",
    scope: Scope::Profile,
    manual: "\
The toolchain takes int64 tensors, and keeps only 32 bits of each element.

A larger constant that stands for \"no limit\" is replaced by the limit of int32. That is exact for the
bounds of a Slice and for a Loop's count. In Clip, Min, Max and comparisons it assumes that the other
operand fits. Any other is refused. An int64 input of the model gets a warning that its values must fit,
unless they are only indices, and so does a product of two factors that can be large.",
    elsewhere: &[],
    find,
};

const COMPARERS: &[&str] =
    &["Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min"];

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    let is_cut = |it: &Fact| it.dtype == Some(DType::I64) && fits(it, DType::I32) == Some(false);
    // A constant is judged where it is read.
    if call.get::<Constant>().is_some() || call.get::<Identity>().is_some() {
        site.node.output(0).filter(|&output| site.graph.is_output(output))?;
    }
    let is_large = |&index: &usize| site.input(index).is_some_and(is_cut);
    let large: Vec<_> = (0..site.node.inputs.len()).filter(is_large).collect();
    let gives_large = site.reading.outputs.iter().any(is_cut);
    if large.is_empty()
        && !(gives_large && site.node.output(0).is_some_and(|y| site.graph.is_output(y)))
    {
        return warn_of_input(site).or_else(|| warn_of_product(site));
    }
    // Bounds are often put together from constants, and then judged as a whole.
    let is_inner = site.node.outputs.iter().flatten().all(|&y| !site.is_known_by_name(y));
    if let Some(tensors) = site.constant_outputs().filter(|_| is_inner) {
        return as_weights(site, tensors);
    }
    let is_bound =
        |&index: &usize| site.node.is("Slice") && index > 0 || site.node.is("Loop") && index == 0;
    if !large.is_empty() && large.iter().all(is_bound) {
        return saturate(site, call, &large).ok().map(Finding::tidy);
    }
    let message =
        format!("{} cuts int64 to 32 bits, and a constant here needs more", site.goal.name());
    let finding = large.iter().fold(Finding::error(message), |finding, &index| {
        finding.label(Place::Input(index), "does not fit int32")
    });
    // The largest of anything and a large number is that number.
    let is_limit = |&index: &usize| {
        let range = site.input(index).and_then(|fact| fact.range());
        let (is_above, is_below) =
            range.map_or((true, true), |it| (it.max > i32::MAX.into(), it.min < i32::MIN.into()));
        match (site.node.op_type.as_str(), index) {
            ("Max", _) | ("Clip", 1) => !is_above,
            ("Min", _) | ("Clip", 2) => !is_below,
            (name, _) => COMPARERS.contains(&name) && name != "Clip",
        }
    };
    if large.is_empty() || !large.iter().all(is_limit) {
        return Some(finding.note("there is no fix: compute this part on the host"));
    }
    let assumption = "the other operand lies within the limits of int32";
    Some(finding.patch(FixKind::Assumed, assumption, saturate(site, call, &large)))
}

fn saturate(site: &Site, call: &Call, positions: &[usize]) -> Result<Edit> {
    site.replace(|b| {
        let mut operands = b.operands(call);
        for &index in positions {
            let Some(tensor) = site.input(index).and_then(|fact| fact.tensor()) else { continue };
            let clamp = |x: i64| x.clamp(i32::MIN.into(), i32::MAX.into());
            let elements = tensor.to_vec()?.into_iter().map(clamp).collect();
            operands.0[index] = Some(b.constant(Tensor::new(tensor.shape(), elements)?));
        }
        Ok(b.search(&*call.operator, &operands)?.0)
    })
}

/// Each input is reported at the first node that takes it as a number.
fn warn_of_input(site: &Site) -> Option<Finding> {
    let graph = site.graph;
    let is_open_input = |value: ValueId| {
        (graph[value].origin, graph[value].body) == (Origin::Input, BodyId::MAIN)
            && site.facts[value].dtype == Some(DType::I64)
    };
    let first_reader = |value: ValueId| {
        graph.consumers(value).find(|&reader: &NodeId| !ignores_magnitude(&graph[reader], value))
    };
    let index = site.node.inputs.iter().position(|input| {
        input.is_some_and(|value| is_open_input(value) && first_reader(value) == Some(site.id))
    })?;
    let message = format!("{} cuts int64 to 32 bits", site.goal.name());
    Some(Finding::warning(message).label(Place::Input(index), "its values are assumed to fit"))
}

fn warn_of_product(site: &Site) -> Option<Finding> {
    const LARGE: f64 = 65536.0;
    let result = site
        .reading
        .outputs
        .first()
        .filter(|it| site.node.is("Mul") && it.dtype == Some(DType::I64))?;
    let is_large = |index| {
        site.input(index).and_then(|it| it.range()).is_some_and(|it| it.max.max(-it.min) > LARGE)
    };
    let may_overflow = is_large(0) && is_large(1) && fits(result, DType::I32) != Some(true);
    may_overflow.then(|| {
        let name = site.goal.name();
        Finding::warning(format!("{name} cuts int64 to 32 bits, and this product may need more"))
    })
}

fn ignores_magnitude(node: &Node, input: ValueId) -> bool {
    node.is("Shape")
        || node.is("Size")
        || node.op_type.starts_with("Gather") && node.input(0) != Some(input)
}
