//! One module for each command, with the flags that are its own.

mod aten;
mod bench;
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

pub(crate) use bench::{Bench, bench};
pub(crate) use check::{CheckAll, check};
pub(crate) use compile::{Compile, compile};
pub(crate) use diff::{Diff, diff};
pub(crate) use doctor::{Doctor, doctor};
pub(crate) use explain::{Explain, explain};
pub(crate) use extract::{Extract, extract};
pub(crate) use fix::fix;
pub(crate) use import::{Import, import};
pub(crate) use infer::{Infer, infer};
pub(crate) use inspect::inspect;
pub(crate) use ops::{Ops, ops};
pub(crate) use reduce::{Reduce, reduce};
pub(crate) use run::{Run, run};
pub(crate) use shell::{Completions, Man, completions, man};
pub(crate) use simplify::{Simplify, simplify};
pub(crate) use targets::{Targets, targets};
pub(crate) use view::{View, view};

type Outcome = Result<std::process::ExitCode, onnxsmith::Error>;
