//! The extension module `onnxsmith._native`. The Python files beside it give it its public form.

mod arrays;
mod data;
mod diff;
mod jobs;
mod model;
mod options;
mod session;
mod torch;
mod work;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::diff::{diff, diff_dump};
    #[pymodule_export]
    use crate::jobs::{check, command, compile, fix, fusions, infer, keep_outputs};
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::session::Session;
    #[pymodule_export]
    use crate::torch::{compile_module, import_program};
    #[pymodule_export]
    use crate::work::panic_on_purpose;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
