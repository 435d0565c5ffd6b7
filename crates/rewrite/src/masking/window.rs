//! The part of an axis that a tensor really has.

use onnxsmith_graph::{Graph, ValueId};
use onnxsmith_ops::{Dim, Facts};

use super::Coordinate;

#[derive(Clone, Debug)]
pub(super) struct Window {
    /// Stands for the window in shapes.
    pub(super) length: Dim,
    /// That of the whole axis.
    pub(super) size: usize,
    pub(super) extent: Extent,
}

#[derive(Clone, Debug)]
pub(super) enum Extent {
    /// What a Slice with a positive step takes.
    Range { start: Bound, end: Bound, step: usize },
    /// From the front, as many as two windows broadcast to.
    Broadcast(Dim, Dim),
    /// Several axes, flattened into one.
    Flattened(Vec<Dim>),
}

#[derive(Clone, Debug)]
pub(super) enum Bound {
    Fixed(i64),
    /// An element of a list, and where it comes from.
    Computed(ValueId, usize, Coordinate),
}

impl Bound {
    pub(super) fn of(graph: &Graph, facts: &Facts, list: ValueId, element: usize) -> Bound {
        let coordinate = Coordinate::trace(graph, facts, list, element);
        match coordinate.constant(facts) {
            Some(number) => Bound::Fixed(number as i64),
            None => Bound::Computed(list, element, coordinate),
        }
    }

    fn equals(&self, other: &Bound, graph: &Graph, facts: &Facts) -> bool {
        match (self, other) {
            (Bound::Fixed(a), Bound::Fixed(b)) => a == b,
            (Bound::Computed(.., a), Bound::Computed(.., b)) => a.equals(b, graph, facts),
            _ => false,
        }
    }
}

impl Extent {
    pub(super) fn equals(&self, other: &Extent, graph: &Graph, facts: &Facts) -> bool {
        match (self, other) {
            (Extent::Range { start, end, step }, Extent::Range { start: a, end: b, step: c }) => {
                step == c && start.equals(a, graph, facts) && end.equals(b, graph, facts)
            }
            (Extent::Broadcast(a, b), Extent::Broadcast(c, d)) => (a, b) == (c, d),
            (Extent::Flattened(a), Extent::Flattened(b)) => a == b,
            _ => false,
        }
    }
}
