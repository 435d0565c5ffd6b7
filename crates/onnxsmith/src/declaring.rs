//! Writes what is known of types and sizes into a model's declarations.

use std::collections::HashMap;

use onnxsmith_graph::{Annotation, BodyId, DeclaredSize, Graph};
use onnxsmith_ops::{Dim, Fact, Facts};
use onnxsmith_repair::annotations::for_each_size;

pub(crate) fn declared_size(dim: &Dim) -> DeclaredSize {
    match dim.number() {
        Some(number) => DeclaredSize::Fixed(number),
        None if dim.is_named() => DeclaredSize::Named(dim.to_string()),
        None => DeclaredSize::Unknown,
    }
}

/// The annotation's doc string stays, and so does its type if none is known.
pub(crate) fn set_type(
    annotation: &mut Annotation,
    fact: &Fact,
    size: &mut dyn FnMut(&Dim) -> DeclaredSize,
) {
    if let Some(inferred) = fact.to_type(size) {
        annotation.declared.get_or_insert_default().kind = inferred.kind;
    }
}

/// Declares each open size of an output by its formula over the axes of the inputs.
pub(crate) fn name_output_axes(graph: &mut Graph, facts: &Facts) {
    for index in 0..graph.main().outputs.len() {
        let port = &graph.main().outputs[index];
        let dims = facts[port.value].dims().unwrap_or_default();
        let Some(mut declared) = port.annotation.tensor_type().cloned() else { continue };
        for (axis, dim) in declared.shape.iter_mut().flatten().zip(dims) {
            if let formula @ DeclaredSize::Named(_) = declared_size(dim) {
                axis.size = formula;
            }
        }
        graph.output_annotation_mut(BodyId::MAIN, index).declare(declared);
    }
}

/// Puts numbers in the place of these names, wherever the main body declares them.
pub(crate) fn bind_names(graph: &mut Graph, numbers: &HashMap<String, i64>) {
    for_each_size(graph, |size| {
        if let DeclaredSize::Named(name) = size
            && let Some(&number) = numbers.get(name)
        {
            *size = DeclaredSize::Fixed(number);
        }
    });
}
