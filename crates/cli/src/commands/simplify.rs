//! `simplify`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use onnxsmith::{InputShape, Options, Report, Summary};
use serde::Serialize;

use super::{Outcome, fix};
use crate::arguments::Fix;
use crate::console::Console;
use crate::text::table;

/// The hidden arguments are onnxsim's and onnxslim's.
#[derive(Args)]
pub(crate) struct Simplify {
    #[command(flatten)]
    fix: Fix,
    /// The same as --output
    #[arg(conflicts_with = "output")]
    result: Option<PathBuf>,
    #[arg(hide = true)]
    check_n: Option<usize>,
    #[arg(long, hide = true, alias = "input-shapes", num_args = 1..)]
    overwrite_input_shape: Vec<InputShape>,
    #[arg(long, hide = true, conflicts_with = "opset")]
    target_opset: Option<i64>,
    #[arg(long, hide = true)]
    skip_constant_folding: bool,
    #[arg(long, hide = true)]
    skip_fuse_bn: bool,
    // These ask for what is done anyway.
    #[arg(long, hide = true, num_args = 0..=1)]
    no_large_tensor: Option<Option<String>>,
    #[arg(long, hide = true, aliases = ["model-check", "dynamic-input-shape"], action = clap::ArgAction::Count)]
    include_subgraph: u8,
    #[arg(long, hide = true, num_args = 1..)]
    test_input_shape: Vec<InputShape>,
}

impl Simplify {
    fn adjust(&self, options: &mut Options) {
        options.simplify = true;
        options.opset = options.opset.or(self.target_opset);
        options.input_shapes.extend(self.overwrite_input_shape.iter().cloned());
        options.ignore.extend(self.skip_constant_folding.then(|| "constant-result".to_owned()));
        options.ignore.extend(self.skip_fuse_bn.then(|| "affine-into-weights".to_owned()));
    }
}

#[derive(Serialize)]
struct Comparison<'a> {
    #[serde(flatten)]
    report: &'a Report,
    summary_before: &'a Summary,
    summary_after: &'a Summary,
}

pub(crate) fn simplify(arguments: &Simplify, console: &Console) -> Outcome {
    let mut options = fix::options(&arguments.fix)?;
    arguments.adjust(&mut options);
    let output = arguments.fix.output.as_deref().or(arguments.result.as_deref());
    let job = fix::Job::new(&arguments.fix, output, options, console)?;
    let (model, output) = (&job.model, job.output);
    let (result, mut report, history) = match model.fix_with_history(&job.options) {
        Ok(fixed) => fixed,
        Err(error) => return Ok(job.fail(&error, console)),
    };
    let before = onnxsmith::inspect(model, &job.options.input_shapes)?;
    let after = onnxsmith::inspect(&result, &[])?;
    job.deliver(&result, &[], &history, &mut report)?;
    let closing = format!("{}\n\n{}", table(&before, &after), fix::closing(&report, output));
    let comparison = Comparison { report: &report, summary_before: &before, summary_after: &after };
    console.findings(true, comparison, (&report.diagnostics, output.is_some()), &closing);
    Ok(ExitCode::SUCCESS)
}
