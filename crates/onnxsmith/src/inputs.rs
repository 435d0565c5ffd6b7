//! Matches the data that a caller gives with the inputs of a model.

use onnxsmith_graph::{Graph, quote_name};
use onnxsmith_ops::interpreter::Values;
use onnxsmith_ops::{Container, Fact};

use crate::{Datum, Error, Port};

/// Completes a message with the inputs that a caller must give.
pub(crate) fn listed_inputs(graph: &Graph) -> String {
    let listed: Vec<_> = graph
        .required_inputs()
        .map(|port| Port::new(graph, port))
        .map(|port| format!("{}: {}", quote_name(&port.name), port.type_text()))
        .collect();
    if listed.is_empty() {
        "it takes none".to_owned()
    } else {
        format!("it takes {}", listed.join(", "))
    }
}

/// The position of the named input in the main body's list.
pub(crate) fn position(graph: &Graph, name: &str) -> Result<usize, Error> {
    let found = graph.main().inputs.iter().position(|port| graph[port.value].name == name);
    found.ok_or_else(|| {
        Error::usage(format!(
            "the model has no input {}; {}",
            quote_name(name),
            listed_inputs(graph)
        ))
    })
}

/// Checks data against the inputs of the same names. Every input without a default needs some.
pub(crate) fn bind(graph: &Graph, given: &[(String, Datum)]) -> Result<Values, Error> {
    let mut values = Values::new();
    for (name, datum) in given {
        let (port, name) = (&graph.main().inputs[position(graph, name)?], quote_name(name));
        let declared = port.annotation.declared.as_ref().map(Fact::of_type).unwrap_or_default();
        let mut datum = datum.clone();
        // A file cannot say what type the values of an empty map have.
        if let (Datum::Map { values, .. }, Some(&Container::Map { value: Some(dtype), .. })) =
            (&mut datum, declared.container.as_deref())
            && values.is_empty()
        {
            *values = values.cast(dtype).unwrap_or(values.clone());
        }
        if let Some((what, actual)) = misfit(&declared, &datum) {
            return Err(Error::usage(format!(
                "the input {name} has the wrong {what}: the model takes {declared}, and was given {actual}"
            )));
        }
        if values.insert(port.value, datum).is_some() {
            return Err(Error::usage(format!("the input {name} is given twice")));
        }
    }
    for port in graph.required_inputs() {
        let kind = port.annotation.declared.as_ref().map(|declared| &declared.kind);
        if matches!(kind, Some(onnxsmith_graph::TypeKind::Optional(_))) {
            values.entry(port.value).or_insert(Datum::Absent);
        }
    }
    match graph.required_inputs().find(|port| !values.contains_key(&port.value)) {
        Some(port) => Err(Error::usage(format!(
            "the model's input {} is missing; {}",
            quote_name(&graph[port.value].name),
            listed_inputs(graph)
        ))),
        None => Ok(values),
    }
}

/// Like [`bind`], where no data mean that some are to be generated.
pub(crate) fn bind_if_given(
    graph: &Graph,
    given: &[(String, Datum)],
) -> Result<Option<Values>, Error> {
    (!given.is_empty()).then(|| bind(graph, given)).transpose()
}

/// What is wrong with a datum, and the part of it that is.
fn misfit(declared: &Fact, datum: &Datum) -> Option<(&'static str, String)> {
    match (declared.container.as_deref(), datum) {
        (Some(Container::Optional(_)), Datum::Absent) => None,
        (Some(Container::Optional(element)), _) => misfit(element, datum),
        (Some(Container::Sequence { element, .. }), Datum::Sequence(items)) => {
            items.iter().find_map(|item| misfit(element, item))
        }
        (Some(Container::Map { .. }), Datum::Map { keys, values })
            if keys.rank() != 1 || keys.shape() != values.shape() =>
        {
            Some(("shape", "a map whose keys and values do not pair up".to_owned()))
        }
        (None, Datum::Tensor(_)) | (Some(Container::Map { .. }), Datum::Map { .. }) => {
            let actual = Fact::of_datum(datum);
            let is_same_type = declared.type_name() == actual.type_name();
            let what = if is_same_type { "shape" } else { "element type" };
            declared.contradicts(&actual).then(|| (what, actual.to_string()))
        }
        _ => Some(("type", datum.kind().to_owned())),
    }
}
