//! What can be said of a tensor's elements by looking a short way back.

use onnxsmith_graph::{Node, ValueId};
use onnxsmith_ops::{Call, Operands};
use onnxsmith_tensor::Tensor;

use super::Spot;
use crate::elementwise::is_elementwise;

const MOST_DEPTH: usize = 6;

/// Whether every element of the result is one of the first operand.
fn only_moves(node: &Node) -> bool {
    const MOVERS: &[&str] = &[
        "Expand",
        "Flatten",
        "Gather",
        "Reshape",
        "Slice",
        "Split",
        "Squeeze",
        "Tile",
        "Transpose",
        "Unsqueeze",
    ];
    node.is_any(MOVERS)
}

impl Spot<'_> {
    /// The one element that a value has everywhere, as a scalar.
    pub(super) fn uniform(&self, value: ValueId) -> Option<Tensor> {
        self.uniform_within(value, MOST_DEPTH)
    }

    pub(super) fn uniform_number(&self, value: ValueId) -> Option<f64> {
        self.uniform(value)?.to_vec().ok()?.pop()
    }

    fn uniform_within(&self, value: ValueId, depth: usize) -> Option<Tensor> {
        if let Some(tensor) = self.facts[value].tensor() {
            let (bytes, width) =
                (tensor.bytes()?, tensor.dtype().bits().filter(|bits| bits % 8 == 0)? / 8);
            let first = bytes
                .get(..width)
                .filter(|first| bytes.chunks(width).all(|other| other == *first))?;
            return Tensor::from_bytes(tensor.dtype(), &[], first.to_vec()).ok();
        }
        let (node, depth) = (self.producer(value)?, depth.checked_sub(1)?);
        let scalar_result = |operands: Operands<Tensor>| {
            Call::read(node).ok()?.operator.fold(&operands).ok()?.pop()
        };
        if node.is("ConstantOfShape") {
            return scalar_result([Tensor::vector(Vec::<i64>::new())].into());
        }
        let first = self.uniform_within(node.input(0)?, depth)?;
        if only_moves(node) {
            return Some(first);
        }
        let call =
            Call::read(node).ok().filter(|call| is_elementwise(call) && node.inputs.len() <= 3)?;
        let operand = |input| {
            if Some(input) == node.input(0) {
                Some(first.clone())
            } else {
                self.uniform_within(input, depth)
            }
        };
        scalar_result(call.tensors(operand).ok()?)
    }

    /// Whether no element is -0, which adding 0 would turn into +0. A sum is -0 only if all its terms are.
    pub(super) fn is_never_negative_zero(&self, value: ValueId) -> bool {
        let lacks_zeros = |term: Option<ValueId>| {
            let elements = term.and_then(|term| self.facts[term].tensor()?.to_vec::<f64>().ok());
            elements.is_some_and(|elements| !elements.contains(&0.0))
        };
        let moved_from =
            |&value: &ValueId| self.producer(value).filter(|node| only_moves(node))?.input(0);
        let source = std::iter::successors(Some(value), moved_from).take(MOST_DEPTH).last();
        source.and_then(|source| self.producer(source)).is_some_and(|node| {
            node.is_any(&["Abs", "Exp", "Sigmoid", "Softmax"])
                || node.is("Add") && (lacks_zeros(node.input(0)) || lacks_zeros(node.input(1)))
                || (node.is("Conv") || node.is("ConvTranspose")) && lacks_zeros(node.input(2))
        })
    }
}
