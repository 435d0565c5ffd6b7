use onnxsmith_graph::{Node, ValueId};
use onnxsmith_ops::Dim;
use onnxsmith_ops::operators::{Binary, Unary};

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "fusable-layer-norm",
    scope: Scope::Profile,
    manual: "\
Some importers fuse a spelled-out LayerNormalization without looking at its scale and bias, and then fail
or read beyond them unless they have the shape of the normalised axes.

The fix is exact: both operands of the division are negated, which no importer recognises.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let (graph, call) = (site.graph, site.valid_call().filter(|_| site.node.is("Div"))?);
    let [centred, deviation] = [call.value(0)?, call.value(1)?];
    let comes_from = |value, name| graph.producer(value).is_some_and(|node| graph[node].is(name));
    (comes_from(centred, "Sub") && comes_from(deviation, "Sqrt")).then_some(())?;
    let (full, reduced) = (site.facts[centred].dims().ok()?, site.facts[deviation].dims().ok()?);
    let row_axes = reduced.iter().rev().take_while(|&size| *size == Dim::ONE).count();
    let without_ones = |dims: &[Dim]| {
        dims.iter().skip_while(|&size| *size == Dim::ONE).cloned().collect::<Vec<_>>()
    };
    let row = without_ones(&full[full.len().checked_sub(row_axes).filter(|_| row_axes > 0)?..]);

    let reader = |value: ValueId, name: &str| -> Option<&Node> {
        graph.consumers(value).map(|node| &graph[node]).find(|node| node.is(name))
    };
    let misfits = |node: &Node, data: ValueId| {
        let mut weights = node.inputs.iter().flatten().filter(|&&input| input != data);
        weights.any(|&weight| site.facts[weight].dims().is_ok_and(|dims| without_ones(dims) != row))
    };
    let normalised = site.node.output(0)?;
    let scaling = reader(normalised, "Mul")?;
    let scaled = scaling.output(0)?;
    let shift = reader(scaled, "Add")?;
    (misfits(scaling, normalised) || misfits(shift, scaled)).then_some(())?;
    let edit = site.replace(|b| {
        let negated = [b.add(Unary::Neg, [centred])?, b.add(Unary::Neg, [deviation])?];
        b.add_all(Binary::DIV, negated)
    });
    let message = format!(
        "{} would fuse this Div and its neighbours into a LayerNormalization, which their weights do not fit",
        site.goal.name()
    );
    Some(Finding::error(message).patch(FixKind::Exact, "negated both operands", edit))
}
