//! The types of a model's tensors, as far as they can be had from a model that may be broken.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{Annotation, BodyId, Graph, Model, Port, ValueId};
use onnxsmith_ops::{Dim, Fact, Facts};
use onnxsmith_repair::check_structure;
use onnxsmith_rewrite::prune;
use onnxsmith_verify::{Generator, run_once};

use crate::declaring::{declared_size, set_type};
use crate::versions::IR_WITH_CONSTANT_WEIGHTS;
use crate::{functions, session};

/// The sets of inputs that are tried to learn a rank.
const MOST_TRIALS: usize = 12;

/// Whether it says all that ONNX asks of an input or an output.
pub(crate) fn is_complete(fact: &Fact) -> bool {
    fact.container.is_some() || fact.dtype.is_some() && fact.shape.is_some()
}

pub(crate) struct Types {
    /// Sorted and inlined. The model's handles hold in it.
    graph: Graph,
    pub(crate) facts: Facts,
    declared: HashMap<ValueId, Annotation>,
    /// What comes from a node that cannot be run.
    beyond_a_fault: HashSet<ValueId>,
}

impl Types {
    /// Inference goes on past a faulty or unknown node with what the model declares.
    ///
    /// The `open` values may get other contents. With `None`, no weight is overridden either.
    pub(crate) fn of(model: &Model, open: Option<&[ValueId]>) -> Types {
        let (given, mut sorted) = (&model.graph, model.clone());
        let ports =
            given.value_info(BodyId::MAIN).chain(&given.main().outputs).chain(&given.main().inputs);
        let typed = ports.filter(|port| port.annotation.declared.is_some());
        let declared = typed.map(|port| (port.value, port.annotation.clone())).collect();
        functions::inline(&mut sorted);
        check_structure(&mut sorted);
        if open.is_none() || model.ir_version < Some(IR_WITH_CONSTANT_WEIGHTS) {
            sorted.graph.freeze_weights();
        }
        let open: HashSet<_> = open.into_iter().flatten().collect();
        let mut types = Types {
            graph: sorted.graph,
            facts: Facts::default(),
            declared,
            beyond_a_fault: HashSet::new(),
        };
        types.facts.enter(&types.graph, BodyId::MAIN);
        for weight in types.graph.initializers(BodyId::MAIN) {
            let stored = types.graph[weight].initializer.as_ref().filter(|it| it.tensor().is_err());
            if let Some((dtype, shape)) = stored.and_then(|stored| stored.stated_form()) {
                types.facts.set(
                    weight,
                    Fact::new(dtype, Vec::from_iter(shape.into_iter().map(Dim::from))),
                );
                types.beyond_a_fault.insert(weight);
            }
        }
        open.iter().for_each(|&&value| types.facts.set(value, types.facts[value].alike()));
        for id in types.graph.nodes(BodyId::MAIN) {
            let (graph, reading) = (&types.graph, types.facts.infer(&types.graph, id));
            let is_beyond = reading.fault.is_some()
                || graph.reads(id).iter().any(|it| types.beyond_a_fault.contains(it));
            types.facts.record(&graph[id], reading.outputs);
            for &value in graph[id].outputs.iter().flatten().filter(|it| open.contains(it)) {
                types.facts.set(value, types.facts[value].alike());
            }
            for &value in graph[id].outputs.iter().flatten().filter(|_| is_beyond) {
                types.beyond_a_fault.insert(value);
                if let Some(declared) =
                    types.declaration(value).filter(|_| !is_complete(&types.facts[value]))
                {
                    types.facts.set(value, declared);
                }
            }
        }
        types
    }

    fn declaration(&self, value: ValueId) -> Option<Fact> {
        let fact = Fact::of_type(self.declared.get(&value)?.declared.as_ref()?);
        Some(fact).filter(|fact| !fact.contradicts(&self.facts[value]))
    }

    /// Finds the ranks that inference lacks: in the model's declarations, or else in a run. Returns
    /// the values whose rank was seen in a run.
    pub(crate) fn complete(&mut self, values: impl Iterator<Item = ValueId>) -> Vec<ValueId> {
        let mut open = Vec::new();
        for value in values {
            match self.declaration(value).filter(is_complete) {
                _ if is_complete(&self.facts[value]) => {}
                Some(declared) => self.facts.set(value, declared),
                None if self.beyond_a_fault.contains(&value) => {}
                None => open.extend(self.graph.producer(value).map(|_| value)),
            }
        }
        let (false, Ok(cpu)) = (open.is_empty(), session::cpu(0)) else { return Vec::new() };
        let mut part = self.graph.clone();
        part.take_outputs();
        open.iter().for_each(|&value| part.add_output(value));
        prune(&mut part);
        let generator = Generator::new(&part);
        let mut sets = generator.trials().take(MOST_TRIALS).flatten();
        let Some(data) = sets.find_map(|inputs| run_once(&part, inputs, &cpu).ok()) else {
            return Vec::new();
        };
        for (&value, datum) in open.iter().zip(data) {
            let mut fact = Fact::of_datum(&datum).shapeless();
            fact.shape =
                datum.as_tensor().map(|it| it.shape().iter().map(|_| Dim::unknown()).collect());
            self.facts.set(value, fact);
        }
        open
    }

    /// The value with what is known of its type, and with the model's doc string for it.
    pub(crate) fn port(&self, value: ValueId) -> Port {
        let mut annotation = self.declared.get(&value).cloned().unwrap_or_default();
        set_type(&mut annotation, &self.facts[value], &mut declared_size);
        Port { value, annotation }
    }
}
