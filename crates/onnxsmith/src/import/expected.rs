//! Compares an imported model's outputs with the framework's own.

use onnxsmith_graph::quote_name;
use onnxsmith_ops::Fact;
use onnxsmith_verify::agreement;

use crate::embedding::Sample;
use crate::{Datum, Diagnostic, Error, Model, Session};

/// The largest difference as a share of an output's largest magnitude, or the error for it.
pub(super) fn compare(model: &Model, samples: &[Sample]) -> Result<Result<f64, Diagnostic>, Error> {
    let (session, mut largest) = (Session::new(model, &Default::default())?, 0f64);
    for (index, sample) in samples.iter().enumerate() {
        match compare_on(&session, sample)? {
            Ok(share) => largest = largest.max(share),
            Err(mut found) => {
                if index > 0 {
                    found.notes = vec!["the example itself agrees; a trace records one path, so the module may act in another way at these sizes or values, as `squeeze()` does on a size of 1".to_owned()];
                }
                let described = |(name, datum): &(String, Datum)| {
                    format!("{}: {}", quote_name(name), Fact::of_datum(datum).alike())
                };
                let inputs: Vec<_> = sample.inputs.iter().map(described).collect();
                return Ok(Err(found.note(format!("the inputs were ({})", inputs.join(", ")))));
            }
        }
    }
    Ok(Ok(largest))
}

fn compare_on(session: &Session, sample: &Sample) -> Result<Result<f64, Diagnostic>, Error> {
    let outputs = match session.run_data(&sample.inputs) {
        Ok(outputs) => outputs,
        Err(error) => {
            return Ok(Err(Diagnostic::error(
                "result-fails",
                format!("the result fails on the given inputs: {error}"),
            )));
        }
    };
    let mut largest = 0f64;
    for (expected, (name, actual)) in
        in_order(&sample.expected, &outputs)?.into_iter().zip(&outputs)
    {
        match agreement(expected, actual) {
            Ok(share) => largest = largest.max(share),
            Err(detail) => {
                let message =
                    format!("the output {} is not the expected one: it {detail}", quote_name(name));
                let causes = "the expected values must come from this model in eval mode, on these inputs; if they do, this is a bug in onnxsmith";
                return Ok(Err(Diagnostic::error("unexpected-output", message).note(causes)));
            }
        }
    }
    Ok(Ok(largest))
}

/// By name, or else by position if no name is an output's. Every output needs one.
fn in_order<'a>(
    expected: &'a [(String, Datum)],
    outputs: &[(String, Datum)],
) -> Result<Vec<&'a Datum>, Error> {
    let named = |name: &String| expected.iter().find(|it| it.0 == *name).map(|it| &it.1);
    let found: Vec<_> = match outputs.iter().any(|(name, _)| named(name).is_some()) {
        true => outputs.iter().filter_map(|(name, _)| named(name)).collect(),
        false => expected.iter().map(|it| &it.1).collect(),
    };
    if found.len() != outputs.len() || expected.len() != outputs.len() {
        let list = |all: &[(String, Datum)]| {
            all.iter().map(|it| quote_name(&it.0)).collect::<Vec<_>>().join(", ")
        };
        return Err(Error::usage(format!(
            "the expected values are {}, and the outputs are {}",
            list(expected),
            list(outputs)
        )));
    }
    Ok(found)
}
