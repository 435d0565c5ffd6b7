use onnxsmith_ops::operators::{
    Binary, Cast, Dropout, Identity, Pad, Slice, Transpose, Unary, Where,
};

use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "idle-node",
    manual: "\
A node that gives its input back goes: Identity, Dropout outside training, a Cast to the same type, a
Reshape, Expand, Slice, Tile, Pad or Transpose that changes nothing, a Where with one choice, two Not
or two Neg, and `x * 1`, `x / 1`, `x - 0` and `x ** 1` where the constant stretches nothing. `x + 0`
goes only where `x` cannot be -0.",
    fuses: false,
    find,
};

/// They keep the order of the elements, so with the shape they keep everything.
const KEEP_ORDER: &[&str] = &["Expand", "Flatten", "Reshape", "Squeeze", "Tile", "Unsqueeze"];
/// With one operand and one output they have nothing to do.
const OF_LISTS: &[&str] = &["Concat", "Max", "Mean", "Min", "Sum"];

fn find(spot: &Spot) -> Option<Step> {
    let x = spot.call.value(0)?;
    if spot.call.get::<Identity>().is_some() {
        return spot.forward(x).or_else(|| hand_over(spot, x));
    }
    spot.forward(if is_idle(spot, x) { x } else { chosen(spot, x)? })
}

/// For an Identity that only gives an output its name.
fn hand_over(spot: &Spot, x: ValueId) -> Option<Step> {
    // The stream of a random operator, also of one in a subgraph, depends on its output's name.
    let call = Call::read(spot.producer(x)?).ok();
    let may_be_renamed =
        call.is_some_and(|call| call.operator.may_fold() || call.operator.is_on_data());
    (may_be_renamed && !spot.graph.is_output(x)).then_some(Step::HandOver)
}

fn keeps_shape(spot: &Spot, x: ValueId) -> bool {
    spot.dims(x).is_some_and(|dims| Some(dims) == spot.result().shape.as_deref())
}

fn is_idle(spot: &Spot, x: ValueId) -> bool {
    let call = spot.call;
    let all = |index, test: fn(i64) -> bool| {
        spot.operand(call, index)
            .is_none_or(|list| list.ints().is_ok_and(|list| list.into_iter().all(test)))
    };
    if let Some(cast) = call.get::<Cast>() {
        // Saturation would change the infinities of an 8-bit float.
        spot.facts[x].dtype == Some(cast.to) && !(cast.to.is_float() && cast.to.bits() < Some(16))
    } else if let Some(transpose) = call.get::<Transpose>() {
        let order = spot.dims(x).and_then(|dims| transpose.order_for(dims.len()).ok());
        order.is_some_and(|order| order.is_sorted())
    } else if call.get::<Slice>().is_some() {
        keeps_shape(spot, x) && all(4, |step| step > 0)
    } else if call.get::<Pad>().is_some() {
        all(1, |amount| amount == 0)
    } else if call.get::<Dropout>().is_some() {
        all(2, |trains| trains == 0)
    } else {
        spot.node.is_any(KEEP_ORDER) && keeps_shape(spot, x)
            || spot.node.is_any(OF_LISTS) && spot.node.inputs.len() == 1
            || spot.node.is("Split") && spot.node.outputs.len() == 1
    }
}

/// The operand, or the earlier value, that the result equals.
fn chosen(spot: &Spot, first: ValueId) -> Option<ValueId> {
    if let Some(&unary) = spot.call.get::<Unary>() {
        let (_, inner) = spot.made_by::<Unary>(first).filter(|(inner, _)| *inner == unary)?;
        return match unary {
            Unary::Not | Unary::Neg => inner.value(0),
            Unary::Relu | Unary::Abs | Unary::Floor | Unary::Ceil | Unary::Round => Some(first),
            _ => None,
        };
    }
    let second = spot.call.value(1)?;
    if spot.call.get::<Where>().is_some() {
        let third = spot.call.value(2)?;
        let holds = second == third || spot.uniform_number(first)? != 0.0;
        return Some(if holds { second } else { third }).filter(|&x| keeps_shape(spot, x));
    }
    let &binary = spot.call.get::<Binary>()?;
    let commutes = [Binary::ADD, Binary::MUL, Binary::AND, Binary::OR].contains(&binary);
    let orders = [(first, second), (second, first)].into_iter().take(1 + usize::from(commutes));
    let is_kept = |&(x, other): &(ValueId, ValueId)| {
        let is_scalar = spot.dims(other).is_some_and(<[_]>::is_empty);
        (is_scalar || keeps_shape(spot, x))
            && spot.uniform_number(other).is_some_and(|number| is_neutral(spot, binary, x, number))
    };
    orders.into_iter().find(is_kept).map(|(x, _)| x)
}

fn is_neutral(spot: &Spot, binary: Binary, x: ValueId, number: f64) -> bool {
    let loses_no_sign =
        || spot.facts[x].dtype.is_some_and(DType::is_integer) || spot.is_never_negative_zero(x);
    match binary {
        Binary::MUL | Binary::DIV | Binary::POW | Binary::AND => number == 1.0,
        Binary::OR => number == 0.0,
        Binary::ADD => number == 0.0 && (number.is_sign_negative() || loses_no_sign()),
        Binary::SUB => number == 0.0 && (number.is_sign_positive() || loses_no_sign()),
        _ => false,
    }
}
