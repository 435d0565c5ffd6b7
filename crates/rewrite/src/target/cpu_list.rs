//! The file in which a toolchain is told to keep nodes off its accelerator.

use std::collections::BTreeMap;

use onnxsmith_graph::Node;
use serde::Deserialize;

use super::names::OperatorName;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CpuList {
    /// Takes the place of the model's extension.
    pub extension: Extension,
    /// `{nodes}` stands for the names.
    text: String,
    separator: String,
    /// The names under which the toolchain may know a node after its own rewriting.
    #[serde(default)]
    renamed: BTreeMap<OperatorName, Vec<String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Extension(pub String);

impl TryFrom<String> for Extension {
    type Error = String;
    fn try_from(text: String) -> Result<Extension, String> {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        match is_plain && !text.is_empty() && !text.to_lowercase().contains("onnx") {
            true => Ok(Extension(text)),
            false => Err(format!("`{text}` is no extension for a list; try `cpu.txt`")),
        }
    }
}

impl CpuList {
    /// Whether a name can stand in the list as it is.
    pub fn takes(&self, name: &str) -> bool {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:".contains(c));
        is_plain && !name.is_empty() && !name.contains(&self.separator)
    }

    pub fn names(&self, node: &Node) -> Vec<String> {
        match self.renamed.get(&*OperatorName::of(node)) {
            Some(forms) => forms.iter().map(|form| form.replace("{node}", &node.name)).collect(),
            None => vec![node.name.clone()],
        }
    }

    pub fn text(&self, names: &[String]) -> String {
        self.text.replace("{nodes}", &names.join(&self.separator))
    }
}
