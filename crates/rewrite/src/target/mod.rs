//! Targets: what a toolchain takes, as data, and its verdict on a node.

mod comparison;
mod condition;
mod cpu_list;
mod file;
mod limit;
mod load;
mod names;
mod profile;
mod whole_model;

use onnxsmith_graph::{Attribute, Node, ValueId};
use onnxsmith_ops::{Fact, Reading, Result, Toolchain, Written};
use onnxsmith_tensor::DType;

pub use limit::{Effect, Evidence, Limit};
pub use load::ProfileError;
pub use profile::{Profile, Support, Verdict};

/// What a model is to be brought to: an opset and, if there is one, a toolchain's profile.
#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub opset: i64,
    pub profile: Option<&'a Profile>,
    /// ONNX Runtime's own operators give way to those of the standard.
    pub standard_only: bool,
    /// The rules whose findings the user wants left as they are.
    pub ignored: &'a [String],
    /// A node of which the profile only warns is not written either.
    pub refuses_doubts: bool,
}

impl Goal<'_> {
    /// An opset, and nothing else.
    pub fn bare(opset: i64) -> Self {
        Goal { opset, profile: None, standard_only: false, ignored: &[], refuses_doubts: false }
    }

    /// How messages name it.
    pub fn name(&self) -> String {
        self.profile.map_or_else(|| format!("opset {}", self.opset), |profile| profile.name.clone())
    }

    /// Whether a node without attributes would be taken, with such inputs.
    pub(crate) fn takes<const N: usize>(&self, operator: &str, inputs: [&Fact; N]) -> bool {
        let mut node =
            Node { op_type: operator.to_owned(), opset: Some(self.opset), ..Node::default() };
        let mut outputs = Vec::new();
        // A back end prints the node to judge it, so it must be whole.
        if self.profile.is_some_and(|profile| profile.judge.is_some()) {
            node.inputs = (0..N).map(|index| Some(ValueId::new(index))).collect();
            node.outputs = vec![Some(ValueId::new(N))];
            let to_float = Attribute::new("to", i64::from(DType::F32.code()));
            node.attributes.extend(node.is("Cast").then_some(to_float));
            outputs = Reading::of(&node, |value| inputs[value.index()]).outputs;
        }
        self.price(&Written { node: &node, inputs: inputs.into(), outputs: &outputs }).is_ok()
    }

    pub fn needs_fixed_shapes(&self) -> bool {
        self.profile.is_some_and(|profile| profile.fixed_shapes)
    }
}

impl Toolchain for Goal<'_> {
    fn price(&self, written: &Written) -> Result<u32> {
        /// A node that leaves the accelerator costs a transfer each way as well.
        const FALLBACK_PRICE: u32 = 3;
        /// A doubtful node is written only where there is no other way of a sensible size.
        const DOUBT_PRICE: u32 = 1000;
        let Some(profile) = self.profile else { return Ok(1) };
        let price = match profile.verdict(written) {
            Verdict::Native => 1,
            Verdict::Fallback(_) => FALLBACK_PRICE,
            Verdict::Refused(fault) => return Err(fault),
        };
        match profile.objection(Effect::Warn, written) {
            Some(doubt) if self.refuses_doubts => Err(doubt),
            Some(_) => Ok(DOUBT_PRICE),
            None => Ok(price),
        }
    }
}
