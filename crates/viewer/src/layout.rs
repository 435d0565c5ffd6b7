//! Puts the slots of one group into rows, with the `dagre` crate.
//!
//! That is given only small graphs without cycles or parallel edges, whatever the model is like.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use dagre::graph::{Graph, GraphOptions};
use dagre::layout::types::LabelPos;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};
use serde::Serialize;

/// Time goes with the rows that edges span, so the longest edges are left out beyond this many for
/// each slot. A large model in which nothing repeats gets less, as it would pass `TOTAL_SPAN`.
pub(crate) const SPAN_PER_SLOT: usize = 12;
const LEAST_SPAN_PER_SLOT: usize = 2;
const TOTAL_SPAN: usize = 100_000;
/// With fewer, a trunk makes more crossings than it saves lines.
const LEAST_JUNCTIONS: usize = 3;
const POINT_SIZE: (u32, u32) = (2, 2);
const LABEL_HEIGHT: f64 = 12.0;
/// Strong enough to keep all ports of a border in one row.
const BORDER_WEIGHT: i32 = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Problem {
    pub(crate) entries: usize,
    pub(crate) sizes: Vec<(u32, u32)>,
    pub(crate) exits: usize,
    /// Sorted, and no two between the same slots.
    pub(crate) edges: Vec<Edge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Edge {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) label_width: u32,
    /// The same for edges that carry the same values from one slot.
    pub(crate) wire: usize,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Layout {
    /// The middle of each slot.
    pub(crate) xs: Vec<i32>,
    pub(crate) rows: Vec<usize>,
    /// One for each edge. `None` if it goes backwards or was left out, and so is drawn directly.
    pub(crate) routes: Vec<Option<Route>>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Route {
    /// Where it passes each row between its ends.
    pub(crate) xs: Vec<i32>,
    /// At which of those its label is.
    pub(crate) label: usize,
}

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

/// The distinct layouts, and which of them each problem has. Layers repeat, so most are shared.
pub(crate) fn solve_all(problems: &[Problem]) -> (Vec<Layout>, Vec<usize>) {
    let (mut distinct, mut known) = (Vec::new(), HashMap::new());
    let place = |problem| {
        *known.entry(problem).or_insert_with(|| {
            distinct.push((problem, OnceLock::new()));
            distinct.len() - 1
        })
    };
    let places = problems.iter().map(place).collect();
    let slots: usize = distinct.iter().map(|(problem, _)| problem.slots()).sum();
    let span_per_slot = (TOTAL_SPAN / slots.max(1)).clamp(LEAST_SPAN_PER_SLOT, SPAN_PER_SLOT);
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((problem, layout)) = distinct.get(next.fetch_add(1, Ordering::Relaxed)) {
            layout.get_or_init(|| problem.solve(span_per_slot));
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        // A thread that cannot be had leaves more work to this one.
        for _ in 1..cores.min(distinct.len()) {
            drop(std::thread::Builder::new().spawn_scoped(scope, work));
        }
        work();
    });
    (distinct.into_iter().filter_map(|(_, layout)| layout.into_inner()).collect(), places)
}

impl Problem {
    fn slots(&self) -> usize {
        self.entries + self.sizes.len() + self.exits
    }

    fn is_exit(&self, slot: usize) -> bool {
        slot >= self.entries + self.sizes.len()
    }

    /// For each slot, the longest way to it along these edges, and the longest from it.
    fn depths(&self, edges: &[Edge]) -> (Vec<usize>, Vec<usize>) {
        let (mut above, mut below) = (vec![0; self.slots()], vec![0; self.slots()]);
        edges.iter().for_each(|it| above[it.to] = above[it.to].max(above[it.from] + 1));
        edges.iter().rev().for_each(|it| below[it.from] = below[it.from].max(below[it.to] + 1));
        (above, below)
    }

    /// For each edge, the stretches that make it up. Long edges of one wire share a trunk, with a
    /// junction before each target. An edge that goes backwards or beyond the budget has none.
    fn stretches(&self, span_per_slot: usize) -> Vec<Vec<Stretch>> {
        let forward: Vec<_> = self.edges.iter().copied().filter(|it| it.from < it.to).collect();
        let (above, below) = self.depths(&forward);
        let last = above.iter().copied().max().unwrap_or(0);
        let depth = |slot| if self.is_exit(slot) { last } else { above[slot] };
        let span = |edge: &Edge| depth(edge.to) - depth(edge.from);
        let is_long = |edge: &Edge| span(edge) > 1 && !self.is_exit(edge.to);
        let mut reached = vec![HashSet::new(); self.edges.len()];
        for edge in forward.iter().filter(|edge| is_long(edge)) {
            reached[edge.wire].insert(depth(edge.to));
        }

        let mut order: Vec<_> =
            self.edges.iter().zip(0..).filter(|(it, _)| it.from < it.to).collect();
        order.sort_by_key(|(edge, _)| span(edge));
        let mut trunks = vec![Vec::<Stretch>::new(); self.edges.len()];
        let (mut all, mut budget) = (trunks.clone(), span_per_slot * self.slots());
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
            let child =
                if let Stop::Slot(slot) = stop { slot.checked_sub(self.entries) } else { None };
            let (width, height) = *child.and_then(|it| self.sizes.get(it)).unwrap_or(&POINT_SIZE);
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

    pub(crate) fn solve(&self, span_per_slot: usize) -> Layout {
        if self.slots() == 0 {
            return Layout::default();
        }
        let stretches = self.stretches(span_per_slot);
        let mut graph = self.to_dagre(&stretches);
        let options = LayoutOptions { nodesep: 22.0, edgesep: 12.0, ..LayoutOptions::default() };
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

#[cfg(test)]
mod tests {
    use super::*;

    /// With cycles, loops on one slot, unconnected slots, and from no edges to all.
    fn random_problem(seed: u64) -> Problem {
        let mut random = fastrand::Rng::with_seed(seed);
        let (entries, children, exits) =
            (random.usize(..5), random.usize(1..24), random.usize(..5));
        let sizes = (0..children).map(|_| (16 * random.u32(4..12), 28)).collect();
        let (density, mut edges) = (random.f32().powi(3), Vec::new());
        for from in 0..entries + children {
            let last = entries + children + if from < entries { 0 } else { exits };
            let first = edges.len();
            for to in entries..last {
                let wire = if random.bool() { first } else { edges.len() };
                let edge = Edge { from, to, label_width: 16 * random.u32(..6), wire };
                edges.extend((random.f32() < density).then_some(edge));
            }
        }
        Problem { entries, sizes, exits, edges }
    }

    #[test]
    fn boxes_keep_apart_and_routes_pass_every_row() {
        for seed in 0..200 {
            let problem = random_problem(seed);
            let Layout { xs, rows, routes } = problem.solve(SPAN_PER_SLOT);
            let boxes: Vec<_> = (problem.entries..).zip(&problem.sizes).collect();
            for (index, &(a, size_a)) in boxes.iter().enumerate() {
                for &(b, size_b) in boxes[..index].iter().filter(|it| rows[it.0] == rows[a]) {
                    assert!(2 * xs[a].abs_diff(xs[b]) > size_a.0 + size_b.0, "seed {seed}");
                }
            }
            for (edge, route) in problem.edges.iter().zip(routes) {
                let Some(route) = route else { continue };
                assert_eq!(rows[edge.from] + route.xs.len() + 1, rows[edge.to], "seed {seed}");
                assert!(route.label < route.xs.len(), "seed {seed}");
            }
        }
    }

    #[test]
    fn of_a_complete_graph_only_the_short_edges_are_routed() {
        let pairs = (0..64).flat_map(|from| (0..64).map(move |to| (from, to)));
        let edges = pairs
            .zip(0..)
            .map(|((from, to), wire)| Edge { from, to, label_width: 32, wire })
            .collect();
        let problem = Problem { entries: 0, sizes: vec![(80, 28); 64], exits: 0, edges };
        for (edge, route) in problem.edges.iter().zip(problem.solve(SPAN_PER_SLOT).routes) {
            match edge.to as isize - edge.from as isize {
                1 => assert!(route.is_some()),
                ..1 | 8.. => assert!(route.is_none()),
                _ => {}
            }
        }
    }
}
