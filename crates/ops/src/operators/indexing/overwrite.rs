//! A scatter to constant places, as a Gather from the data and the updates side by side.

use crate::operators::prelude::*;
use crate::operators::{Concat, Gather, compose};

/// The data's shape and the indices, where both are known.
pub(super) fn known_places(
    b: &Builder,
    inputs: &Operands<ValueId>,
) -> Result<(Vec<usize>, Tensor)> {
    let shape = b.fact(inputs[0]).fixed_shape().filter(|shape| !shape.contains(&0));
    let indices = b.fact(inputs[1]).tensor().filter(|indices| !indices.is_empty());
    shape
        .zip(indices.cloned())
        .ok_or_else(|| fault!(Undecided, "it needs constant indices and a fixed shape"))
}

/// `starts` has the offset in the data of each update, which is `block` elements long.
pub(super) fn as_gather(
    b: &mut Builder,
    inputs: &Operands<ValueId>,
    shape: &[usize],
    (starts, block): (Vec<usize>, usize),
) -> Result<Vec<ValueId>> {
    /// Each has an entry in a new constant.
    const MOST_PLACES: usize = 1 << 24;
    let rows: Vec<_> = starts.into_iter().map(|start| start / block).collect();
    let along_axis =
        (0..shape.len()).find_map(|axis| Some((axis, slices(shape, axis, &rows, block)?)));
    let (view, axis, places) = match along_axis {
        Some((axis, places)) => (shape.to_vec(), axis, places),
        None => (vec![shape.iter().product::<usize>() / block, block], 0, rows),
    };
    let len = view[axis];
    ensure!(len <= MOST_PLACES, Unsupported, "its indices would be too many");
    let mut sources: Vec<_> = (0..len as i64).collect();
    for (update, &place) in places.iter().enumerate() {
        sources[place] = (len + update) as i64;
    }
    let mut sizes: Vec<_> = view.iter().map(|&size| size as i64).collect();
    let data = compose::reshape_to(b, inputs[0], &sizes)?;
    sizes[axis] = places.len() as i64;
    let updates = compose::reshape_to(b, inputs[2], &sizes)?;
    let both = b.add(Concat { axis: axis as i64 }, [data, updates])?;
    let sources = b.ints(&sources);
    let chosen = b.add(Gather { axis: axis as i64 }, [both, sources])?;
    let sizes: Vec<_> = shape.iter().map(|&size| size as i64).collect();
    Ok(vec![compose::reshape_to(b, chosen, &sizes)?])
}

/// The positions on an axis, if the updates are whole slices at them, as in `x[..., 0:2] = y`.
fn slices(shape: &[usize], axis: usize, rows: &[usize], block: usize) -> Option<Vec<usize>> {
    let (outer, len, inner) = walk::around(shape, axis);
    let inner = Some(inner / block).filter(|_| inner.is_multiple_of(block))?;
    let count =
        Some(rows.len() / (outer * inner)).filter(|count| count * outer * inner == rows.len())?;
    let places: Vec<_> = (0..count).map(|slice| rows[slice * inner] / inner % len).collect();
    let expected =
        |at: usize| (at / inner / count * len + places[at / inner % count]) * inner + at % inner;
    rows.iter().enumerate().all(|(at, &row)| row == expected(at)).then_some(places)
}
