//! The PyTorch back end.

mod control;
mod layers;
mod library;
mod literal;
mod module;
mod naming;
mod nodes;
mod script;
mod sizes;
mod syntax;
mod term;
mod translate;
mod weights;

use std::collections::HashSet;

use onnxsmith_graph::Graph;
use onnxsmith_ops::{Call, Result, Written};
use onnxsmith_rewrite::Profile;
use onnxsmith_tensor::Tensor;

use crate::{File, Refusal, fact_of};
pub use naming::is_class_name;
use script::Script;
use term::{Term, Value};
pub use weights::weight_names;

#[derive(Clone)]
pub struct Style {
    /// It must pass `is_class_name`.
    pub class: String,
    /// The constants that may become parameters: see `weight_names`.
    pub weight_names: HashSet<String>,
    pub trace: Trace,
}

/// What a run tells the module's attribute `trace`.
#[derive(Clone, Copy, PartialEq)]
pub enum Trace {
    Nothing,
    /// It is a dictionary, and gets each tensor of the main body by its value's index.
    Values,
    /// Unless it is `None`, it is called with a place in `Listing::steps` and that step's results.
    Steps,
}

/// A module that is never stored. Its constructor takes the weights as a dictionary.
pub struct Listing {
    pub source: String,
    pub weights: Vec<(String, Tensor)>,
    pub steps: Vec<Step>,
}

/// A node, or the nodes that are one layer.
pub struct Step {
    /// In ONNX's textual syntax.
    pub text: String,
    pub results: Vec<String>,
    /// How many subgraphs lie around it.
    pub depth: usize,
}

pub fn profile() -> Profile {
    Profile::back_end("PyTorch", judge)
}

/// Prints the node into the void.
fn judge(written: &Written) -> Result<()> {
    let (node, call) = (written.node, Call::read(written.node)?);
    let stand_in = |fact: &&onnxsmith_ops::Fact| {
        let term = fact.tensor().cloned().map_or(Term::Code("x".to_owned()), Term::Constant);
        Value { term, fact: (*fact).clone() }
    };
    let inputs = call.with_facts(|value| fact_of(written, value), |facts| facts.map(stand_in));
    let job = nodes::Job { script: &Script::default(), node, inputs, outputs: written.outputs };
    match node.bodies().next() {
        Some(_) => control::check(&call, &job),
        None if nodes::is_foldable(&call, &job) => Ok(()),
        None => nodes::print(&call, &job).map(drop),
    }
}

/// `model.py` and `model.safetensors`. The graph must be lowered for `profile`.
pub fn print(graph: &Graph, style: &Style) -> Result<[File; 2], Vec<Refusal>> {
    let translation = translate::translate(graph, style)?;
    module::files(graph, style, translation).map_err(|fault| vec![Refusal { node: None, fault }])
}

/// Like `print`, for a Python that is at hand.
pub fn list(graph: &Graph, style: &Style) -> Result<Listing, Vec<Refusal>> {
    Ok(module::listing(graph, style, translate::translate(graph, style)?))
}
