//! A whole model: its versions, its graph and its functions.

use crate::{Attribute, Extra, Graph};

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub ir_version: Option<i64>,
    pub opsets: Vec<OpsetImport>,
    pub producer_name: Option<String>,
    pub producer_version: Option<String>,
    pub graph: Graph,
    pub functions: Vec<Function>,
    pub extra: Extra,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpsetImport {
    pub domain: String,
    pub version: i64,
    pub extra: Extra,
}

/// A model-local function. Its parameters, nodes and results are the main body of `graph`.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub domain: String,
    pub overload: String,
    pub opsets: Vec<OpsetImport>,
    pub attribute_names: Vec<String>,
    pub attribute_defaults: Vec<Attribute>,
    pub graph: Graph,
    pub extra: Extra,
}

pub fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The version at which `imports` bring in a domain. The last entry wins, as in ONNX's checker.
pub(crate) fn imported_version(imports: &[OpsetImport], domain: &str) -> Option<i64> {
    let same =
        |other: &str| other == domain || is_default_domain(other) && is_default_domain(domain);
    imports.iter().rev().find(|import| same(&import.domain)).map(|import| import.version)
}

impl Model {
    /// The version of the default domain.
    pub fn opset(&self) -> Option<i64> {
        imported_version(&self.opsets, "")
    }

    /// Declares another version of the default domain, and has every node read at it.
    pub fn set_opset(&mut self, version: i64) {
        let mut seen = false;
        self.opsets.retain(|import| {
            !is_default_domain(&import.domain) || !std::mem::replace(&mut seen, true)
        });
        match self.opsets.iter_mut().find(|import| is_default_domain(&import.domain)) {
            Some(import) => import.version = version,
            None => self.opsets.push(OpsetImport { version, ..OpsetImport::default() }),
        }
        self.stamp_nodes();
    }

    /// Gives every node the opset that its model or function imports.
    pub(crate) fn stamp_nodes(&mut self) {
        self.graph.stamp_nodes(|domain| imported_version(&self.opsets, domain));
        for function in &mut self.functions {
            function.graph.stamp_nodes(|domain| imported_version(&function.opsets, domain));
        }
    }
}
