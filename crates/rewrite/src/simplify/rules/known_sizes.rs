use onnxsmith_ops::operators::{Concat, Gather, Shape, Unsqueeze};

use crate::simplify::rules::prelude::*;
use crate::simplify::seen::symbolic_sizes;

pub(super) static RULE: Simplification = Simplification {
    name: "known-sizes",
    manual: "\
Shape arithmetic whose result is known symbolically is taken from an earlier value that has the same
sizes, or is put together from the shapes of earlier tensors if that takes fewer nodes.",
    fuses: false,
    find,
};

/// Each part of a list is looked up, so the work grows with the square of its length.
const LONGEST: usize = 16;

fn find(spot: &Spot) -> Option<Step> {
    let (rank, sizes) =
        symbolic_sizes(spot.result()).filter(|(_, sizes)| sizes.len() <= LONGEST)?;
    if let Some(earlier) = earlier(spot, rank, sizes) {
        return spot.forward(earlier);
    }
    let picked = spot.rewrite(Gain::Some, |b| Ok(vec![from_one_shape(spot, b, rank, sizes)?]));
    picked.or_else(|| {
        spot.rewrite(Gain::Some, |b| Ok(vec![joined(spot, b, sizes)?])).filter(|_| rank == 1)
    })
}

fn earlier(spot: &Spot, rank: usize, sizes: &[Dim]) -> Option<ValueId> {
    spot.seen.sizes(spot.graph, spot.body(), rank, sizes)
}

fn unknown() -> Fault {
    fault!(Undecided, "no earlier value has these sizes")
}

/// Sizes that are all axes of one earlier tensor.
fn from_one_shape(spot: &Spot, b: &mut Builder, rank: usize, sizes: &[Dim]) -> Result<ValueId> {
    let dynamic = sizes.iter().find(|size| size.number().is_none()).ok_or_else(unknown)?;
    let (tensor, _) = spot.seen.axis(spot.graph, spot.body(), dynamic).ok_or_else(unknown)?;
    let dims = spot.facts[tensor].dims()?;
    let whole = earlier(spot, 1, dims);
    let start = dims.windows(sizes.len()).position(|window| window == sizes);
    if let (1, None, Some(start)) = (rank, whole, start) {
        let end = Some(start + sizes.len()).filter(|&end| end < dims.len());
        return b.add(Shape { start: start as i64, end: end.map(|end| end as i64) }, [tensor]);
    }
    let axes = sizes.iter().map(|size| Some(dims.iter().position(|dim| dim == size)? as i64));
    let axes: Vec<i64> = axes.collect::<Option<_>>().ok_or_else(unknown)?;
    let axes = b.constant(Tensor::new(&[axes.len()][..rank], axes)?);
    let whole = whole.map_or_else(|| b.add(Shape::default(), [tensor]), Ok)?;
    b.add(Gather { axis: 0 }, [whole, axes])
}

/// A list of as few parts as a greedy search finds.
fn joined(spot: &Spot, b: &mut Builder, mut sizes: &[Dim]) -> Result<ValueId> {
    let mut parts = Vec::new();
    while !sizes.is_empty() {
        let numbers: Vec<i64> = sizes.iter().map_while(Dim::number).collect();
        let found =
            (1..=sizes.len()).rev().find_map(|len| Some((earlier(spot, 1, &sizes[..len])?, len)));
        let (part, len) = match (found, earlier(spot, 0, &sizes[..1])) {
            _ if !numbers.is_empty() => (b.ints(&numbers), numbers.len()),
            (Some(found), _) => found,
            (None, Some(scalar))
                if spot.seen.axis(spot.graph, spot.body(), &sizes[0]).is_none() =>
            {
                let axes = b.ints(&[0]);
                (b.add(Unsqueeze, [scalar, axes])?, 1)
            }
            _ => (from_one_shape(spot, b, 1, &sizes[..1])?, 1),
        };
        parts.push(part);
        sizes = &sizes[len..];
    }
    match parts[..] {
        [only] => Ok(only),
        _ => b.add(Concat { axis: 0 }, parts.into_iter().collect::<Operands<_>>()),
    }
}
