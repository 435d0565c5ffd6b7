//! An ONNX model as an editable graph, and its file formats.
//!
//! The graph holds invalid models and keeps what it does not understand, so a model that is read
//! and written unchanged is the same model. It knows nothing of what an operator means.

mod about;
mod assemble;
mod attribute;
mod edit;
mod extra;
mod files;
mod flaws;
mod graph;
mod hoist;
mod inline;
mod model;
mod name;
mod proto;
mod source;
mod stored;
mod text;
mod types;

pub use about::About;
pub use attribute::{Attribute, AttributeValue};
pub use extra::Extra;
pub use files::{
    DatumKind, ReadError, Rope, Spill, Staged, WriteError, are_same_bytes, encode_datum,
    encode_tensor, load_file, mistaken_file, read_datum, read_tensor, release, release_mapped,
};
pub use flaws::is_utf8;
pub use graph::{Body, BodyId, Graph, Node, NodeId, Origin, Port, Use, Value, ValueId};
pub use inline::InlineError;
pub use model::{Function, Model, OpsetImport, is_default_domain};
pub use name::quote_name;
pub use stored::StoredTensor;
pub use text::{ParseError, Quote, quote_node};
pub use types::{Annotation, DeclaredDim, DeclaredSize, TensorType, Type, TypeKind};
