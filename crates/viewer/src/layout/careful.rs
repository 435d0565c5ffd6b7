//! A layout with few crossings, by the `dagre` crate.
//!
//! That is given only small graphs without cycles or parallel edges, whatever the model is like.

use std::collections::HashSet;

use dagre::graph::{Graph, GraphOptions};
use dagre::layout::types::LabelPos;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};

use super::{Edge, LINE_GAP, Layout, POINT_SIZE, Problem, Route, SLOT_GAP};

/// Time goes with the rows that edges span, so the longest edges are left out beyond this many for
/// each slot.
const SPAN_PER_SLOT: usize = 12;
/// With fewer, a trunk makes more crossings than it saves lines.
const LEAST_JUNCTIONS: usize = 3;
const LABEL_HEIGHT: f64 = 12.0;
/// Strong enough to keep all ports of a border in one row.
const BORDER_WEIGHT: i32 = 128;

/// A node of the graph that `dagre` gets.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Slot(usize),
    Junction {
        wire: usize,
        depth: usize,
    },
    /// These two hold the ports in line.
    Top,
    Bottom,
}

impl Stop {
    fn name(self) -> String {
        match self {
            Stop::Slot(slot) => slot.to_string(),
            Stop::Junction { wire, depth } => format!("{wire}@{depth}"),
            Stop::Top => "top".to_owned(),
            Stop::Bottom => "bottom".to_owned(),
        }
    }
}

/// An edge of that graph.
#[derive(Clone, Copy)]
struct Stretch {
    from: Stop,
    to: Stop,
    label_width: u32,
    least_span: usize,
}

impl Problem {
    /// For each edge, the stretches that make it up. Long edges of one wire share a trunk, with a
    /// junction before each target. An edge that goes backwards or beyond the budget has none.
    fn stretches(&self) -> Vec<Vec<Stretch>> {
        let (depths, mut below) = (self.depths(), vec![0; self.slots()]);
        self.forward().rev().for_each(|it| below[it.from] = below[it.from].max(below[it.to] + 1));
        let depth = |slot: usize| depths[slot];
        let span = |edge: &Edge| depth(edge.to) - depth(edge.from);
        let is_long = |edge: &Edge| span(edge) > 1 && !self.is_exit(edge.to);
        let mut reached = vec![HashSet::new(); self.edges.len()];
        for edge in self.forward().filter(|edge| is_long(edge)) {
            reached[edge.wire].insert(depth(edge.to));
        }

        let mut order: Vec<_> =
            self.edges.iter().zip(0..).filter(|(it, _)| it.from < it.to).collect();
        order.sort_by_key(|(edge, _)| span(edge));
        let mut trunks = vec![Vec::<Stretch>::new(); self.edges.len()];
        let (mut all, mut budget) = (trunks.clone(), SPAN_PER_SLOT * self.slots());
        for (edge, index) in order {
            let (source, target) = (Stop::Slot(edge.from), Stop::Slot(edge.to));
            let trunk = Some(&mut trunks[edge.wire])
                .filter(|_| is_long(edge) && reached[edge.wire].len() >= LEAST_JUNCTIONS);
            let (tip, tip_depth) = match trunk.as_ref().and_then(|trunk| trunk.last()) {
                Some(&Stretch { to: tip @ Stop::Junction { depth, .. }, .. }) => (tip, depth),
                _ => (source, depth(edge.from)),
            };
            let Some(rest) = budget.checked_sub(depth(edge.to) - tip_depth) else { continue };
            budget = rest;
            let stretch = |from, to, to_depth: usize| Stretch {
                from,
                to,
                label_width: if from == source { edge.label_width } else { 0 },
                // No child may end up above an entry or below an exit.
                least_span: match (
                    from == source && edge.from < self.entries,
                    self.is_exit(edge.to),
                ) {
                    (true, _) => to_depth,
                    (_, true) => below[edge.from],
                    _ => 1,
                },
            };
            all[index] = match trunk {
                None => vec![stretch(source, target, depth(edge.to))],
                Some(trunk) => {
                    let depth = depth(edge.to) - 1;
                    let junction = Stop::Junction { wire: edge.wire, depth };
                    trunk.extend((junction != tip).then(|| stretch(tip, junction, depth)));
                    trunk.iter().copied().chain([stretch(junction, target, depth + 1)]).collect()
                }
            };
        }
        all
    }

    fn to_dagre(&self, stretches: &[Vec<Stretch>]) -> Graph<NodeLabel, EdgeLabel> {
        let options = GraphOptions { directed: true, multigraph: false, compound: false };
        let mut graph = Graph::with_options(options);
        let node = |stop: Stop| {
            let (width, height) =
                if let Stop::Slot(slot) = stop { self.size(slot) } else { POINT_SIZE };
            Some(NodeLabel { width: width.into(), height: height.into(), ..NodeLabel::default() })
        };
        for slot in (0..self.slots()).map(Stop::Slot) {
            graph.set_node(slot.name(), node(slot));
        }
        let mut join = |from: Stop, to: Stop, label: EdgeLabel| {
            for stop in [from, to] {
                graph.set_node(stop.name(), node(stop));
            }
            let label = EdgeLabel { labelpos: LabelPos::Center, height: LABEL_HEIGHT, ..label };
            graph.set_edge(from.name(), to.name(), Some(label), None);
        };
        for stretch in stretches.iter().flatten() {
            let (width, minlen) = (stretch.label_width.into(), stretch.least_span as i32);
            join(stretch.from, stretch.to, EdgeLabel { width, minlen, ..EdgeLabel::default() });
        }
        let tie = || EdgeLabel { weight: BORDER_WEIGHT, ..EdgeLabel::default() };
        (0..self.entries).for_each(|slot| join(Stop::Top, Stop::Slot(slot), tie()));
        (self.slots() - self.exits..self.slots())
            .for_each(|slot| join(Stop::Slot(slot), Stop::Bottom, tie()));
        graph
    }

    pub(crate) fn careful_layout(&self) -> Layout {
        if self.slots() == 0 {
            return Layout::default();
        }
        let stretches = self.stretches();
        let mut graph = self.to_dagre(&stretches);
        let options = LayoutOptions {
            nodesep: SLOT_GAP.into(),
            edgesep: LINE_GAP.into(),
            ..LayoutOptions::default()
        };
        dagre::layout(&mut graph, Some(options));
        let place = |stop: Stop| {
            let node = graph.node(&stop.name());
            let (x, rank) = node.and_then(|node| node.x.zip(node.rank)).unwrap_or_default();
            (x.round() as i32, rank as usize)
        };
        let route = |stretches: &Vec<Stretch>| {
            let (mut xs, mut label) = (Vec::new(), None);
            for stretch in stretches {
                let found = graph.edge(&stretch.from.name(), &stretch.to.name(), None)?;
                let between = found.points.get(1..found.points.len().checked_sub(1)?)?;
                label.get_or_insert(
                    between.iter().position(|it| Some(it.y) == found.y).unwrap_or(0),
                );
                xs.extend(between.iter().map(|point| point.x.round() as i32));
                xs.push(place(stretch.to).0);
            }
            xs.pop();
            Some(Route { xs, label: label? })
        };
        let (xs, rows) = (0..self.slots()).map(Stop::Slot).map(place).unzip();
        Layout { xs, rows, routes: stretches.iter().map(route).collect() }
    }
}
