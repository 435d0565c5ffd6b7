//! Reads the nodes, and computes those whose operands are all constant.

use onnxsmith_graph::{BodyId, Graph, Node};
use onnxsmith_ops::interpreter::RunError;
use onnxsmith_ops::operators::{DequantizeLinear, Transpose};
use onnxsmith_ops::{Call, Fact, Facts, Operand};
use onnxsmith_tensor::Tensor;

use super::{Member, operand};
use crate::steps::IntegerProduct;

/// A folded node may give this many more elements than it takes.
const MOST_GROWTH: usize = 1 << 16;
const LEAST_BUDGET: usize = 1 << 24;
/// Enough to dequantise, reshape, transpose and join every weight.
const PASSES: usize = 4;

/// The nodes that remain to be run, and Facts whose constants hold for every input.
pub(super) fn fold_constants(graph: &Graph) -> Result<(Facts, Vec<Member>), RunError> {
    // What `inferred` knows of contents may rest on axes of one name having one size.
    let mut inferred = Facts::default();
    inferred.enter(graph, BodyId::MAIN);
    let (mut facts, mut members) = (inferred.clone(), Vec::new());
    let mut budget = budget(graph, &facts);
    for id in graph.nodes(BodyId::MAIN) {
        let node = &graph[id];
        let mut call = Call::read(node).map_err(|fault| RunError::new(graph, node, fault))?;
        call.operands = call.operands.map(|given| match given {
            Operand::Value(value) => operand(&facts, *value),
            constant => constant.clone(),
        });
        if let Some(tensors) = fold(graph, &facts, node, &call, &mut budget) {
            let outputs: Vec<Fact> = tensors.into_iter().map(Fact::constant).collect();
            inferred.record(node, outputs.clone());
            facts.record(node, outputs);
            continue;
        }
        let outputs = inferred.infer(graph, id).outputs;
        facts.record(node, outputs.iter().map(Fact::alike).collect());
        inferred.record(node, outputs);
        let rank = node.input(0).and_then(|value| facts[value].rank().ok());
        let reads =
            graph.reads(id).into_iter().map(|value| (value, operand(&facts, value))).collect();
        members.push(Member { node: id, call, reads, outputs: node.outputs.clone(), rank });
    }
    Ok((facts, members))
}

/// A node that fails here is left to fail in the run, if an output needs it.
fn fold(
    graph: &Graph,
    facts: &Facts,
    node: &Node,
    call: &Call,
    budget: &mut usize,
) -> Option<Vec<Tensor>> {
    let inputs = call.tensors::<Tensor>(|_| None).ok()?;
    // Only a file must keep its weights small.
    let dequantizes =
        call.get::<DequantizeLinear>().is_some() && !is_integer_weight(graph, facts, node);
    if !(call.operator.may_fold() || dequantizes) || is_transposed_weight(graph, node, call) {
        return None;
    }
    let facts = inputs.map(|tensor| Fact::constant(tensor.clone()));
    let outputs = call.operator.output_facts(&facts.map(|fact| fact)).ok()?;
    // What the shape rule already holds costs nothing more.
    if let Some(tensors) = outputs.iter().map(|fact| fact.tensor().cloned()).collect() {
        return Some(tensors);
    }
    let most = inputs.iter().map(Tensor::len).fold(MOST_GROWTH, usize::saturating_add);
    let lens = outputs.iter().map(|fact| fact.fixed_len().unwrap_or(most));
    let len = Some(lens.fold(0, usize::saturating_add)).filter(|&len| len <= most)?;
    *budget = budget.checked_sub(len)?;
    call.operator.fold(&inputs).ok()
}

/// How many elements folding may make in all, since small steps of growth multiply.
fn budget(graph: &Graph, facts: &Facts) -> usize {
    let weights = graph.initializers(BodyId::MAIN).filter_map(|value| facts[value].tensor());
    weights
        .map(|tensor| tensor.len().saturating_mul(PASSES))
        .fold(LEAST_BUDGET, usize::saturating_add)
}

/// Whether the node only turns a MatMul's weights, which packing does without a further copy.
fn is_transposed_weight(graph: &Graph, node: &Node, call: &Call) -> bool {
    let reader = node.output(0).and_then(|output| graph.sole_consumer(output));
    call.get::<Transpose>().is_some()
        && reader.is_some_and(|reader| {
            graph[reader].is("MatMul") && graph[reader].input(1) == node.output(0)
        })
}

/// Whether the node dequantises weights that a product takes as integers.
fn is_integer_weight(graph: &Graph, facts: &Facts, node: &Node) -> bool {
    let reader = node.output(0).and_then(|output| graph.sole_consumer(output));
    reader.is_some_and(|reader| {
        graph[reader].input(1) == node.output(0)
            && IntegerProduct::takes_weights(graph, facts, reader)
    })
}
