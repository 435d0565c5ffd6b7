//! A scatter into a grid of places: a choice between the updates and the data.

use onnxsmith_graph::ValueId;
use onnxsmith_ops::operators::{
    Binary, Gather, ScatterElements, ScatterND, Transpose, Update, Variadic,
};
use onnxsmith_ops::{Call, Dim, Result, ensure, fault};
use onnxsmith_tensor::Tensor;

use super::Padded;
use super::masks::Along;

/// Where the updates go along one axis of the data.
struct Placement {
    /// The axis of the updates that runs along it.
    axis: Option<usize>,
    places: Places,
}

enum Places {
    All,
    Listed(Vec<i64>),
    /// One, which this value holds.
    Computed(ValueId),
}

const NO_GRID: &str = "the places that are written do not form a grid";

impl Padded<'_, '_> {
    pub(super) fn scatter(&mut self, call: &Call) -> Result<ValueId> {
        let [Some(data), Some(indices), Some(updates)] = [0, 1, 2].map(|at| call.value(at)) else {
            return Err(fault!(Unsupported, "an operand is missing"));
        };
        let (dims, index_dims) = (self.dims(data)?, self.dims(indices)?);
        let whole = |axis| Placement { axis: Some(axis), places: Places::All };
        let (shape, placements, update) = match call.get::<ScatterElements>() {
            Some(scatter) => {
                let axis = self.regions.fact(data).axis(scatter.axis)?;
                let is_covered = |other: usize| other == axis || index_dims[other] == dims[other];
                ensure!((0..dims.len()).all(is_covered), Unsupported, "{NO_GRID}");
                let mut placements: Vec<_> = (0..dims.len()).map(whole).collect();
                placements[axis] = self.placement(indices, index_dims, &dims[axis])?;
                (index_dims.to_vec(), placements, scatter.update)
            }
            None => {
                let (components, mut placements) = (self.components(indices)?, Vec::new());
                let grid = &index_dims[..index_dims.len() - 1];
                for (&component, dim) in components.iter().zip(dims) {
                    let shape = [grid, &[Dim::ONE]].concat();
                    placements.push(self.placement(component, &shape, dim)?);
                }
                let shape = [grid, &dims[placements.len()..]].concat();
                placements.extend((grid.len()..shape.len()).map(whole));
                (shape, placements, call.get::<ScatterND>().map_or(Update::Replace, |it| it.update))
            }
        };
        // An exporter transposes the data to scatter along its first axis, which a mask need not.
        let (data, order) = self.before_transpose(data)?;
        let mut placements: Vec<_> = order.iter().zip(placements).collect();
        placements.sort_by_key(|it| it.0);
        let placements: Vec<_> = placements.into_iter().map(|it| it.1).collect();
        let dims = self.dims(data)?;
        let (old, new) = (self.aligned(data, dims)?, self.aligned(updates, &shape)?);
        let (mask, new) = self.place(new, &shape, &placements, dims)?;
        let new = match update {
            Update::Replace => new,
            Update::Add => self.b.add(Binary::ADD, [old, new])?,
            Update::Mul => self.b.add(Binary::MUL, [old, new])?,
            Update::Max => self.b.add(Variadic::MAX, [old, new])?,
            Update::Min => self.b.add(Variadic::MIN, [old, new])?,
            Update::Mean => return Err(fault!(Unsupported, "the scatter takes means")),
        };
        let written = self.choose(mask, new, old)?;
        self.rearranged(written, &order.into_iter().map(Some).collect::<Vec<_>>())
    }

    /// What was transposed to give the value, and its axis for each of the value's.
    fn before_transpose(&self, value: ValueId) -> Result<(ValueId, Vec<usize>)> {
        let graph = self.regions.graph;
        let transposed = || {
            let call = Call::read(&graph[graph.producer(value)?]).ok()?;
            let (source, order) = (call.value(0)?, call.get::<Transpose>()?.order.as_ref()?);
            let axes = order.iter().map(|&axis| self.regions.fact(source).axis(axis).ok());
            Some((source, axes.collect::<Option<_>>()?))
        };
        Ok(transposed().unwrap_or((value, (0..self.dims(value)?.len()).collect())))
    }

    /// The values that hold the index into each axis.
    fn components(&self, indices: ValueId) -> Result<Vec<ValueId>> {
        let graph = self.regions.graph;
        let count = |value: ValueId| self.dims(value).ok()?.last()?.size();
        let parts = match graph.producer(indices).map(|node| &graph[node]) {
            Some(node) if node.is("Concat") && count(indices) != Some(1) => {
                node.inputs.iter().flatten().copied().collect()
            }
            _ => vec![indices],
        };
        let are_columns = parts.iter().all(|&part| count(part) == Some(1));
        ensure!(are_columns && count(indices) == Some(parts.len()), Unsupported, "{NO_GRID}");
        Ok(parts)
    }

    /// Where indices of a shape point to on an axis of the data.
    fn placement(&mut self, indices: ValueId, shape: &[Dim], dim: &Dim) -> Result<Placement> {
        ensure!(self.regions.is_whole(dim), Unsupported, "a sliced axis is indexed");
        let padded = self.aligned(indices, shape)?;
        let (fact, dims) = (self.b.fact(padded), self.b.fact(padded).dims()?);
        let mut long = (0..dims.len()).filter(|&axis| dims[axis] != Dim::ONE);
        let axis = long.next();
        ensure!(long.next().is_none(), Unsupported, "{NO_GRID}");
        let places = match (fact.ints(), axis) {
            (Ok(places), _) => Places::Listed(places),
            (_, None) => Places::Computed(padded),
            (_, Some(axis))
                if dims[axis] == *dim && shape[axis] == *dim && self.counts_up(indices) =>
            {
                Places::All
            }
            _ => return Err(fault!(Unsupported, "{NO_GRID}")),
        };
        Ok(Placement { axis, places })
    }

    /// Whether the value is a Range from 0 in steps of 1, in another shape.
    fn counts_up(&self, value: ValueId) -> bool {
        let graph = self.regions.graph;
        let producer = |value: ValueId| graph.producer(value).map(|node| &graph[node]);
        let mut trail = std::iter::successors(producer(value), |node| producer(node.input(0)?));
        let shapers = ["Expand", "Reshape", "Unsqueeze", "Identity"];
        trail.find(|node| !node.is_any(&shapers)).is_some_and(|node| {
            let number = |index| self.regions.fact(node.input(index)?).scalar();
            node.is("Range") && (number(0), number(2)) == (Some(0.0), Some(1.0))
        })
    }

    /// The mask of what is written, and the updates, both laid out like the data.
    fn place(
        &mut self,
        updates: ValueId,
        shape: &[Dim],
        placements: &[Placement],
        dims: &[Dim],
    ) -> Result<(ValueId, ValueId)> {
        let axes: Vec<_> = placements.iter().map(|placement| placement.axis).collect();
        let (regions, rank, mut masks) = (self.regions, dims.len(), Vec::new());
        for (axis, dim) in shape.iter().enumerate() {
            let uses = axes.iter().filter(|&&used| used == Some(axis)).count();
            let is_single = regions.padded(dim) == Dim::ONE;
            ensure!(uses == 1 || uses == 0 && is_single, Unsupported, "{NO_GRID}");
            if uses == 0 && regions.window(dim).is_some() {
                masks.push(self.mask(dim, Along { axis: 0, rank })?);
            }
        }
        let mut updates = self.rearranged(updates, &axes)?;
        for (axis, placement) in placements.iter().enumerate() {
            let along = Along { axis, rank };
            let size = || dims[axis].size().ok_or(fault!(Undecided, "axis {axis} is dynamic"));
            let listed = match &placement.places {
                Places::All => continue,
                Places::Computed(index) => {
                    masks.push(self.is_indexed(*index, size()?, along)?);
                    continue;
                }
                Places::Listed(listed) => listed,
            };
            let sources = invert(listed, size()?)?;
            let window =
                placement.axis.map(|it| &shape[it]).filter(|it| regions.window(it).is_some());
            if let Some(window) = window {
                let mask = self.mask(window, along)?;
                masks.push(self.spread(mask, axis, &sources)?);
            }
            updates = self.spread(updates, axis, &sources)?;
            let is_written = sources.iter().map(Option::is_some).collect();
            masks.push(self.b.constant(Tensor::new(&along.shape(sources.len()), is_written)?));
        }
        Ok((self.all(masks, rank)?, updates))
    }

    /// Moves the elements along an axis to their places. Any element may fill the other places.
    fn spread(&mut self, x: ValueId, axis: usize, sources: &[Option<i64>]) -> Result<ValueId> {
        let stays = (0..).zip(sources).all(|(place, &source)| source == Some(place));
        if stays || self.b.fact(x).dims()?[axis] == Dim::ONE {
            return Ok(x);
        }
        let indices = self.b.ints(&sources.iter().map(|it| it.unwrap_or(0)).collect::<Vec<_>>());
        self.b.add(Gather { axis: axis as i64 }, [x, indices])
    }
}

/// For each place of an axis, the entry of the list that names it.
fn invert(listed: &[i64], size: usize) -> Result<Vec<Option<i64>>> {
    const LONGEST: usize = 1 << 24;
    ensure!(size <= LONGEST && !listed.is_empty(), Unsupported, "an axis is too long or empty");
    let mut sources = vec![None; size];
    for (entry, &place) in (0..).zip(listed) {
        let place = usize::try_from(if place < 0 { place + size as i64 } else { place });
        let source = place.ok().and_then(|place| sources.get_mut(place));
        let is_new = source.is_some_and(|source| source.replace(entry).is_none());
        ensure!(is_new, Unsupported, "an index is repeated or out of range");
    }
    Ok(sources)
}
