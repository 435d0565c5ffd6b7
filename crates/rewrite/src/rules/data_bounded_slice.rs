use onnxsmith_graph::{Graph, Node, NodeId, ValueId};
use onnxsmith_ops::{Contents, Dim, Fact, Facts, Place};

use crate::masking::{Padded, Regions};
use crate::{Finding, FixKind, Goal, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "data-bounded-slice",
    scope: Scope::Profile,
    manual: "\
The target cannot slice with bounds that are computed from data, and this node assigns to such a slice
(`mask[:, y0:y1, x0:x1] = 1`) or reduces one (`x[:, y0:y1].mean(1)`).

The fix is exact: the node works on the whole tensor, under a mask that compares the bounds with each
place. Where the original fails, as exports do on an empty slice, the result answers.
[Masks](masks.md) has the details.",
    elsewhere: &[("hb_mapper", "Shape currently only support FLOAT, INT8 and INT32 but gives INT64")],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    site.valid_call()?;
    let ends = may_end_a_window(site.facts, site.node, site.reading.outputs.first()?);
    let continues = follows_assignment(site);
    if !(ends || continues)
        || awaits_reshape(site)
        || (continues || is_scatter(site.node)) && passes_on(site.graph, site.id)
    {
        return None;
    }
    let regions = Regions::before(site.graph, site.facts, site.id)?;
    let outputs: Vec<_> = site.node.outputs.iter().copied().collect::<Option<_>>()?;
    let is_end = |&output: &ValueId| {
        regions.has_whole_shape(output)
            && (!regions.holds_lengths(output) || site.is_known_by_name(output))
    };
    if !outputs.iter().all(is_end) {
        return None;
    }
    // The other rules lower the new nodes, once the bounds have been seen as they were written.
    let edit = Site { goal: &Goal::bare(site.goal.opset), ..*site }.replace(|b| {
        let mut padded = Padded::new(&regions, b);
        outputs.iter().map(|&output| padded.exact(output)).collect()
    });
    match edit {
        Err(_) if !site.goal.needs_fixed_shapes() => None,
        Ok(edit) if site.reading.outputs.iter().all(is_known) => Some(Finding::tidy(edit)),
        edit => {
            let message =
                format!("{} takes no slice whose bounds come from data", site.goal.name());
            let finding = Finding::error(message)
                .unseen_elsewhere()
                .label(Place::Operator, "the work on such a slice ends here");
            Some(finding.patch(FixKind::Exact, "rewritten with a mask of fixed shape", edit))
        }
    }
}

fn is_known(fact: &Fact) -> bool {
    fact.tensor().is_some() || fact.sizes().is_ok_and(|sizes| sizes.iter().all(Dim::is_named))
}

/// A quick test: some unknown size goes into the node, and does not come out as an axis.
fn may_end_a_window(facts: &Facts, node: &Node, output: &Fact) -> bool {
    let Ok(kept) = output.dims() else { return false };
    let ends = |dim: &Dim| !dim.is_named() && dim.is_from_sizes() && !kept.contains(dim);
    node.inputs.iter().flatten().map(|&input| &facts[input]).any(|fact| {
        fact.dims().map_or(true, |dims| dims.iter().any(ends))
            || matches!(&fact.contents, Contents::Sizes(sizes) if sizes.iter().any(ends))
    })
}

fn is_scatter(node: &Node) -> bool {
    node.is("ScatterND") || node.is("ScatterElements")
}

/// The operand through which a node takes an assignment to a view on towards the whole tensor.
fn link(node: &Node) -> Option<ValueId> {
    let shapes = node.is("Transpose") || node.is("Unsqueeze");
    if is_scatter(node) { node.input(2) } else { node.input(0).filter(|_| shapes) }
}

/// Such a chain is rewritten at its end, where the mask need not be as large as the view.
fn passes_on(graph: &Graph, id: NodeId) -> bool {
    let output = graph[id].output(0);
    let reader = output.and_then(|output| graph.sole_consumer(output));
    reader.is_some_and(|it| link(&graph[it]) == output && graph.body_of(it) == graph.body_of(id))
}

/// Whether the node is in such a chain, after a scatter that may end a window.
fn follows_assignment(site: &Site) -> bool {
    const MOST_LINKS: usize = 64;
    let Site { graph, facts, .. } = *site;
    let before =
        |&id: &NodeId| graph.producer(link(&graph[id])?).filter(|&it| passes_on(graph, it));
    let chain = std::iter::successors(before(&site.id), before).take(MOST_LINKS);
    chain.map(|id| &graph[id]).any(|node| {
        is_scatter(node)
            && node.output(0).is_some_and(|it| may_end_a_window(facts, node, &facts[it]))
    })
}

/// An Expand to the shape of a slice is the proof that its result fits there, so it stays until
/// the Reshape after it has been rewritten.
fn awaits_reshape(site: &Site) -> bool {
    let graph = site.graph;
    let has_computed_shape = |reader: NodeId| {
        let target = graph[reader].input(1).and_then(|target| graph.producer(target));
        graph[reader].is("Reshape") && target.is_some_and(|node| !graph[node].is("Constant"))
    };
    let output = site.node.output(0).filter(|_| site.node.is("Expand"));
    output.is_some_and(|it| !graph.is_output(it) && graph.consumers(it).all(has_computed_shape))
}
