//! The buffers, functions and calls of a model's code.

use std::collections::HashMap;

use onnxsmith_graph::{NodeId, Rope, Spill, are_same_bytes};
use onnxsmith_tensor::{DType, Tensor};

use super::routine::Routine;
use super::view::{Source, View, row_major};
use super::weights::checksum;
use crate::names::Names;

#[derive(Default)]
pub(super) struct Program {
    pub(super) level: u8,
    /// Only whether a node can be printed is of interest.
    pub(super) is_dry: bool,
    pub(super) buffers: Vec<Buffer>,
    /// In the order of their first calls.
    pub(super) functions: Vec<String>,
    pub(super) calls: Vec<Invocation>,
    /// The nodes of each group of calls.
    pub(super) sections: Vec<Vec<NodeId>>,
    /// What the present section's functions and buffers are named after.
    subject: Subject,
    function_names: HashMap<String, String>,
    names: Names,
    constants: HashMap<(DType, [u64; 2]), Vec<usize>>,
    spill: Spill,
}

#[derive(Default)]
struct Subject {
    work: String,
    result: String,
}

pub(super) struct Buffer {
    pub(super) name: String,
    pub(super) home: Home,
    pub(super) dtype: DType,
    pub(super) len: usize,
}

impl Buffer {
    pub(super) fn bytes(&self) -> usize {
        self.len.saturating_mul(super::scalar::size_of(self.dtype))
    }
}

pub(super) enum Home {
    Arena,
    Weights(Tensor),
    /// A parameter of the entry function.
    Caller,
}

pub(super) struct Invocation {
    pub(super) section: usize,
    pub(super) function: String,
    /// Each is a buffer and an offset in it.
    pub(super) arguments: Vec<(usize, isize)>,
    pub(super) can_fail: bool,
}

impl Program {
    /// The prefix's own identifiers are kept free.
    pub(super) fn new(level: u8, prefix: &str) -> Program {
        let own =
            ["run", "load", "status", "weights", "explain"].map(|it| format!("{prefix}_{it}"));
        Program {
            level,
            names: Names::reserving(own.iter().map(String::as_str)),
            ..Program::default()
        }
    }

    /// Whether vector kernels are wanted for this type.
    pub(super) fn is_fast_for(&self, dtype: DType) -> bool {
        self.level >= 2 && dtype == DType::F32
    }

    pub(super) fn begin(&mut self, nodes: Vec<NodeId>, work: &str, result: &str) {
        self.sections.push(nodes);
        self.subject = Subject { work: work.to_owned(), result: result.to_owned() };
    }

    /// The prefix keeps a name from the model apart from C's words, macros and functions.
    pub(super) fn name(&mut self, prefix: &str, name: &str) -> String {
        let stem = Names::default().fresh(&name.to_ascii_lowercase(), "n");
        self.names.fresh_as(format!("{prefix}_{stem}"))
    }

    fn add_buffer(&mut self, name: String, home: Home, dtype: DType, len: usize) -> usize {
        self.buffers.push(Buffer { name, home, dtype, len });
        self.buffers.len() - 1
    }

    pub(super) fn make(&mut self, dtype: DType, shape: &[usize]) -> View {
        self.make_in(dtype, shape, &row_major(shape.len()))
    }

    /// A new tensor in the arena. `order` lists its axes from the outermost in memory.
    pub(super) fn make_in(&mut self, dtype: DType, shape: &[usize], order: &[usize]) -> View {
        let view = View::dense(Source::Buffer(self.buffers.len()), dtype, shape, order);
        let name = self.name("t", &self.subject.result.clone());
        self.add_buffer(name, Home::Arena, dtype, view.len());
        view
    }

    /// A parameter of the entry function.
    pub(super) fn parameter(&mut self, name: String, dtype: DType, shape: &[usize]) -> View {
        let view =
            View::dense(Source::Buffer(self.buffers.len()), dtype, shape, &row_major(shape.len()));
        self.add_buffer(name, Home::Caller, dtype, view.len());
        view
    }

    /// Calls a function that is named after the present section.
    pub(super) fn call(&mut self, routine: Routine) {
        self.call_as(&self.subject.work.clone(), routine);
    }

    pub(super) fn call_as(&mut self, work: &str, routine: Routine) {
        if self.is_dry {
            return;
        }
        let (parameters, can_fail, text) = routine.finish();
        let result = if can_fail { "$_status" } else { "void" };
        let function = self.function(work, &format!("static OX_APART {result}"), text);
        let arguments = parameters.iter().map(|parameter| {
            let buffer = match &parameter.view.source {
                Source::Buffer(buffer) => *buffer,
                Source::Constant(tensor) => self.weight(tensor, &parameter.name),
            };
            (buffer, if parameter.view.len() == 0 { 0 } else { parameter.view.offset })
        });
        let arguments = arguments.collect();
        self.calls.push(Invocation {
            section: self.sections.len() - 1,
            function,
            arguments,
            can_fail,
        });
    }

    /// The name of a function with this text after its name. It is defined once.
    fn function(&mut self, work: &str, head: &str, text: String) -> String {
        if let Some(name) = self.function_names.get(&text) {
            return name.clone();
        }
        let name = self.name("do", work);
        self.functions.push(format!("{head} {name}{text}"));
        self.function_names.insert(text, name.clone());
        name
    }

    /// Equal constants are stored once.
    fn weight(&mut self, tensor: &Tensor, role: &str) -> usize {
        let bytes = tensor.shared_bytes();
        let key = (tensor.dtype(), checksum(&Rope::from_iter([bytes.clone()])));
        let is_same = |buffer: &&usize| match &self.buffers[**buffer].home {
            Home::Weights(other) => are_same_bytes(&other.shared_bytes(), &bytes),
            _ => false,
        };
        if let Some(&buffer) = self.constants.get(&key).into_iter().flatten().find(is_same) {
            return buffer;
        }
        let name = self.name("w", &format!("{}_{role}", self.subject.result));
        let home = Home::Weights(self.spill.keep(tensor.clone()));
        let buffer = self.add_buffer(name, home, key.0, tensor.len());
        self.constants.entry(key).or_default().push(buffer);
        buffer
    }
}
