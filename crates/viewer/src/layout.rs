//! Puts the slots of one group into rows, with the `dagre` crate.
//!
//! That is given only small graphs without cycles or parallel edges, whatever the model is like.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use dagre::graph::{Graph, GraphOptions};
use dagre::layout::types::LabelPos;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};
use serde::Serialize;

/// Time goes with the rows that edges span, so the longest edges are left out beyond this many for
/// each slot.
const MOST_SPAN_PER_SLOT: usize = 12;
const PORT_SIZE: (u32, u32) = (2, 2);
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
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((problem, layout)) = distinct.get(next.fetch_add(1, Ordering::Relaxed)) {
            layout.get_or_init(|| problem.solve());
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

    /// The forward edges that fit the budget, each with the least number of rows that it spans.
    fn affordable_edges(&self) -> Vec<(Edge, usize)> {
        let mut edges: Vec<_> = self.edges.iter().copied().filter(|it| it.from < it.to).collect();
        let (above, below) = self.depths(&edges);
        let last = above.iter().copied().max().unwrap_or(0);
        let row = |slot| if self.is_exit(slot) { last } else { above[slot] };
        let span = |edge: &Edge| row(edge.to) - row(edge.from);
        edges.sort_by_key(span);
        let mut spent = 0;
        edges.retain(|edge| {
            spent += span(edge);
            spent <= MOST_SPAN_PER_SLOT * self.slots()
        });
        // No child may end up above an entry or below an exit.
        let least_span = |edge: &Edge| match edge {
            _ if edge.from < self.entries => above[edge.to],
            _ if self.is_exit(edge.to) => below[edge.from],
            _ => 1,
        };
        edges.iter().map(|edge| (*edge, least_span(edge))).collect()
    }

    fn to_dagre(&self) -> Graph<NodeLabel, EdgeLabel> {
        let options = GraphOptions { directed: true, multigraph: false, compound: false };
        let mut graph = Graph::with_options(options);
        let node = |(width, height): (u32, u32)| {
            Some(NodeLabel { width: width.into(), height: height.into(), ..NodeLabel::default() })
        };
        for slot in 0..self.slots() {
            let size = slot.checked_sub(self.entries).and_then(|child| self.sizes.get(child));
            graph.set_node(slot.to_string(), node(size.copied().unwrap_or(PORT_SIZE)));
        }
        let plain = EdgeLabel { labelpos: LabelPos::Center, ..EdgeLabel::default() };
        for (edge, least_span) in self.affordable_edges() {
            let (width, minlen) = (edge.label_width.into(), least_span as i32);
            let label = EdgeLabel { width, height: LABEL_HEIGHT, minlen, ..plain.clone() };
            graph.set_edge(edge.from.to_string(), edge.to.to_string(), Some(label), None);
        }
        let mut tie = |from: String, to: String, border: &str| {
            graph.set_node(border.to_owned(), node(PORT_SIZE));
            graph.set_edge(
                from,
                to,
                Some(EdgeLabel { weight: BORDER_WEIGHT, ..plain.clone() }),
                None,
            );
        };
        (0..self.entries).for_each(|slot| tie("top".into(), slot.to_string(), "top"));
        (self.slots() - self.exits..self.slots())
            .for_each(|slot| tie(slot.to_string(), "bottom".into(), "bottom"));
        graph
    }

    pub(crate) fn solve(&self) -> Layout {
        if self.slots() == 0 {
            return Layout::default();
        }
        let mut graph = self.to_dagre();
        let options = LayoutOptions { nodesep: 22.0, edgesep: 12.0, ..LayoutOptions::default() };
        dagre::layout(&mut graph, Some(options));
        let nodes = (0..self.slots()).filter_map(|slot| graph.node(&slot.to_string()));
        let (xs, rows) = nodes
            .map(|node| (node.x.unwrap_or(0.0).round() as i32, node.rank.unwrap_or(0) as usize))
            .unzip();
        let route = |edge: &Edge| {
            let found = graph.edge(&edge.from.to_string(), &edge.to.to_string(), None)?;
            let between = found.points.get(1..found.points.len().checked_sub(1)?)?;
            let label = between.iter().position(|point| Some(point.y) == found.y).unwrap_or(0);
            Some(Route { xs: between.iter().map(|point| point.x.round() as i32).collect(), label })
        };
        Layout { xs, rows, routes: self.edges.iter().map(route).collect() }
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
            for to in entries..last {
                let edge = Edge { from, to, label_width: 16 * random.u32(..6) };
                edges.extend((random.f32() < density).then_some(edge));
            }
        }
        Problem { entries, sizes, exits, edges }
    }

    #[test]
    fn boxes_keep_apart_and_routes_pass_every_row() {
        for seed in 0..200 {
            let problem = random_problem(seed);
            let Layout { xs, rows, routes } = problem.solve();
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
        let edges = pairs.map(|(from, to)| Edge { from, to, label_width: 32 }).collect();
        let problem = Problem { entries: 0, sizes: vec![(80, 28); 64], exits: 0, edges };
        for (edge, route) in problem.edges.iter().zip(problem.solve().routes) {
            match edge.to as isize - edge.from as isize {
                1 => assert!(route.is_some()),
                ..1 | 8.. => assert!(route.is_none()),
                _ => {}
            }
        }
    }
}
