//! Replays each patch on the original's inner tensors, where no earlier rounding can disturb it.

use onnxsmith_graph::{BodyId, Graph, ValueId, quote_name};
use onnxsmith_ops::interpreter::{Interpreter, Values, describe_node, look_up};
use onnxsmith_ops::{Call, Context, Interval};
use onnxsmith_rewrite::Applied;
use onnxsmith_tensor::{DType, Datum, Tensor};

use crate::compare::{compare, sentinel_threshold, tolerance};
use crate::run::Run;
use crate::{Rewrite, Verdict};

/// The inner tensors do not fit into memory.
pub(crate) struct TooLarge;

struct Replay<'a> {
    /// The result's arenas hold the nodes and values of every stage.
    graph: &'a Graph,
    /// The original's tensor for each value, and for the value that took its place.
    tensors: Values,
    /// What the patches' own nodes made of those.
    replayed: Values,
}

/// The verdict against the first patch that does not compute what it replaced, if there is one.
pub(crate) fn first_wrong_patch(
    rewrite: Rewrite,
    run: &Run,
    inputs: &Values,
) -> Result<Option<Verdict>, TooLarge> {
    let Rewrite { original, result, patches, .. } = rewrite;
    let mut tensors = run.all_values(inputs.clone()).ok_or(TooLarge)?;
    for weight in original.values().filter(|&value| original[value].initializer.is_some()) {
        tensors.extend(look_up(original, &tensors, weight).map(|tensor| (weight, tensor)));
    }
    let mut replay = Replay { graph: result, tensors, replayed: Values::new() };
    for patch in patches {
        if let Err(what) = replay.patch(patch, &run.context) {
            let detail = format!(
                "where it replaced {}, {what}",
                describe_node(result, &result[patch.replaced])
            );
            return Ok(Some(Verdict::Differ { rule: Some(patch.rule), detail }));
        }
    }
    Ok(replay
        .wiring(original, run.mirror(result))
        .err()
        .map(|detail| Verdict::Differ { rule: None, detail }))
}

impl Replay<'_> {
    fn patch(&mut self, patch: &Applied, context: &Context) -> Result<(), String> {
        // A node that did not run has no tensors.
        if !patch.outputs.iter().all(|(old, _)| self.tensors.contains_key(old)) {
            return Ok(());
        }
        self.tensors
            .extend(patch.weights.iter().map(|(value, tensor)| (*value, tensor.clone().into())));
        // Its subgraphs hold later patches by now, so such a node is left to the check of the wiring.
        if patch.nodes.iter().any(|node| node.bodies().next().is_some()) {
            for &(old, new) in &patch.outputs {
                self.tensors.insert(new, self.tensors[&old].clone());
            }
            return Ok(());
        }
        let mut unwatched = ();
        let mut interpreter = Interpreter::new(
            self.graph,
            std::mem::take(&mut self.tensors),
            *context,
            &mut unwatched,
        );
        for node in &patch.nodes {
            let outputs = (Call::read(node).and_then(|call| interpreter.eval(node, &call)))
                .map_err(|fault| format!("the new {} fails: {fault}", node.op_type))?;
            let given = node.outputs.iter().zip(outputs);
            interpreter.values.extend(given.filter_map(|(value, datum)| Some(((*value)?, datum))));
        }
        self.tensors = interpreter.values;
        let slack = self.graph[patch.replaced]
            .input(0)
            .and_then(|input| self.tensors.get(&input)?.as_tensor())
            .map_or(0.0, |input| match self.graph[patch.replaced].is("Cast") {
                true => rounding_of(input).max(half_precision_of(input)),
                false => rounding_of(input),
            });
        for &(old, new) in &patch.outputs {
            self.agree(old, self.tensors.get(&old), self.tensors.get(&new), slack)?;
            if patch.nodes.iter().any(|node| node.outputs.contains(&Some(new))) {
                let computed = self.tensors.insert(new, self.tensors[&old].clone());
                self.replayed.extend(computed.map(|tensor| (new, tensor)));
            }
        }
        Ok(())
    }

    /// Right patches could still have been wired up wrongly, so the result is checked node by node.
    fn wiring(&self, original: &Graph, mut run: Run) -> Result<(), String> {
        let mut interpreter = run.interpreter(self.tensors.clone());
        for id in self.graph.nodes(BodyId::MAIN) {
            let node = &self.graph[id];
            let outputs = interpreter
                .eval_node(id)
                .map_err(|fault| format!("{} fails: {fault}", describe_node(self.graph, node)))?;
            for (value, actual) in node.outputs.iter().zip(&outputs) {
                let Some(value) = value else { continue };
                // The original has no counterpart of what lies beside a replaced node with subgraphs.
                if !self.tensors.contains_key(value) {
                    interpreter.values.insert(*value, actual.clone());
                    continue;
                }
                self.agree(
                    *value,
                    self.replayed.get(value).or(self.tensors.get(value)),
                    Some(actual),
                    0.0,
                )?;
            }
        }
        for (old, new) in original.main().outputs.iter().zip(&self.graph.main().outputs) {
            self.agree(old.value, self.tensors.get(&old.value), self.tensors.get(&new.value), 0.0)?;
        }
        run.stand_ins.mismatch.map_or(Ok(()), Err)
    }

    fn agree(
        &self,
        value: ValueId,
        expected: Option<&Datum>,
        actual: Option<&Datum>,
        slack: f64,
    ) -> Result<(), String> {
        let name = quote_name(&self.graph[value].name);
        match expected.zip(actual).map(|(expected, actual)| compare(expected, actual, slack)) {
            Some(difference) if difference.is_within_tolerance() => Ok(()),
            Some(difference) => Err(format!("the tensor {name} {difference}")),
            None => Err(format!("the tensor {name} has no counterpart")),
        }
    }
}

/// What single precision loses in a few steps on this input. It matters where a result is tiny by
/// cancellation, as Gelu's is for negative inputs. The cap keeps large inputs from hiding errors.
fn rounding_of(input: &Tensor) -> f64 {
    const LARGEST_COUNTED: f64 = 16.0;
    let magnitude = Interval::of(input).map_or(0.0, |range| range.max.max(-range.min));
    2.0 * f64::from(f32::EPSILON) * magnitude.min(LARGEST_COUNTED)
}

/// A Cast cannot be held to more precision than its input has.
fn half_precision_of(input: &Tensor) -> f64 {
    let is_half = matches!(input.dtype(), DType::F16 | DType::BF16);
    let elements = is_half.then(|| input.to_vec::<f64>().ok()).flatten().unwrap_or_default();
    let ordinary =
        elements.into_iter().map(f64::abs).filter(|&x| x < sentinel_threshold(input.dtype()));
    tolerance(input.dtype()) * ordinary.fold(0.0, f64::max)
}
