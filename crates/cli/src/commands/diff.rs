//! `diff`.

use clap::Args;

use super::Outcome;
use crate::console::Console;

#[derive(Args)]
pub(crate) struct Diff {}

pub(crate) fn diff(_: &Diff, _: &Console) -> Outcome {
    Err(onnxsmith::Error::new(onnxsmith::ErrorKind::Usage, "not written yet"))
}
