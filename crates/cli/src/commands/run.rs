//! `run` and `bench`.

use std::process::ExitCode;
use std::time::Instant;

use onnxsmith::{Error, Model, Session, SessionOptions, Traced};
use onnxsmith_ambient::progress;
use onnxsmith_graph::quote_name;
use serde_json::{Value, json};

use super::Outcome;
use crate::arguments::{Bench, Execution, ProductPrecision, Run};
use crate::console::Console;
use crate::describe::{self, Spread};
use crate::files::spare_the_model;
use crate::profile::Profile;
use crate::render;
use crate::tensors::{self, Named};

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn precision(session: &Session) -> &'static str {
    if session.uses_bfloat16() { "bf16" } else { "fp32" }
}

struct Prepared {
    model: Model,
    session: Session,
    inputs: Named,
    /// What reading and planning the model took.
    load_ms: f64,
}

fn prepare(arguments: &Execution, keep: &[String], console: &Console) -> Result<Prepared, Error> {
    progress::begin("loading");
    let start = Instant::now();
    let model = Model::read(&arguments.model)?;
    let mut options = SessionOptions::default();
    options.threads = arguments.threads.map_or(0, usize::from);
    options.keep = keep.to_vec();
    options.bfloat16 = arguments.precision == ProductPrecision::Bf16;
    let session = Session::new(&model, &options)?;
    let load_ms = milliseconds_since(start);
    if options.bfloat16 && !session.uses_bfloat16() {
        console.remark(&render::warning(
            "bf16 needs AVX-512 with its BF16 instructions, so the model runs in fp32",
        ));
    }
    if arguments.inputs.are_given() {
        let inputs = tensors::read_inputs(&arguments.inputs, &model.inputs(), console)?;
        return Ok(Prepared { model, session, inputs, load_ms });
    }
    let inputs = session.generate_inputs(&arguments.input_shapes)?;
    if !inputs.is_empty() {
        let listed = inputs
            .iter()
            .map(|(name, datum)| format!("{}: {}", quote_name(name), describe::type_text(datum)));
        let listed = listed.collect::<Vec<_>>().join(", ");
        console.remark(&render::warning(&format!(
            "no --inputs, so random ones are generated: {listed}"
        )));
    }
    Ok(Prepared { model, session, inputs, load_ms })
}

pub(crate) fn run(arguments: &Run, console: &Console) -> Outcome {
    arguments.output.iter().try_for_each(|it| spare_the_model(&arguments.execution.model, it))?;
    let Prepared { model, session, inputs, .. } =
        prepare(&arguments.execution, &arguments.keep, console)?;
    progress::begin("running");
    let mut trace = Trace::default();
    let outputs = match arguments.verbose {
        true => session.trace(&inputs, &mut |node| trace.show(&node, console))?,
        false => session.run_data(&inputs)?,
    };
    if let Some(path) = &arguments.output {
        tensors::write_outputs(path, &outputs, &model)?;
    }
    let listed: Vec<_> =
        outputs.iter().map(|(name, datum)| describe::outline(name, datum)).collect();
    let mut body = json!({ "outputs": listed, "precision": precision(&session) });
    if arguments.verbose {
        body["nodes"] = Value::Array(trace.nodes);
        body["first_nan"] = json!(trace.first_nan);
    }
    if let Some(name) = &trace.first_nan {
        console.remark(&render::warning(&format!("the first NaN is in {}", quote_name(name))));
    }
    let line =
        |(name, datum): &(String, _)| format!("{}: {}", quote_name(name), describe::text(datum));
    console.result(body, &outputs.iter().map(line).collect::<Vec<_>>().join("\n"));
    Ok(ExitCode::SUCCESS)
}

/// What `--verbose` has seen so far.
#[derive(Default)]
struct Trace {
    nodes: Vec<Value>,
    /// The first tensor that a node gave with a NaN in it.
    first_nan: Option<String>,
}

impl Trace {
    /// Prints at once, so that the nodes before a failure are seen.
    fn show(&mut self, node: &Traced, console: &Console) {
        let (mut texts, mut objects, mut mark) = (Vec::new(), Vec::new(), "");
        for &(name, datum) in &node.outputs {
            let (spread, mut object) = (Spread::of(datum), describe::outline(name, datum));
            if spread.nans > 0 && self.first_nan.is_none() {
                (self.first_nan, mark) = (Some(name.to_owned()), "  <- the first NaN");
            }
            texts.push(format!(
                "{}: {}{}",
                quote_name(name),
                describe::type_text(datum),
                spread.text()
            ));
            spread.add_to(&mut object);
            objects.push(object);
        }
        if console.is_json() {
            let Traced { name, op_type, depth, inputs, .. } = node;
            self.nodes.push(json!({ "name": name, "op_type": op_type, "depth": depth, "inputs": inputs, "outputs": objects }));
            return;
        }
        let inputs: Vec<_> = node.inputs.iter().map(|name| quote_name(name).to_string()).collect();
        let (indent, call) =
            ("  ".repeat(node.depth), format!("{} ({})", node.op_type, inputs.join(", ")));
        console.remark(&render::plain(&format!("{indent}{call} -> {}{mark}", texts.join("; "))));
    }
}

pub(crate) fn bench(arguments: &Bench, console: &Console) -> Outcome {
    arguments.trace.iter().try_for_each(|it| spare_the_model(&arguments.execution.model, it))?;
    let Prepared { model, session, inputs, load_ms } = prepare(&arguments.execution, &[], console)?;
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
