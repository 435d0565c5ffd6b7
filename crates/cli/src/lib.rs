//! The `onnxsmith` command: arguments in, rendering out.
//!
//! It is a library so that the Python package can carry it. Nothing here is a stable interface.

mod arguments;
mod commands;
mod console;
mod definition;
mod describe;
mod doctor;
mod drawing;
mod files;
mod messages;
mod profile;
mod progress;
mod render;
mod tensors;
pub mod text;

use std::ffi::OsString;
use std::process::ExitCode;

use arguments::Command;
use console::Console;
pub use tensors::read_dump;

/// Runs a command line, whose first word is the program's name.
pub fn main(words: Vec<OsString>) -> ExitCode {
    let arguments = definition::parse(words);
    progress::start();
    let console = Console::new(arguments.format);
    let outcome = match &arguments.command {
        Command::Check(check) => commands::check(check, &console),
        Command::Fix(fix) => commands::fix(&fix.fix, fix.split, &console),
        Command::Convert(fix) => commands::fix(fix, false, &console),
        Command::Simplify(simplify) => commands::simplify(simplify, &console),
        Command::Import(import) => commands::import(import, &console),
        Command::Compile(compile) => commands::compile(compile, &console),
        Command::Infer(infer) => commands::infer(infer, &console),
        Command::Ops(ops) => commands::ops(ops, &console),
        Command::Explain(explain) => commands::explain(explain, &console),
        Command::Targets(targets) => commands::targets(targets, &console),
        Command::Doctor(doctor) => commands::doctor(doctor, &console),
        Command::Run(run) => commands::run(run, &console),
        Command::Bench(bench) => commands::bench(bench, &console),
        Command::Inspect(inspect) => commands::inspect(inspect, &console),
        Command::View(view) => commands::view(view, &console),
        Command::Diff(diff) => commands::diff(diff, &console),
        Command::Extract(extract) => commands::extract(extract, &console),
        Command::Reduce(reduce) => commands::reduce(reduce, &console),
        Command::Completions(completions) => commands::completions(completions, &console),
        Command::Man(man) => commands::man(man, &console),
    };
    progress::clear();
    let code = outcome.unwrap_or_else(|error| console.fail(&error));
    console.close(code)
}
