//! Where output goes: results to standard output, diagnostics to standard error.

use std::cell::Cell;
use std::io::{self, Write};
use std::process::ExitCode;

use onnxsmith::{Diagnostic, Error, ErrorKind};
use onnxsmith_tensor::files::describe_io;
use serde::Serialize;
use serde_json::json;

use crate::arguments::Format;
use crate::{progress, render, text};

pub(crate) const MODEL_HAS_ERRORS: u8 = 1;
const WRONG_CALL: u8 = 2;

pub(crate) fn exit_code(error: &Error) -> u8 {
    let is_wrong_call = matches!(error.kind(), ErrorKind::File | ErrorKind::Usage);
    if is_wrong_call { WRONG_CALL } else { MODEL_HAS_ERRORS }
}

pub(crate) struct Console {
    format: Format,
    /// Why a result did not reach standard output.
    loss: Cell<Option<io::Error>>,
}

/// Every JSON object says whether the exit code is 0.
#[derive(Serialize)]
struct Envelope<T> {
    ok: bool,
    #[serde(flatten)]
    body: T,
}

impl Console {
    pub(crate) fn new(format: Format) -> Console {
        Console { format, loss: Cell::new(None) }
    }

    /// A command's result, as JSON or as text.
    pub(crate) fn result(&self, body: impl Serialize, text: &str) {
        if !self.json(true, body) {
            self.print(anstream::stdout(), text);
        }
    }

    /// Any result that has diagnostics. `is_written` says whether their fixes have been made.
    pub(crate) fn findings(
        &self,
        ok: bool,
        body: impl Serialize,
        (diagnostics, is_written): (&[Diagnostic], bool),
        closing: &str,
    ) {
        if !self.json(ok, body) {
            self.remark(&text::findings(diagnostics, is_written, closing));
        }
    }

    /// What a job that writes files has done, as JSON or as text.
    pub(crate) fn outcome(&self, body: impl Serialize, text: &str) {
        if !self.json(true, body) {
            self.remark(text);
        }
    }

    pub(crate) fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    pub(crate) fn remark(&self, text: &str) {
        progress::clear();
        let _ = writeln!(anstream::stderr(), "{text}");
    }

    pub(crate) fn fail(&self, error: &Error) -> ExitCode {
        if let Some(report) = error.report() {
            if !self.json(false, report) {
                self.remark(&text::refused(report));
            }
        } else {
            self.json(false, json!({ "error": error }));
            self.remark(&render::error(&error.to_string()));
        }
        exit_code(error).into()
    }

    /// The command's exit code, unless its result was lost.
    pub(crate) fn close(self, code: ExitCode) -> ExitCode {
        let Some(error) = self.loss.take() else { return code };
        self.remark(&render::error(&format!(
            "cannot write to standard output: {}",
            describe_io(error)
        )));
        WRONG_CALL.into()
    }

    /// Prints the object if JSON is asked for, and says whether it is.
    fn json(&self, ok: bool, body: impl Serialize) -> bool {
        progress::clear();
        if self.is_json() {
            let text = serde_json::to_string_pretty(&Envelope { ok, body })
                .expect("reports have only text for keys");
            self.print(io::stdout(), &text);
        }
        self.is_json()
    }

    fn print(&self, mut stdout: impl Write, text: &str) {
        // A reader that has gone away, as `head` does, is no reason to fail.
        if let Err(error) = writeln!(stdout, "{text}").and_then(|()| stdout.flush())
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            self.loss.set(Some(error));
        }
    }
}
