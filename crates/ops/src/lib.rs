//! What each operator means, at every opset.
//!
//! An opset is known in one place: the operator's file in [`operators`]. It reads a node of any
//! opset into one version-free struct, and everything else (inference of [`Facts`], the eager
//! [`interpreter`], the [`Builder`]) sees only that struct.

mod builder;
mod call;
mod container;
mod derive;
mod dim;
mod evaluate;
mod fact;
mod facts;
mod fault;
mod formula;
pub mod interpreter;
mod opaque;
mod operands;
mod operator;
pub mod operators;
mod reader;
mod signature;
mod toolchain;
mod walk;
pub mod widen;

pub use builder::{Builder, Draft, DraftValue};
pub use call::{Call, Operand};
pub use container::Container;
pub use dim::{Dim, show_shape};
pub use fact::{Contents, Fact, Interval};
pub use facts::{Facts, Reading};
pub use fault::{Fault, FaultKind, Place, Result};
pub use operands::Operands;
pub use operator::{AnyOperator, BodyFacts, Context, Operator, Scope};
pub use signature::{NEWEST_OPSET, Parameter, Signature, Standing};
pub use toolchain::{AnyToolchain, Toolchain, Written};

/// The oldest opset that a [`Builder`] writes. Older arithmetic runs in no current runtime.
pub const OLDEST_WRITTEN_OPSET: i64 = 7;
