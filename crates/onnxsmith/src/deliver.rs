//! Writes a result with all that belongs beside it, or nothing.

use std::path::{Path, PathBuf};

use onnxsmith_graph::Staged;
use onnxsmith_tensor::files::is_same_file;

use crate::{Error, Model, Options, Report};

/// Writes the model that the toolchain gets to `output`, and others under extensions of their own.
pub(crate) fn deliver(
    paths: (&Path, &Path),
    model: &Model,
    others: &[(&str, &Model)],
    options: &Options,
    report: &mut Report,
) -> Result<(), Error> {
    let staged = model.stage_delivery(paths, others, options, report)?;
    staged.into_iter().try_for_each(Staged::commit).map_err(Error::file)
}

/// For onnxsmith's own crates.
#[doc(hidden)]
impl Model {
    /// The files of a delivery, in the order in which they are to be put in place.
    pub fn stage_delivery(
        &self,
        (input, output): (&Path, &Path),
        others: &[(&str, &Model)],
        options: &Options,
        report: &mut Report,
    ) -> Result<Vec<Staged>, Error> {
        let profile = options.validated_profile()?;
        let list =
            profile.and_then(|it| it.cpu_list.as_ref()).filter(|_| !report.run_on_cpu.is_empty());
        // Nothing can lie beside a pipe or a device.
        let is_stream = output.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        if is_stream && !others.is_empty() {
            return Err(Error::usage("the parts of a model can only be written to files"));
        }
        let beside = |extension: &str| -> Result<PathBuf, Error> {
            let path = output.with_extension(extension);
            match is_same_file(&path, input) || is_same_file(&path, output) {
                true => Err(Error::usage(format!("{} would be overwritten", path.display()))),
                false => Ok(path),
            }
        };
        let extension = output.extension().map_or("onnx".into(), |it| it.to_string_lossy());
        let mut staged = Vec::new();
        for (role, other) in others {
            staged.push(
                other.0.stage(&beside(&format!("{role}.{extension}"))?).map_err(Error::file)?,
            );
        }
        let result = self.0.stage(output).map_err(Error::file)?;
        if let Some(list) = list.filter(|_| !is_stream) {
            let (path, text) = (beside(&list.extension.0)?, list.text(&report.run_on_cpu));
            staged.push(Staged::text(&path, &text).map_err(Error::file)?);
        }
        report.other_files =
            staged.iter().map(|it| it.path().to_string_lossy().into_owned()).collect();
        staged.push(result);
        let command = profile.and_then(|profile| profile.next_command.as_ref());
        report.next_command =
            command.map(|command| command.replace("{model}", &shell_word(output)));
        Ok(staged)
    }
}

/// A path that can be pasted into a shell.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    if is_plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
