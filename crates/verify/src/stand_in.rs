//! Stands in for the nodes that cannot be run: compares what goes in, and makes up what comes out.

use std::collections::{BTreeMap, HashMap};

use onnxsmith_graph::{BodyId, Graph, NodeId, ValueId, quote_name};
use onnxsmith_ops::interpreter::{Values, describe_node, look_up};
use onnxsmith_ops::{Dim, Fact, Result, fault};
use onnxsmith_tensor::{Datum, Tensor};

use crate::compare::compare;
use crate::generate;

#[derive(Clone)]
struct Record {
    /// Inputs by position, and captures by name: a patch in a subgraph may change which there are.
    inputs: BTreeMap<String, Datum>,
    outputs: Vec<Datum>,
}

#[derive(Clone, Default)]
pub(crate) struct StandIns {
    /// Both sides get the same outputs, so a stale declaration hides nothing.
    declared: HashMap<ValueId, Fact>,
    /// The sizes that the inputs give their named axes.
    sizes: BTreeMap<Dim, usize>,
    records: HashMap<NodeId, Record>,
    /// How the inputs of a node differed from those for which its outputs were made.
    pub(crate) mismatch: Option<String>,
}

impl StandIns {
    pub(crate) fn new(graph: &Graph, inputs: &Values) -> StandIns {
        let ports =
            graph.value_info(BodyId::MAIN).chain(&graph.main().outputs).chain(&graph.main().inputs);
        let declared: HashMap<_, _> = ports
            .filter_map(|port| Some((port.value, Fact::declared(port.annotation.tensor_type()?))))
            .collect();
        let mut sizes = BTreeMap::new();
        for port in &graph.main().inputs {
            if let Some((fact, tensor)) =
                declared.get(&port.value).zip(inputs.get(&port.value).and_then(Datum::as_tensor))
            {
                sizes.extend(
                    fact.dims()
                        .unwrap_or_default()
                        .iter()
                        .cloned()
                        .zip(tensor.shape().iter().copied()),
                );
            }
        }
        StandIns { declared, sizes, ..StandIns::default() }
    }

    /// The same outputs for the nodes of an unrelated graph, each given after its counterpart here.
    pub(crate) fn for_counterparts(&self, pairs: &[(NodeId, NodeId)]) -> StandIns {
        let record =
            |(own, other): &(NodeId, NodeId)| Some((*other, self.records.get(own)?.clone()));
        StandIns { records: pairs.iter().filter_map(record).collect(), ..StandIns::default() }
    }

    pub(crate) fn count(&self) -> usize {
        self.records.len()
    }

    /// The node's outputs: made up when it is first met, and the same ever after.
    pub(crate) fn outputs(
        &mut self,
        graph: &Graph,
        id: NodeId,
        tensors: &Values,
        seed: u64,
    ) -> Result<Vec<Datum>> {
        let (node, direct) = (&graph[id], graph[id].inputs.iter().flatten().count());
        let labelled = |(position, value): (usize, ValueId)| {
            let label = if position < direct {
                format!("input {position}")
            } else {
                format!("the captured {}", quote_name(&graph[value].name))
            };
            Some((label, look_up(graph, tensors, value)?))
        };
        let inputs: BTreeMap<_, _> =
            graph.reads(id).into_iter().enumerate().filter_map(labelled).collect();
        let Some(record) = self.records.get(&id) else {
            let outputs: Option<Vec<_>> = node
                .outputs
                .iter()
                .zip(0..)
                .map(|(&value, index)| self.make_up(value, seed ^ index).map(Datum::from))
                .collect();
            let outputs = outputs.ok_or_else(|| {
                let lack = "the model does not declare the shape of its output";
                fault!(Unsupported, "onnxsmith cannot run it, and {lack}")
            })?;
            self.records.insert(id, Record { inputs, outputs: outputs.clone() });
            return Ok(outputs);
        };
        for (label, actual) in &inputs {
            let difference =
                record.inputs.get(label).map(|expected| compare(expected, actual, 0.0));
            if let Some(difference) =
                difference.filter(|difference| !difference.is_within_tolerance())
            {
                self.mismatch.get_or_insert(format!(
                    "{label} of {} {difference}",
                    describe_node(graph, node)
                ));
            }
        }
        Ok(record.outputs.clone())
    }

    fn make_up(&self, output: Option<ValueId>, seed: u64) -> Option<Tensor> {
        let Some(output) = output else { return Some(Tensor::scalar(false)) };
        let fact = self.declared.get(&output)?;
        let size = |dim: &Dim| dim.size().or_else(|| self.sizes.get(dim).copied());
        let shape: Vec<usize> = fact.dims().ok()?.iter().map(size).collect::<Option<_>>()?;
        generate::stand_in(fact, &shape, seed)
    }
}
