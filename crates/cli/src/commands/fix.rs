//! `fix`.

use std::path::Path;
use std::process::ExitCode;

use onnxsmith::{Error, ErrorKind, Model, NodeName, Options, Report, Role, Verify};
use onnxsmith_graph::Staged;
use onnxsmith_viewer::Comparison;

use super::Outcome;
use crate::arguments::Fix;
use crate::console::Console;
use crate::files::file_error;
use crate::{drawing, render, tensors, text};

/// All but the inputs, which need the model.
pub(super) fn options(arguments: &Fix) -> Result<Options, Error> {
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
    let job = Job::new(arguments, arguments.output.as_deref(), options(arguments)?, console)?;
    let outcome = match splits {
        true => onnxsmith::split(&job.model, &job.options).map(|(parts, report)| {
            let hosted = vec![(Role::Head, parts.head), (Role::Tail, parts.tail)];
            ((parts.accelerator, report, Vec::new()), hosted)
        }),
        false => job.model.fix_with_history(&job.options).map(|fixed| (fixed, Vec::new())),
    };
    let ((result, mut report, history), hosted) = match outcome {
        Ok(fixed) => fixed,
        Err(error) => return Ok(job.fail(&error, console)),
    };
    let hosted: Vec<_> =
        hosted.iter().filter_map(|(role, part)| Some((role.name(), part.as_ref()?))).collect();
    job.deliver(&result, &hosted, &history, &mut report)?;
    let written = (&report.diagnostics[..], job.output.is_some());
    console.findings(true, &report, written, &closing(&report, job.output));
    Ok(ExitCode::SUCCESS)
}

/// What `fix` or `simplify` has read, and is to write.
pub(super) struct Job<'a> {
    input: &'a Path,
    pub(super) model: Model,
    /// `None` in a dry run.
    pub(super) output: Option<&'a Path>,
    page: Option<&'a Path>,
    pub(super) options: Options,
}

impl<'a> Job<'a> {
    /// Reads the model, and adds its inputs to the options.
    pub(super) fn new(
        arguments: &'a Fix,
        output: Option<&'a Path>,
        mut options: Options,
        console: &Console,
    ) -> Result<Job<'a>, Error> {
        let (input, page) = (&*arguments.check.subject.model, arguments.report.as_deref());
        if let Some(page) = page {
            drawing::check_destination(page, &["html"], output.into_iter().chain([input]))?;
        }
        let model = Model::read(input)?;
        options.inputs = tensors::read_inputs(&arguments.inputs, &model.inputs(), console)?;
        Ok(Job { input, model, output: output.filter(|_| !arguments.dry_run), page, options })
    }

    pub(super) fn fail(&self, error: &Error, console: &Console) -> ExitCode {
        let code = console.fail(error);
        if self.page.is_some() && error.kind() == ErrorKind::Refused && !console.is_json() {
            let flag = if self.options.target.is_some() { " with the same --target" } else { "" };
            console.remark(&format!(
                "there is no result to report on; `onnxsmith view`{flag} shows the errors in the graph"
            ));
        }
        code
    }

    /// Writes the result with all that belongs beside it, once the page is complete too.
    pub(super) fn deliver(
        &self,
        result: &Model,
        hosted: &[(&str, &Model)],
        history: &[(&'static str, NodeName)],
        report: &mut Report,
    ) -> Result<(), Error> {
        let stage =
            |output| result.stage_delivery((self.input, output), hosted, &self.options, report);
        let mut files = self.output.map(stage).transpose()?.unwrap_or_default();
        if let Some(page) = self.page {
            drawing::check_destination(page, &["html"], files.iter().map(Staged::path))?;
            let comparison = Comparison {
                title: &drawing::title(self.input),
                before: &self.model,
                after: result,
                options: &self.options,
                report,
                history,
                verification: &text::verdict(report, self.output).unwrap_or_default(),
            };
            files.insert(0, Staged::text(page, &comparison.to_html()?).map_err(file_error)?);
            report.other_files.push(page.to_string_lossy().into_owned());
        }
        files.into_iter().try_for_each(Staged::commit).map_err(file_error)
    }
}

pub(super) fn written(output: Option<&Path>) -> String {
    output.map_or("a dry run, so nothing was written".to_owned(), |output| {
        format!("wrote {}", render::plain(&output.to_string_lossy()))
    })
}

pub(super) fn closing(report: &Report, output: Option<&Path>) -> String {
    let heading = match output {
        None if !report.other_files.is_empty() => "a dry run, so no model was written".to_owned(),
        _ => written(output),
    };
    format!("{heading}: {}", text::changes(report, output))
}
