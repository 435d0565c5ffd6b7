//! Finds the data that a model keeps in other files.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use onnxsmith_tensor::files::{AtomicFile, describe_io};

use super::{map, sniff};
use crate::Extra;
use crate::name::quote_string;
use crate::proto::schema::{entry, tensor};

/// The weights files of one model. Each is opened once, when a tensor first needs it.
#[derive(Default)]
pub(crate) struct WeightFiles {
    /// The model's folder, then the one that its link leads to. None for a model in memory.
    folders: Vec<PathBuf>,
    opened: Mutex<HashMap<PathBuf, Bytes>>,
}

impl WeightFiles {
    pub(super) fn beside(model: &Path) -> WeightFiles {
        let named = AtomicFile::folder_of(model).canonicalize().ok();
        let real = model.canonicalize().ok().and_then(|real| Some(real.parent()?.to_owned()));
        WeightFiles { folders: named.into_iter().chain(real).collect(), ..WeightFiles::default() }
    }

    /// Where the file that a tensor names may lie. Nothing is looked up.
    pub(crate) fn places(&self, fields: &Extra) -> Vec<PathBuf> {
        let location = entries(fields).ok().and_then(|mut it| it.remove("location"));
        location
            .iter()
            .flat_map(|it| self.folders.iter().map(move |folder| folder.join(it)))
            .collect()
    }

    /// The bytes that a tensor's `external_data` points to. Its shape calls for `expected` bytes.
    pub(crate) fn data(&self, fields: &Extra, expected: usize) -> Result<Bytes, String> {
        let entries = entries(fields)?;
        let location = entries.get("location").filter(|location| !location.is_empty());
        let location = location.ok_or("its external data has no location")?;
        let number = |key: &str| {
            let invalid = |text| format!("the {key} {} is not a byte count", quote_string(text));
            entries.get(key).map(|text| text.trim().parse().map_err(|_| invalid(text))).transpose()
        };
        let data = || slice(&self.open(location)?, number("offset")?, number("length")?, expected);
        data().map_err(|cause| format!("weights file {}: {cause}", quote_string(location)))
    }

    fn open(&self, location: &str) -> Result<Bytes, String> {
        let path = self.resolve(Path::new(location))?;
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bytes) = opened.get(&path) {
            return Ok(bytes.clone());
        }
        let bytes = map::load(&path).map_err(describe_io)?;
        if bytes.starts_with(sniff::LFS_POINTER) {
            return Err(sniff::LFS_ADVICE.into());
        }
        opened.insert(path, bytes.clone());
        Ok(bytes)
    }

    fn resolve(&self, location: &Path) -> Result<PathBuf, String> {
        for component in location.components() {
            match component {
                Component::Normal(_) | Component::CurDir => {}
                Component::ParentDir => {
                    return Err(
                        "`..` is not allowed: it may lead outside the model's folder".into()
                    );
                }
                _ => return Err("the path is absolute, not relative to the model's folder".into()),
            }
        }
        let candidates = || self.folders.iter().map(|folder| folder.join(location));
        let path =
            candidates().find(|path| path.symlink_metadata().is_ok()).or(candidates().next());
        let path = path.ok_or("the model was not read from a file, so it has no folder")?;
        let real = path.canonicalize().map_err(describe_io)?;
        if !self.folders.iter().any(|folder| real.starts_with(folder)) {
            return Err("it is a link that leads outside the model's folder".into());
        }
        if !real.is_file() {
            return Err("it is a folder or a device, not a file".into());
        }
        Ok(real)
    }
}

fn entries(fields: &Extra) -> Result<HashMap<String, String>, String> {
    let read = |bytes| {
        let pair = Extra::open([bytes]).map_err(|e| format!("its location is damaged: {e}"))?;
        Ok((pair.string(entry::KEY), pair.string(entry::VALUE)))
    };
    fields.list(tensor::EXTERNAL_DATA).map(read).collect()
}

fn slice(
    file: &Bytes,
    offset: Option<usize>,
    length: Option<usize>,
    expected: usize,
) -> Result<Bytes, String> {
    let size = file.len();
    // With neither an offset nor a length, the tensor is the whole file.
    let length = length.unwrap_or(if offset.is_some() { expected } else { size.max(expected) });
    let start = offset.unwrap_or(0);
    if length != expected {
        return Err(format!("{length} bytes do not match the shape, which takes {expected}"));
    }
    match start.checked_add(length) {
        Some(end) if end <= size => Ok(file.slice(start..end)),
        _ => Err(format!(
            "it is too short: it has {size} bytes, but {length} are needed at offset {start}"
        )),
    }
}
