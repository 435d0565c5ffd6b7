//! Recurrent layers and cells.

use super::linear::linear;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("lstm.input", |c| layers(c, "LSTM", &[0, 3, 1, 2], "")),
    op!("gru.input", |c| layers(c, "GRU", &[1, 0, 2], "")),
    op!("rnn_tanh.input", |c| layers(c, "RNN", &[0], "Tanh")),
    op!("rnn_relu.input", |c| layers(c, "RNN", &[0], "Relu")),
    op!("lstm_cell", |c| {
        let state = c.tensors("hx");
        let (from_input, from_state) = projections(c, state[0]);
        lstm_step(from_input + from_state, state[state.len() - 1])
    }),
    op!("gru_cell", |c| {
        let state = c.tensor("hx");
        let (from_input, from_state) = projections(c, state);
        let (a, b) = (from_input.chunks(-1, 3), from_state.chunks(-1, 3));
        let (reset, update) = ((a[0] + b[0]).sigmoid(), (a[1] + b[1]).sigmoid());
        let candidate = (a[2] + reset * b[2]).tanh();
        candidate + (state - candidate) * update
    }),
    op!("rnn_tanh_cell", |c| simple_cell(c).tanh()),
    op!("rnn_relu_cell", |c| simple_cell(c).relu()),
];

fn projections<'g>(c: &Call<'g>, state: Term<'g>) -> (Term<'g>, Term<'g>) {
    (
        linear(c.x(), c.tensor("w_ih"), c.maybe("b_ih")),
        linear(state, c.tensor("w_hh"), c.maybe("b_hh")),
    )
}

fn simple_cell<'g>(c: &Call<'g>) -> Term<'g> {
    let (from_input, from_state) = projections(c, c.tensor("hx"));
    from_input + from_state
}

fn lstm_step<'g>(gates: Term<'g>, cell: Term<'g>) -> (Term<'g>, Term<'g>) {
    let gates = gates.chunks(-1, 4);
    let cell = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
    (gates[3].sigmoid() * cell.tanh(), cell)
}

/// `gates` says which of PyTorch's gates each of ONNX's is.
fn layers<'g>(c: &Call<'g>, op_type: &str, gates: &[i64], activation: &str) -> Vec<Term<'g>> {
    let (parameters, starts) = (c.tensors("params"), c.tensors("hx"));
    let (depth, directions) =
        (c.count("num_layers") as usize, 1 + usize::from(c.flag("bidirectional")));
    let plain = if c.flag("has_biases") { 4 } else { 2 };
    let each = parameters.len() / (depth * directions).max(1);
    let is_projected = op_type == "LSTM" && each == plain + 1 && starts.len() == 2;
    if depth == 0 || parameters.len() != each * depth * directions || each != plain && !is_projected
    {
        return vec![c.refuse("its weights do not fit its layers")];
    }
    let drops = c.flag("train") & (c.float("dropout") > 0.0);
    let arranged = |x: Term<'g>| if c.flag("batch_first") { x.swap(0, 1) } else { x };
    let (mut x, mut ends) = (arranged(c.x()), vec![Vec::new(); starts.len()]);
    for (layer, weights) in parameters.chunks(each * directions).enumerate() {
        if drops && layer > 0 {
            c.mark_training();
            x = super::random::with_dropout(x, c.float("dropout"), 3).0;
        }
        let first = (layer * directions) as i64;
        let starts: Vec<_> =
            starts.iter().map(|it| it.slice(0, first, first + directions as i64)).collect();
        let weights: Vec<_> = weights.chunks(each).collect();
        let outputs = match is_projected {
            true => projected_layer(x, &weights, &starts),
            false => layer_node(x, &weights, &starts, (op_type, gates, activation)),
        };
        x = outputs[0].swap(1, 2).merge(2, 3);
        ends.iter_mut().zip(&outputs[1..]).for_each(|(all, &end)| all.push(end));
    }
    std::iter::once(arranged(x)).chain(ends.iter().map(|all| c.sheet.concat(all, 0))).collect()
}

fn layer_node<'g>(
    x: Term<'g>,
    weights: &[&[Term<'g>]],
    starts: &[Term<'g>],
    (op_type, gates, activation): (&str, &[i64], &str),
) -> Vec<Term<'g>> {
    let (sheet, hidden) = (x.sheet, starts[0].fixed(2));
    let rows = (sheet.ints(gates).append_axes(1) * hidden + sheet.int(hidden).count_up()).flat();
    let both = |at: usize| {
        sheet.stack(&weights.iter().map(|own| own[at].gather(0, rows)).collect::<Vec<_>>(), 0)
    };
    let bias = (weights[0].len() == 4).then(|| sheet.concat(&[both(2), both(3)], 1));
    let activations =
        onnxsmith_graph::AttributeValue::Strings(vec![activation.into(); weights.len()]);
    (x.node(op_type).inputs(&[both(0), both(1)]).input(bias).input(None).inputs(starts))
        .set("hidden_size", hidden)
        .set_if(weights.len() == 2, "direction", "bidirectional")
        .set_if(op_type == "GRU", "linear_before_reset", true)
        .set_if(!activation.is_empty(), "activations", activations)
        .many(1 + starts.len())
}

/// ONNX's LSTM has no projection, so this is a loop. It gives what that operator gives.
fn projected_layer<'g>(x: Term<'g>, weights: &[&[Term<'g>]], starts: &[Term<'g>]) -> Vec<Term<'g>> {
    let sheet = x.sheet;
    let run = |(direction, own): (usize, &&[Term<'g>])| {
        let in_order = |it: Term<'g>| if direction == 1 { it.flip(0) } else { it };
        let from_input = in_order(linear(x, own[0], (own.len() == 5).then(|| own[2] + own[3])));
        let state = [starts[0], starts[1]].map(|start| start.at(0, direction as i64));
        let passes = (Some(x.size(0).scalar()), sheet.int(1).truth());
        let outputs = sheet.repeat(passes, &state, |step, state| {
            let (hidden, cell) =
                lstm_step(from_input.gather(0, step) + linear(state[0], own[1], None), state[1]);
            let hidden = linear(hidden, own[own.len() - 1], None);
            vec![passes.1, hidden, cell, hidden]
        });
        [in_order(outputs[2]), outputs[0], outputs[1]]
    };
    let runs: Vec<_> = weights.iter().enumerate().map(run).collect();
    (0..3)
        .map(|at| {
            sheet.stack(&runs.iter().map(|run| run[at]).collect::<Vec<_>>(), i64::from(at == 0))
        })
        .collect()
}
