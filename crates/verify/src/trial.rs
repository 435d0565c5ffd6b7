//! Both sides on one set of inputs.

use std::collections::HashSet;

use onnxsmith_graph::{BodyId, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Programs, Values};
use onnxsmith_tensor::Datum;

use crate::compare::{compare, has_a_number, lacks_numbers};
use crate::replay::first_wrong_patch;
use crate::run::{Detours, Run, Stop};
use crate::{Rewrite, Verdict};

const NO_NUMBERS: &str = "every output of the original is NaN, infinite or empty";

/// The outputs of an original, or why nothing can be compared with them.
pub(crate) fn comparable(outputs: Result<Vec<Datum>, Stop>) -> Result<Vec<Datum>, String> {
    let outputs = outputs.map_err(not_run)?;
    if outputs.iter().any(has_a_number) { Ok(outputs) } else { Err(NO_NUMBERS.to_owned()) }
}

fn not_run(stop: Stop) -> String {
    format!("the original could not be run: {}", stop.cause())
}

/// A set of inputs on which the two sides agree.
#[derive(Default)]
pub(crate) struct Trial {
    pub(crate) largest_difference: f64,
    pub(crate) amplified: Option<String>,
    pub(crate) stand_ins: usize,
    /// The subgraphs of the original that ran.
    pub(crate) reached: HashSet<BodyId>,
    /// For each output, whether it has elements and none is finite.
    pub(crate) lacks_numbers: Vec<bool>,
}

/// The work of the original, in operations.
#[derive(Default)]
pub(crate) struct Budget {
    pub(crate) spent: u64,
    /// How many runs were given up at the limit.
    pub(crate) abandoned: usize,
    last_run: u64,
    limit: Option<u64>,
}

impl Budget {
    /// Once a set has run, one that costs far more is not worth it: a generated number may say how
    /// long a speech lasts.
    pub(crate) fn limit_later_runs(&mut self) {
        let for_a_small_model =
            self.last_run.saturating_mul(256).clamp(2_000_000_000, 30_000_000_000);
        self.limit = self.limit.max(Some(for_a_small_model.max(self.last_run.saturating_mul(4))));
    }

    /// Runs the original within the limit, and notes what that took.
    pub(crate) fn pay_for(&mut self, run: &mut Run, inputs: &Values) -> Result<Vec<Datum>, Stop> {
        run.most_operations = run.most_operations.min(self.limit.unwrap_or(u64::MAX));
        let outputs = run.outputs(inputs.clone());
        self.charge(run.operations);
        outputs
    }

    fn charge(&mut self, operations: u64) {
        self.last_run = operations.min(self.limit.unwrap_or(u64::MAX));
        self.abandoned += usize::from(self.last_run < operations);
        self.spent = self.spent.saturating_add(self.last_run);
    }
}

impl Trial {
    /// `programs` are those of the original and of the result.
    pub(crate) fn run(
        rewrite: Rewrite,
        inputs: &Values,
        (cpu, seed): (&Cpu, u64),
        detours: Detours,
        programs: &[Programs; 2],
        budget: &mut Budget,
    ) -> Result<Trial, Verdict> {
        let mut original = Run::new(rewrite.original, inputs, cpu, seed);
        (original.detours, original.programs) = (detours, Some(programs[0].clone()));
        let expected = budget.pay_for(&mut original, inputs).map_err(|stop| match stop {
            Stop::Refused(cause) => Verdict::OriginalFails(cause),
            stop => Verdict::NotVerified(not_run(stop)),
        })?;

        let mut result = original.mirror(rewrite.result);
        result.programs = Some(programs[1].clone());
        // A wrong patch explains a disagreement better than the disagreement itself does.
        let blame = |detail: String| match first_wrong_patch(rewrite, &original, inputs) {
            Ok(Some(culprit)) => culprit,
            _ => Verdict::Differ { rule: None, detail },
        };
        let actual = result.outputs(inputs.clone()).map_err(|stop| match stop {
            Stop::OverBudget(cause) => {
                Verdict::NotVerified(format!("the result could not be run: {cause}"))
            }
            Stop::Refused(cause) | Stop::Unsupported(cause) => {
                blame(format!("the result fails at {cause}"))
            }
        })?;

        let (mut largest_difference, mut amplified) = (0f64, None);
        for ((port, expected), actual) in
            rewrite.original.main().outputs.iter().zip(&expected).zip(&actual)
        {
            let difference = compare(expected, actual, 0.0);
            let detail = || {
                format!(
                    "the output {} {difference}",
                    quote_name(&rewrite.original[port.value].name)
                )
            };
            if !difference.may_be_rounding() {
                return Err(blame(detail()));
            }
            largest_difference = largest_difference.max(difference.share());
            amplified = amplified.or((!difference.is_within_tolerance()).then(detail));
        }
        let amplified = amplified.or(result.stand_ins.mismatch.take());
        if let Some(detail) = &amplified {
            let unexplained = Verdict::Differ { rule: None, detail: detail.clone() };
            if let Some(culprit) =
                first_wrong_patch(rewrite, &original, inputs).map_err(|_| unexplained)?
            {
                return Err(culprit);
            }
        }
        if !expected.iter().any(has_a_number) {
            return Err(Verdict::NotVerified(NO_NUMBERS.to_owned()));
        }
        Ok(Trial {
            largest_difference,
            amplified,
            stand_ins: original.stand_ins.count(),
            reached: original.reached,
            lacks_numbers: expected.iter().map(lacks_numbers).collect(),
        })
    }
}
