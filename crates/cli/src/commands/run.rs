//! `run`, and what `bench` shares with it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Args, ValueEnum};
use onnxsmith::{Error, InputShape, Model, Session, SessionOptions, Traced};
use onnxsmith_ambient::progress;
use onnxsmith_graph::quote_name;
use serde_json::{Value, json};

use super::Outcome;
use crate::arguments::Inputs;
use crate::console::Console;
use crate::describe::{self, Spread};
use crate::files::spare_the_model;
use crate::render;
use crate::tensors::{self, Named};

#[derive(Args)]
pub(super) struct Execution {
    /// An .onnx file, or one as text: .onnxtxt, .json or .txtpb
    pub(super) model: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// The shape of an input that is generated, as in image=1x3x224x224 (repeatable)
    #[arg(long = "input-shape", value_name = "NAME=SHAPE", conflicts_with_all = ["inputs", "input"])]
    input_shapes: Vec<InputShape>,
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// What linear layers and convolutions multiply in
    #[arg(long, default_value = "fp32")]
    precision: ProductPrecision,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ProductPrecision {
    /// The model's own types
    #[value(alias = "float32")]
    Fp32,
    /// Faster and less exact, where the processor has it
    #[value(alias = "bfloat16")]
    Bf16,
}

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    execution: Execution,
    /// An .npz or .safetensors file, or an existing folder for output_N.pb files
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Return this inner tensor too (repeatable)
    #[arg(long, value_name = "NAME")]
    keep: Vec<String>,
    /// Show the shapes and the range of values that each node gives, and mark the first NaN
    #[arg(short, long, conflicts_with = "precision")]
    verbose: bool,
}

pub(super) fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

pub(super) fn precision(session: &Session) -> &'static str {
    if session.uses_bfloat16() { "bf16" } else { "fp32" }
}

pub(super) struct Prepared {
    pub(super) model: Model,
    pub(super) session: Session,
    pub(super) inputs: Named,
    /// What reading and planning the model took.
    pub(super) load_ms: f64,
}

pub(super) fn prepare(
    arguments: &Execution,
    keep: &[String],
    console: &Console,
) -> Result<Prepared, Error> {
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
    let Prepared { model, session, inputs, .. } =
        prepare(&arguments.execution, &arguments.keep, console)?;
    let source = (&model, &*arguments.execution.model);
    arguments.output.iter().try_for_each(|it| spare_the_model(source, it))?;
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
