//! One function for each command.

mod aten;
mod check;
mod compile;
mod diff;
mod doctor;
mod explain;
mod extract;
mod fix;
mod import;
mod infer;
mod inspect;
mod ops;
mod reduce;
mod run;
mod shell;
mod simplify;
mod targets;
mod view;

pub(crate) use check::{CheckAll, check};
pub(crate) use compile::{Compile, compile};
pub(crate) use diff::{Diff, diff};
pub(crate) use doctor::doctor;
pub(crate) use explain::explain;
pub(crate) use extract::{Extract, extract};
pub(crate) use fix::fix;
pub(crate) use import::{Import, import};
pub(crate) use infer::infer;
pub(crate) use inspect::inspect;
pub(crate) use ops::ops;
pub(crate) use reduce::{Reduce, reduce};
pub(crate) use run::{bench, run};
pub(crate) use shell::{Completions, Man, completions, man};
pub(crate) use simplify::{Simplify, simplify};
pub(crate) use targets::targets;
pub(crate) use view::{View, view};

type Outcome = Result<std::process::ExitCode, onnxsmith::Error>;
