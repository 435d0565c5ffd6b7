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

use crate::{File, Refusal};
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
    /// A run leaves each tensor of the main body in the module's `trace`, by its value's index.
    pub is_traced: bool,
}

pub fn profile() -> Profile {
    Profile::back_end("PyTorch", judge)
}

/// Prints the node into the void.
fn judge(written: &Written) -> Result<()> {
    let (node, call) = (written.node, Call::read(written.node)?);
    let fact_of = |value| {
        let place = node.inputs.iter().position(|input| *input == Some(value));
        written.inputs[place.expect("an operand is one of the node's inputs")]
    };
    let stand_in = |fact: &&onnxsmith_ops::Fact| {
        let term = fact.tensor().cloned().map_or(Term::Code("x".to_owned()), Term::Constant);
        Value { term, fact: (*fact).clone() }
    };
    let inputs = call.with_facts(fact_of, |facts| facts.map(stand_in));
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
