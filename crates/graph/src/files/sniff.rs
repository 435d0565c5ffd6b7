//! Names the files that people mistake for ONNX models.

use crate::proto::transcode::Spelling;

pub(super) const LFS_POINTER: &[u8] = b"version https://git-lfs";
pub(super) const LFS_ADVICE: &str = "it is a Git LFS pointer; fetch the file with `git lfs pull`";

/// What a file that did not read as what is `wanted` is instead, if that can be told.
pub fn mistaken_file(file: &[u8], wanted: &str) -> Option<String> {
    match file {
        [] => Some("it is empty (0 bytes)".into()),
        _ if file.starts_with(LFS_POINTER) => Some(LFS_ADVICE.into()),
        _ => format_of(file).map(|format| format!("it is {format}, not {wanted}")),
    }
}

/// The format in which the file seems to spell an ONNX model.
pub(super) fn spelling_of(file: &[u8]) -> Option<Spelling> {
    let head = String::from_utf8_lossy(&file[..file.len().min(1024)]);
    let mut lines = head.trim_start_matches('\u{feff}').lines().map(str::trim);
    match lines.find(|line| !line.is_empty() && !line.starts_with('#'))? {
        line if line.starts_with("ir_version") => Some(Spelling::TextFormat),
        line => (line.starts_with('{')
            && (head.contains("\"ir_version") || head.contains("\"irV")))
        .then_some(Spelling::Json),
    }
}

fn format_of(file: &[u8]) -> Option<&'static str> {
    let head = &file[..file.len().min(1024)];
    let at = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|h| h.starts_with(magic));
    let has = |word: &[u8]| head.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word));
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    Some(match head {
        [b'P', b'K', 3 | 5, ..] if has(b"data.pkl") || has(b"/data/") => {
            "a PyTorch checkpoint or archive (see `onnxsmith import`)"
        }
        [b'P', b'K', 3 | 5, ..] if has(b".npy") => "a NumPy .npz archive",
        [b'P', b'K', 3 | 5, ..] => "a zip archive",
        _ if at(0, b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46") => "a PyTorch checkpoint",
        [0x80, 2..=5, ..] => "a Python pickle",
        [0x1f, 0x8b, ..] => "a gzip archive",
        _ if at(257, b"ustar") => "a tar archive",
        _ if at(0, b"\x89HDF") => "an HDF5 (Keras) file",
        _ if at(0, b"GGUF") => "a GGUF file",
        _ if at(0, b"\x93NUMPY") => "a NumPy .npy array",
        _ if at(4, b"TFL3") => "a TFLite (LiteRT) model",
        _ if at(4, b"ORTM") => "a model in ONNX Runtime's ORT format",
        _ if at(4, b"\0\0\0\0{") => "a safetensors file",
        _ if text.starts_with(b"<") && (has(b"<html") || has(b"<!doctype html")) => "an HTML page",
        _ if text.starts_with(b"<?xml") => "an XML document",
        _ if spelling_of(file) == Some(Spelling::Json) => {
            "a model in JSON (which is read if its name ends in .json)"
        }
        _ if spelling_of(file).is_some() => {
            "protobuf's text format (which is read if its name ends in .txtpb)"
        }
        _ if text.starts_with(b"{") && has(b"\"nodes\"") && has(b"\"op\"") => {
            "an MXNet symbol file in JSON (see `onnxsmith import`)"
        }
        _ if text.starts_with(b"{") && has(b"\":") => "a JSON document",
        _ => return None,
    })
}
