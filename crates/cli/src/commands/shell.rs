//! `completions` and `man`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use clap_complete::Shell;
use onnxsmith_graph::Staged;
use serde_json::json;

use super::Outcome;
use crate::console::Console;
use crate::definition::command;
use crate::files::{cannot, file_error};
use crate::render::{count, plain};

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell that is to read the script
    shell: Shell,
}

#[derive(Args)]
pub(crate) struct Man {
    /// A folder for this page, and for one on each command
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

fn print(text: &str, console: &Console) -> Outcome {
    console.result(json!({ "text": text }), text.trim_end());
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn completions(arguments: &Completions, console: &Console) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command(), "onnxsmith", &mut script);
    print(&String::from_utf8_lossy(&script), console)
}

/// The name of its file, and its text.
fn page(command: &clap::Command) -> (String, String) {
    let (page, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
    page.render(&mut text).expect("a vector takes all");
    (page.get_filename(), String::from_utf8_lossy(&text).into_owned())
}

pub(crate) fn man(arguments: &Man, console: &Console) -> Outcome {
    let mut program = command().disable_help_subcommand(true);
    program.build();
    let Some(folder) = &arguments.output else { return print(&page(&program).1, console) };
    std::fs::create_dir_all(folder).map_err(|error| cannot("write", folder, error))?;
    let pages = program.get_subcommands().chain([&program]).map(page);
    let staged = pages.map(|(name, text)| Staged::text(&folder.join(name), &text));
    let staged: Vec<_> = staged.collect::<Result<_, _>>().map_err(file_error)?;
    let files: Vec<_> = staged.iter().map(|it| it.path().display().to_string()).collect();
    staged.into_iter().try_for_each(Staged::commit).map_err(file_error)?;
    let closing = format!("wrote {} into {}", count(files.len(), "page"), folder.display());
    console.outcome(json!({ "files": files }), &plain(&closing));
    Ok(ExitCode::SUCCESS)
}
