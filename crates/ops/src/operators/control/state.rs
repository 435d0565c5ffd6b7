//! What Loop and Scan share: the state that one pass hands to the next, and the outputs that
//! gather a part from each pass.

use onnxsmith_ambient::limits::TENSOR_BYTES;

use crate::Context;
use crate::operators::data;
use crate::operators::prelude::*;

/// After so many rounds, the shapes of a state that still changes are given up.
const MOST_ROUNDS: usize = 4;

/// Finds Facts of the state that hold for every pass. `pass` gives the next state, and then the
/// other outputs. Returns the same, with the Facts of the final state.
pub(super) fn settle(
    initial: &[&Fact],
    outputs: usize,
    mut pass: impl FnMut(&[Fact]) -> Result<Vec<Fact>>,
) -> Result<Vec<Fact>> {
    let mut state: Vec<Fact> = initial.iter().map(|fact| fact.alike()).collect();
    let mut round = 0;
    loop {
        let mut results = pass(&state)?;
        check_count(results.len(), initial.len(), outputs)?;
        let mut joined = Vec::new();
        for (index, (before, after)) in state.iter().zip(&results).enumerate() {
            data::check_same_type(before, after, || {
                format!("the start and the update of state {index}")
            })?;
            joined.push(before.join(&after.alike()));
        }
        let is_settled = (0..state.len()).all(|i| covers(initial[i], &state[i], &joined[i]));
        if is_settled || round > MOST_ROUNDS {
            for (result, joined) in results.iter_mut().zip(joined) {
                // A state may start as an optional, and the result has the body's type.
                let is_optional = result.present() != result;
                *result = if is_optional { joined } else { joined.present().clone() };
            }
            return Ok(results);
        }
        state = match round {
            0 => joined,
            MOST_ROUNDS => joined.iter().map(Fact::shapeless).collect(),
            _ => joined.iter().map(Fact::without_items).collect(),
        };
        round += 1;
    }
}

/// Whether `state` claims no more than `joined`. A size that it has not kept from the start is a
/// symbol of its own, which stands for any size.
fn covers(initial: &Fact, state: &Fact, joined: &Fact) -> bool {
    let (initial, state, joined) = (initial.present(), state.present(), joined.present());
    if state.container.is_some() || joined.container.is_some() {
        // Sizes without a name are free in a sequence, and all show alike.
        return state.items() == joined.items() && state.to_string() == joined.to_string();
    }
    match (&initial.shape, &state.shape, &joined.shape) {
        (_, None, _) => true,
        (Some(initial), Some(state), Some(joined)) => {
            (0..state.len()).all(|i| state[i] == joined[i] || state[i] != initial[i])
        }
        _ => false,
    }
}

pub(super) fn check_count(given: usize, states: usize, outputs: usize) -> Result<()> {
    ensure!(
        given == outputs && outputs >= states,
        Form,
        "it has {states} states and {outputs} outputs, and its subgraph gives {given} values for them"
    );
    Ok(())
}

/// The Fact of an output that stacks a part from each of `passes` passes.
pub(super) fn stacked_fact(part: &Fact, axis: i64, passes: &Dim) -> Result<Fact> {
    ensure!(part.container.is_none(), Type, "a gathered output must be a tensor, and is {part}");
    let shape = part.shape.as_ref().map(|shape| data::with_axis(shape, axis, passes.clone()));
    Ok(Fact::new(part.dtype, shape.transpose()?))
}

/// The parts that the passes so far gave for each gathered output.
pub(super) struct Gathered {
    parts: Vec<Vec<Tensor>>,
    bytes: usize,
}

impl Gathered {
    pub(super) fn new(outputs: usize) -> Gathered {
        Gathered { parts: vec![Vec::new(); outputs], bytes: 0 }
    }

    pub(super) fn push(&mut self, results: &[Datum], context: &Context) -> Result<()> {
        for (parts, result) in self.parts.iter_mut().zip(results) {
            let part = data::tensor(result)?;
            self.bytes += part.dtype().byte_len(part.len()).unwrap_or(part.len());
            parts.push(part.clone());
        }
        let limit = context.most_tensor_bytes;
        ensure!(self.bytes <= limit, Unsupported, "its outputs pass {}", TENSOR_BYTES.at(limit));
        Ok(())
    }

    /// The outputs, if there was a pass. `layout` gives each one's axis, and whether it is reversed.
    pub(super) fn stack(
        self,
        layout: impl Fn(usize) -> (i64, bool),
        context: &Context,
    ) -> Result<Vec<Datum>> {
        let stack = |(index, mut parts): (usize, Vec<Tensor>)| {
            let (axis, is_reversed) = layout(index);
            if is_reversed {
                parts.reverse();
            }
            Ok(data::stack(&parts, axis, context)?.into())
        };
        self.parts.into_iter().enumerate().map(stack).collect()
    }
}

/// An output that no pass gave a part for. A size that is not known is taken as 0.
pub(super) fn stacked_nothing(part: &Fact, axis: i64) -> Result<Datum> {
    let sizes: Vec<_> = part.shape.iter().flatten().map(|dim| dim.size().unwrap_or(0)).collect();
    let shape = data::with_axis(&sizes, if part.shape.is_some() { axis } else { 0 }, 0)?;
    let fact = Fact::new(part.dtype, shape.into_iter().map(Dim::from).collect::<Vec<_>>());
    let empty = crate::evaluate::empty_tensor(&fact).map(Datum::from);
    empty.ok_or_else(|| fault!(Unsupported, "it makes no pass, and an output's type is not known"))
}
