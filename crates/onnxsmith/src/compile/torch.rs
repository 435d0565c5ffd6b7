//! Prints the code, and runs it for verification.

use onnxsmith_graph::Graph;

use super::{Built, CompileOptions, Setback};

pub(super) fn build<'a>(_: &'a Graph, _: &CompileOptions, _: bool) -> Result<Built<'a>, Setback> {
    Err(Setback::Refused(Vec::new()))
}
