//! The archives that `torch.export.save` writes.

mod archive;
mod expression;
mod guards;
mod higher_order;
mod interface;
mod memory;
mod needed;
mod origin;
mod pickle;
mod recorded;
mod results;
mod schema;
mod translate;
mod weights;

use std::path::Path;

use bytes::Bytes;
use onnxsmith_graph::{load_file, mistaken_file};
use onnxsmith_tensor::files::describe_io;

use crate::sheet::Sheet;
use crate::{Definitions, Failure, Imported, unreadable};
use archive::Archive;

const HOW_TO_EXPORT: &str = "Load the model in PyTorch, and export it:

    program = torch.export.export(model.eval(), (example_input,))
    torch.export.save(program, \"model.pt2\")";

pub fn read(
    path: &Path,
    definitions: &Definitions,
    assumes_no_nan: bool,
) -> Result<Imported, Failure> {
    let file = load_file(path).map_err(|error| unreadable(path, describe_io(error)))?;
    let mut sheet = Sheet::default();
    sheet.assumes_no_nan = assumes_no_nan;
    decode(&sheet, file, definitions).map_err(|cause| unreadable(path, cause))
}

fn decode(sheet: &Sheet, file: Bytes, definitions: &Definitions) -> Result<Imported, String> {
    let archive = open(file)?;
    let (model, entry) = find_program(&archive)?;
    archive.check_byte_order()?;
    let program = schema::parse(&archive.read(&entry)?)?;
    let weights = weights::read(&archive, &model)?;
    let mut diagnostics =
        interface::translate(sheet, &program.graph_module, &weights, definitions)?;
    diagnostics.extend(guards::limits(&program));
    let samples =
        [format!("data/sample_inputs/{model}.pt"), "serialized_example_inputs.pt".to_owned()];
    let sample = samples.iter().find_map(|entry| pickle::tensors(archive.read(entry).ok()?).ok());
    let sample = sample.and_then(|all| all.iter().map(|(_, it)| it.tensor().ok()).collect());
    Ok(Imported { model: sheet.take_model(), diagnostics, sample })
}

fn open(file: Bytes) -> Result<Archive, String> {
    match file[..] {
        [b'P', b'K', ..] => Archive::open(file),
        [0x80, 2..=5, ..] => {
            Err(format!("it is a pickled checkpoint, which has no graph. {HOW_TO_EXPORT}"))
        }
        [8, 1..=15, ..] => {
            Err("it is an ONNX model already; `onnxsmith fix` and `onnxsmith convert` take it"
                .to_owned())
        }
        _ => {
            Err(mistaken_file(&file, "a .pt2 archive")
                .unwrap_or("it is not a .pt2 archive".to_owned()))
        }
    }
}

/// The name of the model, and the entry that has its graph.
fn find_program(archive: &Archive) -> Result<(String, String), String> {
    const OLDEST: &str = "serialized_exported_program.json";
    let mut models: Vec<_> = archive
        .names()
        .filter_map(|it| it.strip_prefix("models/")?.strip_suffix(".json"))
        .collect();
    models.sort_unstable();
    let version =
        archive.read("archive_version").map(|it| String::from_utf8_lossy(&it).trim().to_owned());
    if let Some(version) = version.ok().filter(|version| version != "0") {
        return Err(format!(
            "it has the archive version {version:?}, which is newer than the 0 that onnxsmith knows"
        ));
    }
    let what = match models[..] {
        [only] => return Ok((only.to_owned(), format!("models/{only}.json"))),
        [_, ..] => {
            return Err(format!(
                "it holds several programs ({}); save one alone",
                models.join(", ")
            ));
        }
        [] if archive.has(OLDEST) => return Ok(("model".to_owned(), OLDEST.to_owned())),
        [] if archive.has("constants.pkl") => {
            "a TorchScript file, whose graph onnxsmith does not read"
        }
        [] if archive.has("data.pkl") => {
            "a checkpoint from torch.save, which has weights but no graph"
        }
        [] if archive.has("archive_format") => "a compiled package without an exported program",
        [] => {
            return Err("it is a zip archive, but not one that torch.export.save wrote".to_owned());
        }
    };
    Err(format!("it is {what}. {HOW_TO_EXPORT}"))
}
