use onnxsmith_graph::{NodeId, ValueId};
use onnxsmith_ops::operators::{Gather, Variadic};

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "parallel-gathers",
    scope: Scope::Profile,
    manual: "\
Two Gathers read one computed tensor at computed indices. The toolchain builds such a model without a
word, and its results are wrong.

The fix is exact: each further Gather reads a copy of its own, made by `Max(x, x)`.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    let (&gather, mut data, indices) = (call.get::<Gather>()?, call.value(0)?, call.value(1)?);
    let graph = site.graph;
    let is_computed = |value: ValueId| site.facts[value].tensor().is_none();
    (is_computed(data) && is_computed(indices)).then_some(())?;
    let earlier_reader = |data: ValueId, test: &dyn Fn(NodeId) -> bool| {
        let readers: Vec<_> =
            graph.consumers(data).filter(|&it| it != site.id && test(it)).collect();
        let before = graph.nodes(graph.body_of(site.id)).take_while(|&node| node != site.id);
        before.take_while(|_| !readers.is_empty()).find(|node| readers.contains(node))
    };
    earlier_reader(data, &|id| {
        let node = &graph[id];
        node.is("Gather") && node.input(0) == Some(data) && node.input(1).is_some_and(is_computed)
    })?;
    // Equal copies would be merged again, so each is made from the one before.
    while let Some(copy) =
        earlier_reader(data, &|id| graph[id].is("Max") && graph[id].inputs == [Some(data); 2])
    {
        data = graph[copy].output(0)?;
    }
    let edit = site.replace(|b| {
        let copy = b.add(Variadic::MAX, [data, data])?;
        b.add_all(gather, [copy, indices])
    });
    let message =
        format!("{} confuses this Gather with another of the same tensor", site.goal.name());
    Some(Finding::error(message).patch(FixKind::Exact, "it reads a copy", edit))
}
