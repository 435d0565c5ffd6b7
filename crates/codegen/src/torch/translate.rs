//! Walks a graph, and prints each node.

use std::cell::RefCell;
use std::collections::HashMap;

use onnxsmith_graph::{BodyId, Graph, NodeId, ValueId, quote_name, quote_node};
use onnxsmith_ops::{Call, Fact, Facts, Fault, Operand, Result, fault};

use super::layers::Layers;
use super::naming::local_names;
use super::nodes::{self, Job};
use super::script::{Kind, Script, mentions};
use super::term::{Term, Value};
use super::weights::Stored;
use super::{Step, Style, Trace, control, literal, sizes};
use crate::Refusal;

pub(super) struct Translation {
    pub(super) script: Script,
    pub(super) facts: Facts,
    /// The variable of each input.
    pub(super) parameters: Vec<usize>,
    pub(super) steps: Vec<Step>,
}

pub(super) struct Translator<'a> {
    pub(super) graph: &'a Graph,
    pub(super) script: Script,
    pub(super) facts: Facts,
    style: &'a Style,
    layers: Layers,
    terms: RefCell<HashMap<ValueId, Term>>,
    refusals: RefCell<Vec<Refusal>>,
    steps: RefCell<Vec<Step>>,
}

pub(super) fn translate(graph: &Graph, style: &Style) -> Result<Translation, Vec<Refusal>> {
    let facts = Facts::of(graph);
    let layers = Layers::find(graph, &facts, &style.weight_names);
    let own = Translator {
        graph,
        script: Script::default(),
        facts,
        style,
        layers,
        terms: RefCell::default(),
        refusals: RefCell::default(),
        steps: RefCell::default(),
    };
    let (mut names, mut parameters) = (local_names(), Vec::new());
    for port in graph.required_inputs() {
        let variable = own.script.variable(&names.fresh(&graph[port.value].name, "input"));
        parameters.extend(mentions(&variable));
        own.check_port("input", port.value, nodes::check_type(&own.facts[port.value]));
        own.bind(port.value, Term::Code(variable));
    }
    let results = own.body(BodyId::MAIN);
    own.script.section.take();
    let returned = graph.main().outputs.iter().zip(&results).filter_map(|(port, result)| {
        own.check_port(
            "output",
            port.value,
            nodes::check_type(&result.fact).and_then(|()| own.script.tensor(result)),
        )
    });
    let returned: Vec<_> = returned.collect();
    own.script.statement(if returned.is_empty() {
        "return ()".to_owned()
    } else {
        format!("return {}", literal::joined(returned))
    });
    match own.refusals.into_inner() {
        refusals if refusals.is_empty() => Ok(Translation {
            script: own.script,
            facts: own.facts,
            parameters,
            steps: own.steps.take(),
        }),
        refusals => Err(refusals),
    }
}

/// A node's name as far as its first number, such as `encoder.layer.3`.
fn section(name: &str) -> String {
    let words: Vec<_> = name
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|it| !it.is_empty())
        .collect();
    let number = words.iter().position(|word| word.chars().all(|c| c.is_ascii_digit()));
    let mut path = number
        .filter(|&at| at > 0 && at + 1 < words.len())
        .map_or(Vec::new(), |at| words[..=at].to_vec());
    path.dedup();
    path.join(".")
}

impl Translator<'_> {
    fn check_port<T>(&self, side: &str, value: ValueId, outcome: Result<T>) -> Option<T> {
        let refuse = |fault: Fault| {
            let fault =
                fault!(Unsupported, "the {side} {}: {fault}", quote_name(&self.graph[value].name));
            self.refusals.borrow_mut().push(Refusal { node: None, fault });
        };
        outcome.map_err(refuse).ok()
    }

    pub(super) fn bind(&self, value: ValueId, term: Term) {
        self.terms.borrow_mut().insert(value, term);
    }

    fn value(&self, value: ValueId) -> Value {
        let stored = || Stored::of(self.graph, value, &self.style.weight_names).map(Term::Stored);
        // Only the result of a refused node has neither.
        let term = self
            .terms
            .borrow_mut()
            .entry(value)
            .or_insert_with(|| stored().unwrap_or(Term::Code("x".to_owned())))
            .clone();
        match &term {
            Term::Constant(tensor) => tensor.clone().into(),
            Term::Stored(stored) => Value { fact: Fact::constant(stored.tensor.clone()), term },
            _ => Value { term, fact: self.facts[value].clone() },
        }
    }

    /// Prints the nodes of a body whose inputs are bound, and gives its outputs.
    pub(super) fn body(&self, body: BodyId) -> Vec<Value> {
        for id in self.graph.nodes(body).filter(|&id| !self.layers.absorbs(id)) {
            if body == BodyId::MAIN {
                self.script.section.replace(section(&self.graph[id].name));
            }
            match self.node(id) {
                Ok(results) => {
                    let values: Vec<_> = results.iter().map(|(value, _)| *value).collect();
                    results.into_iter().for_each(|(value, term)| self.record(body, value, term));
                    if self.style.trace == Trace::Steps {
                        self.report(id, &values);
                    }
                }
                Err(fault) => self.refusals.borrow_mut().push(Refusal { node: Some(id), fault }),
            }
        }
        self.graph[body].outputs.iter().map(|port| self.value(port.value)).collect()
    }

    fn record(&self, body: BodyId, value: ValueId, term: Term) {
        if let (Trace::Values, BodyId::MAIN, Term::Code(code)) = (self.style.trace, body, &term) {
            self.script.statement(format!("self.trace[{}] = {code}", value.index()));
        }
        self.bind(value, term);
    }

    fn report(&self, id: NodeId, values: &[ValueId]) {
        let (graph, script) = (self.graph, &self.script);
        let absorbed = values.first().and_then(|&it| graph.producer(it)).filter(|&it| it != id);
        let quoted = |node: NodeId| quote_node(graph, &graph[node], &|_| None).text;
        let text = [id].into_iter().chain(absorbed).map(quoted).collect::<Vec<_>>().join("; ");
        let owners = std::iter::successors(Some(id), |&inner| graph[graph.body_of(inner)].owner);
        let depth = owners.count() - 1;
        script.block(Kind::Statement, "if self.trace".to_owned(), || {
            let shown = |&value: &ValueId| {
                Some((graph[value].name.clone(), script.tensor(&self.value(value)).ok()?))
            };
            let (results, codes): (Vec<_>, Vec<_>) = values.iter().filter_map(shown).unzip();
            let mut steps = self.steps.borrow_mut();
            script.statement(format!("self.trace({}, {})", steps.len(), literal::list(codes)));
            steps.push(Step { text, results, depth });
        });
    }

    fn node(&self, id: NodeId) -> Result<Vec<(ValueId, Term)>> {
        let (node, call) = (&self.graph[id], Call::read(&self.graph[id])?);
        let inputs = call.operands.map(|operand| match operand {
            Operand::Value(value) => self.value(*value),
            Operand::Constant(tensor) => tensor.clone().into(),
        });
        let outputs: Vec<_> = node
            .outputs
            .iter()
            .map(|it| it.map_or(Fact::default(), |it| self.facts[it].clone()))
            .collect();
        let job = Job { script: &self.script, node, inputs, outputs: &outputs };
        let (values, terms) = match self.layers.at(id) {
            Some(layer) => (&layer.outputs, layer.apply(&job)?),
            None if node.bodies().next().is_some() => {
                (&node.outputs, control::print(self, &call, &job)?)
            }
            None => (&node.outputs, plain(&call, &job)?),
        };
        match values.iter().skip(terms.len()).flatten().next() {
            Some(_) => Err(fault!(Unsupported, "PyTorch has no form for one of these results")),
            None => Ok(values
                .iter()
                .zip(terms)
                .filter_map(|(value, term)| Some(((*value)?, term)))
                .collect()),
        }
    }
}

fn plain(call: &Call, job: &Job) -> Result<Vec<Term>> {
    // What is computed from a parameter must stay so, or no gradient would reach it.
    let is_settled = job.inputs.iter().all(|value| value.constant().is_some());
    let known = |fact: &Fact| {
        fact.tensor().filter(|it| is_settled || !it.dtype().is_float()).cloned().map(Term::Constant)
    };
    if let Some(terms) =
        job.outputs.iter().map(known).collect::<Option<_>>().or_else(|| sizes::follow(call, job))
    {
        return Ok(terms);
    }
    nodes::print(call, job).or_else(|fault| match nodes::is_foldable(call, job) {
        true => {
            let tensors =
                job.inputs.map(|value| value.fact.tensor().expect("it is foldable").clone());
            Ok(call.operator.fold(&tensors)?.into_iter().map(Term::Constant).collect())
        }
        false => Err(fault),
    })
}
