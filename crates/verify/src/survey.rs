//! Measures a change that is not meant to be exact: how large the original's numbers get, and how
//! far the result is from it.

use std::collections::HashMap;

use onnxsmith_graph::{Graph, ValueId, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::Values;
use onnxsmith_tensor::{DType, Datum, Tensor};

use crate::compare::{Difference, compare};
use crate::run::Run;
use crate::trial::comparable;
use crate::{Bounds, Generator, input_sets, is_enough, show_progress};

/// One for each scale of the generated floats.
const MOST_SAMPLES: usize = 6;

/// Runs of an original.
pub struct Survey<'a> {
    graph: &'a Graph,
    samples: Vec<(Run<'a>, Values, Vec<Datum>)>,
    /// The sets of inputs on which it failed, or gave no number.
    pub skipped_sets: usize,
    /// The largest finite magnitude that each float32 value had.
    pub magnitudes: HashMap<ValueId, f64>,
}

/// The output that is furthest from the original's, on one set of inputs.
#[derive(Clone, Debug, Default)]
pub struct Deviation {
    pub output: String,
    /// For floats, as a share of the largest magnitude. For others, the share of unequal elements.
    pub share: f64,
    /// Integers and shapes jump when a rounding tips a choice, so they say less than floats do.
    pub is_discrete: bool,
}

pub(crate) fn note_magnitude(
    magnitudes: &mut HashMap<ValueId, f64>,
    value: ValueId,
    datum: &Datum,
) {
    if let Some(Ok(elements)) = datum.as_tensor().map(Tensor::read_once::<f32>) {
        let largest =
            elements.iter().map(|x| x.abs()).filter(|x| x.is_finite()).fold(0.0, f32::max);
        let known = magnitudes.entry(value).or_default();
        *known = known.max(largest.into());
    }
}

impl<'a> Survey<'a> {
    /// Runs the graph on the given inputs, or else on generated ones. Fails if none runs.
    pub fn of(graph: &'a Graph, given: Option<Values>, cpu: &'a Cpu) -> Result<Survey<'a>, String> {
        let generator = Generator::new(graph);
        let bounds = Bounds::of(graph, cpu).filter(|_| given.is_none());
        let (mut samples, mut magnitudes) = (Vec::new(), HashMap::new());
        let (mut obstacles, mut operations) = (Vec::new(), 0u64);
        for (seed, inputs) in (0..).zip(input_sets(given, &generator, bounds.as_ref())) {
            if is_enough((samples.len(), MOST_SAMPLES), seed, operations, bounds.is_some()) {
                break;
            }
            show_progress("measuring", samples.len(), operations);
            let sample = inputs.and_then(|inputs| {
                let mut run = Run::new(graph, &inputs, cpu, seed);
                inputs.iter().for_each(|(&value, it)| note_magnitude(&mut magnitudes, value, it));
                run.magnitudes = Some(std::mem::take(&mut magnitudes));
                let outputs = run.outputs(inputs.clone());
                magnitudes = run.magnitudes.take().unwrap_or_default();
                operations = operations.saturating_add(run.operations);
                Ok((run, inputs, comparable(outputs)?))
            });
            match sample {
                Ok(sample) => samples.push(sample),
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
        match samples.is_empty() {
            true => Err(obstacles.swap_remove(0)),
            false => Ok(Survey { graph, samples, skipped_sets: obstacles.len(), magnitudes }),
        }
    }

    /// The number of nodes that could not be run, and were given made-up outputs.
    pub fn stand_ins(&self) -> usize {
        self.samples[0].0.stand_ins.count()
    }

    /// How far a clone of the graph with other element types is on each set of inputs. Fails if it
    /// does not run, or lacks a number that the original has.
    pub fn deviations(&self, result: &Graph) -> Result<Vec<Deviation>, String> {
        let deviation = |(run, inputs, expected): &(Run, Values, Vec<Datum>)| {
            let mut inputs = inputs.clone();
            for port in &result.main().inputs {
                let dtype = port.annotation.tensor_type().and_then(|declared| declared.dtype());
                inputs.entry(port.value).and_modify(|datum| *datum = in_type(datum, dtype));
            }
            let actual = run.mirror(result).outputs(inputs);
            let actual = actual.map_err(|stop| format!("the result fails at {}", stop.cause()))?;
            let mut worst = Deviation::default();
            for ((port, expected), actual) in
                self.graph.main().outputs.iter().zip(expected).zip(&actual)
            {
                let output = quote_name(&self.graph[port.value].name).to_string();
                let (share, is_discrete) = distance(expected, actual).ok_or_else(|| {
                    format!(
                        "the output {output} has NaN or infinity where the original has a number"
                    )
                })?;
                if share > worst.share {
                    worst = Deviation { output, share, is_discrete };
                }
            }
            Ok(worst)
        };
        self.samples.iter().map(deviation).collect()
    }
}

pub(crate) fn in_type(datum: &Datum, dtype: Option<DType>) -> Datum {
    let cast = datum.as_tensor().zip(dtype).and_then(|(tensor, dtype)| tensor.cast(dtype).ok());
    cast.map_or_else(|| datum.clone(), Datum::from)
}

/// A [`Deviation`]'s share, and whether it is discrete. `None` if a number was lost.
fn distance(expected: &Datum, actual: &Datum) -> Option<(f64, bool)> {
    let (these, those) = (expected.tensors(), actual.tensors());
    if these.len() != those.len() || these.iter().zip(&those).any(|(a, b)| a.shape() != b.shape()) {
        return Some((1.0, true));
    }
    let mut worst = (0.0, false);
    for (expected, actual) in these.into_iter().zip(those).filter(|(a, b)| a != b) {
        let (Ok(mut a), Ok(mut b)) = (expected.to_vec::<f64>(), actual.to_vec::<f64>()) else {
            return Some((1.0, true));
        };
        let found = if expected.dtype().is_float() {
            // Where the original has no number, there is nothing to be near to.
            let lacking = a.iter_mut().zip(&mut b).filter(|(a, _)| !a.is_finite());
            lacking.for_each(|(a, b)| (*a, *b) = (0.0, 0.0));
            match compare(&Tensor::vector(a).into(), &Tensor::vector(b).into(), 0.0) {
                Difference::Floats { share, .. } => (share, false),
                _ => return None,
            }
        } else {
            (a.iter().zip(&b).filter(|(a, b)| a != b).count() as f64 / a.len().max(1) as f64, true)
        };
        worst = if found.0 > worst.0 { found } else { worst };
    }
    Some(worst)
}
