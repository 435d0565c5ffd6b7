//! Reads a model's inputs from files, and writes its outputs.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use onnxsmith::{DType, Datum, Error, ErrorKind, Model, Port, Tensor};
use onnxsmith_graph::{DatumKind, encode_datum, load_file, mistaken_file, quote_name, read_datum};
use onnxsmith_tensor::files::{
    AtomicFile, FileError, read_npy, read_npz, read_safetensors, write_npz, write_safetensors,
};

use crate::arguments::Inputs;
use crate::console::Console;
use crate::files::{cannot, file_error};
use crate::render;

pub(crate) type Named = Vec<(String, Datum)>;

/// The message that a `.pb` file holds for a port.
fn kind_of(port: Option<&Port>) -> DatumKind {
    match port.and_then(|port| port.container.as_ref()?.split_once('(')) {
        Some(("seq", _)) => DatumKind::Sequence,
        Some(("map", _)) => DatumKind::Map,
        Some(_) => DatumKind::Optional,
        None => DatumKind::Tensor,
    }
}

/// An archive, or a folder whose files are named `role` and the port's position.
fn read_all(path: &Path, role: &str, ports: &[Port]) -> Result<Named, Error> {
    if path.is_dir() {
        let read = |(index, port): (usize, &Port)| {
            Ok((port.name.clone(), read_one(&path.join(format!("{role}_{index}.pb")), Some(port))?))
        };
        return ports.iter().enumerate().map(read).collect();
    }
    Ok(read_archive(path)?.into_iter().map(|(name, tensor)| (name, tensor.into())).collect())
}

fn read_archive(path: &Path) -> Result<Vec<(String, Tensor)>, Error> {
    if is_safetensors(path) { read_safetensors(path) } else { read_npz(path) }.map_err(unreadable)
}

/// Text in the place of tensors is what a failed download or checkout leaves.
fn unreadable(mut error: FileError) -> Error {
    let file = error.path.is_file().then(|| load_file(&error.path).ok()).flatten();
    let text = file.filter(|it| {
        !it.is_empty()
            && it.iter().take(16).all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
    });
    error.cause =
        text.and_then(|it| mistaken_file(&it, "a file of tensors")).unwrap_or(error.cause);
    file_error(error)
}

fn is_safetensors(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "safetensors")
}

/// An archive, or a folder with an `.npy` file for each tensor.
pub fn read_dump(path: &Path) -> Result<Vec<(String, Tensor)>, Error> {
    if !path.is_dir() {
        return read_archive(path);
    }
    let files = path.read_dir().and_then(|it| it.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<_> = files.map_err(|error| cannot("read", path, error))?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "npy"));
    files.sort();
    let read = |file: &PathBuf| {
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok((name, read_npy(file).map_err(file_error)?))
    };
    files.iter().map(read).collect()
}

pub(crate) fn read_expected(path: &Path, ports: &[Port]) -> Result<Named, Error> {
    let expected = match path.extension().is_some_and(|extension| extension == "npy") {
        true => vec![("the one array".to_owned(), read_one(path, None)?)],
        false => read_all(path, "output", ports)?,
    };
    match expected.is_empty() {
        true => Err(Error::new(ErrorKind::Usage, "--expected holds no arrays")),
        false => Ok(expected),
    }
}

pub(crate) fn read_inputs(
    given: &Inputs,
    ports: &[Port],
    console: &Console,
) -> Result<Named, Error> {
    let all = given.inputs.as_ref().map(|path| read_all(path, "input", ports));
    let mut tensors = all.transpose()?.unwrap_or_default();
    if given.inputs.is_some() && given.input.is_empty() && tensors.is_empty() && !ports.is_empty() {
        return Err(Error::new(
            ErrorKind::Usage,
            format!(
                "--inputs holds no arrays, so the input {} is missing",
                quote_name(&ports[0].name)
            ),
        ));
    }
    let mut single = Vec::new();
    for word in &given.input {
        // Both a name and a path may hold `=`.
        let known = ports.iter().find_map(|port| {
            Some((port.name.as_str(), word.strip_prefix(&port.name)?.strip_prefix('=')?))
        });
        let (name, path) = known.or(word.split_once('=')).ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("--input takes NAME=FILE, not {word:?}"))
        })?;
        tensors.retain(|(other, _)| other != name);
        single.push((
            name.to_owned(),
            read_one(path.as_ref(), ports.iter().find(|port| port.name == name))?,
        ));
    }
    tensors.extend(single);
    for (name, datum) in &mut tensors {
        // NumPy makes float64 unless it is told otherwise.
        if let Datum::Tensor(tensor) = datum
            && tensor.dtype() == DType::F64
            && ports.iter().any(|port| port.name == *name && port.dtype == Some(DType::F32))
        {
            console.remark(&render::warning(&format!(
                "the input {} is float64, and was narrowed to the model's float32",
                quote_name(name)
            )));
            *tensor = tensor.cast(DType::F32).map_err(file_error)?;
        }
    }
    Ok(tensors)
}

fn read_one(path: &Path, port: Option<&Port>) -> Result<Datum, Error> {
    match path.extension() {
        Some(extension) if extension == "pb" => read_datum(path, kind_of(port)).map_err(file_error),
        _ => read_npy(path).map(Datum::from).map_err(unreadable),
    }
}

/// An archive holds only tensors, so each one of a container gets a name of its own.
fn flatten(name: String, datum: &Datum, tensors: &mut Vec<(String, Tensor)>) {
    match datum {
        Datum::Tensor(tensor) => tensors.push((name, tensor.clone())),
        Datum::Sequence(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| flatten(format!("{name}.{index}"), item, tensors)),
        Datum::Map { keys, values } => tensors.extend([
            (format!("{name}.keys"), keys.clone()),
            (format!("{name}.values"), values.clone()),
        ]),
        _ => {}
    }
}

pub(crate) fn write_outputs(path: &Path, outputs: &Named, model: &Model) -> Result<(), Error> {
    if !path.is_dir() {
        // A model may list one output twice, and an archive cannot.
        let (mut seen, mut tensors) = (HashSet::new(), Vec::new());
        for (name, datum) in outputs.iter().filter(|(name, _)| seen.insert(name)) {
            flatten(name.clone(), datum, &mut tensors);
        }
        let written = match is_safetensors(path) {
            true => write_safetensors(path, &tensors),
            false => write_npz(path, &tensors),
        };
        return written.map_err(file_error);
    }
    let ports = model.outputs();
    let stage = |(index, (name, datum)): (usize, &(String, Datum))| {
        let mut file = AtomicFile::create(&path.join(format!("output_{index}.pb")))?;
        file.write_all(&encode_datum(name, datum, kind_of(ports.get(index))))
            .and_then(|()| file.complete())
            .map(|()| file)
    };
    // All are written before the first is renamed, so a full disk leaves the old ones together.
    let staged: std::io::Result<Vec<_>> = outputs.iter().enumerate().map(stage).collect();
    let committed = staged.and_then(|files| files.into_iter().try_for_each(AtomicFile::commit));
    committed.map_err(|error| cannot("write into", path, error))
}
