//! Keeps the types that a model declares in step with what it computes.

use onnxsmith_graph::{
    Annotation, BodyId, DeclaredSize, Graph, Origin, Port, TensorType, Type, TypeKind, quote_name,
};
use onnxsmith_ops::{Dim, Fact, Facts};
use onnxsmith_rewrite::{Diagnostic, FixKind};
use onnxsmith_tensor::DType;

use crate::declared::{element_codes, fact_of, is_complete, is_nonsense, type_of};

/// Reports the model's inputs that are declared wrongly or in part, and mends what it can.
pub(crate) fn check_inputs(graph: &mut Graph) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for index in 0..graph.main().inputs.len() {
        let port = &graph.main().inputs[index];
        let weight = graph[port.value].initializer.as_ref().and_then(|stored| stored.tensor().ok());
        let known = weight.map(|weight| Fact::constant(weight.clone()));
        let Some(fault) = (known.as_ref().and_then(|known| clash(graph, port, known, "input")))
            .or_else(|| undeclared(graph, port, "input"))
        else {
            continue;
        };
        let known = known.or_else(|| noted_type(graph, port)).filter(|it| it.shape.is_some());
        found.push(match known.as_ref().and_then(|known| Some((known, type_of(known)?))) {
            Some((known, declared)) => {
                graph.input_annotation_mut(BodyId::MAIN, index).declared = Some(declared);
                fault.fixed(FixKind::Exact, format!("declared it as {known}"))
            }
            None => fault.note("declare it where the model is built"),
        });
    }
    found
}

/// What `value_info` says of an input or an output, if that agrees with its own declaration.
fn noted_type(graph: &Graph, port: &Port) -> Option<Fact> {
    let noted = graph.value_info(BodyId::MAIN).find(|noted| noted.value == port.value)?;
    Some(fact_of(&noted.annotation)).filter(|noted| !noted.contradicts(&fact_of(&port.annotation)))
}

/// Reports the declarations of what is computed that are wrong or lacking, and mends what it can.
///
/// Where a repair guessed at shapes, an output that comes out otherwise than declared speaks against
/// the guess, so it is not replaced.
pub fn check(graph: &mut Graph, facts: &Facts, has_guessed_shapes: bool) -> Vec<Diagnostic> {
    let mut found = Vec::from_iter(open_negative_sizes(graph));
    let stale = drop_stale_value_info(graph, facts);
    for index in 0..graph.main().outputs.len() {
        let port = &graph.main().outputs[index];
        let fact = match &facts[port.value] {
            fact if fact.shape.is_some() || fact.container.is_some() => fact.clone(),
            fact => {
                noted_type(graph, port).filter(|it| !it.contradicts(fact)).unwrap_or(fact.clone())
            }
        };
        let declared = fact_of(&port.annotation);
        let same_type = declared.type_name().zip(fact.type_name()).is_none_or(|(a, b)| a == b);
        let has_rank = fact.shape.is_some() || declared.shape.is_some() || fact.container.is_some();
        let diagnostic =
            match (clash(graph, port, &fact, "output"), undeclared(graph, port, "output")) {
                // Callers rely on the element type, so the computation may be what is wrong.
                (Some(clash), _) if !same_type => {
                    clash.note("cast the result or correct the declaration, whichever is meant")
                }
                (Some(clash), _) if has_guessed_shapes => clash,
                (Some(clash), _) => {
                    clash.fixed(FixKind::Assumed, "the declaration is stale, and is replaced")
                }
                (_, Some(lack)) if fact.type_name().is_some() && has_rank => {
                    lack.fixed(FixKind::Exact, format!("declared it as {fact}"))
                }
                // What is wrong before it has been reported.
                (_, Some(_)) if graph[port.value].origin == Origin::Undefined => continue,
                (_, Some(lack)) => lack,
                _ => continue,
            };
        if diagnostic.fix.is_some() {
            let annotation = graph.output_annotation_mut(BodyId::MAIN, index);
            match fact.container {
                Some(_) => annotation.declared = type_of(&fact),
                None => redeclare(annotation, &fact, false),
            }
        }
        found.push(diagnostic);
    }
    for body in graph.all_bodies().into_iter().skip(1) {
        found.extend(check_subgraph(graph, facts, body));
    }
    found.extend(stale);
    found
}

/// Nothing outside the model relies on what a subgraph declares, so what is inferred wins.
fn check_subgraph(graph: &mut Graph, facts: &Facts, body: BodyId) -> Vec<Diagnostic> {
    let is_loop = graph[body].owner.is_some_and(|owner| graph[owner].is("Loop"));
    let inputs = graph[body].inputs.len();
    let mut found = Vec::new();
    for index in 0..inputs + graph[body].outputs.len() {
        let (port, role) = match index.checked_sub(inputs) {
            None => (&graph[body].inputs[index], "subgraph's input"),
            Some(index) => (&graph[body].outputs[index], "subgraph's output"),
        };
        let fact = &facts[port.value];
        // A loop's counter and condition may be declared as lists of one.
        let compared = Fact::new(fact.dtype, None);
        let compared = if is_loop && index < inputs.min(2) && fact.container.is_none() {
            &compared
        } else {
            fact
        };
        // An optional state may be declared as what it holds.
        if !is_nonsense(&port.annotation)
            && !fact_of(&port.annotation).present().contradicts(compared.present())
        {
            continue;
        }
        found.extend(
            clash(graph, port, compared, role).map(|it| it.fixed(FixKind::Exact, "corrected it")),
        );
        let declared = type_of(compared);
        match index.checked_sub(inputs) {
            None => graph.input_annotation_mut(body, index).declared = declared,
            Some(index) => graph.output_annotation_mut(body, index).declared = declared,
        }
    }
    found
}

fn clash(graph: &Graph, port: &Port, actual: &Fact, role: &str) -> Option<Diagnostic> {
    let (declared, name) = (fact_of(&port.annotation), || quote_name(&graph[port.value].name));
    let message = if is_nonsense(&port.annotation) {
        format!("the {role} {} is declared with an element type that does not exist", name())
    } else if declared.contradicts(actual) {
        format!("the {role} {} is declared as {declared}, but is {actual}", name())
    } else {
        return None;
    };
    Some(Diagnostic::error("wrong-annotation", message))
}

/// Runtimes do without an input's or output's rank, but ONNX's checker does not.
fn undeclared(graph: &Graph, port: &Port, role: &str) -> Option<Diagnostic> {
    let name = || quote_name(&graph[port.value].name);
    if !is_complete(&port.annotation) {
        let message = format!("the {role} {} has no declared type", name());
        return Some(Diagnostic::error("undeclared-type", message));
    }
    port.annotation.tensor_type()?.shape.is_none().then(|| {
        let message =
            format!("the {role} {} has no declared shape, which onnx.checker demands", name());
        Diagnostic::warning("undeclared-type", message)
    })
}

fn drop_stale_value_info(graph: &mut Graph, facts: &Facts) -> Option<Diagnostic> {
    let (bodies, mut stale) = (graph.all_bodies(), Vec::new());
    for &body in &bodies {
        let mut ports = std::mem::take(graph.value_info_mut(body));
        ports.retain(|port| {
            // ONNX's inference would apply it to every input that is left out.
            if graph[port.value].origin == Origin::Undefined && graph[port.value].name.is_empty() {
                stale
                    .push(Diagnostic::error("unnamed-tensor", "a `value_info` has no name".into()));
                return false;
            }
            let is_gone = graph[port.value].origin == Origin::Removed;
            is_gone
                || clash(graph, port, &facts[port.value], "tensor")
                    .map(|it| stale.push(it))
                    .is_none()
        });
        *graph.value_info_mut(body) = ports;
    }
    let description = match stale.len() {
        0 => return None,
        1 => "dropped the declaration".to_owned(),
        count => format!("dropped this declaration and {} more", count - 1),
    };
    // Beside stale ones, a number for what is inferred as dynamic is not to be trusted either.
    let is_too_sure = |port: &Port| {
        let (declared, actual) = (fact_of(&port.annotation), &facts[port.value]);
        let mut axes = declared.shape.iter().flatten().zip(actual.shape.iter().flatten());
        axes.any(|(declared, actual): (&Dim, &Dim)| {
            declared.number().is_some() && actual.number().is_none() && actual.is_named()
        })
    };
    bodies
        .into_iter()
        .for_each(|body| graph.value_info_mut(body).retain(|port| !is_too_sure(port)));
    Some(stale.into_iter().next()?.fixed(FixKind::Exact, description))
}

/// Every element type that the graph declares.
pub fn declared_types(graph: &Graph) -> Vec<DType> {
    let ports = graph.all_bodies().into_iter().flat_map(|body| {
        graph[body].inputs.iter().chain(&graph[body].outputs).chain(graph.value_info(body))
    });
    let codes = ports.flat_map(|port| &port.annotation.declared).flat_map(element_codes);
    codes.filter_map(|code| DType::from_code(code.into())).collect()
}

/// Some exporters write -1 for a dynamic axis, with which ONNX's shape inference then computes.
fn open_negative_sizes(graph: &mut Graph) -> Option<Diagnostic> {
    let mut found = false;
    for body in graph.all_bodies() {
        for declared in graph.annotations_mut(body).flat_map(|annotation| &mut annotation.declared)
        {
            for size in sizes(declared).filter(|size| matches!(size, DeclaredSize::Fixed(..0))) {
                (*size, found) = (DeclaredSize::Unknown, true);
            }
        }
    }
    let message = "the model declares negative sizes, which onnx.checker computes with".to_owned();
    found.then(|| {
        Diagnostic::warning("negative-size", message)
            .fixed(FixKind::Assumed, "they stand for dynamic axes")
    })
}

fn sizes(declared: &mut Type) -> impl Iterator<Item = &mut DeclaredSize> {
    let mut kind = &mut declared.kind;
    let shape = loop {
        match kind {
            TypeKind::Tensor(tensor) | TypeKind::SparseTensor(tensor) => {
                break tensor.shape.as_mut();
            }
            TypeKind::Sequence(inner)
            | TypeKind::Optional(inner)
            | TypeKind::Map { value: inner, .. } => {
                kind = &mut inner.kind;
            }
            TypeKind::Other => break None,
        }
    };
    shape.into_iter().flatten().map(|axis| &mut axis.size)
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
    for body in graph.all_bodies().into_iter().skip(1) {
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
    let element = old.dtype().or(fact.dtype).map(DType::code);
    annotation.declare(TensorType { element, shape, extra: old.extra.clone() });
}
