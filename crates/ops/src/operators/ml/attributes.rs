//! Lists that a node may give in one of several attributes, and lists that must run in parallel.

use onnxsmith_graph::AttributeValue;

use crate::operators::prelude::*;

/// A list or a tensor attribute as a tensor of rank 1. An empty list counts as absent.
pub(crate) fn list(node: &Reader, name: &str) -> Result<Option<Tensor>> {
    let tensor = match node.attribute(name) {
        Some(AttributeValue::Ints(values)) => Some(Tensor::vector(values.clone())),
        Some(AttributeValue::Floats(values)) => Some(Tensor::vector(values.clone())),
        Some(AttributeValue::Strings(values)) => Some(Tensor::vector(values.clone())),
        _ => node.tensor(name)?,
    };
    let tensor = tensor.filter(|tensor| !tensor.is_empty());
    Ok(tensor.map(|tensor| tensor.reshape(&[tensor.len()])).transpose()?)
}

/// The list in whichever of these attributes has one.
pub(crate) fn at_most_one(node: &Reader, names: &[&str]) -> Result<Option<Tensor>> {
    let mut found: Option<(&str, Tensor)> = None;
    for name in names {
        let Some(tensor) = list(node, name)? else { continue };
        if let Some((other, _)) = found {
            let fault = fault!(Form, "`{other}` and `{name}` exclude each other");
            return Err(fault.at_attribute(other, "").at_attribute(name, ""));
        }
        found = Some((name, tensor));
    }
    Ok(found.map(|(_, tensor)| tensor))
}

pub(crate) fn exactly_one(node: &Reader, names: &[&str]) -> Result<Tensor> {
    at_most_one(node, names)?.ok_or_else(|| {
        fault!(Form, "{} needs a list in `{}`", node.op_type(), names.join("` or `"))
    })
}

/// The numbers in whichever of these attributes has any.
pub(crate) fn numbers(node: &Reader, names: &[&str]) -> Result<Vec<f64>> {
    Ok(at_most_one(node, names)?.map(|list| list.to_vec()).transpose()?.unwrap_or_default())
}

/// A list of integers that must have a given length.
pub(crate) fn parallel_ints(node: &Reader, name: &str, expected: usize) -> Result<Vec<i64>> {
    let values = node.ints(name).unwrap_or_default();
    check_len(name, values.len(), expected)?;
    Ok(values)
}

pub(crate) fn check_len(name: &str, len: usize, expected: usize) -> Result<()> {
    if len != expected {
        let fault = fault!(Form, "`{name}` has {len} entries, but needs {expected}");
        return Err(fault.at_attribute(name, ""));
    }
    Ok(())
}

/// An attribute's number as a count or a position.
pub(crate) fn count(name: &str, value: i64, least: usize) -> Result<usize> {
    usize::try_from(value).ok().filter(|&value| value >= least).ok_or_else(|| {
        fault!(Form, "`{name}` holds {value}, but must be at least {least}").at_attribute(name, "")
    })
}

/// The width of the `rows` rows that a list of `len` numbers is made of.
pub(crate) fn row_width(name: &str, len: usize, rows: usize) -> Result<usize> {
    if len == 0 || !len.is_multiple_of(rows) {
        let fault = fault!(Form, "the {len} entries of `{name}` do not make {rows} equal rows");
        return Err(fault.at_attribute(name, ""));
    }
    Ok(len / rows)
}

/// Checks that the first input has the element type of the node's own list.
pub(crate) fn check_element_type(found: Option<DType>, expected: DType, what: &str) -> Result<()> {
    match found.filter(|&found| found != expected) {
        Some(found) => Err(fault!(Type, "{what} are of type {expected}, but the input is not")
            .at_input(0, format!("has {found}"))),
        None => Ok(()),
    }
}
