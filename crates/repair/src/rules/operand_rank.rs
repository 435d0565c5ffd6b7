use std::ops::Range;

use onnxsmith_graph::{AttributeValue, is_default_domain};
use onnxsmith_ops::operators::Reshape;
use onnxsmith_ops::{Dim, Fact, Place};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "operand-rank",
    scope: Scope::Always,
    manual: "\
An operand has the right numbers in the wrong rank: a scalar for the `K` of TopK or the bounds of a
Slice, a list of one for Range, a bias of shape `[1,C,1,1]` for a Conv, or a scalar among the lists of
sizes that a Concat joins.

The fix is exact: the operand is reshaped. There is none if more than one of its axes is longer than 1.",
    elsewhere: &[],
    find,
};

/// The positions of the operator's inputs that must have a certain rank, and that rank.
fn demand(site: &Site) -> Option<(Range<usize>, usize)> {
    let node = site.node;
    let is_list = |index| site.input(index).is_some_and(|fact| fact.rank() == Ok(1));
    Some(match node.op_type.as_str() {
        "Range" => (0..3, 0),
        "Dropout" => (1..3, 0),
        "ConstantOfShape" => (0..1, 1),
        "Clip" if (1..3).any(|at| is_table(site, at)) => (1..3, 0),
        "Tile" if node.opset < Some(6) => return None,
        "Reshape" | "Expand" | "Tile" | "TopK" | "Pad" | "Squeeze" | "Split" => (1..2, 1),
        name if name.starts_with("Reduce") => (1..2, 1),
        "Slice" => (1..5, 1),
        "Conv" | "ConvTranspose" => (2..3, 1),
        "InstanceNormalization" => (1..3, 1),
        "BatchNormalization" if node.attribute("spatial") != Some(&AttributeValue::Int(0)) => {
            (1..5, 1)
        }
        "Concat" if (0..node.inputs.len()).any(is_list) => (0..node.inputs.len(), 1),
        _ => return None,
    })
}

fn is_table(site: &Site, index: usize) -> bool {
    site.input(index).is_some_and(|fact| fact.rank().is_ok_and(|rank| rank > 1))
}

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let (positions, rank) = demand(site).filter(|_| is_default_domain(&node.domain))?;
    let is_mendable = |fact: &Fact| {
        let Ok(dims) = fact.dims() else { return false };
        let long_axes = dims.iter().filter(|&dim| *dim != Dim::ONE).count();
        dims.len() != rank && long_axes <= rank && (dims.is_empty() || !node.is("Concat"))
    };
    let wrong: Vec<_> =
        positions.clone().filter(|&at| site.input(at).is_some_and(is_mendable)).collect();
    let wanted = if rank == 0 { "a scalar" } else { "a list" };
    // ONNX's own function for AffineGrid does this. Its checker looks only at constant bounds.
    let is_computed = |at| {
        node.input(at).is_some_and(|bound| match site.graph.producer(bound) {
            Some(producer) => !site.graph[producer].is("Constant"),
            None => site.facts[bound].tensor().is_none(),
        })
    };
    let is_tolerated = node.is("Range") && site.invalidity().is_none() && (0..3).any(is_computed);
    let severity = if is_tolerated { Finding::warning } else { Finding::error };
    let report = |index| {
        severity(format!("this operand of {} must be {wanted}", node.op_type))
            .label(Place::Input(index), "")
    };
    let Some(&first) = wrong.first() else {
        // Where the shape rule objects, it has better words.
        let table = positions.clone().find(|&at| is_table(site, at));
        return table.filter(|_| site.invalidity().is_none()).map(report);
    };
    let finding = report(first);
    let edit = site.amend(|b, node| {
        for &index in &wrong {
            let (Some(operand), shape) = (node.inputs[index], b.ints(&vec![-1; rank])) else {
                continue;
            };
            node.inputs[index] = Some(b.add(Reshape::default(), [operand, shape])?);
        }
        Ok(())
    });
    Some(finding.patch(FixKind::Exact, format!("reshaped it to {wanted}"), edit))
}
