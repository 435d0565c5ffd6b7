//! `import`: from a PyTorch or MXNet model to ONNX at the opset that is asked for.

mod expected;
mod source;

use std::path::Path;

use onnxsmith_ops::Facts;
use onnxsmith_repair::{annotations, first_writable_opset};
use onnxsmith_tensor::files::is_same_file;

use crate::deliver::deliver;
use crate::embedding::Sample;
use crate::{Error, FixKind, Model, Options, Report, fix};
pub use source::{Source, SourceOptions};

/// Without an opset or a target, it is the first from this one on that can hold the model.
const USUAL_OPSET: i64 = 18;

/// Writes a model at the opset or for the target, and verifies that lowering as [`fix`](crate::fix()) does.
///
/// With [`Options::expected`], the result is also compared with the framework's own outputs.
pub fn import(source: &Source, options: &Options) -> Result<(Model, Report), Error> {
    source.check()?;
    if !options.expected.is_empty() && options.inputs.is_empty() && !source.inputs().is_empty() {
        return Err(Error::usage("expected outputs need the inputs that give them"));
    }
    let mut model = source.model.clone();
    let facts = Facts::of(&model.0.graph);
    annotations::redeclare_outputs(&mut model.0.graph, &facts, true);
    let traced = source.inputs().into_iter().zip(source.sample.iter().flatten());
    let traced_inputs = traced.map(|(port, tensor)| (port.name, tensor.clone().into())).collect();
    let mut options = Options { is_import: true, traced_inputs, ..options.clone() };
    if options.opset.is_none() && options.target.is_none() {
        options.opset =
            first_writable_opset(&model.0.graph, &facts, USUAL_OPSET).or(Some(USUAL_OPSET));
    }
    let with_own = |mut report: Report| {
        // What another opset needed is no fault of the user's model.
        report
            .diagnostics
            .retain(|found| found.fix.as_ref().is_none_or(|fix| fix.kind != FixKind::Exact));
        let own = source.diagnostics.iter().filter(|found| !options.ignores(&found.code));
        report.diagnostics.splice(..0, own.cloned());
        report
    };
    let (result, report) = fix(&model, &options).map_err(|error| match error.report() {
        Some(report) => Error::refused(with_own(report.clone())),
        None => error,
    })?;
    let mut report = with_own(report);
    let mut samples = options.samples.clone();
    if !options.expected.is_empty() {
        samples.push(Sample { inputs: options.inputs, expected: options.expected });
    }
    if !samples.is_empty() {
        match expected::compare(&result, &samples)? {
            Ok(share) => report
                .verification
                .iter_mut()
                .for_each(|it| it.difference_from_expected = Some(share)),
            Err(found) => report.diagnostics.push(found),
        }
    }
    match report.is_blocked() {
        true => Err(Error::refused(Report { after: None, ..report })),
        false => Ok((result, report)),
    }
}

/// Like [`import`], into a file.
pub fn import_file(
    source: &Source,
    output: impl AsRef<Path>,
    options: &Options,
) -> Result<Report, Error> {
    let output = output.as_ref();
    if source.params.iter().chain([&source.path]).any(|read| is_same_file(output, read)) {
        return Err(Error::usage(format!(
            "{} is the model that is imported, and would be lost",
            output.display()
        )));
    }
    let (model, mut report) = import(source, options)?;
    deliver((&source.path, output), &model, &[], options, &mut report)?;
    Ok(report)
}
