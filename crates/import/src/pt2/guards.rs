//! The conditions on sizes under which export traced the model.
//!
//! PyTorch checks them on every call, and an ONNX model cannot. Most hold for any sizes, so each is
//! tried on sizes near the traced ones, and those that can fail are reported.

use std::collections::BTreeMap;

use onnxsmith_rewrite::Diagnostic;

use super::expression::evaluate;
use super::schema::{Argument, Float, Program, Size};

const MOST_SHOWN: usize = 6;
const MOST_TRIED: usize = 512;
/// Guards fail below this where tracing took a size derived from it not to be 1, which is harmless.
const SMALLEST_TRIED: i64 = 8;
/// On a GPU, PyTorch asks whether a batch is within this as it picks the kernel of a batch norm.
const MOST_FOR_CUDNN: f64 = 65535.0;

pub(super) fn limits(program: &Program) -> Option<Diagnostic> {
    let graph = &program.graph_module.graph;
    // Each dynamic size, with the first axis that has it and its traced value.
    let mut dynamic = BTreeMap::new();
    for name in graph.inputs.iter().filter_map(Argument::name) {
        for (axis, size) in
            graph.tensor_values.get(name).iter().flat_map(|meta| &meta.sizes).enumerate()
        {
            if let (Size::Symbolic { expr_str, .. }, None, Some(traced)) =
                (size, size.fixed(), size.traced())
            {
                dynamic.entry(&**expr_str).or_insert((format!("{name}.shape[{axis}]"), traced));
            }
        }
    }
    let mut conditions: Vec<_> = dynamic
        .iter()
        .filter_map(|(expression, (axis, _))| range(program, expression, axis))
        .collect();
    let holds = |guard: &str, changed: &str, to: i64| {
        let size = |name: &str, axis: usize| match graph.tensor_values.get(name)?.sizes.get(axis)? {
            Size::Symbolic { expr_str, .. } if expr_str == changed => Some(to),
            other => other.traced(),
        };
        evaluate(guard, &size).is_some_and(|truth| truth != 0.0)
    };
    let can_fail = |guard: &&String| {
        dynamic.iter().any(|(changed, &(_, traced))| {
            let near = (-16..=16)
                .map(|step| traced.saturating_add(step))
                .chain([traced / 2, traced.saturating_mul(5)]);
            near.filter(|&size| size >= SMALLEST_TRIED.min(traced))
                .any(|size| !holds(guard, changed, size))
        })
    };
    conditions.extend(
        program.guards_code.iter().take(MOST_TRIED).filter(can_fail).map(|guard| readable(guard)),
    );
    conditions.dedup();
    let more = conditions.len().checked_sub(MOST_SHOWN).filter(|&more| more > 0);
    let message = "PyTorch exported the model only for some sizes; at others, the ONNX model may compute something else";
    let warning = Diagnostic::warning("limited-sizes", message.to_owned());
    let notes = conditions.iter().take(MOST_SHOWN).map(|it| format!("it needs {it}"));
    (!conditions.is_empty()).then(|| {
        notes.chain(more.map(|more| format!("and {more} more"))).fold(warning, Diagnostic::note)
    })
}

/// Export gives every dynamic size the minimum 2, and means nothing by it.
fn range(program: &Program, expression: &str, axis: &str) -> Option<String> {
    // Before schema 8 a symbol is its bare name.
    let symbol = expression.trim_start_matches("Symbol('").split('\'').next()?;
    let range = program.range_constraints.get(symbol)?;
    let low =
        range.min_val.as_ref().map(Float::get).filter(|&it| it > 2.0).map(|it| format!("{it} <= "));
    let mut nodes = program.graph_module.graph.nodes.iter();
    let high = range
        .max_val
        .as_ref()
        .map(Float::get)
        .filter(|&it| it < f64::from(i32::MAX))
        .filter(|&it| it != MOST_FOR_CUDNN || !nodes.any(|it| it.target.contains("batch_norm")))
        .map(|it| format!(" <= {it}"));
    (low.is_some() || high.is_some())
        .then(|| format!("{}{axis}{}", low.unwrap_or_default(), high.unwrap_or_default()))
}

/// `x.shape[0]` for `L['x'].size()[0]`.
fn readable(guard: &str) -> String {
    let mut parts = guard.split("L['");
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |text, part| text + &part.replacen("']", "", 1)).replace(".size()", ".shape")
}
