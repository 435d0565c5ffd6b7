//! What `check` and `fix` found and did.

use onnxsmith_graph::{BodyId, Model};
use serde::Serialize;

use crate::{CpuFallback, Diagnostic, Part, Severity};

/// What [`check`](crate::check) or [`fix`](crate::fix()) found and did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Every fault and obstacle, with its fix if there is one.
    pub diagnostics: Vec<Diagnostic>,
    /// The model as it was given.
    pub before: Outline,
    /// The result, if `fix` made one.
    pub after: Option<Outline>,
    /// What was shown about the result, if `fix` came so far.
    pub verification: Option<Verification>,
    /// The toolchain's command that takes the result, once that is in a file.
    pub next_command: Option<String>,
    /// The nodes that will not run on the target's accelerator. It is empty while an error has no fix.
    pub cpu_fallbacks: Vec<CpuFallback>,
    /// The parts into which the model was [`split`](crate::split()), in order. Empty if it is whole.
    pub parts: Vec<Part>,
    /// The nodes of the result that the toolchain must not quantise, by the names it knows them by.
    pub run_on_cpu: Vec<String>,
    /// What was written beside the result: the host's parts, and the list of those nodes.
    pub other_files: Vec<String>,
}

impl Report {
    /// The diagnostics that are errors, mendable or not.
    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// Whether an error has no fix, so that there can be no result.
    pub(crate) fn is_blocked(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::blocks)
    }

    pub(crate) fn new(model: &Model, diagnostics: Vec<Diagnostic>) -> Report {
        let diagnostics = onnxsmith_rewrite::merge_repeats(diagnostics);
        Report {
            diagnostics,
            before: Outline::of(model),
            after: None,
            verification: None,
            next_command: None,
            cpu_fallbacks: Vec::new(),
            parts: Vec::new(),
            run_on_cpu: Vec::new(),
            other_files: Vec::new(),
        }
    }
}

/// A model's versions and size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Outline {
    /// The version of the default domain.
    pub opset: Option<i64>,
    /// The version of the file format.
    pub ir_version: Option<i64>,
    /// The number of nodes, with those of subgraphs.
    pub nodes: usize,
}

impl Outline {
    pub(crate) fn of(model: &Model) -> Outline {
        Outline {
            opset: model.opset(),
            ir_version: model.ir_version,
            nodes: model.graph.nodes_within(BodyId::MAIN).len(),
        }
    }
}

/// What was shown about a result.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The verdict.
    pub status: Status,
    /// The number of input sets that ran.
    pub input_sets: usize,
    /// The number of further sets on which the original failed, or gave no number.
    pub skipped_input_sets: usize,
    /// Whether the inputs were generated, and not the caller's.
    pub inputs_generated: bool,
    /// The largest difference of an output, as a share of its largest magnitude.
    pub largest_difference: Option<f64>,
    /// The comparison starts after the assumed repairs, since an invalid model computes nothing.
    pub after_assumed_repairs: bool,
    /// The number of nodes that onnxsmith cannot run. Their inputs were compared, and both sides
    /// got the same made-up outputs.
    pub nodes_not_run: usize,
    /// For an import that was given the framework's own outputs: the largest difference from them,
    /// as a share of an output's largest magnitude.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference_from_expected: Option<f64>,
}

/// The verdict of a verification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// The outputs agree.
    Verified,
    /// The model amplifies rounding, so the outputs differ by more, but every patch agrees.
    VerifiedPatchByPatch,
    /// The precision was changed, so the outputs are near, by the difference that was measured.
    Approximate,
    /// No node was rewritten beyond the assumed repairs, so there is nothing to compare. The result runs.
    Runs,
    /// The result is the model that was given.
    Unchanged,
    /// It could not be done. A diagnostic says why.
    NotVerified,
    /// It was not asked for.
    Skipped,
    /// The result computes something else, and was discarded.
    Differs,
}
