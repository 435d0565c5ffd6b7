//! `reduce`.

mod failure;
mod interrupt;
mod keeper;
mod program;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use onnxsmith::{Error, Model};
use onnxsmith_ambient::progress;
use regex::Regex;
use serde::Serialize;

use super::Outcome;
use crate::console::Console;
use crate::files::{file_error, spare_the_model};
use crate::render::{self, count, plain};
use failure::Failure;
use interrupt::Interrupts;
use keeper::Keeper;
use program::{Program, Run};

const FIRST_LIMIT: Duration = Duration::from_secs(600);
/// A later try may take ten times as long as the first, and at least this.
const SHORTEST_LIMIT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct Reduce {
    /// An .onnx file, or one as text: .onnxtxt, .json or .txtpb
    model: PathBuf,
    /// Where the smallest model goes
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// A try fails in the same way if its output has this pattern, whatever its exit code
    #[arg(long = "match", value_name = "REGEX", value_parser = failure::pattern, allow_hyphen_values = true)]
    pattern: Option<Regex>,
    /// The time limit for each try. If the whole model passes it, the hang is the failure [default: 600, then ten times the first try]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Replace the weights and names, and drop all other text, for a public bug report
    #[arg(long)]
    strip: bool,
    /// The command that fails, with {} for the model's path
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn seconds(word: &str) -> Result<Duration, &'static str> {
    let duration = word.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    duration.filter(|it| !it.is_zero()).ok_or("it takes a positive number of seconds")
}

#[derive(Serialize)]
struct Reduction {
    /// The file that holds the smallest model.
    output: Option<String>,
    interrupted: bool,
    tries: usize,
    nodes_before: usize,
    nodes_after: usize,
    operators: BTreeMap<String, usize>,
    message_before: Option<String>,
    message_after: Option<String>,
    not_stripped: Option<Vec<String>>,
}

/// Runs the command on models.
struct Trials<'a> {
    program: Program<'a>,
    interrupts: Interrupts,
    limit: Duration,
    count: usize,
    /// The halvings that are done, and all.
    steps: (usize, usize),
}

impl Trials<'_> {
    fn run(&mut self, model: &Model) -> Result<Run, Error> {
        self.count += 1;
        // A folder for each try, so that none sees what the command left beside an earlier model.
        let folder = tempfile::Builder::new().prefix("onnxsmith-").tempdir();
        let folder =
            folder.map_err(|error| file_error(format!("there is no temporary folder: {error}")))?;
        let path = folder.path().join("model.onnx");
        model.write(&path)?;
        let stage = format!("try {}, with {}", self.count, count(model.node_count(), "node"));
        progress::advance(&stage, self.steps.0, self.steps.1);
        let mut run = self.program.run(&path, self.limit, &self.interrupts)?;
        run.output = run.output.replace(&*path.to_string_lossy(), "model.onnx");
        Ok(run)
    }
}

/// Each halving of the model takes about as many tries.
fn halvings(nodes: usize) -> usize {
    nodes.next_power_of_two().ilog2() as usize
}

pub(crate) fn reduce(arguments: &Reduce, console: &Console) -> Outcome {
    let (model, program) = (Model::read(&arguments.model)?, Program::new(&arguments.command)?);
    spare_the_model((&model, &arguments.model), &arguments.output)?;
    let mut result = Keeper::new(&arguments.output)?;
    // What is not stripped yet must never lie where the stripped model is expected.
    let mut draft = arguments.strip.then(|| Keeper::new(&draft_path(arguments))).transpose()?;
    let nodes_before = model.node_count();
    let mut trials = Trials {
        program,
        interrupts: Interrupts::watch(),
        limit: arguments.timeout.unwrap_or(FIRST_LIMIT),
        count: 0,
        steps: (0, halvings(nodes_before)),
    };
    let first = trials.run(&model)?;
    let failure = Failure::of(&first, arguments.pattern.as_ref(), arguments.timeout.is_some())?;
    trials.limit = arguments.timeout.unwrap_or((10 * first.took).max(SHORTEST_LIMIT));

    let (mut smallest, mut message) = (model.clone(), failure.message(&first));
    let mut fails = |candidate: &Model, keeper: Option<&mut Keeper>| {
        let run = trials.run(candidate)?;
        let fails = failure.is_shown_by(&run);
        if fails {
            message = failure.message(&run);
        }
        let nodes = candidate.node_count();
        if let Some(keeper) = keeper.filter(|_| fails && nodes <= smallest.node_count()) {
            keeper.keep(candidate)?;
            smallest = candidate.clone();
            trials.steps.0 = halvings(nodes_before) - halvings(nodes);
        }
        Ok(fails)
    };
    let keeper = draft.as_mut().unwrap_or(&mut result);
    let reduced = onnxsmith::reduce(&model, &mut |candidate| fails(candidate, Some(keeper)));
    let finished = reduced.and_then(|reduced| match arguments.strip {
        true => {
            onnxsmith::strip(&reduced, &mut |it| fails(it, None)).map(|(it, left)| (it, Some(left)))
        }
        false => Ok((reduced, None)),
    });

    let signal = trials.interrupts.received().filter(|_| finished.is_err());
    let (last, not_stripped, keeper) = match finished {
        Ok((last, not_stripped)) => {
            result.keep(&last)?;
            draft.into_iter().for_each(Keeper::discard);
            (last, not_stripped, result)
        }
        Err(_) if signal.is_some() => (smallest, None, draft.unwrap_or(result)),
        Err(error) => {
            let keeper = draft.unwrap_or(result);
            let kept = keeper
                .nodes
                .map(|_| format!("; the smallest model so far is {}", keeper.path.display()));
            return Err(Error::new(error.kind(), format!("{error}{}", kept.unwrap_or_default())));
        }
    };
    let reduction = Reduction {
        output: keeper.nodes.map(|_| keeper.path.to_string_lossy().into_owned()),
        interrupted: signal.is_some(),
        tries: trials.count,
        nodes_before,
        nodes_after: last.node_count(),
        operators: onnxsmith::inspect(&last, &[])?.operators,
        message_before: failure.message(&first),
        message_after: message,
        not_stripped,
    };
    console.findings(
        signal.is_none(),
        &reduction,
        (&[], true),
        &text(&reduction, &failure, arguments),
    );
    Ok(ExitCode::from(signal.map_or(0, |signal| 128 + signal)))
}

/// A name beside the output that no file has.
fn draft_path(arguments: &Reduce) -> PathBuf {
    let named = |number: usize| match number {
        1 => arguments.output.with_extension("unstripped.onnx"),
        _ => arguments.output.with_extension(format!("unstripped.{number}.onnx")),
    };
    (1..).map(named).find(|path| path.symlink_metadata().is_err()).expect("the range is endless")
}

fn text(reduction: &Reduction, failure: &Failure, arguments: &Reduce) -> String {
    const MOST_OPERATORS: usize = 8;
    let Some(output) = &reduction.output else {
        return "interrupted before a smaller model failed; nothing was written".to_owned();
    };
    let Reduction { nodes_before, message_before, message_after, .. } = reduction;
    let mut lines = Vec::new();
    if arguments.pattern.is_none() && message_before != message_after {
        let before = message_before.as_deref().unwrap_or_default();
        let doubt =
            "this may be another failure with the same ending, which --match would tell apart";
        lines.push(render::warning(&format!(
            "{doubt}; on the whole model the last line was: {before}"
        )));
    }
    let left = reduction.not_stripped.iter().flatten();
    lines.extend(left.map(|it| render::warning(&format!("not stripped: {it}"))));
    let operators = Vec::from_iter(reduction.operators.keys().map(String::as_str));
    let operators = if (1..=MOST_OPERATORS).contains(&operators.len()) {
        format!(" ({})", operators.join(", "))
    } else {
        String::new()
    };
    let verb = if reduction.interrupted { "interrupted; the smallest so far is" } else { "wrote" };
    let tries = if reduction.tries == 1 {
        "1 try".to_owned()
    } else {
        format!("{} tries", reduction.tries)
    };
    let nodes = count(reduction.nodes_after, "node");
    lines.push(plain(&format!("{verb} {output}: {nodes_before} → {nodes}{operators} in {tries}")));
    lines.push(plain(&match (&arguments.pattern, message_after) {
        (Some(_), Some(message)) => format!("the command still says: {message}"),
        (_, Some(message)) => format!("the command still {}: {message}", failure.ending),
        (_, None) => format!("the command still {}", failure.ending),
    }));
    if reduction.not_stripped.is_some() {
        lines.push(
            "stripping never hides the operators, their attributes, the types and the shapes"
                .to_owned(),
        );
    }
    lines.join("\n")
}
