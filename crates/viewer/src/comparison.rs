//! A model and its fixed form, side by side.

use std::collections::{HashMap, HashSet};

use onnxsmith::{Error, Model, NodeName, Options, Report, Status};
use onnxsmith_graph::{Attribute, NodeId, ValueId};

use crate::colouring::{self, Class, Colouring};
use crate::findings::{self, Finding, Place};
use crate::folding;
use crate::html::{Page, Side};
use crate::subject::Subject;
use crate::text::shown;
use crate::tree::{Item, Role, Tree};

const REMOVED: Class = Class { tone: "red", word: "removed", has_badge: true };
const ADDED: Class = Class { tone: "green", word: "new", has_badge: true };
const CHANGED: Class = Class { tone: "amber", word: "changed", has_badge: true };

pub struct Comparison<'a> {
    pub title: &'a str,
    pub before: &'a Model,
    /// As `fix` returned it: a file does not keep which node a new one stands for.
    pub after: &'a Model,
    pub options: &'a Options,
    pub report: &'a Report,
    /// Each replaced node, with the rule that replaced it.
    pub history: &'a [(&'static str, NodeName)],
    /// The verdict, in the words that the terminal gets.
    pub verification: &'a str,
}

impl Comparison<'_> {
    pub fn to_html(&self) -> Result<String, Error> {
        let subjects = [
            Subject::new(self.before, &self.options.input_shapes)?,
            Subject::new(self.after, &[])?,
        ];
        let before = Half::new(&subjects[0], &subjects[1], REMOVED);
        let after = Half::new(&subjects[1], &subjects[0], ADDED);
        let diagnostics = &self.report.diagnostics;
        let reported = diagnostics.iter().flat_map(findings::nodes_of);
        let mut tracer = Tracer::new(&before, &after, reported);
        let mut findings: Vec<_> =
            diagnostics.iter().map(|it| Finding::of(it, true, |node| tracer.cells(node))).collect();
        findings.extend(self.silent_rules(&mut tracer));
        let is_sound = self.report.verification.as_ref().is_some_and(|it| {
            matches!(it.status, Status::Verified | Status::VerifiedPatchByPatch | Status::Unchanged)
        });
        let page = Page {
            title: shown(self.title),
            verification: Some((is_sound, self.verification.lines().map(shown).collect())),
            findings,
            sides: vec![
                before.side("Before", self.options, diagnostics),
                after.side("After", self.options, &[]),
            ],
        };
        Ok(page.to_html())
    }

    /// An entry for each rule that changed something without a diagnostic.
    fn silent_rules(&self, tracer: &mut Tracer) -> Vec<Finding> {
        let reported: HashSet<_> = self.report.diagnostics.iter().map(|it| &*it.code).collect();
        let (mut entries, mut seen) = (Vec::<Finding>::new(), HashSet::new());
        for (rule, node) in self.history.iter().filter(|(rule, _)| !reported.contains(rule)) {
            if !seen.insert((rule, &node.output)) {
                continue;
            }
            let place = Place { name: shown(&node.to_string()), cells: tracer.cells(node) };
            match entries.iter_mut().find(|entry| entry.code == *rule) {
                Some(entry) => entry.places.push(place),
                None => entries.push(Finding {
                    code: (*rule).to_owned(),
                    severity: "change",
                    message: purpose(rule),
                    notes: Vec::new(),
                    fix: None,
                    places: vec![place],
                }),
            }
        }
        entries
    }
}

fn purpose(rule: &str) -> String {
    // This rule reports nothing where it only converts.
    if rule == "unsupported-node" {
        return "Written in the form of the result's opset.".to_owned();
    }
    let manual = onnxsmith::explain(rule).unwrap_or_default().replace('\n', " ");
    let claim = manual.split(". ").flat_map(|sentence| sentence.split(": ")).next();
    // Of a link in Markdown, only the words are kept.
    let words = claim.unwrap_or_default().split('[').map(|part| match part.split_once("](") {
        Some((words, rest)) => [words, rest.split_once(')').map_or("", |it| it.1)].concat(),
        None => part.to_owned(),
    });
    format!("{}.", words.collect::<String>().replace('`', "").trim_end_matches('.'))
}

/// One of the two models, and how its nodes differ from the other's.
struct Half<'a> {
    subject: &'a Subject,
    tree: Tree,
    differences: HashMap<NodeId, Class>,
}

impl<'a> Half<'a> {
    fn new(subject: &'a Subject, other: &Subject, if_alone: Class) -> Half<'a> {
        let difference = |&node: &NodeId| match twin(subject, node, other) {
            _ if subject.is_operand(node) => None,
            Some(twin) if is_same((subject, node), (other, twin)) => None,
            Some(_) => Some((node, CHANGED)),
            None => Some((node, if_alone)),
        };
        let differences = subject.nodes.iter().filter_map(difference).collect();
        Half { subject, tree: folding::fold(subject), differences }
    }

    fn side(&self, heading: &str, options: &Options, found: &[onnxsmith::Diagnostic]) -> Side {
        let Half { subject, tree, differences } = self;
        let class = |item: &Item| match item.role {
            Role::Node(node) => {
                differences.get(&node).map(|it| (*it, format!("It is {}", it.word)))
            }
            _ => None,
        };
        let cells = tree.items.iter().map(class).collect();
        let mut colourings =
            vec![Colouring::tallied("Changes", tree, &[REMOVED, ADDED, CHANGED], cells)];
        let by_target = |target| colouring::by_target(subject, tree, target, found);
        colourings.extend(options.target.as_ref().map(by_target));
        colourings.push(colouring::by_operator(subject, tree));
        let heading = format!("{heading}: {}", subject.outline());
        Side::new(heading, subject, tree, colourings, findings::alerts(subject, tree, found))
    }

    fn cells(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<usize> {
        nodes.into_iter().filter_map(|node| self.tree.showing(self.subject, node)).collect()
    }

    /// The nodes, and those before them that only this side has and that no finding has claimed. A
    /// rule acts at the last node of a pattern, and the others go with it.
    fn with_sources(&self, mut nodes: Vec<NodeId>, claimed: &mut HashSet<NodeId>) -> Vec<NodeId> {
        let (graph, mut next) = (self.subject.graph(), 0);
        while let Some(&node) = nodes.get(next) {
            let sources = graph.reads(node).into_iter().filter_map(|value| graph.producer(value));
            let is_alone = |it: &NodeId| self.differences.get(it).is_some_and(|it| *it != CHANGED);
            nodes.extend(sources.filter(|source| is_alone(source) && claimed.insert(*source)));
            next += 1;
        }
        nodes
    }
}

/// The other side's node of the same operator that gives the same tensor.
fn twin(subject: &Subject, node: NodeId, other: &Subject) -> Option<NodeId> {
    let twin = other.giver(&NodeName::of(subject.graph(), node).output?)?;
    (other.graph()[twin].op_type == subject.graph()[node].op_type).then_some(twin)
}

/// Reading from another node is no change of its own.
fn is_same((a, node_a): (&Subject, NodeId), (b, node_b): (&Subject, NodeId)) -> bool {
    fn agree<T>(a: &[T], b: &[T], is_same: impl Fn(&T, &T) -> bool) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
    }
    let (node_a, node_b) = (&a.graph()[node_a], &b.graph()[node_b]);
    let same_operand = |x: &Option<ValueId>, y: &Option<ValueId>| match (*x, *y) {
        (Some(x), Some(y)) => {
            let weights = a.stored(x).zip(b.stored(y));
            let dtypes = a.facts[x].dtype.zip(b.facts[y].dtype);
            weights.is_none_or(|(x, y)| x == y) && dtypes.is_none_or(|(x, y)| x == y)
        }
        _ => x.is_none() && y.is_none(),
    };
    let is_kept = |attribute: &Attribute| {
        !attribute.value.bodies().is_empty()
            || node_b.attribute(&attribute.name) == Some(&attribute.value)
    };
    node_a.attributes.len() == node_b.attributes.len()
        && node_a.attributes.iter().all(is_kept)
        && agree(&node_a.inputs, &node_b.inputs, same_operand)
}

/// Finds the nodes that a change at one node concerns, on both sides.
struct Tracer<'a> {
    before: &'a Half<'a>,
    after: &'a Half<'a>,
    /// For a node of the original, the parts into which it was rewritten.
    parts: HashMap<NodeId, Vec<NodeId>>,
    /// For a node of the original, the first of the result at its place or after it.
    successors: HashMap<NodeId, NodeId>,
    claimed: [HashSet<NodeId>; 2],
    known: HashMap<NodeId, Vec<Vec<usize>>>,
}

impl<'a> Tracer<'a> {
    fn new<'b>(
        before: &'a Half,
        after: &'a Half,
        reported: impl Iterator<Item = &'b NodeName>,
    ) -> Tracer<'a> {
        let (old, new) = (before.subject, after.subject);
        let mut parts = HashMap::<_, Vec<_>>::new();
        for &node in new.nodes.iter().rev().filter(|it| after.differences.contains_key(it)) {
            let original = new.graph()[node].stands_for.as_ref().and_then(|it| old.giver(it));
            original.into_iter().for_each(|it| parts.entry(it).or_default().push(node));
        }
        let mut successors = HashMap::new();
        for &node in old.nodes.iter().rev() {
            let outputs = old.graph()[node].outputs.iter().flatten();
            let mut readers = outputs.flat_map(|&value| old.graph().consumers(value));
            let successor = (NodeName::of(old.graph(), node).output.and_then(|it| new.giver(&it)))
                .or_else(|| parts.get(&node)?.first().copied())
                .or_else(|| readers.find_map(|reader| successors.get(&reader).copied()));
            successors.extend(successor.map(|successor| (node, successor)));
        }
        let reported: HashSet<_> = reported.filter_map(|node| old.locate(node)).collect();
        let their_parts = reported.iter().filter_map(|node| parts.get(node)).flatten();
        let their_parts = their_parts.copied().collect();
        let claimed = [reported, their_parts];
        Tracer { before, after, parts, successors, claimed, known: HashMap::new() }
    }

    fn cells(&mut self, name: &NodeName) -> Vec<Vec<usize>> {
        let Tracer { before, after, parts, successors, claimed, known } = self;
        let Some(node) = before.subject.locate(name) else {
            return vec![Vec::new(), after.cells(after.subject.locate(name))];
        };
        let trace = || {
            let new = parts.get(&node).cloned();
            let new = new.unwrap_or_else(|| Vec::from_iter(successors.get(&node).copied()));
            claimed[1].extend(&new);
            vec![
                before.cells(before.with_sources(vec![node], &mut claimed[0])),
                after.cells(after.with_sources(new, &mut claimed[1])),
            ]
        };
        known.entry(node).or_insert_with(trace).clone()
    }
}
