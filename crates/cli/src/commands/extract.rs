//! `extract`.

use clap::Args;

use super::Outcome;
use crate::console::Console;

#[derive(Args)]
pub(crate) struct Extract {}

pub(crate) fn extract(_: &Extract, _: &Console) -> Outcome {
    Err(onnxsmith::Error::new(onnxsmith::ErrorKind::Usage, "not written yet"))
}
