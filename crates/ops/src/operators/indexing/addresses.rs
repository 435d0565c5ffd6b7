//! Indices into several axes, turned into indices into one.

use crate::operators::prelude::*;
use crate::operators::{Binary, Flatten, Gather, compose};

/// The data as a matrix whose rows are addressed, and the row for each index.
pub(super) struct Addresses {
    pub(super) matrix: ValueId,
    pub(super) rows: ValueId,
}

impl Addresses {
    /// For indices whose last axis holds the coordinates, after those of some shared batch axes.
    pub(super) fn of_blocks(
        b: &mut Builder,
        data: ValueId,
        indices: ValueId,
        batch_axes: usize,
    ) -> Result<Addresses> {
        let Some((Some(depth @ 1..), lists)) = b
            .fact(indices)
            .dims()?
            .split_last()
            .map(|(depth, lists)| (depth.number(), lists.len()))
        else {
            return Err(fault!(Undecided, "it needs the length of an index"));
        };
        let mut coordinates = Vec::new();
        for axis in 0..batch_axes {
            coordinates.push(own_positions(b, indices, axis, lists)?);
        }
        for place in 0..depth {
            let place = compose::int(b, place);
            coordinates.push(b.add(Gather { axis: lists as i64 }, [indices, place])?);
        }
        Addresses::new(b, data, &coordinates, batch_axes..coordinates.len())
    }

    /// For indices that each replace one coordinate of their own position.
    pub(super) fn of_elements(
        b: &mut Builder,
        data: ValueId,
        indices: ValueId,
        axis: i64,
    ) -> Result<Addresses> {
        let (rank, indexed) = (b.fact(indices).rank()?, b.fact(data).axis(axis)?);
        let coordinate = |axis| {
            if axis == indexed { Ok(indices) } else { own_positions(b, indices, axis, rank) }
        };
        let coordinates = (0..rank).map(coordinate).collect::<Result<Vec<_>>>()?;
        Addresses::new(b, data, &coordinates, indexed..indexed + 1)
    }

    /// The coordinates on the `signed` axes may count from the end.
    fn new(
        b: &mut Builder,
        data: ValueId,
        coordinates: &[ValueId],
        signed: Positions<usize>,
    ) -> Result<Addresses> {
        let mut rows = None;
        for (axis, &coordinate) in coordinates.iter().enumerate() {
            let size = compose::size(b, data, axis as i64)?;
            let coordinate = if signed.contains(&axis) {
                compose::from_front(b, coordinate, size)?
            } else {
                coordinate
            };
            rows = Some(match rows {
                None => coordinate,
                Some(outer) => {
                    let start = b.add(Binary::MUL, [outer, size])?;
                    b.add(Binary::ADD, [start, coordinate])?
                }
            });
        }
        let rows = rows.ok_or_else(|| fault!(Operands, "a scalar has no axis to index"))?;
        Ok(Addresses { matrix: b.add(Flatten { axis: coordinates.len() as i64 }, [data])?, rows })
    }

    /// The addressed rows, in the given shape.
    pub(super) fn gather(&self, b: &mut Builder, shape: ValueId) -> Result<Vec<ValueId>> {
        let found = b.add(Gather { axis: 0 }, [self.matrix, self.rows])?;
        Ok(vec![compose::reshape(b, found, shape)?])
    }
}

/// The positions along an axis of `x`, on that axis of a tensor of the given rank.
fn own_positions(b: &mut Builder, x: ValueId, axis: usize, rank: usize) -> Result<ValueId> {
    let positions = compose::positions(b, x, axis as i64)?;
    b.append_axes(positions, rank - 1 - axis)
}
