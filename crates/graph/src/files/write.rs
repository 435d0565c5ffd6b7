//! Writing a model, with its weights file if it needs one.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use onnxsmith_ambient::progress;
use onnxsmith_tensor::Tensor;
use onnxsmith_tensor::files::{AtomicFile, describe_io, is_same_file};

use super::{Format, Rope, WriteError, map};
use crate::proto::encode;
use crate::proto::encode_tensor::{Weights, from_elements};
use crate::proto::message::Message;
use crate::{Model, text};

/// The longest message that protobuf's libraries read.
const LIMIT: u64 = i32::MAX as u64;

impl Model {
    /// Writes the model, in a text format if the extension is that of one.
    ///
    /// A failure leaves an existing file as it was, and the path may be the one that was read.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), WriteError> {
        self.stage(path)?.commit()
    }

    /// Does all of [`write`](Self::write) but put the files in place.
    pub fn stage(&self, path: impl AsRef<Path>) -> Result<Staged, WriteError> {
        let path = path.as_ref();
        let failure = |cause| WriteError { path: Some(path.to_owned()), cause };
        if self.came_with(path) {
            return Err(failure("it holds the model's own weights, which would be lost".into()));
        }
        progress::begin("writing");
        let text = match Format::of(path) {
            Format::Binary => return stage(self, path, LIMIT).map_err(failure),
            Format::Syntax => text::print::model(self),
            Format::Spelled(spelling) => {
                self.to_bytes().map_err(|it| it.cause).and_then(|binary| spelling.spell(&binary))
            }
        };
        Staged::text(path, &text.map_err(failure)?)
    }

    /// Whether this is a weights file of the model that was read.
    pub fn came_with(&self, path: &Path) -> bool {
        path.exists() && self.graph.weights_files.iter().any(|own| is_same_file(own, path))
    }

    /// The binary form, with every tensor inline.
    pub fn to_bytes(&self) -> Result<Vec<u8>, WriteError> {
        let encoded = encode::model(self, None).and_then(|encoded| within(LIMIT, encoded));
        encoded.map(|encoded| encoded.to_vec()).map_err(|cause| WriteError { path: None, cause })
    }
}

/// The contents of a `TensorProto` file.
pub fn encode_tensor(name: &str, tensor: &Tensor) -> Vec<u8> {
    from_elements(Message::default(), tensor, name, None).to_vec()
}

fn within(limit: u64, encoded: Rope) -> Result<Rope, String> {
    match encoded.len() {
        length if length > limit => Err(format!("{length} bytes exceed protobuf's limit of 2 GiB")),
        _ => Ok(encoded),
    }
}

/// A complete file, with its weights file, beside its destination. Dropping it changes nothing, so
/// several that belong together are all staged before the first is committed.
pub struct Staged {
    path: PathBuf,
    file: AtomicFile,
    weights: Option<(PathBuf, AtomicFile)>,
}

impl Staged {
    pub fn text(path: &Path, text: &str) -> Result<Staged, WriteError> {
        stage_single(path, |file| file.write_all(text.as_bytes()))
            .map_err(|error| WriteError { path: Some(path.to_owned()), cause: describe_io(error) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The model is renamed last, so it never names weights that are not there.
    pub fn commit(self) -> Result<(), WriteError> {
        let committed = match self.weights {
            None => self.file.commit(),
            Some((path, weights)) => weights
                .commit_new()
                .and_then(|()| self.file.commit().inspect_err(|_| drop(fs::remove_file(path)))),
        };
        committed.map_err(|error| WriteError { path: Some(self.path), cause: describe_io(error) })
    }
}

fn stage_single(
    path: &Path,
    fill: impl Fn(&mut AtomicFile) -> io::Result<()>,
) -> io::Result<Staged> {
    let mut file = AtomicFile::create(path)?;
    fill(&mut file)?;
    file.complete()?;
    Ok(Staged { path: path.to_owned(), file, weights: None })
}

fn stage(model: &Model, path: &Path, limit: u64) -> Result<Staged, String> {
    // Nothing can lie beside a pipe or a device.
    let is_stream = fs::metadata(path).is_ok_and(|found| !found.is_file());
    let encode = |attempt, takes_inline| {
        let mut weights = Weights::new(weights_name(path, attempt), takes_inline);
        let is_split = !is_stream && (takes_inline || model.graph.has_external_data);
        let encoded = encode::model(model, is_split.then_some(&mut weights))?;
        Ok::<_, String>((encoded, weights.data))
    };
    let (mut encoded, mut weights) = encode(1, false)?;
    let is_oversized = encoded.len() > limit;
    if is_oversized {
        (encoded, weights) = encode(1, true)?;
    }
    if weights.is_empty() {
        let encoded = within(limit, encoded)?;
        return stage_single(path, |file| encoded.write_to(file)).map_err(describe_io);
    }
    // Another model may use an existing weights file, so it is shared if equal and never replaced.
    let weights_path = |attempt| path.with_file_name(weights_name(path, attempt));
    let mut attempt = 1;
    while let Ok(found) = weights_path(attempt).symlink_metadata()
        && !(found.is_file()
            && found.len() == weights.len()
            && holds(&weights_path(attempt), &weights))
    {
        attempt += 1;
    }
    if attempt > 1 {
        encoded = encode(attempt, is_oversized)?.0;
    }
    let encoded = within(limit, encoded)?;
    stage_pair(path, &encoded, &weights_path(attempt), &weights).map_err(describe_io)
}

fn weights_name(model: &Path, attempt: usize) -> String {
    let name = model.file_name().unwrap_or_default().to_string_lossy();
    if attempt == 1 { format!("{name}.data") } else { format!("{name}.{attempt}.data") }
}

fn holds(path: &Path, contents: &Rope) -> bool {
    map::load(path).is_ok_and(|file| {
        let rest = contents.parts().try_fold(&file[..], |rest, part| {
            let (own, rest) = rest.split_at_checked(part.len())?;
            map::are_same_bytes(own, part).then_some(rest)
        });
        rest.is_some_and(<[u8]>::is_empty)
    })
}

fn stage_pair(
    path: &Path,
    model: &Rope,
    weights_path: &Path,
    weights: &Rope,
) -> io::Result<Staged> {
    // Written through a link into another folder, the model would be parted from its weights.
    let folder = AtomicFile::folder_of(path).canonicalize()?;
    let stays = path.canonicalize().is_ok_and(|real| real.parent() == Some(&folder));
    let mut file = if stays { AtomicFile::create(path) } else { AtomicFile::replacing(path) }?;
    model.write_to(&mut file)?;
    file.complete()?;
    let mut staged = Staged { path: path.to_owned(), file, weights: None };
    if !holds(weights_path, weights) {
        let mut file = AtomicFile::needed_by(weights_path, &staged.file)?;
        weights.write_to(&mut file)?;
        file.complete()?;
        staged.weights = Some((weights_path.to_owned(), file));
    }
    Ok(staged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_tensors_leave_a_model_that_is_over_the_limit() {
        let ones = vec!["1"; 1000].join(",");
        let text = format!("g () => (w, k) <float[1000] w = {{{ones}}}, int64 k = {{7}}> {{}}");
        let model = Model::parse(&text).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("m.onnx");
        assert!(stage(&model, &path, 10).is_err_and(|cause| cause.contains("limit")));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        stage(&model, &path, 2000).unwrap().commit().unwrap();
        let weights = fs::read(folder.path().join("m.onnx.data")).unwrap();
        assert_eq!(weights, 1f32.to_le_bytes().repeat(1000));
        assert_eq!(Model::read(&path).unwrap().to_text(), model.to_text());
    }
}
