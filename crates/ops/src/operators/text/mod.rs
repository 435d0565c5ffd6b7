//! Operators on strings.

mod concat;
mod normalizer;
pub(super) mod re2;
mod regex_match;
mod split;
mod tf_idf;

use onnxsmith_graph::AttributeValue;
use onnxsmith_tensor::Text;

use super::prelude::*;

registry! {
    concat: StringConcat;
    normalizer: StringNormalizer;
    regex_match: RegexFullMatch;
    split: StringSplit;
    tf_idf: TfIdfVectorizer;
}

pub(super) fn decode(text: &Text) -> Result<&str> {
    str::from_utf8(text)
        .map_err(|_| fault!(Operands, "{:?} is not valid UTF-8", String::from_utf8_lossy(text)))
}

/// A row of strings for each element of `x`, each filled up to the length of the longest.
pub(super) fn padded_rows(
    x: &Tensor,
    rows: &[Vec<&str>],
    padding: &str,
    job: &Job,
) -> Result<Tensor> {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let shape = [x.shape(), &[width]].concat();
    check_output_size(&shape, DType::String, job.context)?;
    let cell = |row: &[&str], at: usize| Text::from(row.get(at).copied().unwrap_or(padding));
    let cells = rows.iter().flat_map(|row| (0..width).map(move |at| cell(row, at)));
    Ok(Tensor::new(&shape, cells.collect())?)
}

/// A string attribute that is free text, so that no byte of it may be lost.
pub(super) fn exact_text(node: &Reader, name: &str) -> Result<Option<String>> {
    let Some(AttributeValue::String(bytes)) = node.attribute(name) else { return Ok(None) };
    let text = decode(bytes).map_err(|cause| fault!(Form, "{cause}").at_attribute(name, ""))?;
    Ok(Some(text.to_owned()))
}
