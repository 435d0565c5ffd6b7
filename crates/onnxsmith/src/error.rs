//! Why a call failed.

use serde::Serialize;

use crate::{Diagnostic, Report};

/// Why a call failed. No file has changed.
#[derive(Debug, thiserror::Error, Serialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    #[serde(skip)]
    report: Option<Box<Report>>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file cannot be read as what it should be, or cannot be written.
    File,
    /// An option or an input does not fit the model.
    Usage,
    /// The model has errors, or the result failed verification. There is a [report](Error::report).
    Refused,
    /// A node cannot be computed.
    Run,
}

impl Error {
    /// An error without a report.
    pub fn new(kind: ErrorKind, message: impl ToString) -> Error {
        Error { kind, message: message.to_string(), report: None }
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The diagnostics of a model that was refused.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_deref()
    }

    pub(crate) fn file(message: impl ToString) -> Error {
        Error::new(ErrorKind::File, message)
    }

    pub(crate) fn usage(message: impl ToString) -> Error {
        Error::new(ErrorKind::Usage, message)
    }

    pub(crate) fn run(message: impl ToString) -> Error {
        Error::new(ErrorKind::Run, message)
    }

    pub(crate) fn refused(report: Report) -> Error {
        let is_blocked = report.is_blocked();
        let describe = |diagnostic: &Diagnostic| match &diagnostic.node {
            Some(node) => format!("node {}: {}", node.id, diagnostic.message),
            None => diagnostic.message.clone(),
        };
        let causes: Vec<_> =
            report.errors().filter(|error| error.blocks() || !is_blocked).map(describe).collect();
        Error {
            kind: ErrorKind::Refused,
            message: causes.join("; "),
            report: Some(Box::new(report)),
        }
    }
}
