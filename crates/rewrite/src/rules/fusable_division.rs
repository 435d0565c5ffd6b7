use onnxsmith_graph::{Node, ValueId};
use onnxsmith_ops::Dim;
use onnxsmith_ops::operators::{Binary, Unary};

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "fusable-division",
    scope: Scope::Profile,
    manual: "\
Some importers recognise a normalisation by its operators alone. They fuse a Div into a Softmax or an L2
normalisation although the divisor is that of another tensor, and into a LayerNormalization although its
scale and bias do not have the shape of the normalised axes.

The fix is exact: both operands of the Div are negated, which no importer recognises.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call().filter(|_| site.node.is("Div"))?;
    let operands = [call.value(0)?, call.value(1)?];
    let fused = mistaken_reduction(site, operands).or(mistaken_layer_norm(site, operands))?;
    let edit = site.replace(|b| {
        let negated = [b.add(Unary::Neg, [operands[0]])?, b.add(Unary::Neg, [operands[1]])?];
        b.add_all(Binary::DIV, negated)
    });
    let message = format!(
        "{} would fuse this Div and its neighbours into {fused}, which they are not",
        site.goal.name()
    );
    Some(Finding::error(message).patch(FixKind::Exact, "negated both operands", edit))
}

fn producer<'a>(site: &Site<'a>, value: ValueId, op_type: &str) -> Option<&'a Node> {
    site.graph.producer(value).map(|node| &site.graph[node]).filter(|node| node.is(op_type))
}

/// The first input of the value's producer, if that is such an operator.
fn operand(site: &Site, value: ValueId, op_type: &str) -> Option<ValueId> {
    producer(site, value, op_type)?.input(0)
}

fn mistaken_reduction(site: &Site, [dividend, divisor]: [ValueId; 2]) -> Option<&'static str> {
    if let Some(terms) = operand(site, divisor, "ReduceSum") {
        return (terms != dividend && producer(site, terms, "Exp").is_some())
            .then_some("a Softmax");
    }
    let skip = |value, op_type| operand(site, value, op_type).unwrap_or(value);
    let norm = ["Expand", "Clip"].into_iter().fold(divisor, skip);
    (operand(site, norm, "ReduceL2")? != dividend).then_some("an L2 normalisation")
}

fn mistaken_layer_norm(site: &Site, [centred, deviation]: [ValueId; 2]) -> Option<&'static str> {
    let difference = producer(site, deviation, "Sqrt").and(producer(site, centred, "Sub"))?;
    let averaged = operand(site, difference.input(1)?, "ReduceMean")?;
    let (full, reduced) = (site.facts[centred].dims().ok()?, site.facts[deviation].dims().ok()?);
    let row_axes = reduced.iter().rev().take_while(|&size| *size == Dim::ONE).count();
    let row = &full[full.len().checked_sub(row_axes).filter(|_| row_axes > 0)?..];

    // The result of the reader of `data`, and whether its other operand has the shape of a row.
    let step = |data: ValueId, op_type: &str| {
        let mut readers = site.graph.consumers(data).map(|node| &site.graph[node]);
        let node = readers.find(|node| node.is(op_type))?;
        let weight = node.inputs.iter().flatten().find(|&&input| input != data)?;
        let dims = site.facts[*weight].dims().unwrap_or(row);
        Some((node.output(0)?, without_leading_ones(dims) == without_leading_ones(row)))
    };
    let (scaled, scale_fits) = step(site.node.output(0)?, "Mul")?;
    let (_, bias_fits) = step(scaled, "Add")?;
    let is_true = scale_fits && bias_fits && difference.input(0) == Some(averaged);
    (!is_true).then_some("a LayerNormalization")
}

fn without_leading_ones(dims: &[Dim]) -> &[Dim] {
    &dims[dims.iter().take_while(|&size| *size == Dim::ONE).count()..]
}
