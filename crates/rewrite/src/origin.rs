//! Says where the sizes that clash at a node came from.
//!
//! No operator has to tell: a size takes part in a fault, or in another size, if that goes away
//! once the size is taken as unknown.

use onnxsmith_graph::{Graph, Node, Origin, ValueId, quote_name};
use onnxsmith_ops::interpreter::describe_node;
use onnxsmith_ops::{Dim, Fact, Facts, Reading};

use crate::Site;

const MOST_NOTES: usize = 4;
/// Each step reads a node again for each axis of each operand.
const MOST_STEPS: usize = 512;
const MOST_OPERANDS: usize = 16;

/// An axis of a value.
type Axis = (ValueId, usize);

pub(crate) fn notes(site: &Site) -> Vec<String> {
    let (trace, node) = (Trace { graph: site.graph, facts: site.facts }, site.node);
    if node.bodies().next().is_some() {
        return Vec::new();
    }
    let is_sound = |reading: Reading| reading.fault.is_none();
    let mut notes = Vec::new();
    for value in operands(node) {
        if is_sound(trace.read_with(node, value, site.facts[value].alike())) {
            notes.push(format!("the values of {} {}", trace.name(value), trace.values_from(value)));
            continue;
        }
        let clashing = trace.axes(value).filter(|&axis| is_sound(trace.read_without(node, axis)));
        notes.extend(clashing.map(|axis| trace.size_from(axis)));
    }
    notes.truncate(MOST_NOTES);
    notes
}

fn operands(node: &Node) -> Vec<ValueId> {
    let mut operands: Vec<_> = node.inputs.iter().flatten().copied().take(MOST_OPERANDS).collect();
    operands.dedup();
    operands
}

struct Trace<'a> {
    graph: &'a Graph,
    facts: &'a Facts,
}

impl Trace<'_> {
    fn name(&self, value: ValueId) -> String {
        quote_name(&self.graph[value].name).to_string()
    }

    fn axes(&self, value: ValueId) -> impl Iterator<Item = Axis> {
        (0..self.facts[value].rank().unwrap_or(0)).map(move |axis| (value, axis))
    }

    fn size(&self, (value, axis): Axis) -> &Dim {
        &self.facts[value].shape.as_ref().expect("it has the axis")[axis]
    }

    fn read_with(&self, node: &Node, value: ValueId, fact: Fact) -> Reading {
        Reading::of(node, |other| if other == value { &fact } else { &self.facts[other] })
    }

    fn read_without(&self, node: &Node, (value, axis): Axis) -> Reading {
        let mut fact = self.facts[value].alike();
        fact.shape.iter_mut().for_each(|shape| shape[axis] = Dim::unknown());
        self.read_with(node, value, fact)
    }

    /// The axis of an operand from which the producer takes a size as it is.
    fn source(&self, (value, axis): Axis) -> Option<Axis> {
        let node = &self.graph[self.graph.producer(value)?];
        let position = node.outputs.iter().position(|&output| output == Some(value))?;
        let size = self.size((value, axis));
        let operands = operands(node);
        let alike: Vec<Axis> = (operands.iter().flat_map(|&operand| self.axes(operand)))
            .filter(|&source| self.size(source) == size)
            .collect();
        let keeps = |reading: Reading| {
            reading.outputs[position]
                .shape
                .as_ref()
                .is_some_and(|shape| shape.get(axis) == Some(size))
        };
        let is_cause = |&source: &Axis| !keeps(self.read_without(node, source));
        // Where operands broadcast, each of them gives the size, and no single one is needed for it.
        let rank = self.facts[value].rank().ok()?;
        let lines_up = |&(operand, at): &Axis| {
            self.facts[operand].rank().is_ok_and(|own| own - at == rank - axis)
        };
        let is_from_operands = || {
            operands
                .iter()
                .all(|&operand| keeps(self.read_with(node, operand, self.facts[operand].alike())))
        };
        let broadcast = || alike.iter().copied().find(lines_up).filter(|_| is_from_operands());
        is_from_operands()
            .then(|| alike.iter().copied().find(is_cause))
            .flatten()
            .or_else(broadcast)
    }

    fn size_from(&self, start: Axis) -> String {
        let trail = std::iter::successors(Some(start), |&axis| self.source(axis));
        let (value, axis) = trail.take(MOST_STEPS).last().unwrap_or(start);
        let whence = match self.graph[value].origin {
            Origin::Node(node) => {
                let (node, fact) =
                    (&self.graph[node], |value: ValueId| self.facts[value].to_string());
                let operand = node.input(0).map(|first| format!(" from {}", fact(first)));
                format!(
                    "is made by {}{}",
                    describe_node(self.graph, node),
                    operand.unwrap_or_default()
                )
            }
            origin => {
                let role = if origin == Origin::Input { "input" } else { "weight" };
                match (value, axis) == start {
                    true => format!("is that of the {role} itself"),
                    false => format!("comes from axis {axis} of the {role} {}", self.name(value)),
                }
            }
        };
        format!(
            "the size {} on axis {} of {} {whence}",
            self.size(start),
            start.1,
            self.name(start.0)
        )
    }

    fn values_from(&self, value: ValueId) -> String {
        match self.graph.producer(value).map(|node| &self.graph[node]) {
            Some(node) if !node.is("Constant") => {
                format!("are computed by {}", describe_node(self.graph, node))
            }
            _ => "are a constant of the model".to_owned(),
        }
    }
}
