use std::collections::{BTreeSet, HashSet};

use onnxsmith_ops::operators::{Concat, Pad, Reduce, Transpose};

use crate::elementwise::is_elementwise;
use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "transposes",
    manual: "\
Two transposes in a row become one, or none. A Transpose moves down through element-wise operators,
Concat, Pad and reductions if it then meets another, as it does between the layers of a model from
TensorFlow.",
    fuses: false,
    find,
};

const MOST_NODES_AHEAD: usize = 48;

fn transpose(order: &[usize]) -> Transpose {
    Transpose { order: Some(order.iter().map(|&axis| axis as i64).collect()) }
}

fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
    inverse
}

/// What a value is the transpose of, and by which order.
fn untransposed(spot: &Spot, value: ValueId) -> Option<(ValueId, Vec<usize>)> {
    let x = spot.producer(value).filter(|node| node.is("Transpose"))?.input(0)?;
    let (transpose, _) = spot.made_by::<Transpose>(value)?;
    let rank = transpose.order.as_ref().map(Vec::len).or(spot.dims(x).map(<[_]>::len))?;
    Some((x, transpose.order_for(rank).ok()?))
}

fn find(spot: &Spot) -> Option<Step> {
    let Some(second) = spot.call.get::<Transpose>() else { return sink(spot) };
    let (x, first) = untransposed(spot, spot.call.value(0)?)?;
    let order: Vec<_> =
        second.order_for(first.len()).ok()?.into_iter().map(|axis| first[axis]).collect();
    match order.is_sorted() {
        true => spot.forward(x),
        false => spot.rewrite(Gain::NoLoss, |b| b.add_all(transpose(&order), [x])),
    }
}

/// How many operands of a node have the layout of its result, if a Transpose can move through it.
fn laid_out_operands(spot: &Spot, call: &Call, rank: usize) -> Option<usize> {
    if is_elementwise(call) || call.get::<Concat>().is_some() {
        return Some(call.operands.0.len());
    }
    (call.get::<Pad>().is_some() || call.get::<Reduce>().is_some_and(|reduce| reduce.keep_axes))
        .then_some(())?;
    let list = spot.operand(call, 1)?.ints().ok()?;
    // Runtimes reduce fastest along the last axis, and recognise a normalisation only there.
    let is_along_last = matches!(list[..], [axis] if axis == -1 || axis + 1 == rank as i64);
    (call.operands.get(3).is_none() && !list.is_empty() && !is_along_last).then_some(1)
}

fn sink(spot: &Spot) -> Option<Step> {
    let (_, order) =
        spot.node.inputs.iter().flatten().take(3).find_map(|&input| untransposed(spot, input))?;
    let count = laid_out_operands(spot, spot.call, order.len())?;
    let sources: Vec<_> = (0..count).filter_map(|index| spot.call.value(index)).collect();
    (spot.result().rank() == Ok(order.len())
        && sources.iter().all(|&source| is_ready(spot, source, &order)))
    .then_some(())?;
    let starts = sources.into_iter().filter(|&source| untransposed(spot, source).is_some());
    let gain = Outlook::of(spot, starts.collect(), &order).gain()?;
    spot.rewrite(gain, |b| {
        let mut operands = b.operands(spot.call);
        for operand in operands.0[..count].iter_mut().flatten() {
            *operand = before(spot, b, *operand, &order)?;
        }
        let y = match spot.call.get::<Concat>() {
            Some(concat) => {
                b.add(Concat { axis: order[spot.result().axis(concat.axis)?] as i64 }, operands)?
            }
            None => {
                if let Some(list) = turned_list(spot, &order)? {
                    operands.0[1] = Some(b.ints(&list));
                }
                b.search(&*spot.call.operator, &operands)?.0[0]
            }
        };
        b.add_all(transpose(&order), [y])
    })
}

/// The amounts of a Pad or the axes of a reduction, for the layout before the Transpose.
fn turned_list(spot: &Spot, order: &[usize]) -> Result<Option<Vec<i64>>> {
    let Some(list) = spot.operand(spot.call, 1).filter(|_| !is_elementwise(spot.call)) else {
        return Ok(None);
    };
    let (list, back) = (list.ints()?, inverse(order));
    if spot.call.get::<Pad>().is_some() {
        return Ok(Some(
            list.chunks(order.len()).flat_map(|side| back.iter().map(|&axis| side[axis])).collect(),
        ));
    }
    list.into_iter()
        .map(|axis| Ok(order[spot.result().axis(axis)?] as i64))
        .collect::<Result<_>>()
        .map(Some)
}

/// Whether an operand can be had in the layout before the Transpose without a new node.
fn is_ready(spot: &Spot, operand: ValueId, order: &[usize]) -> bool {
    const MOST_COPIED: usize = 1024;
    let fact = &spot.facts[operand];
    let is_cheap = |tensor: &Tensor| {
        tensor.len() <= MOST_COPIED || spot.graph.sole_consumer(operand).is_some()
    };
    fact.rank().is_ok_and(|rank| rank <= order.len())
        && (fact.fixed_len() == Some(1) || fact.tensor().is_some_and(is_cheap))
        || untransposed(spot, operand).is_some_and(|(_, own)| own == order)
}

fn before(spot: &Spot, b: &mut Builder, operand: ValueId, order: &[usize]) -> Result<ValueId> {
    match b.fact(operand).tensor().cloned() {
        _ if b.fact(operand).fixed_len() == Some(1) => Ok(operand),
        Some(tensor) => {
            let shape = [&vec![1; order.len() - tensor.rank()], tensor.shape()].concat();
            Ok(b.constant(transpose(&inverse(order)).apply(&tensor.reshape(&shape)?)?))
        }
        None => Ok(untransposed(spot, operand).expect("the operand is ready").0),
    }
}

/// Where the transposed values go, as far as a Transpose could follow them.
#[derive(Default)]
struct Outlook {
    meets_transpose: bool,
    /// The values that some other node needs in the transposed layout.
    exits: HashSet<ValueId>,
    starts: usize,
    is_cut_short: bool,
}

impl Outlook {
    fn of(spot: &Spot, starts: BTreeSet<ValueId>, order: &[usize]) -> Outlook {
        let (graph, mut outlook) =
            (spot.graph, Outlook { starts: starts.len(), ..Outlook::default() });
        let (mut inside, mut passed): (Vec<_>, HashSet<NodeId>) =
            (starts.into_iter().collect(), HashSet::new());
        let mut next = 0;
        while let Some(&value) = inside.get(next) {
            next += 1;
            if inside.len() > MOST_NODES_AHEAD || graph[value].uses.len() > MOST_NODES_AHEAD {
                return Outlook { is_cut_short: true, ..outlook };
            }
            for node in graph.consumers(value).filter(|&node| graph.body_of(node) == spot.body()) {
                let Ok(call) = Call::read(&graph[node]) else { continue };
                let is_at_hand =
                    |operand: ValueId| inside.contains(&operand) || is_ready(spot, operand, order);
                let count = laid_out_operands(spot, &call, order.len());
                if call.get::<Transpose>().is_some() {
                    outlook.meets_transpose = true;
                    passed.insert(node);
                } else if count.is_some_and(|count| {
                    (0..count).filter_map(|index| call.value(index)).all(is_at_hand)
                }) && passed.insert(node)
                {
                    inside.extend(graph[node].output(0));
                }
            }
        }
        let is_needed = |&value: &ValueId| {
            graph.is_output(value) || graph.consumers(value).any(|node| !passed.contains(&node))
        };
        outlook.exits = inside.into_iter().filter(is_needed).collect();
        outlook
    }

    /// What a move must gain at once, if it is worth making.
    fn gain(&self) -> Option<Gain> {
        match self.meets_transpose {
            true if !self.is_cut_short && self.exits.len() <= self.starts => Some(Gain::Later),
            true => Some(Gain::NoLoss),
            // Two transposes that become one are a gain wherever they go.
            false => (self.starts > 1).then_some(Gain::Some),
        }
    }
}
