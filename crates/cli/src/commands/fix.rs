//! `check` and `fix`.

use std::path::Path;
use std::process::ExitCode;

use onnxsmith::{Error, Model, Options, Port, Report, Status, Verify};

use super::Outcome;
use crate::arguments::{Check, Fix};
use crate::console::{Console, MODEL_HAS_ERRORS};
use crate::{render, tensors};

pub(crate) fn check(arguments: &Check, console: &Console) -> Outcome {
    let options = arguments.options()?;
    let report = onnxsmith::check(&Model::read(&arguments.subject.model)?, &options)?;
    let is_sound = report.errors().next().is_none();
    let closing = render::cpu_fallbacks(&report.cpu_fallbacks) + &render::tally(&report);
    console.report(is_sound, &report, &closing);
    Ok(if is_sound { ExitCode::SUCCESS } else { MODEL_HAS_ERRORS.into() })
}

pub(super) fn options(arguments: &Fix, console: &Console) -> Result<Options, Error> {
    let mut options = options_without_inputs(arguments)?;
    if arguments.inputs.are_given() {
        let ports = Model::read(&arguments.check.subject.model)?.inputs();
        options.inputs = tensors::read_inputs(&arguments.inputs, &ports, console)?;
    }
    Ok(options)
}

pub(super) fn options_without_inputs(arguments: &Fix) -> Result<Options, Error> {
    let mut options = arguments.check.options()?;
    options.verify = verification(arguments.no_verify, arguments.strict);
    (options.dtype, options.convert_io) = (arguments.dtype.map(Into::into), arguments.convert_io);
    Ok(options)
}

pub(super) fn verification(is_off: bool, is_strict: bool) -> Verify {
    match (is_off, is_strict) {
        (true, _) => Verify::Skip,
        (_, true) => Verify::Require,
        _ => Verify::Try,
    }
}

pub(crate) fn fix(arguments: &Fix, splits: bool, console: &Console) -> Outcome {
    let (model, options) = (&arguments.check.subject.model, options(arguments, console)?);
    let output = arguments.output.as_deref().filter(|_| !arguments.dry_run);
    let report = match output {
        Some(output) if splits => onnxsmith::split_file(model, output, &options)?,
        Some(output) => onnxsmith::fix_file(model, output, &options)?,
        None if splits => onnxsmith::split(&Model::read(model)?, &options)?.1,
        None => onnxsmith::fix(&Model::read(model)?, &options)?.1,
    };
    console.findings(
        true,
        &report,
        (&report.diagnostics, output.is_some()),
        &closing(&report, output),
    );
    Ok(ExitCode::SUCCESS)
}

pub(super) fn written(output: Option<&Path>) -> String {
    output.map_or("a dry run, so nothing was written".to_owned(), |output| {
        format!("wrote {}", render::plain(&output.to_string_lossy()))
    })
}

pub(super) fn closing(report: &Report, output: Option<&Path>) -> String {
    let change = |before: String, after: String| {
        if before == after { after } else { format!("{before} → {after}") }
    };
    let fixed = render::occurrences(report.diagnostics.iter().filter(|found| found.fix.is_some()));
    let mut parts = vec![format!("{fixed} fixed")];
    if let Some(after) = &report.after {
        parts.push(
            change(report.before.nodes.to_string(), after.nodes.to_string())
                + if after.nodes == 1 { " node" } else { " nodes" },
        );
        parts.extend(after.opset.map(|opset| {
            format!(
                "opset {}",
                change(report.before.opset.unwrap_or(opset).to_string(), opset.to_string())
            )
        }));
    }
    let mut lines = vec![format!("{}: {}", written(output), parts.join(" · "))];
    lines.extend(report.other_files.iter().map(|file| format!("wrote {}", render::plain(file))));
    let names = |ports: &[Port]| match ports {
        [] => "nothing".to_owned(),
        _ => ports.iter().map(|port| render::plain(&port.name)).collect::<Vec<_>>().join(", "),
    };
    lines.extend(report.parts.iter().map(|part| {
        format!("{}: {} → {}", part.role.name(), names(&part.inputs), names(&part.outputs))
    }));
    lines.extend(report.verification.as_ref().map(|verification| match verification.status {
        Status::Unchanged if output.is_none() => "the model needs no change".to_owned(),
        _ => render::verification(verification),
    }));
    lines.extend(
        report.next_command.as_ref().map(|command| format!("next: {}", render::plain(command))),
    );
    lines.join("\n")
}
