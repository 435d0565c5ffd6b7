//! Puts the slots of one group into rows.

mod careful;
mod quick;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Serialize;

/// A careful layout takes most of a millisecond for each slot. Only a large model in which little
/// repeats has more than this many, and the rest of its groups get quick layouts.
const MOST_CAREFUL_SLOTS: usize = 8192;
const POINT_SIZE: (u32, u32) = (2, 2);
const SLOT_GAP: u32 = 22;
const LINE_GAP: u32 = 12;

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

/// Takes each group's problem and its number of nodes. Gives the distinct layouts, and which of them
/// each group has. Layers repeat, so most are shared.
pub(crate) fn solve_all(groups: &[(Problem, usize)]) -> (Vec<Layout>, Vec<usize>) {
    let (mut distinct, mut counts, mut known) = (Vec::new(), Vec::new(), HashMap::new());
    let mut places = Vec::new();
    for (problem, nodes) in groups {
        let place = *known.entry(problem).or_insert(distinct.len());
        if place == distinct.len() {
            distinct.push((problem, OnceLock::new()));
            counts.push((problem.slots(), 0));
        }
        counts[place].1 += nodes;
        places.push(place);
    }
    let (is_careful, next) = (deserve_care(&counts), AtomicUsize::new(0));
    let work = || {
        loop {
            let place = next.fetch_add(1, Ordering::Relaxed);
            let Some((problem, layout)) = distinct.get(place) else { return };
            layout.get_or_init(|| match is_careful[place] {
                true => problem.careful_layout(),
                false => problem.quick_layout(),
            });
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

/// Takes the slots of each layout, and the nodes of all groups that have it. Those of most nodes
/// come first, since they are the outer groups and the layers that repeat.
fn deserve_care(counts: &[(usize, usize)]) -> Vec<bool> {
    let mut order: Vec<_> = (0..counts.len()).collect();
    order.sort_by_key(|&place| Reverse(counts[place].1));
    let (mut is_careful, mut slots) = (vec![false; counts.len()], 0);
    for place in order {
        slots += counts[place].0;
        is_careful[place] = slots <= MOST_CAREFUL_SLOTS;
    }
    is_careful
}

impl Problem {
    fn slots(&self) -> usize {
        self.entries + self.sizes.len() + self.exits
    }

    fn is_exit(&self, slot: usize) -> bool {
        slot >= self.entries + self.sizes.len()
    }

    fn size(&self, slot: usize) -> (u32, u32) {
        *slot.checked_sub(self.entries).and_then(|it| self.sizes.get(it)).unwrap_or(&POINT_SIZE)
    }

    /// The edges that can be routed. The others close cycles.
    fn forward(&self) -> impl DoubleEndedIterator<Item = &Edge> {
        self.edges.iter().filter(|edge| edge.from < edge.to)
    }

    /// For each slot, the longest way to it. All exits are as deep as the deepest slot.
    fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.slots()];
        self.forward().for_each(|it| depths[it.to] = depths[it.to].max(depths[it.from] + 1));
        let last = depths.iter().copied().max().unwrap_or(0);
        depths[self.slots() - self.exits..].fill(last);
        depths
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
        let solvers = [Problem::careful_layout, Problem::quick_layout];
        for (seed, solve) in (0..200).flat_map(|seed| solvers.map(|solve| (seed, solve))) {
            let problem = random_problem(seed);
            let Layout { xs, rows, routes } = solve(&problem);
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
    fn a_quick_layout_puts_a_slot_amid_its_sources() {
        let edges = [(0, 1, 0), (0, 2, 0), (1, 3, 2), (2, 3, 3)];
        let edges = edges.map(|(from, to, wire)| Edge { from, to, label_width: 0, wire }).into();
        let diamond = Problem { entries: 0, sizes: vec![(78, 28); 4], exits: 0, edges };
        let Layout { xs, rows, .. } = diamond.quick_layout();
        assert_eq!((xs, rows), (vec![0, -50, 50, 0], vec![0, 2, 2, 4]));
    }

    #[test]
    fn care_goes_to_the_layouts_of_most_nodes_and_has_a_limit() {
        let half = MOST_CAREFUL_SLOTS / 2;
        let groups = [(half, 5), (half, 9), (half, 1), (half, 7)];
        assert_eq!(deserve_care(&groups), [false, true, false, true]);
    }

    #[test]
    fn of_a_complete_graph_only_the_short_edges_are_routed() {
        let pairs = (0..64).flat_map(|from| (0..64).map(move |to| (from, to)));
        let edges = pairs
            .zip(0..)
            .map(|((from, to), wire)| Edge { from, to, label_width: 32, wire })
            .collect();
        let problem = Problem { entries: 0, sizes: vec![(80, 28); 64], exits: 0, edges };
        for (edge, route) in problem.edges.iter().zip(problem.careful_layout().routes) {
            match edge.to as isize - edge.from as isize {
                1 => assert!(route.is_some()),
                ..1 | 8.. => assert!(route.is_none()),
                _ => {}
            }
        }
    }
}
