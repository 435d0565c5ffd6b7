//! Decides whether a node computes the same at two opsets.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{Graph, Node, ValueId};
use onnxsmith_ops::{AnyToolchain, Builder, Call, Draft, Facts, NEWEST_OPSET, Reading, Signature};

/// Older versions are considered only where no later one fits: no current runtime has them, and
/// some default to training.
pub(crate) const OLDEST_LIKELY_OPSET: i64 = onnxsmith_ops::OLDEST_WRITTEN_OPSET;

pub(crate) fn at_opset(node: &Node, opset: i64) -> Node {
    Node { opset: Some(opset), ..node.clone() }
}

pub(crate) fn read_at(facts: &Facts, node: &Node, opset: i64) -> Reading {
    facts.read(&at_opset(node, opset))
}

/// Whether the outputs that are used are known to be the same at both opsets.
pub(crate) fn is_same(graph: &Graph, facts: &Facts, node: &Node, a: i64, b: i64) -> bool {
    let is_used = |&index: &usize| node.output(index).is_some_and(|y| !graph[y].uses.is_empty());
    let [mut a, mut b] = [a, b].map(|opset| at_opset(node, opset));
    if node.is("Dropout") && !is_used(&1) {
        // Its versions differ in the type of the mask.
        a.outputs.truncate(1);
        b.outputs.truncate(1);
    }
    let version = |node| Signature::of(node).ok().map(|signature| signature.since);
    if version(&a) == version(&b) {
        return true;
    }
    let (Ok(a), Ok(b)) = (Call::read(&a), Call::read(&b)) else { return false };
    if a.operands == b.operands && format!("{:?}", a.operator) == format!("{:?}", b.operator) {
        return true;
    }
    // A reading that cannot be written for lack of Facts is not shown to be the same.
    let (Some(a), Some(b)) = (Spelling::of(graph, facts, &a), Spelling::of(graph, facts, &b))
    else {
        return false;
    };
    let mut compared = HashSet::new();
    (0..node.outputs.len()).filter(is_used).all(|index| {
        let pair = a.outputs.get(index).zip(b.outputs.get(index));
        pair.is_some_and(|(&x, &y)| a.agrees(&b, (x, y), &mut compared))
    })
}

/// A call as it is written at the newest opset, where equal meanings get equal nodes.
struct Spelling {
    first_new_value: usize,
    draft: Draft,
    outputs: Vec<ValueId>,
    /// The position of each value's node, and which of its outputs the value is.
    producers: HashMap<ValueId, (usize, usize)>,
}

impl Spelling {
    fn of(graph: &Graph, facts: &Facts, call: &Call) -> Option<Spelling> {
        let mut builder = Builder::new(graph, facts, NEWEST_OPSET, &AnyToolchain);
        let operands = builder.operands(call);
        let (outputs, _) = builder.search(&*call.operator, &operands).ok()?;
        let (draft, mut producers) = (builder.finish(), HashMap::new());
        for (position, node) in draft.nodes.iter().enumerate() {
            let outputs = node.outputs.iter().zip(0..);
            producers.extend(outputs.filter_map(|(&y, index)| Some((y?, (position, index)))));
        }
        Some(Spelling { first_new_value: graph.value_capacity(), draft, outputs, producers })
    }

    /// A pair that was compared before agreed, since the first difference ends the comparison.
    fn agrees(
        &self,
        other: &Spelling,
        (x, y): (ValueId, ValueId),
        compared: &mut HashSet<(ValueId, ValueId)>,
    ) -> bool {
        if !compared.insert((x, y)) {
            return true;
        }
        let offset = |value: ValueId| value.index().checked_sub(self.first_new_value);
        let (Some(here), Some(there)) = (offset(x), offset(y)) else { return x == y };
        match (self.producers.get(&x), other.producers.get(&y)) {
            (None, None) => {
                self.draft.values[here].fact.tensor() == other.draft.values[there].fact.tensor()
            }
            (Some(&(a, i)), Some(&(b, j))) => {
                let (a, b) = (&self.draft.nodes[a], &other.draft.nodes[b]);
                (i, &a.op_type, &a.attributes, a.inputs.len())
                    == (j, &b.op_type, &b.attributes, b.inputs.len())
                    && a.inputs.iter().zip(&b.inputs).all(|pair| match pair {
                        (Some(x), Some(y)) => self.agrees(other, (*x, *y), compared),
                        (x, y) => x == y,
                    })
            }
            _ => false,
        }
    }
}
