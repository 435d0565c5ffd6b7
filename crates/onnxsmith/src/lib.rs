//! Takes an ONNX model that a toolchain rejects and writes one that it accepts, verified to compute
//! the same, or says why that cannot be done. Also imports PyTorch and MXNet models, runs
//! models on the CPU, and compiles them to C and to PyTorch.
//!
//! ```
//! use onnxsmith::{Model, Options, Session, Tensor};
//!
//! let model = Model::parse(
//!     r#"<ir_version: 8, opset_import: ["" : 14]>
//!     gate (float[2] x) => (float[2] y) { y = HardSwish (x) }"#,
//! )?;
//! let mut options = Options::default();
//! options.opset = Some(11);
//! let (fixed, report) = onnxsmith::fix(&model, &options)?;
//! assert_eq!(report.diagnostics[0].message, "opset 11 has no HardSwish");
//!
//! let x = Tensor::vector(vec![-4f32, 4.0]);
//! let outputs = Session::new(&fixed, &Default::default())?.run(&[("x".to_owned(), x)])?;
//! assert_eq!(outputs[0].1.as_slice::<f32>()?, [0.0, 4.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod carve;
mod compile;
mod cpu_list;
mod declaring;
mod definitions;
mod deliver;
mod diff;
#[doc(hidden)]
pub mod embedding;
mod error;
mod extract;
mod fallback;
mod fix;
mod functions;
mod import;
mod infer;
mod input_shapes;
mod inputs;
mod inspect;
mod manual;
mod model;
mod options;
mod pipeline;
mod precision;
mod reduce;
mod report;
mod resizing;
mod session;
mod split;
mod target;
mod verification;
mod versions;
mod wording;

pub use compile::{Backend, Compilation, CompileOptions, compile};
pub use definitions::Definitions;
pub use diff::{
    AttributeChange, CountChange, Diff, DiffOptions, DumpDiff, Layer, Parting, PortChange,
    Sameness, WeightChange, diff, diff_dump,
};
pub use error::{Error, ErrorKind};
pub use extract::{Extraction, extract};
pub use fallback::CpuFallback;
pub use fix::{check, fix, fix_file};
pub use import::{Source, SourceOptions, import, import_file};
pub use infer::{Inference, infer};
pub use input_shapes::InputShape;
pub use inspect::{Summary, inspect};
pub use manual::{codes, explain};
pub use model::{Model, Port, Size};
pub use onnxsmith_rewrite::{Diagnostic, Excerpt, Fix, FixKind, Label, NodeName, Severity};
pub use onnxsmith_tensor::{DType, Datum, Element, Tensor, TensorError};
pub use options::{Options, Verify};
#[doc(hidden)]
pub use reduce::{reduce, strip};
pub use report::{Outline, Report, Status, Verification};
pub use session::{Session, SessionOptions, Traced};
pub use split::{Part, Parts, Role, split, split_file};
pub use target::{Target, targets};
