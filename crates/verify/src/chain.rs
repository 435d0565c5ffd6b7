//! Shows that the parts of a graph, run one after the other, compute what the whole does.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, ValueId, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::Values;
use onnxsmith_tensor::Datum;

use crate::branches::try_other_branches;
use crate::compare::{compare, lacks_numbers};
use crate::run::{Detours, Run};
use crate::trial::{Trial, comparable};
use crate::{
    Bounds, Generator, MOST_INPUT_SETS, Rewrite, Verdict, conclude, input_sets, is_enough,
};

/// Tensors go from part to part by name, as they do between files.
type Named = HashMap<String, Datum>;
type Outputs = Vec<(String, Datum)>;

/// A graph, and the clones of it that were cut down to its parts.
#[derive(Clone, Copy)]
pub struct Chain<'a> {
    pub whole: &'a Graph,
    /// Each as it was cut, and as it was rewritten since.
    pub parts: &'a [Rewrite<'a>],
}

/// Compares them on the given inputs, or else on generated ones. Only given ones are led into the
/// changed subgraphs of the parts: without them, each part is for the caller to verify too.
pub fn verify_chain(chain: Chain, given: Option<Values>, cpu: &Cpu) -> Verdict {
    // The tensors at the cuts are compared too, since a tail may well discard most of them.
    let mut whole = chain.whole.clone();
    let names: Vec<_> = chain.parts.iter().flat_map(|part| output_names(part.original)).collect();
    let is_cut = |&value: &ValueId| {
        let is_main = chain.whole[value].body == BodyId::MAIN;
        is_main && !chain.whole.is_output(value) && names.contains(&&chain.whole[value].name)
    };
    chain.whole.values().filter(is_cut).for_each(|value| whole.add_output(value));

    let (generator, is_given) = (Generator::new(chain.whole), given.is_some());
    let bounds = Bounds::of(chain.whole, cpu).filter(|_| !is_given);
    let (mut trials, mut obstacles, mut operations) = (Vec::new(), Vec::new(), 0u64);
    for (seed, inputs) in (0..).zip(input_sets(given, &generator, bounds.as_ref())) {
        if is_enough((trials.len(), MOST_INPUT_SETS), seed, operations, bounds.is_some()) {
            break;
        }
        let outcome = inputs.map_err(Verdict::NotVerified).and_then(|inputs| {
            let mut run = Run::new(&whole, &inputs, cpu, seed);
            let expected = run.outputs(inputs.clone());
            operations = operations.saturating_add(run.operations);
            let expected = comparable(expected).map_err(Verdict::NotVerified)?;
            let mut trial = Trial {
                stand_ins: run.stand_ins.count(),
                lacks_numbers: expected.iter().map(lacks_numbers).collect(),
                ..Trial::default()
            };
            let inputs = inputs.into_iter().map(|(value, it)| (whole[value].name.clone(), it));
            let expected = output_names(&whole).cloned().zip(expected).collect();
            let fed = chain.run_parts(&run, inputs.collect(), &expected, &mut trial)?;
            for (&part, inputs) in chain.parts.iter().zip(&fed).filter(|_| is_given) {
                try_other_branches(part, HashSet::new(), inputs, cpu)?;
            }
            Ok(trial)
        });
        match outcome {
            Ok(trial) => trials.push(trial),
            Err(difference @ Verdict::Differ { .. }) => return difference,
            Err(obstacle) => obstacles.push(obstacle),
        }
    }
    match trials.is_empty() {
        true => obstacles.swap_remove(0),
        false => conclude(chain.whole, &trials, obstacles.len()),
    }
}

fn output_names(graph: &Graph) -> impl Iterator<Item = &String> {
    graph.main().outputs.iter().map(|port| &graph[port.value].name)
}

impl<'a> Chain<'a> {
    /// Notes in `trial` how far the parts are from the whole, and returns the inputs of each.
    fn run_parts(
        &self,
        whole: &Run<'a>,
        mut tensors: Named,
        expected: &Named,
        trial: &mut Trial,
    ) -> Result<Vec<Values>, Verdict> {
        let differ = |detail: String| Verdict::Differ { rule: None, detail };
        let mut fed = Vec::new();
        for &part in self.parts {
            let inputs = inputs_of(part.result, &tensors).map_err(differ)?;
            let (outputs, misfed) = run_part(whole, part.result, inputs.clone()).map_err(differ)?;
            if let Some(detail) = mismatch(&outputs, expected, trial).or(misfed) {
                // Rounding in one part can tip a choice in the next, such as which box is the best.
                // So it is enough that the cut is right on the original's tensors, and the rewrite too.
                let mut own = tensors.clone();
                own.extend(expected.clone());
                let own = inputs_of(part.original, &own).map_err(differ)?;
                let (as_cut, misfed) = run_part(whole, part.original, own).map_err(differ)?;
                if let Some(detail) = mismatch(&as_cut, expected, &mut Trial::default()).or(misfed)
                {
                    return Err(differ(detail));
                }
                let stream = (whole.context.cpu, whole.context.seed);
                let (programs, mut budget) = Default::default();
                if let Err(difference @ Verdict::Differ { .. }) =
                    Trial::run(part, &inputs, stream, Detours::new(), &programs, &mut budget)
                {
                    return Err(difference);
                }
                trial.amplified.get_or_insert(detail);
            }
            tensors.extend(outputs);
            fed.push(inputs);
        }
        match output_names(self.whole).find(|&name| !tensors.contains_key(name)) {
            Some(name) => Err(differ(format!("no part gives the output {}", quote_name(name)))),
            None => Ok(fed),
        }
    }
}

fn inputs_of(part: &Graph, tensors: &Named) -> Result<Values, String> {
    let mut inputs = Values::new();
    for port in &part.main().inputs {
        let input = &part[port.value];
        match tensors.get(&input.name) {
            Some(datum) => inputs.extend([(port.value, datum.clone())]),
            None if input.initializer.is_some() => {}
            None => return Err(format!("no part gives the input {}", quote_name(&input.name))),
        }
    }
    Ok(inputs)
}

/// The outputs, and how the inputs of a node that cannot be run differed from the whole's.
fn run_part<'a>(
    whole: &Run<'a>,
    part: &'a Graph,
    inputs: Values,
) -> Result<(Outputs, Option<String>), String> {
    let mut run = whole.mirror(part);
    let outputs = run.outputs(inputs);
    let outputs = outputs.map_err(|stop| format!("a part fails at {}", stop.cause()))?;
    Ok((output_names(part).cloned().zip(outputs).collect(), run.stand_ins.mismatch))
}

/// How the first output differs that does. Notes the largest difference.
fn mismatch(outputs: &[(String, Datum)], expected: &Named, trial: &mut Trial) -> Option<String> {
    let mut first = None;
    for (name, actual) in outputs {
        let Some(expected) = expected.get(name) else {
            return Some(format!("the tensor {} has no counterpart", quote_name(name)));
        };
        let difference = compare(expected, actual, 0.0);
        trial.largest_difference = trial.largest_difference.max(difference.share());
        if !difference.is_within_tolerance() {
            first.get_or_insert(format!("the tensor {} {difference}", quote_name(name)));
        }
    }
    first
}
