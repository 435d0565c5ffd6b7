//! Puts the nodes of a subgraph in the place of the node that holds it.

use std::collections::{HashMap, HashSet};

use crate::{BodyId, Graph, Node, NodeId, Origin, ValueId};

pub(crate) fn identity(input: Option<ValueId>, output: ValueId, opset: Option<i64>) -> Node {
    let (inputs, outputs) = (vec![input], vec![Some(output)]);
    Node { op_type: "Identity".to_owned(), opset, inputs, outputs, ..Node::default() }
}

impl Graph {
    /// Replaces a node by the nodes of one of its subgraphs, which must have no inputs. The node's
    /// outputs keep their handles. Returns the first node in its place.
    pub fn hoist(&mut self, owner: NodeId, branch: BodyId) -> Option<NodeId> {
        let (body, mut first) = (self.body_of(owner), None);
        let weights = std::mem::take(&mut self.bodies[branch.index()].initializers);
        self.bodies[body.index()].initializers.extend(&weights);
        let (mut values, mut moved) = (weights, HashSet::new());
        while let Some(node) = self.first_node(branch) {
            values.extend(self[node].outputs.iter().flatten());
            self.move_node(node, owner);
            moved.insert(node);
            first = first.or(Some(node));
            if !self[node].name.is_empty() {
                let name = self.fresh_name(&self[node].name.clone());
                self.rename_node(node, name);
            }
        }
        // Another subgraph, or a later node, may have the same names.
        for value in values {
            let name = self.fresh_name(&self[value].name.clone());
            (self.values[value.index()].name, self.values[value.index()].body) = (name, body);
        }
        let results: Vec<_> = self[branch].outputs.iter().map(|port| port.value).collect();
        let (node, next) = (self[owner].clone(), self.next_node(owner));
        self.remove_node(owner);
        let mut heirs = HashMap::new();
        for (result, output) in results.into_iter().zip(node.outputs) {
            let Some(output) = output else { continue };
            if self.producer(result).is_some_and(|producer| moved.contains(&producer)) {
                self.hand_over(result, output);
                heirs.insert(result, output);
            } else {
                let source = heirs.get(&result).copied().unwrap_or(result);
                let copy = self.insert_node(body, next, identity(Some(source), output, node.opset));
                first = first.or(Some(copy));
            }
        }
        first
    }

    /// Has the producer of `old` give `new` instead, which nothing else may define.
    pub fn hand_over(&mut self, old: ValueId, new: ValueId) {
        let origin = std::mem::replace(&mut self.values[old.index()].origin, Origin::Removed);
        self.values[new.index()].origin = origin;
        if let Origin::Node(producer) = origin {
            let outputs = self.slots[producer.index()].node.outputs.iter_mut();
            outputs.filter(|output| **output == Some(old)).for_each(|output| *output = Some(new));
        }
        self.replace_uses(old, new);
    }
}
