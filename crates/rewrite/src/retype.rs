//! Computes one node in another element type, between casts.

use onnxsmith_graph::{Attribute, Node, ValueId};
use onnxsmith_ops::{Builder, NEWEST_OPSET, Operands, Result, Signature, ensure, fault, widen};
use onnxsmith_tensor::DType;

use crate::{Edit, Site};

/// Whether the goal takes some form of the node in its own types.
pub(crate) fn can_be_written(site: &Site) -> bool {
    let Some(call) = site.valid_call() else { return false };
    let mut b = Builder::new(site.graph, site.facts, site.goal.opset, site.goal);
    let operands = b.operands(call);
    b.search(&*call.operator, &operands).is_ok()
}

/// The positions of the operands that have the type and could have another. Shapes and axes cannot.
pub(crate) fn operands_of_type(site: &Site, from: DType, to: DType) -> Vec<usize> {
    let Some(call) = site.valid_call() else { return Vec::new() };
    // The operands of a call are in the newest form.
    let signature = Signature::at(site.node, NEWEST_OPSET).or(Signature::of(site.node));
    let is_free = |&index: &usize| {
        let parameter = signature.as_ref().ok().and_then(|signature| signature.input(index));
        call.value(index).is_some_and(|value| site.facts[value].dtype == Some(from))
            && parameter.is_none_or(|parameter| parameter.types.contains(&to.name()))
    };
    (0..call.operands.0.len()).filter(is_free).collect()
}

/// Gives the operands at these positions the type `to`, and casts the results back.
///
/// With `skips_casts`, an operand that was cast from `to` is read from before that cast, so a run of
/// such nodes is left with casts at its ends only.
pub(crate) fn retype(
    site: &Site,
    positions: &[usize],
    to: DType,
    skips_casts: bool,
) -> Result<Edit> {
    let call = site.valid_call().ok_or_else(|| fault!(Unsupported, "the node cannot be read"))?;
    let is_bound = widen::is_bound_to_types(site.node, &site.written().inputs);
    ensure!(!is_bound, Unsupported, "its result depends on the type");
    site.replace(|b| {
        let mut operands: Operands<ValueId> = b.operands(call);
        for &index in positions {
            let source = source_of_cast(site, operands[index], to).filter(|_| skips_casts);
            operands.0[index] = Some(source.map_or_else(|| b.cast(operands[index], to), Ok)?);
        }
        let results = b.search(&*call.operator, &operands)?.0;
        let pairs = results.into_iter().zip(&site.reading.outputs);
        pairs.map(|(result, wanted)| cast_back(site, b, result, wanted.known_dtype()?)).collect()
    })
}

pub(crate) fn source_of_cast(site: &Site, value: ValueId, dtype: DType) -> Option<ValueId> {
    let cast = &site.graph[site.graph.producer(value)?];
    cast.input(0).filter(|&source| cast.is("Cast") && site.facts[source].dtype == Some(dtype))
}

/// The goal need not take this cast, since it goes if every reader skips it.
fn cast_back(site: &Site, b: &mut Builder, value: ValueId, to: DType) -> Result<ValueId> {
    if b.fact(value).dtype == Some(to) {
        return Ok(value);
    }
    b.adopt_single(Node {
        op_type: "Cast".to_owned(),
        opset: Some(site.goal.opset),
        inputs: vec![Some(value)],
        attributes: vec![Attribute::new("to", to)],
        ..Node::default()
    })
}
