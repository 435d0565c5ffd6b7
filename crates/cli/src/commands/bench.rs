//! `bench`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Args;
use onnxsmith::{Session, SessionOptions};
use onnxsmith_ambient::progress;
use onnxsmith_graph::quote_name;
use serde_json::{Value, json};

use super::Outcome;
use super::run::{Execution, Prepared, milliseconds_since, precision, prepare};
use crate::console::Console;
use crate::files::spare_the_model;
use crate::profile::Profile;
use crate::render;

#[derive(Args)]
pub(crate) struct Bench {
    #[command(flatten)]
    execution: Execution,
    /// The number of timed runs
    #[arg(long, value_name = "N", default_value = "20")]
    runs: NonZeroUsize,
    /// Also show the time, the GFLOP/s and the share of the processor's peak of each step
    #[arg(long)]
    profile: bool,
    /// Write the profile as a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

pub(crate) fn bench(arguments: &Bench, console: &Console) -> Outcome {
    let Prepared { model, session, inputs, load_ms } = prepare(&arguments.execution, &[], console)?;
    let source = (&model, &*arguments.execution.model);
    arguments.trace.iter().try_for_each(|it| spare_the_model(source, it))?;
    let timed_run = |done| {
        progress::advance("timing", done, arguments.runs.get());
        let start = Instant::now();
        session.run_data(&inputs).map(|_| milliseconds_since(start))
    };
    // The first run fills the caches and allocates the buffers that later ones reuse.
    let start = Instant::now();
    let first_outputs = session.run_data(&inputs)?;
    let first_ms = milliseconds_since(start);
    // Random operators draw the same numbers in the first run of each session.
    let rounded = session.uses_bfloat16().then_some(first_outputs);
    let mut times = (0..arguments.runs.get()).map(timed_run).collect::<Result<Vec<_>, _>>()?;
    times.sort_by(f64::total_cmp);
    let (runs, threads, isa) = (times.len(), session.threads(), session.instruction_set());
    let (min_ms, median_ms, max_ms) =
        (times[0], times[(runs - 1) / 2].midpoint(times[runs / 2]), times[runs - 1]);
    let mut text = format!(
        "load {load_ms:.1} ms, first run {first_ms:.2} ms\n{} on {} with {isa}: min {min_ms:.2} ms, median {median_ms:.2} ms, max {max_ms:.2} ms",
        render::count(runs, "run"),
        render::count(threads, "thread"),
    );
    let mut figures = json!({
        "load_ms": load_ms, "first_ms": first_ms, "min_ms": min_ms, "median_ms": median_ms, "max_ms": max_ms,
        "runs": runs, "threads": threads, "instruction_set": isa, "precision": precision(&session),
    });
    if arguments.profile || arguments.trace.is_some() {
        let profile = Profile::measure(&session, &inputs, runs)?;
        if let Some(path) = &arguments.trace {
            profile.write_trace(path)?;
        }
        if arguments.profile {
            profile.add_to(&mut figures);
            text = profile.text() + &text;
        }
    }
    if let Some(rounded) = rounded {
        drop(session);
        let exact = Session::new(&model, &SessionOptions::default())?.run_data(&inputs)?;
        let mut listed = Vec::new();
        for ((name, rounded), (_, exact)) in rounded.iter().zip(&exact) {
            let error = onnxsmith_verify::relative_error(exact, rounded);
            let extent = match error {
                Some(share) => format!("by {share:.1e} of its largest value"),
                None => "in its shape, or in elements that are not finite floats".to_owned(),
            };
            text += &format!("\nin bf16, {} differs from fp32 {extent}", quote_name(name));
            listed.push(json!({ "name": name, "error": error }));
        }
        figures["errors"] = Value::Array(listed);
    }
    console.result(figures, &text);
    Ok(ExitCode::SUCCESS)
}
