//! The lines between the items of each group.
//!
//! A value that crosses the border of a group does so at a port, so each group can be laid out alone.

use std::collections::{BTreeMap, BTreeSet};

use onnxsmith_graph::ValueId;
use serde::Serialize;

use crate::card::{self, Card};
use crate::layout::{Edge, Problem};
use crate::subject::Subject;
use crate::text;
use crate::tree::{Role, Tree};

/// Further values share the last port.
const MOST_PORTS: usize = 16;

/// In the order of a group's slots.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Entry(usize),
    Child(usize),
    Exit(usize),
}

#[derive(Default)]
struct Bundle {
    values: BTreeSet<ValueId>,
    exits: BTreeSet<usize>,
    entries: BTreeSet<usize>,
}

#[derive(Default)]
pub(crate) struct Wiring {
    pub(crate) entries: Vec<ValueId>,
    pub(crate) exits: Vec<ValueId>,
    bundles: BTreeMap<(End, End), Bundle>,
}

/// All that goes from one slot to another. A group's slots are its entries, children and exits.
#[derive(Serialize)]
pub(crate) struct Link {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) label: String,
    /// The ports at which it leaves and enters, where those ends are groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exits: Vec<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    entries: Vec<usize>,
}

/// The wiring of each group that has any.
pub(crate) fn connect(subject: &Subject, tree: &Tree) -> BTreeMap<usize, Wiring> {
    let (mut depths, mut places) = (vec![0; tree.items.len()], vec![0; tree.items.len()]);
    for (group, item) in tree.items.iter().enumerate().rev() {
        for (place, &child) in item.children.iter().enumerate() {
            (depths[child], places[child]) = (depths[group] + 1, place);
        }
    }
    let parent = |item: usize| tree.items[item].parent.expect("the ends meet at the root");
    let mut wirings = BTreeMap::<usize, Wiring>::new();
    for (reader, item) in tree.items.iter().enumerate() {
        for value in reads(subject, item.role) {
            let Some(source) = tree.source(subject, value) else { continue };
            let (mut from, mut exit, mut to, mut entry) = (source, None, reader, None);
            while parent(from) != parent(to) {
                if depths[from] >= depths[to] {
                    let wiring = wirings.entry(parent(from)).or_default();
                    let port = port(&mut wiring.exits, value);
                    wiring.add(value, (End::Child(places[from]), exit), (End::Exit(port), None));
                    (from, exit) = (parent(from), Some(port));
                } else {
                    let wiring = wirings.entry(parent(to)).or_default();
                    let port = port(&mut wiring.entries, value);
                    wiring.add(value, (End::Entry(port), None), (End::Child(places[to]), entry));
                    (to, entry) = (parent(to), Some(port));
                }
            }
            let ends = [from, to].map(|end| End::Child(places[end]));
            wirings.entry(parent(from)).or_default().add(value, (ends[0], exit), (ends[1], entry));
        }
    }
    wirings
}

/// A node also reads what its subgraphs return.
fn reads(subject: &Subject, role: Role) -> Vec<ValueId> {
    let graph = subject.graph();
    match role {
        Role::Output(value) => vec![value],
        Role::Node(node) => {
            let returned = graph[node].bodies().flat_map(|body| &graph[body].outputs);
            graph[node]
                .inputs
                .iter()
                .flatten()
                .copied()
                .chain(returned.map(|it| it.value))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn port(ports: &mut Vec<ValueId>, value: ValueId) -> usize {
    ports.iter().position(|&known| known == value).unwrap_or_else(|| {
        ports.extend((ports.len() < MOST_PORTS).then_some(value));
        ports.len() - 1
    })
}

impl Wiring {
    fn add(&mut self, value: ValueId, from: (End, Option<usize>), to: (End, Option<usize>)) {
        let bundle = self.bundles.entry((from.0, to.0)).or_default();
        bundle.values.insert(value);
        bundle.exits.extend(from.1);
        bundle.entries.extend(to.1);
    }

    /// The links among these children, and what their layout depends on.
    pub(crate) fn plan(
        &self,
        subject: &Subject,
        children: &[usize],
        cards: &[Card],
    ) -> (Vec<Link>, Problem) {
        let slot = |end| match end {
            End::Entry(port) => port,
            End::Child(place) => self.entries.len() + place,
            End::Exit(port) => self.entries.len() + children.len() + port,
        };
        let link = |(&(from, to), bundle): (&(End, End), &Bundle)| Link {
            from: slot(from),
            to: slot(to),
            // A value that passes a port has its label outside.
            label: match (from, to) {
                (End::Child(_), End::Child(_)) => label(subject, &bundle.values),
                _ => String::new(),
            },
            exits: bundle.exits.iter().copied().collect(),
            entries: bundle.entries.iter().copied().collect(),
        };
        let links: Vec<_> = self.bundles.iter().map(link).collect();
        let mut wires = BTreeMap::new();
        let edge = |(index, (link, bundle)): (usize, (&Link, _))| Edge {
            from: link.from,
            to: link.to,
            label_width: text::width(&link.label, card::SMALL_SIZE).next_multiple_of(16),
            wire: *wires.entry((link.from, bundle)).or_insert(index),
        };
        let values = self.bundles.values().map(|bundle| &bundle.values);
        let problem = Problem {
            entries: self.entries.len(),
            sizes: children
                .iter()
                .map(|&child| (cards[child].width, cards[child].height))
                .collect(),
            exits: self.exits.len(),
            edges: links.iter().zip(values).enumerate().map(edge).collect(),
        };
        (links, problem)
    }
}

fn label(subject: &Subject, values: &BTreeSet<ValueId>) -> String {
    let Some(&value) = values.first().filter(|_| values.len() == 1) else {
        return text::count(values.len(), "tensor");
    };
    card::brief_type(&subject.facts[value])
}
