//! `view`, and where a drawing may be written.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use onnxsmith::{Error, ErrorKind, Model, Options};
use onnxsmith_graph::Staged;
use onnxsmith_tensor::files::AtomicFile;
use onnxsmith_viewer::Timings;
use serde_json::json;

use super::{Outcome, fix};
use crate::arguments::Inspect;
use crate::console::Console;
use crate::render;
use crate::tensors::file_error;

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

/// A drawing is made to be sent on, so it does not tell the folder.
pub(super) fn title(model: &Path) -> String {
    model.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// The extension keeps a drawing off weights and other files that the command does not name.
pub(super) fn check_destination<'a>(
    path: &Path,
    extensions: &[&str],
    kept: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Error> {
    let (real, shown) = (resolved(path), path.display());
    let fits = |path| extensions.iter().any(|extension| has_extension(path, extension));
    let message = match kept.into_iter().find(|other| resolved(other) == real) {
        Some(other) => format!("{shown} would overwrite {}", other.display()),
        None if !fits(path) => format!("{shown} must end in .{}", extensions.join(" or .")),
        None if !fits(&real) => {
            format!("{shown} is a link, and would overwrite {}", real.display())
        }
        None => return Ok(()),
    };
    Err(Error::new(ErrorKind::Usage, message))
}

/// Where a file would be written, whether or not one is there.
fn resolved(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(AtomicFile::folder_of(link).join(link.read_link().ok()?));
    let ends = std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS);
    let end = ends.last().unwrap_or_default();
    let folder = AtomicFile::folder_of(&end).canonicalize();
    let in_folder = || folder.map(|it| it.join(end.file_name().unwrap_or_default()));
    end.canonicalize().or_else(|_| in_folder()).unwrap_or(end)
}
