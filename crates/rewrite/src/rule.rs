//! What a rule is, what it sees, and what it answers.

use onnxsmith_graph::{Attribute, Graph, Node, NodeId, ValueId};
use onnxsmith_ops::operators::Identity;
use onnxsmith_ops::{
    Builder, Call, Fact, Facts, Fault, FaultKind, Operands, Place, Reading, Result, Toolchain,
    Written, fault,
};
use onnxsmith_tensor::Tensor;

use crate::patch::Edit;
use crate::{FixKind, Goal, Severity};

/// One kind of fault or obstacle: how it is found, mended and described.
pub struct Rule {
    pub name: &'static str,
    pub scope: Scope,
    /// Its section of the manual, in Markdown.
    pub manual: &'static str,
    /// Other tools, and the words in which they report the same fault.
    pub elsewhere: &'static [(&'static str, &'static str)],
    pub find: fn(&Site) -> Option<Finding>,
}

/// When a rule runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Always,
    /// When the user or the target fixes the inputs' shapes, or the target's profile names it.
    FixedShapes,
    /// When the target's profile names it.
    Profile,
}

/// One node, as a rule sees it. The Facts of everything before it are current.
pub struct Site<'a> {
    pub graph: &'a Graph,
    pub facts: &'a Facts,
    pub goal: &'a Goal<'a>,
    pub id: NodeId,
    pub node: &'a Node,
    pub reading: &'a Reading,
}

impl Site<'_> {
    pub fn input(&self, index: usize) -> Option<&Fact> {
        self.node.input(index).map(|value| &self.facts[value])
    }

    pub fn has_fault(&self, kind: FaultKind) -> bool {
        self.reading.fault.as_ref().is_some_and(|fault| fault.kind == kind)
    }

    /// The node's meaning, if it has no fault.
    pub fn valid_call(&self) -> Option<&Call> {
        self.reading.call.as_ref().filter(|_| self.reading.fault.is_none())
    }

    /// The outputs, if inference has computed them all.
    pub(crate) fn constant_outputs(&self) -> Option<Vec<Tensor>> {
        self.reading.outputs.iter().map(|fact| fact.tensor().cloned()).collect()
    }

    /// The name of an input of the model that is a tensor without a fixed shape.
    pub(crate) fn open_input(&self) -> Option<&str> {
        let is_open = |fact: &Fact| fact.container.is_none() && fact.fixed_shape().is_none();
        let port = self.graph.required_inputs().find(|port| is_open(&self.facts[port.value]))?;
        Some(&self.graph[port.value].name)
    }

    pub(crate) fn written(&self) -> Written<'_> {
        let inputs = Operands(self.node.inputs.clone()).map(|&value| &self.facts[value]);
        Written { node: self.node, inputs, outputs: &self.reading.outputs }
    }

    /// Why the goal does not take the node as it stands.
    pub(crate) fn refusal(&self) -> Option<Fault> {
        self.goal.price(&self.written()).err()
    }

    /// Whether an output must keep its name, and so a node of its own to give it: a graph returns
    /// it, or a subgraph captures it, where another name might be hidden.
    pub fn is_known_by_name(&self, output: ValueId) -> bool {
        let body = self.graph.body_of(self.id);
        self.graph.is_output(output)
            || self.graph.consumers(output).any(|reader| self.graph.body_of(reader) != body)
    }

    /// An edit that replaces the node's outputs by those that `build` makes.
    ///
    /// `build` may read any earlier value. A rule for a pattern of several nodes acts at the last
    /// one, and the others are pruned once nothing reads them.
    pub fn replace(
        &self,
        build: impl FnOnce(&mut Builder) -> Result<Vec<ValueId>>,
    ) -> Result<Edit> {
        let mut builder = Builder::new(self.graph, self.facts, self.goal.opset, self.goal);
        let built = build(&mut builder)?;
        let mut outputs = Vec::new();
        for (index, old) in self.node.outputs.iter().enumerate() {
            let Some(old) = *old else { continue };
            let mut new = *built
                .get(index)
                .ok_or_else(|| fault!(Unsupported, "the replacement lacks output {index}"))?;
            let is_own = builder.is_computed_here(new)
                && !outputs.iter().any(|&(_, earlier)| earlier == new);
            if self.is_known_by_name(old) && !is_own {
                new = builder.search(&Identity, &[new].into())?.0[0];
            }
            outputs.push((old, new));
        }
        Ok(Edit::Replace { draft: builder.finish(), outputs })
    }

    /// An edit that writes the node in the cheapest form that the goal takes, and the name of the
    /// expansion if it needs one.
    pub(crate) fn respell(&self, call: &Call) -> (Result<Edit>, Option<&'static str>) {
        let mut expansion = None;
        let edit = self.replace(|b| {
            let operands = b.operands(call);
            let outputs;
            (outputs, expansion) = b.search(&*call.operator, &operands)?;
            Ok(outputs)
        });
        (edit, expansion)
    }

    /// An edit that has the node read at `opset` with other attributes, or its fault if read so.
    pub fn restate(&self, opset: i64, attributes: Vec<Attribute>) -> Result<Edit> {
        let node = Node { opset: Some(opset), attributes, ..self.node.clone() };
        match self.facts.read(&node).fault {
            // The types are checked when the node is written at the goal's opset.
            Some(fault) if fault.is_invalid() && fault.kind != FaultKind::Type => Err(fault),
            _ => Ok(Edit::Restate { opset, attributes: node.attributes }),
        }
    }

    /// An edit that lets `change` give the node other inputs and attributes.
    pub fn amend(
        &self,
        change: impl FnOnce(&mut Builder, &mut Node) -> Result<()>,
    ) -> Result<Edit> {
        let opset = self.goal.opset.max(onnxsmith_ops::OLDEST_WRITTEN_OPSET);
        let mut builder = Builder::new(self.graph, self.facts, opset, self.goal);
        let mut node = self.node.clone();
        change(&mut builder, &mut node)?;
        Ok(Edit::Amend { draft: builder.finish(), node: Box::new(node) })
    }

    /// An edit that gives the node this attribute, in place of any of its name.
    pub fn with_attribute(&self, attribute: Attribute) -> Result<Edit> {
        self.amend(|_, node| {
            node.attributes.retain(|other| other.name != attribute.name);
            node.attributes.push(attribute);
            Ok(())
        })
    }

    /// The node's fault, if it makes the model invalid.
    pub fn invalidity(&self) -> Option<&Fault> {
        self.reading.fault.as_ref().filter(|fault| fault.is_invalid())
    }

    /// The node's attributes, less the named ones.
    pub fn attributes_without(&self, names: &[&str]) -> Vec<Attribute> {
        self.node
            .attributes
            .iter()
            .filter(|attribute| !names.contains(&attribute.name.as_str()))
            .cloned()
            .collect()
    }
}

/// What a rule found at a node.
pub struct Finding {
    /// `None` is tidying that goes unreported.
    pub(crate) severity: Option<Severity>,
    pub(crate) message: String,
    pub(crate) labels: Vec<(Place, String)>,
    pub(crate) notes: Vec<String>,
    pub(crate) patch: Option<Patch>,
    /// It may only be a consequence, so it is reported only if there is no other error.
    pub(crate) follows_on: bool,
    /// The rule's quotes from other tools apply.
    pub(crate) is_seen_elsewhere: bool,
}

pub(crate) struct Patch {
    pub(crate) kind: FixKind,
    pub(crate) description: String,
    pub(crate) edit: Edit,
}

impl Finding {
    pub fn error(message: impl Into<String>) -> Finding {
        let (labels, notes) = (Vec::new(), Vec::new());
        Finding {
            severity: Some(Severity::Error),
            message: message.into(),
            labels,
            notes,
            patch: None,
            follows_on: false,
            is_seen_elsewhere: true,
        }
    }

    /// An error in the words of a fault.
    pub fn of(fault: &Fault) -> Finding {
        Finding { labels: fault.labels.clone(), ..Finding::error(&fault.message) }
    }

    pub fn warning(message: impl Into<String>) -> Finding {
        Finding { severity: Some(Severity::Warning), ..Finding::error(message) }
    }

    /// Says why the fault cannot be mended.
    pub fn unmendable(mut self, fault: &Fault) -> Finding {
        let is_news = fault.message != self.message;
        if is_news || fault.attempts.iter().all(|(_, cause)| *cause == fault.message) {
            let cause =
                if is_news { &fault.message } else { "onnxsmith knows no other way to write it" };
            self.notes.push(format!("cannot be mended: {cause}"));
        }
        let attempts = fault.attempts.iter().filter(|(_, cause)| *cause != fault.message);
        self.notes
            .extend(attempts.map(|(name, cause)| format!("cannot be written as {name}: {cause}")));
        self
    }

    /// For a form of the fault that the tools which the rule quotes do not notice.
    pub fn unseen_elsewhere(self) -> Finding {
        Finding { is_seen_elsewhere: false, ..self }
    }

    /// An exact change that is not worth a diagnostic.
    pub fn tidy(edit: Edit) -> Finding {
        Finding { severity: None, ..Finding::error("") }.patch(FixKind::Exact, "", Ok(edit))
    }

    pub fn label(mut self, place: Place, text: impl Into<String>) -> Finding {
        self.labels.push((place, text.into()));
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Finding {
        self.notes.push(note.into());
        self
    }

    /// Offers a patch, or notes why there is none.
    pub fn patch(
        self,
        kind: FixKind,
        description: impl Into<String>,
        edit: Result<Edit>,
    ) -> Finding {
        match edit {
            Ok(edit) => Finding {
                patch: Some(Patch { kind, description: description.into(), edit }),
                ..self
            },
            Err(fault) => self.unmendable(&fault),
        }
    }
}
