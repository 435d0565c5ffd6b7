//! `reduce`.

use clap::Args;

use super::Outcome;
use crate::console::Console;

#[derive(Args)]
pub(crate) struct Reduce {}

pub(crate) fn reduce(_: &Reduce, _: &Console) -> Outcome {
    Err(onnxsmith::Error::new(onnxsmith::ErrorKind::Usage, "not written yet"))
}
