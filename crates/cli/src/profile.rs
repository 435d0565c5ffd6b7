//! `bench --profile`: the steps of a run as a table, as JSON and as a trace.

use std::collections::BTreeMap;
use std::path::Path;

use onnxsmith::{Error, Session};
use onnxsmith_graph::{Staged, quote_name};
use onnxsmith_runtime::StepTime;
use serde_json::{Value, json};

use crate::files::file_error;
use crate::tensors::Named;

pub(crate) struct Profile {
    /// Each with its best time.
    steps: Vec<StepTime>,
    peak_gflops: f64,
}

fn milliseconds(step: &StepTime) -> f64 {
    step.time.as_secs_f64() * 1e3
}

fn gflops(step: &StepTime) -> Option<f64> {
    (step.multiply_adds > 0).then(|| 2e-6 * step.multiply_adds as f64 / milliseconds(step))
}

impl Profile {
    pub(crate) fn measure(
        session: &Session,
        inputs: &Named,
        runs: usize,
    ) -> Result<Profile, Error> {
        let mut steps = session.profile(inputs)?;
        for _ in 1..runs {
            for (best, step) in steps.iter_mut().zip(session.profile(inputs)?) {
                best.time = best.time.min(step.time);
            }
        }
        Ok(Profile { steps, peak_gflops: session.peak_flops() / 1e9 })
    }

    /// Every step in order, and then the sums for steps of one kind, slowest first.
    pub(crate) fn text(&self) -> String {
        let mut kinds = BTreeMap::new();
        for step in &self.steps {
            let empty =
                || (0, StepTime { multiply_adds: 0, time: Default::default(), ..step.clone() });
            let (count, sum) =
                kinds.entry((&step.operators, step.has_kernel)).or_insert_with(empty);
            *count += 1;
            sum.time += step.time;
            sum.multiply_adds = sum.multiply_adds.saturating_add(step.multiply_adds);
        }
        let mut kinds: Vec<_> = kinds.into_values().collect();
        kinds.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.time));
        let total: f64 = self.steps.iter().map(milliseconds).sum();
        let line = |step: &StepTime, remark: String| {
            let rate =
                gflops(step).map(|it| format!("{it:9.1}{:7.0}%", 100.0 * it / self.peak_gflops));
            let (time, slow) =
                (milliseconds(step), if step.has_kernel { "" } else { " (interpreted)" });
            let (share, rate) = (100.0 * time / total, rate.unwrap_or_default());
            format!(
                "{time:9.3}{share:6.1}%{rate:17}  {}{slow} {remark}\n",
                crate::render::plain(&step.operators)
            )
        };
        let heading = "       ms  share  GFLOP/s of peak ";
        let each: String = self
            .steps
            .iter()
            .map(|it| line(it, format!("-> {}", quote_name(&it.output))))
            .collect();
        let sums: String =
            kinds.iter().map(|(count, sum)| line(sum, format!("x {count}"))).collect();
        format!(
            "{heading} step\n{each}\n{heading} kind\n{sums}\nthe peak is {:.1} GFLOP/s\n",
            self.peak_gflops
        )
    }

    pub(crate) fn add_to(&self, figures: &mut Value) {
        figures["peak_gflops"] = json!(self.peak_gflops);
        figures["steps"] = self.steps.iter().map(describe).collect();
    }

    /// In the Trace Event format, with the steps laid end to end.
    pub(crate) fn write_trace(&self, path: &Path) -> Result<(), Error> {
        let mut end = 0.0;
        let event = |step: &StepTime| {
            let (start, length) = (end, 1e3 * milliseconds(step));
            end += length;
            json!({ "name": step.operators, "ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": length, "args": describe(step) })
        };
        let trace = json!({ "traceEvents": self.steps.iter().map(event).collect::<Value>() });
        Staged::text(path, &trace.to_string()).and_then(Staged::commit).map_err(file_error)
    }
}

fn describe(step: &StepTime) -> Value {
    json!({
        "operators": step.operators, "output": step.output, "interpreted": !step.has_kernel,
        "ms": milliseconds(step), "gflops": gflops(step),
    })
}
