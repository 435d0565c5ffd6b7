//! Walks the runtime's plan of a graph, and prints each step.

use std::collections::HashMap;

use onnxsmith_graph::{Graph, NodeId, ValueId, quote_name};
use onnxsmith_ops::{Call, Facts, Fault, Operand, Operands, Result, fault};
use onnxsmith_runtime::outline::{Outline, Step};
use onnxsmith_tensor::DType;

use super::program::{Home, Program};
use super::scalar::c_type;
use super::view::{Source, View};
use super::{Style, nodes, steps};
use crate::Refusal;

pub(super) struct Translation {
    pub(super) program: Program,
    pub(super) inputs: Vec<Port>,
    pub(super) outputs: Vec<Port>,
    pub(super) values: HashMap<ValueId, View>,
}

/// A tensor that the caller holds.
pub(super) struct Port {
    pub(super) value: ValueId,
    /// That of the entry function's parameter.
    pub(super) name: String,
    pub(super) dtype: DType,
    pub(super) shape: Vec<usize>,
}

/// The values that have been printed so far.
pub(super) struct Scope {
    facts: Facts,
    values: HashMap<ValueId, View>,
}

impl Scope {
    /// There is none after a node that was refused.
    pub(super) fn view(&self, operand: &Operand) -> Option<View> {
        match operand {
            Operand::Constant(tensor) => Some(tensor.clone().into()),
            Operand::Value(value) => self.values.get(value).cloned(),
        }
    }

    /// What kernels take: single precision, and not empty.
    pub(super) fn floats(&self, operand: &Operand) -> Option<View> {
        self.view(operand).filter(|view| view.dtype == DType::F32 && view.len() > 0)
    }

    pub(super) fn shape_of(&self, value: ValueId) -> Option<Vec<usize>> {
        Some(nodes::fixed(&self.facts[value]).ok()?.1)
    }
}

struct Translator<'a> {
    graph: &'a Graph,
    program: Program,
    scope: Scope,
    refusals: Vec<Refusal>,
}

pub(super) fn translate(graph: &Graph, style: &Style) -> Result<Translation, Vec<Refusal>> {
    let outline = Outline::of(graph)
        .map_err(|error| vec![Refusal { node: None, fault: fault!(Unsupported, "{error}") }])?;
    let scope = Scope { facts: Facts::of(graph), values: HashMap::new() };
    let program = Program::new(style.level, &style.prefix);
    let mut own = Translator { graph, program, scope, refusals: Vec::new() };
    let inputs: Vec<_> = graph.required_inputs().filter_map(|port| own.input(port.value)).collect();
    outline.steps.iter().for_each(|step| own.step(step));
    let outputs = graph.main().outputs.iter().zip(&outline.outputs);
    let outputs =
        outputs.filter_map(|(port, operand)| own.output(port.value, operand, !style.is_traced));
    let outputs = outputs.collect();
    match own.refusals.is_empty() {
        true => Ok(Translation { program: own.program, inputs, outputs, values: own.scope.values }),
        false => Err(own.refusals),
    }
}

impl Translator<'_> {
    fn port(
        &mut self,
        side: &str,
        value: ValueId,
        typed: Result<(DType, Vec<usize>)>,
    ) -> Option<Port> {
        let name = &self.graph[value].name;
        let typed = typed.and_then(|(dtype, shape)| match c_type(dtype) {
            Some(_) => Ok((dtype, shape)),
            None => Err(fault!(Unsupported, "C has no type for {dtype}")),
        });
        let refuse = |fault: Fault| {
            let fault = fault!(Unsupported, "the {side}put {}: {fault}", quote_name(name));
            self.refusals.push(Refusal { node: None, fault });
        };
        let (dtype, shape) = typed.map_err(refuse).ok()?;
        Some(Port { value, name: self.program.name(side, name), dtype, shape })
    }

    fn input(&mut self, value: ValueId) -> Option<Port> {
        let port = self.port("in", value, nodes::fixed(&self.scope.facts[value]))?;
        let view = self.program.parameter(port.name.clone(), port.dtype, &port.shape);
        self.scope.values.insert(value, view);
        Some(port)
    }

    /// With `may_move`, a result that fills its buffer is computed in the caller's memory.
    fn output(&mut self, value: ValueId, operand: &Operand, may_move: bool) -> Option<Port> {
        let view = self.scope.view(operand)?;
        let port = self.port("out", value, Ok((view.dtype, view.shape.clone())))?;
        if let Source::Buffer(buffer) = view.source
            && let buffer = &mut self.program.buffers[buffer]
            && matches!(buffer.home, Home::Arena)
            && (may_move && view.is_row_major() && buffer.len == view.len())
        {
            (buffer.home, buffer.name) = (Home::Caller, port.name.clone());
        } else {
            self.program.begin(Vec::new(), "copy", &self.graph[value].name);
            let place = self.program.parameter(port.name.clone(), port.dtype, &port.shape);
            self.program.copy_into(&place, &view);
        }
        Some(port)
    }

    fn step(&mut self, step: &Step) {
        if self.fused(step).is_none() {
            step.nodes.iter().for_each(|(node, call)| self.node(*node, call));
        }
    }

    fn fused(&mut self, step: &Step) -> Option<()> {
        let form = step.form.as_ref().filter(|_| self.program.level > 0)?;
        let result = self.graph[step.nodes.last()?.0].output(0)?;
        let shape = self.scope.shape_of(result).filter(|shape| !shape.contains(&0))?;
        let nodes = step.nodes.iter().map(|(node, _)| *node).collect();
        let first = &self.graph[step.nodes[0].0].op_type;
        self.program.begin(nodes, steps::name(form).unwrap_or(first), &self.graph[result].name);
        let view = steps::print(&mut self.program, form, &self.scope, &shape)?;
        self.scope.values.insert(result, view);
        Some(())
    }

    fn node(&mut self, id: NodeId, call: &Call) {
        let node = &self.graph[id];
        let views = call.operands.0.iter().map(|operand| self.scope.view(operand.as_ref()?));
        let inputs = Operands(views.collect());
        let result = node.outputs.iter().flatten().next().map_or("", |&it| &self.graph[it].name);
        self.program.begin(vec![id], &node.op_type, result);
        let is_ready = inputs.iter().count() == call.operands.iter().count();
        let printed =
            is_ready.then(|| nodes::print(&mut self.program, call, &node.op_type, &inputs));
        let results = printed.transpose().unwrap_or_else(|fault| {
            self.refusals.push(Refusal { node: Some(id), fault });
            None
        });
        let mut results = results.into_iter().flatten();
        for &output in &node.outputs {
            // After a refusal, stand-ins let the later nodes be judged too.
            let view = results.next().or_else(|| {
                let fact = &self.scope.facts[output.filter(|_| !self.refusals.is_empty())?];
                nodes::fixed(fact).ok().map(|(dtype, shape)| self.program.make(dtype, &shape))
            });
            match (output, view) {
                (Some(value), Some(view)) => drop(self.scope.values.insert(value, view)),
                (Some(_), None) if self.refusals.is_empty() => {
                    let fault = fault!(Unsupported, "C has no form for one of these results");
                    self.refusals.push(Refusal { node: Some(id), fault });
                }
                _ => {}
            }
        }
    }
}
