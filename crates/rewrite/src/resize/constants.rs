//! Constants that were made for the old sizes, and whose elements show how they go on.

use onnxsmith_graph::{Graph, Node, Origin};
use onnxsmith_ops::operators::{Binary, Concat};
use onnxsmith_ops::{Call, Dim, Facts};
use onnxsmith_tensor::Tensor;

use super::combinations;
use super::readings::{Change, Reading, Readings, Subject};
use super::sizes::Size;

#[derive(Clone, Copy, Debug)]
pub(super) enum Pattern {
    /// The same along the axes.
    Repeated,
    /// One value up to this diagonal of the last two axes, and another beyond it.
    Triangle { diagonal: i64 },
    /// Counts up from this number along the axis, and is the same along the others.
    Count { first: i64 },
}

pub(super) fn broadcasts(node: &Node, call: &Call) -> bool {
    call.get::<Binary>().is_some() || node.is_any(&["Where", "Sum", "Max", "Min"])
}

/// The changes for the operands that must keep pace with an axis of another operand.
pub(super) fn stretched(subject: &Subject) -> Option<Vec<(usize, Change)>> {
    let Subject { node, call, .. } = subject;
    let broadcasts = broadcasts(node, call);
    let (is_recurrent, joined) = (node.is_any(&["RNN", "GRU", "LSTM"]), call.get::<Concat>());
    if !broadcasts && !is_recurrent && joined.is_none() {
        return None;
    }
    let shapes: Vec<_> = (0..call.operands.0.len()).map(|index| subject.shape(index)).collect();
    // The size that an axis, counted from the back, must have.
    let partner = |operand: usize, from_back: usize, own: &[Size]| {
        let (axis, rank) = ((own.len() - from_back) as i64, own.len() as i64);
        let is_first = matches!(node.attribute("layout"), Some(layout) if *layout == 1i64.into());
        let peers = match joined {
            Some(joined) if [axis, axis - rank].contains(&joined.axis) => return None,
            _ if is_recurrent && (!(5..7).contains(&operand) || axis != i64::from(!is_first)) => {
                return None;
            }
            _ if is_recurrent => &shapes[..1],
            _ => &shapes[..],
        };
        let size = &own[axis as usize];
        let mut others =
            peers.iter().flatten().filter_map(|peer| peer.get(peer.len().checked_sub(from_back)?));
        let is_stuck = !(size.varies() || broadcasts && size.old == Dim::ONE);
        others.find(|other| is_stuck && other.varies() && other.old == size.old).cloned()
    };
    let change = |(operand, own): (usize, &Option<Vec<Size>>)| {
        let own = own.as_ref().filter(|_| !subject.is_data(operand))?;
        let paced = |axis| Some((axis, partner(operand, own.len() - axis, own)?));
        let mut axes: Vec<_> = (0..own.len()).filter_map(paced).collect();
        axes.first()?;
        let tensor = subject.stored(operand);
        let repeats = |&(axis, _): &(usize, Size)| {
            own[axis].old == Dim::ONE || tensor.is_some_and(|it| is_repeated(it, axis))
        };
        if !axes.iter().all(repeats) {
            let (rank, diagonal) = (own.len(), diagonal(tensor?).filter(|_| broadcasts)?);
            // The mask is square, so one side shows the other.
            let (_, side) = axes.pop().filter(|&(axis, _)| axis + 2 >= rank)?;
            let rows =
                axes.pop().filter(|&(axis, _)| axis + 2 == rank).map_or(side.clone(), |it| it.1);
            let axes = vec![(rank - 2, rows), (rank - 1, side)];
            return Some((operand, Change::Regrown(Pattern::Triangle { diagonal }, axes)));
        }
        if broadcasts {
            axes.iter_mut().for_each(|(_, size)| *size = Size::number(1));
        }
        Some((operand, Change::Regrown(Pattern::Repeated, axes)))
    };
    Some(shapes.iter().enumerate().filter_map(change).collect())
}

/// The stored operands that may hold one entry for each position: each with its pattern and axis.
pub(super) fn positional(
    graph: &Graph,
    facts: &Facts,
    node: &Node,
) -> Vec<(usize, Pattern, usize)> {
    const ARITHMETIC: &[&str] =
        &["Add", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sub"];
    let is_lookup = node.is_any(&["Gather", "GatherElements"]);
    let operands = match () {
        () if is_lookup => 1..2,
        () if node.is_any(ARITHMETIC) || node.is("And") => 0..2,
        () if node.is_any(&["Cast", "Unsqueeze"]) => 0..1,
        () => 0..0,
    };
    let pattern = |operand: usize| {
        let value = node.input(operand)?;
        let is_stored = graph[value].origin == Origin::Initializer
            || graph.producer(value).is_some_and(|id| graph[id].is("Constant"));
        let tensor = facts[value].tensor().filter(|it| is_stored && !it.dtype().is_float())?;
        let axis = tensor.shape().iter().rposition(|&len| len > 1)?;
        let elements = tensor.to_vec::<i64>().ok()?;
        let first = *elements.first().filter(|&&first| first >= 0)?;
        let rises_by = |step: i64| {
            let fits = |(&element, at): (&i64, i64)| element.wrapping_sub(at * step) == first;
            elements.chunks(tensor.shape()[axis]).all(|row| row.iter().zip(0..).all(fits))
        };
        match tensor.dtype().is_integer() && rises_by(1) {
            true => Some((operand, Pattern::Count { first }, axis)),
            false => ((is_lookup || node.is("And")) && rises_by(0)).then_some((
                operand,
                Pattern::Repeated,
                axis,
            )),
        }
    };
    operands.filter_map(pattern).collect()
}

/// The readings of [`positional`] operands.
pub(super) fn positions(subject: &Subject) -> Option<Readings> {
    let Subject { graph, node, sizes, .. } = subject;
    let ways = |(operand, pattern, axis): (usize, Pattern, usize)| {
        let own = subject.shape(operand).unwrap_or_default();
        let mut found = own.get(axis).map(|size| sizes.that_were(&size.old)).unwrap_or_default();
        found.retain(|size| !size.has_batch() || sizes.factors(size).len() == 1);
        // Other axes are left to broadcasting.
        let regrown = |size: Size| {
            let others =
                (0..axis).filter(|&at| own[at].old != Dim::ONE).map(|at| (at, Size::number(1)));
            Some((
                operand,
                Change::Regrown(pattern, std::iter::once((axis, size)).chain(others).collect()),
            ))
        };
        std::iter::once(None).chain(found.into_iter().map(regrown)).collect::<Vec<_>>()
    };
    let choices: Vec<_> = positional(graph, sizes.old, node).into_iter().map(ways).collect();
    let most = choices.iter().map(Vec::len).max().filter(|&most| most > 1)?;
    let reading = |changes: Vec<Option<_>>| Reading {
        changes: changes.into_iter().flatten().collect(),
        ..Reading::default()
    };
    // Positions plus an offset are flat indices, and their lookup follows the change either way.
    let is_open = most > 2 || !node.is("Add");
    Some(Readings { all: combinations(&choices).into_iter().map(reading).collect(), is_open })
}

/// Whether indices list every position of some axes in order, so that a lookup only reshapes.
pub(super) fn enumerates(indices: &Tensor, axes: &[Size]) -> bool {
    let lens: Option<Vec<_>> = axes.iter().map(|size| size.old.number()).collect();
    let (Some(lens), Ok(indices)) = (lens.filter(|it| !it.is_empty()), indices.to_vec::<i64>())
    else {
        return false;
    };
    let place = |index: &[i64]| {
        let step = |place: i64, (at, &len): (&i64, &i64)| {
            (0..len).contains(at).then(|| place.checked_mul(len)?.checked_add(*at))?
        };
        index.iter().zip(&lens).try_fold(0, step)
    };
    let count = indices.len() / lens.len();
    count > 1
        && Dim::product(axes.iter().map(|size| &size.old)) == count.into()
        && indices.chunks(lens.len()).zip(0..).all(|(index, at)| place(index) == Some(at))
}

fn is_repeated(tensor: &Tensor, axis: usize) -> bool {
    let step: usize = tensor.shape()[axis + 1..].iter().product();
    let block = (step * tensor.shape()[axis]).max(1);
    let bytes = tensor.bytes().zip(tensor.dtype().bits().filter(|bits| bits % 8 == 0));
    bytes.is_some_and(|(bytes, bits)| {
        let (step, block) = (step * bits / 8, block * bits / 8);
        bytes.chunks(block).all(|block| block[step..] == block[..block.len() - step])
    })
}

/// The last diagonal of the lower part, if every matrix is the same causal mask.
fn diagonal(tensor: &Tensor) -> Option<i64> {
    let &[.., rows @ (3..), columns] = tensor.shape() else { return None };
    let elements = tensor.to_vec::<f64>().ok().filter(|it| rows == columns && !it.is_empty())?;
    let (lower, upper) = (elements[columns], elements[1]);
    [0, -1].into_iter().find(|&diagonal| {
        elements.iter().enumerate().all(|(at, &element)| {
            let (row, column) = ((at / columns % rows) as i64, (at % columns) as i64);
            element == if column <= row + diagonal { lower } else { upper }
        })
    })
}
