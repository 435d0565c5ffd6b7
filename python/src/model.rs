//! A model, and its interface in ONNX Runtime's words.

use std::path::PathBuf;

use onnxsmith::DType;
use onnxsmith::embedding::{contents, read_copy};
use onnxsmith_graph::{DeclaredSize, Graph, Port, Type, TypeKind};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::work::detached;

#[pyclass(frozen, module = "onnxsmith._native")]
pub(crate) struct Model(pub(crate) onnxsmith::Model);

fn type_name(declared: Option<&Type>) -> String {
    let element = |dtype: Option<DType>| dtype.map_or("undefined", DType::name);
    match declared.map(|it| &it.kind) {
        Some(TypeKind::Tensor(it)) => format!("tensor({})", element(it.dtype())),
        Some(TypeKind::SparseTensor(it)) => format!("sparse_tensor({})", element(it.dtype())),
        Some(TypeKind::Sequence(item)) => format!("seq({})", type_name(Some(item))),
        Some(TypeKind::Optional(item)) => format!("optional({})", type_name(Some(item))),
        Some(TypeKind::Map { key, value }) => {
            format!("map({},{})", element(DType::from_code((*key).into())), type_name(Some(value)))
        }
        _ => "undefined".to_owned(),
    }
}

fn describe(graph: &Graph, port: &Port) -> Value {
    let mut declared = port.annotation.declared.as_ref();
    let name_of_type = type_name(declared);
    if let Some(TypeKind::Optional(item)) = declared.map(|it| &it.kind) {
        declared = Some(item);
    }
    let axes = match declared.map(|it| &it.kind) {
        Some(TypeKind::Tensor(tensor)) => tensor.shape.as_deref(),
        _ => None,
    };
    let size = |size: &DeclaredSize| match size {
        DeclaredSize::Fixed(size @ 0..) => json!(size),
        DeclaredSize::Named(name) => json!(name),
        _ => Value::Null,
    };
    let shape = axes.map(|axes| axes.iter().map(|axis| size(&axis.size)).collect::<Value>());
    json!({ "name": graph[port.value].name, "type": name_of_type, "shape": shape })
}

impl Model {
    pub(crate) fn type_of_input(&self, name: &str) -> Option<String> {
        let graph = &contents(&self.0).graph;
        let port = graph.main().inputs.iter().find(|port| graph[port.value].name == name)?;
        Some(type_name(port.annotation.declared.as_ref()))
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn read(py: Python, path: PathBuf) -> PyResult<Model> {
        detached(py, || read_copy(&path).map(Model))
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8]) -> PyResult<Model> {
        detached(py, || onnxsmith::Model::from_bytes(data.to_vec()).map(Model))
    }

    fn write(&self, py: Python, path: PathBuf) -> PyResult<()> {
        detached(py, || self.0.write(path))
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        detached(py, || self.0.to_bytes())
    }

    /// The interface and the metadata, as JSON.
    fn describe(&self, py: Python) -> PyResult<String> {
        let (model, graph) = (contents(&self.0), &contents(&self.0).graph);
        let list =
            |ports: Vec<&Port>| ports.iter().map(|it| describe(graph, it)).collect::<Value>();
        detached(py, || {
            let inputs = graph.main().inputs.iter();
            let (required, defaulted) =
                inputs.partition(|it| graph[it.value].initializer.is_none());
            let about = model.about();
            let described = json!({
                "inputs": list(required),
                "defaulted_inputs": list(defaulted),
                "outputs": list(graph.main().outputs.iter().collect()),
                "opset": model.opset(),
                "metadata": {
                    "producer_name": model.producer_name.as_deref().unwrap_or_default(),
                    "graph_name": graph.main().name,
                    "domain": about.domain,
                    "description": about.description,
                    "graph_description": about.graph_description,
                    // ONNX Runtime's word for none.
                    "version": about.version.unwrap_or(i64::MAX),
                    "custom_metadata_map": about.metadata,
                },
            });
            Ok(described.to_string())
        })
    }
}
