//! A layout in one pass from the top. It has more crossings than a careful one.

use super::{Edge, LINE_GAP, Layout, Problem, Route, SLOT_GAP};

/// A slot, or a place at which a wire passes a row.
struct Point {
    row: usize,
    /// With its gap.
    width: u32,
    /// The points of the row above that lead to it.
    sources: Vec<usize>,
}

impl Problem {
    /// Slots are in the even rows, which leaves the odd ones to labels.
    pub(super) fn quick_layout(&self) -> Layout {
        let rows: Vec<_> = self.depths().into_iter().map(|depth| 2 * depth).collect();
        let width = |slot: usize| self.size(slot).0 + SLOT_GAP;
        let mut points: Vec<_> = (0..self.slots())
            .map(|slot| Point { row: rows[slot], width: width(slot), sources: Vec::new() })
            .collect();
        let passed_rows = |edge: &Edge| rows[edge.to] - rows[edge.from] - 1;
        // The edges of one wire share their points, from the row below the source on.
        let mut wires = vec![Vec::new(); self.edges.len()];
        for edge in self.forward() {
            let wire = &mut wires[edge.wire];
            while wire.len() < passed_rows(edge) {
                let source = wire.last().copied().unwrap_or(edge.from);
                let row = points[source].row + 1;
                wire.push(points.len());
                points.push(Point { row, width: LINE_GAP, sources: vec![source] });
            }
            let label = &mut points[wire[0]];
            label.width = label.width.max(edge.label_width + LINE_GAP);
            points[edge.to].sources.push(wire[passed_rows(edge) - 1]);
        }
        let mut xs = place(&points);
        let route = |edge: &Edge| {
            (edge.from < edge.to).then(|| {
                let passed = &wires[edge.wire][..passed_rows(edge)];
                Route { xs: passed.iter().map(|&point| xs[point]).collect(), label: 0 }
            })
        };
        let routes = self.edges.iter().map(route).collect();
        xs.truncate(self.slots());
        Layout { xs, rows, routes }
    }
}

/// The middle of each point: amid its sources, as far as the others in its row allow.
fn place(points: &[Point]) -> Vec<i32> {
    let mut order: Vec<_> = (0..points.len()).collect();
    order.sort_by_key(|&point| points[point].row);
    let mut xs = vec![0; points.len()];
    for row in order.chunk_by(|&a, &b| points[a].row == points[b].row) {
        let amid = |point: usize| mean(points[point].sources.iter().map(|&source| xs[source]));
        let mut wanted: Vec<_> = row.iter().map(|&point| (amid(point), point)).collect();
        wanted.sort_unstable();
        let mut right = i32::MIN;
        for &(x, point) in &wanted {
            let reach = points[point].width.div_ceil(2) as i32;
            xs[point] = x.max(right + reach);
            right = xs[point] + reach;
        }
        // All were pushed to the right, so the row as a whole moves back.
        let push = mean(wanted.iter().map(|&(x, point)| xs[point] - x));
        row.iter().for_each(|&point| xs[point] -= push);
    }
    xs
}

/// Of nothing, it is 0.
fn mean(values: impl ExactSizeIterator<Item = i32>) -> i32 {
    let count = values.len().max(1) as i64;
    (values.map(i64::from).sum::<i64>() / count) as i32
}
