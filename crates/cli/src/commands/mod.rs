//! One function for each command.

mod aten;
mod compile;
mod doctor;
mod explain;
mod fix;
mod import;
mod infer;
mod inspect;
mod ops;
mod run;
mod simplify;
mod targets;

pub(crate) use compile::compile;
pub(crate) use doctor::doctor;
pub(crate) use explain::explain;
pub(crate) use fix::{check, fix};
pub(crate) use import::import;
pub(crate) use infer::infer;
pub(crate) use inspect::inspect;
pub(crate) use ops::ops;
pub(crate) use run::{bench, run};
pub(crate) use simplify::simplify;
pub(crate) use targets::targets;

type Outcome = Result<std::process::ExitCode, onnxsmith::Error>;
