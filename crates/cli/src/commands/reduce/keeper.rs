//! Keeps the smallest model so far on disk, so that no way of ending the search loses it.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use onnxsmith::{Error, Model};
use onnxsmith_tensor::files::AtomicFile;

use crate::files::{cannot, file_error};

pub(super) struct Keeper {
    pub(super) path: PathBuf,
    /// The size of the model there, once one is written.
    pub(super) nodes: Option<usize>,
    /// The weights files that were there before. Writing a model never replaces one.
    foreign_weights: HashSet<PathBuf>,
}

impl Keeper {
    /// Fails now, and not after the search, if the file cannot be written.
    pub(super) fn new(path: &Path) -> Result<Keeper, Error> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(file_error(format!(
                "cannot write {}: it is no plain file",
                path.display()
            )));
        }
        AtomicFile::create(path).map_err(|error| cannot("write", path, error))?;
        Ok(Keeper { path: path.to_owned(), nodes: None, foreign_weights: weights_files(path) })
    }

    pub(super) fn keep(&mut self, model: &Model) -> Result<(), Error> {
        model.write(&self.path)?;
        self.nodes = Some(model.node_count());
        for file in weights_files(&self.path).difference(&self.foreign_weights) {
            let name = file.file_name().unwrap_or_default().as_encoded_bytes();
            if fs::read(&self.path)
                .is_ok_and(|it| !it.windows(name.len()).any(|found| found == name))
            {
                _ = fs::remove_file(file);
            }
        }
        Ok(())
    }

    /// Removes all that was written.
    pub(super) fn discard(self) {
        let weights = weights_files(&self.path);
        let own = weights.difference(&self.foreign_weights).chain(self.nodes.map(|_| &self.path));
        own.for_each(|file| _ = fs::remove_file(file));
    }
}

/// `model.onnx.data`, `model.onnx.2.data` and so on.
fn weights_files(model: &Path) -> HashSet<PathBuf> {
    let stem = model.file_name().unwrap_or_default().to_string_lossy();
    let is_weights = |name: &str| {
        let number = name.strip_prefix(&*stem).and_then(|rest| rest.strip_suffix(".data"));
        number.is_some_and(|it| {
            it.is_empty() || it.strip_prefix('.').is_some_and(|it| it.parse::<u32>().is_ok())
        })
    };
    let entries = AtomicFile::folder_of(model).read_dir().into_iter().flatten().flatten();
    entries.filter(|it| is_weights(&it.file_name().to_string_lossy())).map(|it| it.path()).collect()
}
