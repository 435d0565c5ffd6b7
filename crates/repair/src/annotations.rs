//! Keeps the types that a model declares in step with what it computes.

use onnxsmith_graph::{Annotation, BodyId, DeclaredSize, Graph, Port, TensorType, quote_name};
use onnxsmith_ops::{Fact, Facts};
use onnxsmith_rewrite::{Diagnostic, FixKind};

/// Reports the declarations of the main body that are wrong or lacking, and mends what it can.
///
/// Where nodes were repaired by assumption, an output that comes out otherwise than declared speaks
/// against the assumption, so it is not replaced.
pub fn check(graph: &mut Graph, facts: &Facts, has_assumed_repairs: bool) -> Vec<Diagnostic> {
    let mut found = Vec::from_iter(open_negative_sizes(graph));
    found.extend(graph.required_inputs().filter_map(|port| undeclared(graph, port, "input")));
    for index in 0..graph.main().outputs.len() {
        let port = &graph.main().outputs[index];
        let fact = &facts[port.value];
        let same_type = port
            .annotation
            .tensor_type()
            .and_then(TensorType::dtype)
            .zip(fact.dtype)
            .is_none_or(|(a, b)| a == b);
        let diagnostic =
            match (clash(graph, facts, port, "output"), undeclared(graph, port, "output")) {
                // Callers rely on the element type, so the computation may be what is wrong.
                (Some(clash), _) if has_assumed_repairs || !same_type => clash,
                (Some(clash), _) => {
                    clash.fixed(FixKind::Assumed, "the declaration is stale, and is replaced")
                }
                (_, Some(lack)) if fact.dtype.is_some() && fact.shape.is_some() => {
                    lack.fixed(FixKind::Exact, format!("declared it as {fact}"))
                }
                (_, Some(lack)) => lack,
                _ => continue,
            };
        if diagnostic.fix.is_some() {
            redeclare(graph.output_annotation_mut(BodyId::MAIN, index), fact, false);
        }
        found.push(diagnostic);
    }
    found.extend(drop_stale_value_info(graph, facts));
    found
}

fn clash(graph: &Graph, facts: &Facts, port: &Port, role: &str) -> Option<Diagnostic> {
    let (declared, actual) = (Fact::declared(port.annotation.tensor_type()?), &facts[port.value]);
    declared.contradicts(actual).then(|| {
        let name = quote_name(&graph[port.value].name);
        Diagnostic::error(
            "wrong-annotation",
            format!("the {role} {name} is declared as {declared}, but is {actual}"),
        )
    })
}

/// Runtimes do without an input's or output's rank, but ONNX's checker does not.
fn undeclared(graph: &Graph, port: &Port, role: &str) -> Option<Diagnostic> {
    let name = quote_name(&graph[port.value].name);
    if port.annotation.declared.is_none() {
        return Some(Diagnostic::error(
            "undeclared-type",
            format!("the {role} {name} has no declared type"),
        ));
    }
    let message = format!("the {role} {name} has no declared shape, which onnx.checker demands");
    port.annotation
        .tensor_type()?
        .shape
        .is_none()
        .then(|| Diagnostic::warning("undeclared-type", message))
}

fn drop_stale_value_info(graph: &mut Graph, facts: &Facts) -> Option<Diagnostic> {
    let (mut ports, mut stale) = (std::mem::take(graph.value_info_mut(BodyId::MAIN)), Vec::new());
    ports.retain(|port| {
        clash(graph, facts, port, "tensor").map(|clash| stale.push(clash)).is_none()
    });
    *graph.value_info_mut(BodyId::MAIN) = ports;
    let description = match stale.len() {
        0 | 1 => "dropped the declaration".to_owned(),
        count => format!("dropped this declaration and {} more", count - 1),
    };
    Some(stale.into_iter().next()?.fixed(FixKind::Exact, description))
}

/// Some exporters write -1 for a dynamic axis, with which ONNX's shape inference then computes.
fn open_negative_sizes(graph: &mut Graph) -> Option<Diagnostic> {
    let mut found = false;
    for_each_size(graph, |size| {
        if matches!(size, DeclaredSize::Fixed(..0)) {
            (*size, found) = (DeclaredSize::Unknown, true);
        }
    });
    let message = "the model declares negative sizes, which onnx.checker computes with".to_owned();
    found.then(|| {
        Diagnostic::warning("negative-size", message)
            .fixed(FixKind::Assumed, "they stand for dynamic axes")
    })
}

/// Visits every size that the main body declares.
pub fn for_each_size(graph: &mut Graph, mut visit: impl FnMut(&mut DeclaredSize)) {
    for annotation in graph.annotations_mut(BodyId::MAIN) {
        if let Some(mut declared) = annotation.tensor_type().cloned() {
            declared.shape.iter_mut().flatten().for_each(|axis| visit(&mut axis.size));
            annotation.declare(declared);
        }
    }
}

/// Drops every inner shape, as they may be stale once an input's shape has changed.
pub fn forget_inner_shapes(graph: &mut Graph) {
    graph.value_info_mut(BodyId::MAIN).clear();
    let inner = graph.nodes_within(BodyId::MAIN).into_iter().flat_map(|node| graph[node].bodies());
    for body in inner.collect::<Vec<_>>() {
        graph.value_info_mut(body).clear();
        for annotation in graph.annotations_mut(body) {
            if let Some(declared) = annotation.tensor_type().cloned() {
                annotation.declare(TensorType { shape: None, ..declared });
            }
        }
    }
}

/// Declares the outputs' sizes that the Facts know. `keep_numbers` trusts the others' declarations.
pub fn redeclare_outputs(graph: &mut Graph, facts: &Facts, keep_numbers: bool) {
    for index in 0..graph.main().outputs.len() {
        let fact = &facts[graph.main().outputs[index].value];
        redeclare(graph.output_annotation_mut(BodyId::MAIN, index), fact, keep_numbers);
    }
}

fn redeclare(annotation: &mut Annotation, fact: &Fact, keep_numbers: bool) {
    let Some(old) =
        annotation.tensor_type().cloned().or_else(|| fact.dtype.map(|_| TensorType::default()))
    else {
        return;
    };
    let rank = fact.rank().ok().or(old.shape.as_ref().map(Vec::len));
    let old_shape = old.shape.as_ref().filter(|shape| Some(shape.len()) == rank);
    let axis = |index: usize| {
        let mut axis = old_shape.map(|shape| shape[index].clone()).unwrap_or_default();
        axis.size = match (fact.dims().ok().and_then(|dims| dims[index].number()), axis.size) {
            (Some(size), _) => DeclaredSize::Fixed(size),
            (None, DeclaredSize::Fixed(_)) if !keep_numbers => DeclaredSize::Unknown,
            (None, declared) => declared,
        };
        axis
    };
    let shape = rank.map(|rank| (0..rank).map(axis).collect());
    let element = old.element.or(fact.dtype.map(|dtype| dtype.code()));
    annotation.declare(TensorType { element, shape, extra: old.extra.clone() });
}
