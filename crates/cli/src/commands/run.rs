//! `run` and `bench`.

use std::process::ExitCode;
use std::time::Instant;

use onnxsmith::{Error, Model, Session, SessionOptions, Tensor};
use onnxsmith_graph::quote_name;
use serde_json::json;

use super::Outcome;
use crate::arguments::{Bench, Execution, Run};
use crate::console::Console;
use crate::render;
use crate::tensors::{self, Named};

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// The session, its inputs, and the milliseconds that reading and planning the model took.
fn prepare(arguments: &Execution, console: &Console) -> Result<(Session, Named, f64), Error> {
    let start = Instant::now();
    let model = Model::read(&arguments.model)?;
    let mut options = SessionOptions::default();
    options.threads = arguments.threads.map_or(0, usize::from);
    let session = Session::new(&model, &options)?;
    let load_ms = milliseconds_since(start);
    Ok((session, tensors::read_inputs(&arguments.inputs, &model, console)?, load_ms))
}

pub(crate) fn run(arguments: &Run, console: &Console) -> Outcome {
    let (session, inputs, _) = prepare(&arguments.execution, console)?;
    let outputs = session.run(&inputs)?;
    if let Some(path) = &arguments.output {
        tensors::write_outputs(path, &outputs)?;
    }
    let listed: Vec<_> = outputs.iter().map(|(name, tensor)| json!({ "name": name, "dtype": tensor.dtype().name(), "shape": tensor.shape() })).collect();
    let lines: Vec<_> = outputs.iter().map(|(name, tensor)| describe(name, tensor)).collect();
    console.result(json!({ "outputs": listed }), &lines.join("\n"));
    Ok(ExitCode::SUCCESS)
}

/// A small tensor in full, or else its type and range.
fn describe(name: &str, tensor: &Tensor) -> String {
    const MOST_SHOWN: usize = 16;
    let name = quote_name(name);
    if tensor.len() <= MOST_SHOWN {
        return format!("{name}: {tensor:?}");
    }
    let mut text = format!("{name}: {}{:?}", tensor.dtype(), tensor.shape());
    let values = tensor.to_vec::<f32>().unwrap_or_default();
    if let Some((min, max)) =
        values.iter().copied().reduce(f32::min).zip(values.iter().copied().reduce(f32::max))
    {
        text += &format!(" from {min:?} to {max:?}");
    }
    match values.iter().filter(|value| value.is_nan()).count() {
        0 => text,
        nans => format!("{text}, with {}", render::count(nans, "NaN")),
    }
}

pub(crate) fn bench(arguments: &Bench, console: &Console) -> Outcome {
    let (session, inputs, load_ms) = prepare(&arguments.execution, console)?;
    let timed_run = |_| {
        let start = Instant::now();
        session.run(&inputs).map(|_| milliseconds_since(start))
    };
    // The first run fills the caches and allocates the buffers that later ones reuse.
    let first_ms = timed_run(0)?;
    let mut times = (0..arguments.runs.get()).map(timed_run).collect::<Result<Vec<_>, _>>()?;
    times.sort_by(f64::total_cmp);
    let (runs, threads, isa) = (times.len(), session.threads(), session.instruction_set());
    let (min_ms, median_ms, max_ms) =
        (times[0], times[(runs - 1) / 2].midpoint(times[runs / 2]), times[runs - 1]);
    let text = format!(
        "load {load_ms:.1} ms, first run {first_ms:.2} ms\n{} on {} with {isa}: min {min_ms:.2} ms, median {median_ms:.2} ms, max {max_ms:.2} ms",
        render::count(runs, "run"),
        render::count(threads, "thread"),
    );
    let figures = json!({
        "load_ms": load_ms, "first_ms": first_ms, "min_ms": min_ms, "median_ms": median_ms, "max_ms": max_ms,
        "runs": runs, "threads": threads, "instruction_set": isa,
    });
    console.result(figures, &text);
    Ok(ExitCode::SUCCESS)
}
