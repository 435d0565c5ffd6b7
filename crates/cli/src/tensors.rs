//! Reads a model's inputs from files, and writes its outputs.

use std::io::Write;
use std::path::Path;

use onnxsmith::{DType, Error, ErrorKind, Model, Tensor};
use onnxsmith_graph::{encode_tensor, quote_name, read_tensor};
use onnxsmith_tensor::files::{AtomicFile, describe_io, read_npy, read_npz, write_npz};

use crate::arguments::Inputs;
use crate::console::Console;
use crate::render;

pub(crate) type Named = Vec<(String, Tensor)>;

fn file_error(error: impl ToString) -> Error {
    Error::new(ErrorKind::File, error)
}

pub(crate) fn read_inputs(
    given: &Inputs,
    model: &Model,
    console: &Console,
) -> Result<Named, Error> {
    let ports = model.inputs();
    let mut tensors = match &given.inputs {
        Some(folder) if folder.is_dir() => {
            let read = |(index, port): (usize, &onnxsmith::Port)| {
                Ok((port.name.clone(), read_one(&folder.join(format!("input_{index}.pb")))?))
            };
            ports.iter().enumerate().map(read).collect::<Result<_, Error>>()?
        }
        Some(archive) => read_npz(archive).map_err(file_error)?,
        None => Vec::new(),
    };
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
        single.push((name.to_owned(), read_one(path.as_ref())?));
    }
    tensors.extend(single);
    for (name, tensor) in &mut tensors {
        // NumPy makes float64 unless it is told otherwise.
        if tensor.dtype() == DType::F64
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

fn read_one(path: &Path) -> Result<Tensor, Error> {
    match path.extension() {
        Some(extension) if extension == "pb" => {
            read_tensor(path).map(|(_, tensor)| tensor).map_err(file_error)
        }
        _ => read_npy(path).map_err(file_error),
    }
}

pub(crate) fn write_outputs(path: &Path, outputs: &Named) -> Result<(), Error> {
    if !path.is_dir() {
        // A model may list one output twice, and an archive cannot.
        let is_first = |&(index, (name, _)): &(usize, &(String, Tensor))| {
            outputs[..index].iter().all(|(other, _)| other != name)
        };
        let distinct: Named =
            outputs.iter().enumerate().filter(is_first).map(|(_, output)| output.clone()).collect();
        return write_npz(path, &distinct).map_err(file_error);
    }
    let stage = |(index, (name, tensor)): (usize, &(String, Tensor))| {
        let mut file = AtomicFile::create(&path.join(format!("output_{index}.pb")))?;
        file.write_all(&encode_tensor(name, tensor)).and_then(|()| file.flush()).map(|()| file)
    };
    // All are written before the first is renamed, so a full disk leaves the old ones together.
    let staged: std::io::Result<Vec<_>> = outputs.iter().enumerate().map(stage).collect();
    let committed = staged.and_then(|files| files.into_iter().try_for_each(AtomicFile::commit));
    committed.map_err(|error| {
        file_error(format!("cannot write into {}: {}", path.display(), describe_io(error)))
    })
}
