//! Does work without the GIL, ends it on a signal, and turns its failures into exceptions.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use onnxsmith::Error;
use onnxsmith::embedding::interruptible;
use onnxsmith_cli::text;
use pyo3::prelude::*;
use serde::Serialize;

/// A report as JSON, and as text for a terminal.
pub(crate) type Findings = (String, String);

thread_local! {
    static PLACE_OF_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(crate) fn findings(report: &impl Serialize, text: String) -> Findings {
    (serde_json::to_string(report).expect("reports have only text for keys"), text)
}

/// An exception of one of the classes in `_errors.py`.
pub(crate) fn raise(py: Python, kind: &str, message: &str, report: Option<Findings>) -> PyErr {
    let made = py
        .import("onnxsmith._errors")
        .and_then(|errors| errors.call_method1("of_kind", (kind, text::plain(message), report)));
    made.map_or_else(|error| error, PyErr::from_value)
}

pub(crate) fn exception(py: Python, error: Error) -> PyErr {
    let kind = serde_json::json!(error.kind());
    let report = error.report().map(|report| findings(report, text::refused(report)));
    raise(py, kind.as_str().unwrap_or_default(), &error.to_string(), report)
}

/// Runs the work while other threads use Python. A signal handler's exception ends it.
pub(crate) fn detached<T: Send>(
    py: Python,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> PyResult<T> {
    detached_until(py, |_| Ok(()), work)
}

/// Like `detached`, and an exception of `ask` ends the work too.
pub(crate) fn detached_until<T: Send>(
    py: Python,
    ask: impl Fn(Python) -> PyResult<()> + Send + 'static,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> PyResult<T> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        // Only this module's own copy of the standard library is affected.
        panic::set_hook(Box::new(|it| PLACE_OF_PANIC.set(it.location().map(ToString::to_string))));
    });
    let ask = move || Python::attach(|py| py.check_signals().and_then(|()| ask(py)));
    match py.detach(|| panic::catch_unwind(AssertUnwindSafe(|| interruptible(ask, work)))) {
        Ok(outcome) => outcome?.map_err(|error| exception(py, error)),
        Err(payload) => {
            let formatted = payload.downcast_ref::<String>().map(String::as_str);
            let cause = formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            let place = PLACE_OF_PANIC.take().map_or(String::new(), |it| format!(" at {it}"));
            Err(raise(py, "internal", &format!("this is a bug in onnxsmith{place}: {cause}"), None))
        }
    }
}

/// For the test of what a bug looks like from Python.
#[pyfunction]
pub(crate) fn panic_on_purpose(py: Python) -> PyResult<()> {
    detached(py, || panic!("on purpose"))
}
