//! A model, and what goes into it and comes out.

use std::fmt;
use std::path::Path;

use onnxsmith_graph::{self as graph, BodyId, DeclaredSize};
use onnxsmith_ops::Fact;
use serde::{Serialize, Serializer};

use crate::input_shapes::apply_shapes;
use crate::{DType, Error, InputShape, functions};

/// An ONNX model, valid or not. Clones share their weights.
#[derive(Clone, Debug)]
pub struct Model(pub(crate) graph::Model);

impl Model {
    /// Maps a model and its external data into memory. An extension such as `.onnxtxt`, `.json` or
    /// `.txtpb` tells a text format.
    ///
    /// No other program may change the files while the model is in use.
    pub fn read(path: impl AsRef<Path>) -> Result<Model, Error> {
        graph::Model::read(path).map(Model).map_err(Error::file)
    }

    /// Reads a model in ONNX's binary form.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Model, Error> {
        graph::Model::from_bytes(bytes).map(Model).map_err(Error::file)
    }

    /// Reads a model in ONNX's textual syntax.
    pub fn parse(text: &str) -> Result<Model, Error> {
        graph::Model::parse(text).map(Model).map_err(Error::file)
    }

    /// Writes the model beside `path` and renames it, so a failure loses nothing.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.0.write(path).map_err(Error::file)
    }

    /// The binary form, with all weights inside.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.0.to_bytes().map_err(Error::file)
    }

    /// The model in ONNX's textual syntax.
    pub fn to_text(&self) -> Result<String, Error> {
        self.0.to_text().map_err(Error::file)
    }

    /// The inputs that a caller must give, in order.
    pub fn inputs(&self) -> Vec<Port> {
        self.0.graph.required_inputs().map(|port| Port::new(&self.0.graph, port)).collect()
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> Vec<Port> {
        self.0.graph.main().outputs.iter().map(|port| Port::new(&self.0.graph, port)).collect()
    }
}

/// For onnxsmith's own crates.
#[doc(hidden)]
impl Model {
    /// Whether this is one of its weights files.
    pub fn came_with(&self, path: &Path) -> bool {
        self.0.came_with(path)
    }

    /// The number of nodes, with those of subgraphs and functions.
    pub fn node_count(&self) -> usize {
        let graphs = self.0.functions.iter().map(|function| &function.graph).chain([&self.0.graph]);
        graphs.map(|graph| graph.nodes_within(BodyId::MAIN).len()).sum()
    }

    /// The model with these input shapes, and with its functions inlined if they can be.
    pub fn inlined(&self, input_shapes: &[InputShape]) -> Result<graph::Model, Error> {
        let mut shaped = self.0.clone();
        apply_shapes(&mut shaped.graph, input_shapes)?;
        let mut inlined = shaped.clone();
        Ok(if functions::inline(&mut inlined).is_some() { shaped } else { inlined })
    }
}

/// An input or an output, as the model declares it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// The tensor's name.
    pub name: String,
    /// `None` if it is not declared as a tensor.
    #[serde(serialize_with = "dtype_name")]
    pub dtype: Option<DType>,
    /// `None` if the rank is not declared.
    pub shape: Option<Vec<Size>>,
    /// The whole type of a sequence, a map or an optional, such as `seq(float[3])`.
    pub container: Option<String>,
}

fn dtype_name<S: Serializer>(dtype: &Option<DType>, serializer: S) -> Result<S::Ok, S::Error> {
    dtype.map(DType::name).serialize(serializer)
}

/// The declared size of an axis.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Size {
    /// A number.
    Fixed(usize),
    /// A dynamic axis with a name.
    Named(String),
    /// A dynamic axis without one.
    Unknown,
}

impl Port {
    pub(crate) fn new(graph: &graph::Graph, port: &graph::Port) -> Port {
        let size = |axis: &graph::DeclaredDim| match &axis.size {
            DeclaredSize::Fixed(size) => usize::try_from(*size).map_or(Size::Unknown, Size::Fixed),
            DeclaredSize::Named(name) => Size::Named(name.clone()),
            DeclaredSize::Unknown => Size::Unknown,
        };
        let declared = port.annotation.tensor_type();
        Port {
            name: graph[port.value].name.clone(),
            dtype: declared.and_then(graph::TensorType::dtype),
            shape: declared
                .and_then(|declared| Some(declared.shape.as_ref()?.iter().map(size).collect())),
            container: (port.annotation.declared.as_ref().map(Fact::of_type))
                .and_then(|fact| Some(fact.container?.to_string())),
        }
    }

    /// The type in ONNX's textual syntax, such as `float[batch,3]`.
    pub fn type_text(&self) -> String {
        if let Some(container) = &self.container {
            return container.clone();
        }
        let dtype = self.dtype.map_or("?", DType::name);
        match self.shape.as_deref() {
            Some([]) => dtype.to_owned(),
            shape => format!("{dtype}{}", onnxsmith_ops::show_shape(shape.unwrap_or_default())),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Size::Fixed(size) => size.fmt(f),
            Size::Named(name) => name.fmt(f),
            Size::Unknown => "?".fmt(f),
        }
    }
}
