//! Shows that the items of a batch are computed apart.

use onnxsmith_graph::{Graph, ValueId, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::AnyOperator;
use onnxsmith_ops::interpreter::Values;
use onnxsmith_ops::operators::Gather;
use onnxsmith_tensor::{Datum, Tensor};

use crate::Generator;
use crate::compare::{compare, has_a_number};
use crate::run::Run;

const MOST_TRIED: usize = 8;
const ENOUGH: usize = 2;

/// Runs a batch whole and in halves, and says how an output differs, if one does. `axes` are those
/// of the inputs that hold the batch: the graph must declare an even size for them, and take any.
pub fn batch_interaction(graph: &Graph, axes: &[(ValueId, usize)], cpu: &Cpu) -> Option<String> {
    let run = |inputs: Values| {
        let mut run = Run::new(graph, &inputs, cpu, 0);
        run.outputs(inputs).ok().filter(|_| run.stand_ins.count() == 0)
    };
    let interaction = |inputs: Values| {
        let whole = run(inputs.clone()).filter(|outputs| outputs.iter().any(has_a_number))?;
        for part in 0..2 {
            let mut halved = inputs.clone();
            for (input, axis) in axes {
                halved.insert(*input, half(inputs.get(input)?.as_tensor()?, *axis, part)?);
            }
            for ((port, whole), alone) in graph.main().outputs.iter().zip(&whole).zip(run(halved)?)
            {
                let difference = compare(&alone, &share_of(whole, &alone, part), 0.0);
                if !difference.is_within_tolerance() {
                    let name = quote_name(&graph[port.value].name);
                    return Some(Some(format!("the output {name} {difference}")));
                }
            }
        }
        Some(None)
    };
    let generator = Generator::new(graph);
    let findings = generator.trials().take(MOST_TRIED).flatten().filter_map(interaction);
    findings.take(ENOUGH).flatten().next()
}

/// What one half of the batch has of an output: all of it, unless an axis has doubled.
fn share_of(whole: &Datum, alone: &Datum, part: usize) -> Datum {
    let halved = whole.as_tensor().zip(alone.as_tensor()).and_then(|(whole, alone)| {
        let axis = whole.shape().iter().zip(alone.shape()).position(|(a, b)| a != b)?;
        half(whole, axis, part)
    });
    halved.unwrap_or_else(|| whole.clone())
}

fn half(tensor: &Tensor, axis: usize, part: usize) -> Option<Datum> {
    let len = tensor.shape().get(axis)? / 2;
    let indices = Tensor::vector((part * len..(part + 1) * len).map(|it| it as i64).collect());
    let gather: &dyn AnyOperator = &Gather { axis: axis as i64 };
    Some(gather.fold(&[tensor.clone(), indices].into()).ok()?.pop()?.into())
}
