//! NumPy's `.npz` format: a zip archive with one `.npy` member for each array.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Cursor, Write};
use std::path::Path;

use onnxsmith_ambient::limits::TENSOR_BYTES;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::{AtomicFile, FileError, describe_io, npy};
use crate::Tensor;

/// Reads the arrays that `numpy.savez` or `numpy.savez_compressed` wrote, in their order.
pub fn read_npz(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>, FileError> {
    let path = path.as_ref();
    let arrays = fs::read(path).map_err(describe_io).and_then(|file| decode(&file));
    arrays.map_err(|cause| FileError::new("read", path, cause))
}

fn decode(file: &[u8]) -> Result<Vec<(String, Tensor)>, String> {
    match file {
        [b'P', b'K', ..] => {}
        [] => return Err("it is empty".into()),
        _ if file.starts_with(npy::MAGIC) => {
            return Err("it is one .npy array, not an .npz archive of named arrays".into());
        }
        _ => return Err("it is not a NumPy .npz archive".into()),
    }
    let damaged = |error| format!("the archive is truncated or damaged ({error})");
    let mut archive = ZipArchive::new(Cursor::new(file)).map_err(damaged)?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(member.name_raw());
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        if member.size() > TENSOR_BYTES.get().max(file.len()) as u64 {
            return Err(format!("array {name:?} unpacks to more than {TENSOR_BYTES}"));
        }
        if !member.is_dir() {
            let tensor = npy::decode(member).map_err(|cause| format!("array {name:?}: {cause}"))?;
            arrays.push((name, tensor));
        }
    }
    Ok(arrays)
}

/// Writes arrays as `numpy.savez` does. A failure leaves an existing file as it was.
pub fn write_npz(path: impl AsRef<Path>, arrays: &[(String, Tensor)]) -> Result<(), FileError> {
    let path = path.as_ref();
    let write = |archive: Vec<u8>| -> io::Result<()> {
        let mut file = AtomicFile::create(path)?;
        file.write_all(&archive)?;
        file.commit()
    };
    let written = encode(arrays).and_then(|archive| write(archive).map_err(describe_io));
    written.map_err(|cause| FileError::new("write", path, cause))
}

/// The archive is built in memory because it needs seeking, which a pipe lacks.
fn encode(arrays: &[(String, Tensor)]) -> Result<Vec<u8>, String> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let mut names = HashSet::new();
    for (name, tensor) in arrays {
        if !names.insert(name) {
            return Err(format!("two arrays are named {name:?}"));
        }
        add(&mut archive, name, tensor).map_err(|cause| format!("array {name:?}: {cause}"))?;
    }
    archive.finish().map(Cursor::into_inner).map_err(|error| error.to_string())
}

fn add(archive: &mut ZipWriter<Cursor<Vec<u8>>>, name: &str, array: &Tensor) -> Result<(), String> {
    let name = format!("{name}.npy");
    if u16::try_from(name.len()).is_err() {
        return Err("its name is too long".into());
    }
    let (header, data) = npy::encode(array)?;
    let data = data.bytes().unwrap_or_default();
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(DateTime::default())
        .large_file(data.len() > i32::MAX as usize);
    archive.start_file(name, options).map_err(|error| error.to_string())?;
    archive.write_all(&header).and_then(|()| archive.write_all(data)).map_err(describe_io)
}
