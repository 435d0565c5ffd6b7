//! One function for each command.

mod fix;
mod inspect;
mod run;

pub(crate) use fix::{check, fix};
pub(crate) use inspect::inspect;
pub(crate) use run::{bench, run};

type Outcome = Result<std::process::ExitCode, onnxsmith::Error>;
