//! `view`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use onnxsmith::{Model, Options};
use onnxsmith_graph::Staged;
use onnxsmith_viewer::Timings;
use serde_json::json;

use super::{Outcome, fix};
use crate::arguments::Inspect;
use crate::console::Console;
use crate::drawing::{check_destination, has_extension, title};
use crate::files::file_error;
use crate::render;

#[derive(Args)]
pub(crate) struct View {
    #[command(flatten)]
    subject: Inspect,
    /// An .html file for a page, or an .svg file for a picture
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Colour the nodes by what this toolchain makes of them: one that `targets` lists, or a .toml profile
    #[arg(long)]
    target: Option<String>,
    /// Colour the nodes by time, from the output of `bench --profile --format json` or `bench --trace`
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

pub(crate) fn view(arguments: &View, console: &Console) -> Outcome {
    let (path, output) = (&arguments.subject.model, &arguments.output);
    let kept = [path].into_iter().chain(&arguments.profile).map(PathBuf::as_path);
    check_destination(output, &["html", "svg"], kept)?;
    let mut options = Options::default();
    options.target = arguments.target.as_deref().map(str::parse).transpose()?;
    options.input_shapes = arguments.subject.input_shapes.clone();
    let timings = arguments.profile.as_deref().map(Timings::read).transpose()?;
    let model = Model::read(path)?;
    let report = onnxsmith::check(&model, &options)?;
    let view =
        onnxsmith_viewer::View::new(&model, &options, &report.diagnostics, timings.as_ref())?;
    let text = match has_extension(output, "svg") {
        true => view.into_svg(&title(path)),
        false => view.into_html(&title(path)),
    };
    Staged::text(output, &text).and_then(Staged::commit).map_err(file_error)?;
    let closing = format!("{}: {}", fix::written(Some(output)), render::tally(&report));
    console.outcome(json!({ "diagnostics": report.diagnostics }), &closing);
    Ok(ExitCode::SUCCESS)
}
