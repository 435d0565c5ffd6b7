//! Operators that the caller defines.

use std::path::Path;

use crate::Error;

/// Functions in ONNX's textual syntax that say what missing or custom operators compute.
///
/// A function's domain and name are those of the operator: `aten` and `mv` for `aten::mv`.
#[derive(Clone, Debug, Default)]
pub struct Definitions(pub(crate) onnxsmith_import::Definitions);

impl Definitions {
    /// Adds the functions of a text. They take the place of earlier ones of the same name.
    pub fn add(&mut self, text: &str) -> Result<(), Error> {
        self.0
            .add(text)
            .map_err(|cause| Error::file(format!("cannot read the definitions: {cause}")))
    }

    /// Like [`add`](Self::add), for a file.
    pub fn add_file(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let bytes = onnxsmith_graph::load_file(path).map_err(|error| error.to_string());
        let text = bytes.and_then(|it| {
            String::from_utf8(it.to_vec()).map_err(|_| "it is not UTF-8 text".to_owned())
        });
        let added = text.and_then(|text| self.0.add(&text));
        added.map_err(|cause| Error::file(format!("cannot read {}: {cause}", path.display())))
    }
}
