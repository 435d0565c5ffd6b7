//! RNN, GRU and LSTM.

use onnxsmith_ops::operators::{Activation, Cell, Direction};

use super::super::script::Kind;
use super::prelude::*;

/// Whether it has the usual activations, and its time axis first.
pub(in crate::torch) fn is_plain(operator: &op::Recurrent) -> bool {
    let usual = operator.cell.default_activations().iter().cycle().map(|&it| Activation::Plain(it));
    !operator.batch_first
        && !operator.rounds_state
        && usual.zip(&operator.activations).all(|(usual, own)| usual == *own)
}

/// A loop in Python, for what `torch.nn`'s layers cannot take.
pub(super) fn layer(operator: &op::Recurrent, job: &Job) -> Terms {
    job.require(is_plain(operator), "with such activations or axes")?;
    let cell = match operator.cell {
        Cell::Simple => "rnn",
        Cell::Gru { linear_before_reset: true } => "gru",
        Cell::Gru { linear_before_reset: false } => "gru_reset_first",
        Cell::Lstm { coupled_gates: false } => "lstm",
        Cell::Lstm { coupled_gates: true } => "lstm_coupled",
    };
    let operands = ["bias", "lengths", "h", "c", "peepholes"]
        .into_iter()
        .zip(3..)
        .map(|(name, operand)| job.named(name, operand));
    let rest = operands.collect::<Result<String>>()?
        + &unless("False", "reverse", flag(operator.direction == Direction::Reverse))
        + &operator.clip.map_or(String::new(), |clip| format!(", clip={}", real(clip)));
    job.give_all(
        3,
        format!(
            "_recurrent(\"{cell}\", {}, {}, {}{rest})",
            job.tensor(0)?,
            job.tensor(1)?,
            job.tensor(2)?
        ),
    )
}

pub(in crate::torch) fn through_layer(operator: &op::Recurrent, layer: &str, job: &Job) -> Terms {
    let is_lstm = matches!(operator.cell, Cell::Lstm { .. });
    let [h, c] =
        [5, 6].map(|operand| job.inputs.get(operand).map(|_| job.tensor(operand)).transpose());
    let start = match (h?, c?) {
        (None, None) => String::new(),
        (Some(h), _) if !is_lstm => format!(", {h}"),
        (Some(h), Some(c)) => format!(", ({h}, {c})"),
        (Some(h), None) => format!(", ({h}, torch.zeros_like({h}))"),
        (None, Some(c)) => format!(", (torch.zeros_like({c}), {c})"),
    };
    let results =
        job.script.set_all(Kind::Pure, "x", 2, format!("{layer}({}{start})", job.tensor(0)?));
    let passes = operator.direction.passes().len();
    let all = job.give(format!("{}.unflatten(2, ({passes}, -1)).transpose(1, 2)", results[0]))?;
    let states = if is_lstm {
        job.give_all(2, results[1].clone())?
    } else {
        vec![Term::Code(results[1].clone())]
    };
    Ok([all, states].concat())
}
