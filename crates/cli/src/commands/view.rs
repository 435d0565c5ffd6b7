//! `view`.

use clap::Args;

use super::Outcome;
use crate::console::Console;

#[derive(Args)]
pub(crate) struct View {}

pub(crate) fn view(_: &View, _: &Console) -> Outcome {
    Err(onnxsmith::Error::new(onnxsmith::ErrorKind::Usage, "not written yet"))
}
