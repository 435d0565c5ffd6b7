//! Reading a model or a tensor, and saying what is wrong with a file that is neither.

use std::path::Path;

use bytes::Bytes;
use onnxsmith_tensor::Tensor;
use onnxsmith_tensor::files::describe_io;

use super::external::WeightFiles;
use super::{Format, ReadError, map, sniff};
use crate::proto::schema::{graph, model, tensor};
use crate::proto::wire::{self, Payload, Problem, WireError};
use crate::proto::{decode, elements, locate};
use crate::{Extra, Model, text};

impl Model {
    /// Reads a model without touching its weights. The extension tells a text format.
    pub fn read(path: impl AsRef<Path>) -> Result<Model, ReadError> {
        let path = path.as_ref();
        read_file(path, |file| model_at(path, file))
    }

    /// Like [`read`](Self::read), but the file may change afterwards. Its weights files may not.
    pub fn read_copy(path: impl AsRef<Path>) -> Result<Model, ReadError> {
        let path = path.as_ref();
        read_file(path, |file| {
            let mut own = Vec::with_capacity(file.len());
            for piece in map::pieces(file) {
                own.extend_from_slice(piece);
                map::release_mapped(piece);
            }
            model_at(path, &own.into())
        })
    }

    /// Reads a model from memory. It has no folder, so its external data cannot be had.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Model, ReadError> {
        let bytes = bytes.into();
        let explain = |cause| sniff::mistaken_file(&bytes, "an ONNX file").unwrap_or(cause);
        binary_model(&bytes, WeightFiles::default())
            .map_err(|cause| ReadError { path: None, cause: explain(cause) })
    }
}

/// Reads a `TensorProto` file, such as `input_0.pb`. Its name may be empty.
pub fn read_tensor(path: impl AsRef<Path>) -> Result<(String, Tensor), ReadError> {
    let path = path.as_ref();
    read_file(path, |file| {
        let fields = Extra::open([file]).map_err(|error| match error.problem {
            Problem::Cut | Problem::Short { .. } => {
                format!("it is truncated at byte {}, or is not a TensorProto", file.len())
            }
            _ => "it is not a TensorProto".to_owned(),
        })?;
        if !is_tensor(file) {
            let is_model = fields.has(model::GRAPH) && fields.has(model::IR_VERSION);
            let what = if is_model { "an ONNX model" } else { "some other protobuf message" };
            return Err(format!("it is {what}, not a TensorProto"));
        }
        Ok((fields.string(tensor::NAME), elements::decode(&fields, &WeightFiles::beside(path))?))
    })
}

pub(super) fn read_file<T>(
    path: &Path,
    decode: impl FnOnce(&Bytes) -> Result<T, String>,
) -> Result<T, ReadError> {
    let error = |cause| ReadError { path: Some(path.to_owned()), cause };
    let file = map::load(path).map_err(|cause| error(describe_io(cause)))?;
    decode(&file).map_err(|cause| {
        let is_as_named = sniff::spelling_of(&file).map(Format::Spelled) == Some(Format::of(path));
        error(sniff::mistaken_file(&file, "an ONNX file").filter(|_| !is_as_named).unwrap_or(cause))
    })
}

/// A tensor has its element type where a model has a string.
fn is_tensor(file: &Bytes) -> bool {
    let first = wire::fields(file).flatten().find(|field| field.number != tensor::DIMS);
    first.is_some_and(|field| field.number == tensor::DATA_TYPE && field.payload.int().is_some())
}

fn model_at(path: &Path, file: &Bytes) -> Result<Model, String> {
    let files = WeightFiles::beside(path);
    let as_text = || {
        str::from_utf8(file).map_err(|error| {
            format!("byte {} is not UTF-8, but a file of this name is text", error.valid_up_to())
        })
    };
    match Format::of(path) {
        Format::Syntax => text::parse::model(as_text()?, files).map_err(|it| it.to_string()),
        // No text starts with the byte that a binary model does.
        Format::Spelled(spelling) if !file.starts_with(&[8]) => {
            decode_model(&spelling.to_binary(as_text()?)?.into(), files)
        }
        _ => binary_model(file, files),
    }
}

fn binary_model(file: &Bytes, files: WeightFiles) -> Result<Model, String> {
    // A tensor's `int64_data` may happen to read as a graph, and a model may have a stray field.
    let model = decode_model(file, files);
    if is_tensor(file) && !model.as_ref().is_ok_and(|model| !model.graph.main().outputs.is_empty())
    {
        return Err("it is a single tensor (a TensorProto), not a model".into());
    }
    model
}

fn decode_model(file: &Bytes, files: WeightFiles) -> Result<Model, String> {
    let fields = Extra::open([file]).map_err(|error| match error.problem {
        _ if !starts_as_model(file) => not_a_model(file),
        Problem::Cut => truncated(file, String::new()),
        Problem::Short { missing, .. } => {
            truncated(file, format!("; at least {missing} more should follow"))
        }
        _ => damaged(file, error),
    })?;
    if fields.bytes(model::GRAPH).is_some() {
        decode::model(fields, files).map_err(|error| damaged(file, error))
    } else if fields.bytes(graph::NODE).is_some() && fields.bytes(graph::OUTPUT).is_some() {
        Err("it is a bare graph (a GraphProto), not a model".into())
    } else if starts_as_model(file) {
        Err(format!("it holds no graph: it is truncated at byte {}, or not a model", file.len()))
    } else {
        Err(not_a_model(file))
    }
}

/// Whether the first field is one that a model may begin with.
fn starts_as_model(file: &Bytes) -> bool {
    let is_string_or_message =
        |number| (model::PRODUCER_NAME..=model::OPSET_IMPORT).contains(&number);
    match wire::fields(file).next() {
        Some(Ok(field)) => match field.payload {
            Payload::Varint(_) => field.number == model::IR_VERSION,
            Payload::Bytes(_) => is_string_or_message(field.number),
            _ => false,
        },
        Some(Err(WireError { problem: Problem::Short { number, .. }, .. })) => {
            number == model::GRAPH
        }
        _ => false,
    }
}

fn not_a_model(file: &[u8]) -> String {
    let head = String::from_utf8_lossy(&file[..file.len().min(4096)]);
    if head.contains("opset_import") || head.contains(") => (") {
        "it is in ONNX's textual syntax, which is read from files named *.onnxtxt".into()
    } else {
        "it is not an ONNX model".into()
    }
}

fn truncated(file: &Bytes, missing: String) -> String {
    let place = locate::place(file, file.len() - 1);
    format!("it is truncated: it ends after {} bytes{place}{missing}", file.len())
}

fn damaged(file: &Bytes, error: WireError) -> String {
    let offset = error.address.saturating_sub(file.as_ptr().addr()).min(file.len());
    match error.problem {
        Problem::TooDeep => format!("{error}, at byte {offset}"),
        _ => format!("it is damaged at byte {offset}{}: {error}", locate::place(file, offset)),
    }
}
