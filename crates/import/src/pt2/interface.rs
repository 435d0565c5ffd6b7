//! A program's inputs, weights and outputs.

use std::collections::HashMap;

use onnxsmith_graph::{Extra, Spill};
use onnxsmith_ops::{Dim, Fact};
use onnxsmith_rewrite::Diagnostic;
use onnxsmith_tensor::DType;

use super::memory::CellId;
use super::schema::{Argument, InputSpec, Module, OutputSpec, Size, TensorMeta};
use super::translate::{Scope, Translator};
use super::weights::{Strided, Weights};
use crate::Definitions;
use crate::aten::{Layout, Value, types};
use crate::sheet::Sheet;

const COMPLEX_PORT: &str =
    "is complex, which ONNX's runtimes do not take; pass `torch.view_as_real` of it";

/// Fails if the archive is damaged. What cannot be imported is a diagnostic.
pub(super) fn translate(
    sheet: &Sheet,
    module: &Module,
    weights: &Weights,
    definitions: &Definitions,
) -> Result<Vec<Diagnostic>, String> {
    let (graph, signature) = (&module.graph, &module.signature);
    if graph.inputs.len() != signature.input_specs.len()
        || graph.outputs.len() != signature.output_specs.len()
    {
        return Err("its signature does not fit its graph".to_owned());
    }
    let mut interface = Interface {
        translator: Translator::new(sheet, definitions),
        axes: HashMap::new(),
        weights: HashMap::new(),
        storages: HashMap::new(),
        spill: Spill::default(),
    };
    let (mut scope, mut state) = (Scope::new(graph), Vec::new());
    graph.inputs.iter().filter_map(Argument::name).for_each(|name| sheet.reserve(name));
    for (argument, spec) in graph.inputs.iter().zip(&signature.input_specs) {
        let Some(name) = argument.name() else { continue };
        let (known_as, cell) = match spec {
            InputSpec::UserInput(_) => (name, interface.input(name, graph.tensor_values.get(name))),
            InputSpec::Parameter { parameter_name: key }
            | InputSpec::Buffer { buffer_name: key }
            | InputSpec::TensorConstant { tensor_constant_name: key } => {
                let weight = weights
                    .get(key)
                    .cloned()
                    .unwrap_or(Err("the archive does not have it".to_owned()));
                let cell = weight.and_then(|weight| interface.weight(key, &weight));
                (&**key, cell.map_err(|cause| format!("the weight {key:?}: {cause}"))?)
            }
            _ => (name, interface.translator.memory.add(Value::Other, None)),
        };
        scope.cells.insert(name, cell);
        state.push((known_as, cell));
    }
    let mut translator = interface.translator;
    translator.graph(&mut scope);
    let mut written: Vec<&str> =
        state.into_iter().filter(|it| translator.memory.was_written(it.1)).map(|it| it.0).collect();
    let mut count = 0;
    for (argument, spec) in graph.outputs.iter().zip(&signature.output_specs) {
        match spec {
            OutputSpec::BufferMutation { buffer_name: name }
            | OutputSpec::ParameterMutation { parameter_name: name }
            | OutputSpec::UserInputMutation { user_input_name: name } => written.push(name),
            OutputSpec::Token(_) => {}
            _ => count += usize::from(output(&mut translator, &scope, argument, count)),
        }
    }
    if count == 0 {
        translator.findings.add(
            Diagnostic::error("unsupported-interface", "the model returns no tensor".to_owned()),
            "",
        );
    }
    translator.findings.extend(state_not_kept(&written));
    Ok(translator.findings.finish())
}

/// Says whether it is one: None and strings are not.
fn output<'a>(
    translator: &mut Translator<'_, 'a>,
    scope: &Scope<'a>,
    argument: &'a Argument,
    number: usize,
) -> bool {
    let sheet = translator.sheet;
    let name = sheet.edit(|graph, _| graph.fresh_name(&format!("output_{number}")));
    sheet.begin(&name, Extra::default());
    match translator.value(scope, argument) {
        Value::None | Value::Text(_) => return false,
        Value::Complex(..) => _ = sheet.refuse(format!("it {COMPLEX_PORT}")),
        value => sheet.output(
            &name,
            value.term(sheet).unwrap_or_else(|| {
                sheet.refuse("it is a by-product of an operator that only the gradient needs")
            }),
        ),
    }
    if let Some(cause) = sheet.take_fault() {
        translator.findings.add(
            Diagnostic::error(
                "unsupported-interface",
                format!("output {number} cannot be imported: {cause}"),
            ),
            "",
        );
    }
    true
}

fn state_not_kept(names: &[&str]) -> Option<Diagnostic> {
    let more =
        if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
    let message = format!(
        "the model changes {:?}{more} in place, and an ONNX model keeps nothing from one run to the next",
        names.first()?
    );
    Some(
        Diagnostic::warning("state-not-kept", message)
            .note("the outputs are those of PyTorch's first call; return what the next call needs"),
    )
}

struct Interface<'g, 'a> {
    translator: Translator<'g, 'a>,
    /// Each dynamic size is named after the first axis that has it.
    axes: HashMap<String, Dim>,
    /// The weights so far, by the address of their storage and how they read it.
    weights: HashMap<(usize, DType, Layout), CellId>,
    /// The first weight in each storage.
    storages: HashMap<usize, CellId>,
    /// For the weights that had to be rearranged.
    spill: Spill,
}

impl Interface<'_, '_> {
    /// Without a description, it is a Python integer.
    fn input(&mut self, name: &str, meta: Option<&TensorMeta>) -> CellId {
        let sheet = self.translator.sheet;
        let Some(meta) = meta else {
            let number = Value::Number(sheet.input(name, Fact::new(DType::I64, Vec::new())));
            return self.translator.memory.add(number, None);
        };
        let problem = match meta.dtype() {
            None => Some("is sparse, or has a type that ONNX lacks"),
            Some(dtype) => types::is_complex(dtype).then_some(COMPLEX_PORT),
        };
        let symbol = |axis: usize, size: &Size| match size {
            Size::Symbolic { expr_str, .. } => self
                .axes
                .entry(expr_str.clone())
                .or_insert(Dim::symbol(&format!("{name}_{axis}")))
                .clone(),
            Size::Fixed(_) => Dim::unknown(),
        };
        let value = match problem {
            None => sheet.input(name, meta.fact(symbol)).into(),
            Some(problem) => {
                self.translator.findings.add(
                    Diagnostic::error(
                        "unsupported-interface",
                        format!("the input {name:?} {problem}"),
                    ),
                    "",
                );
                meta.placeholder(sheet)
            }
        };
        self.translator.memory.add(value, None)
    }

    fn weight(&mut self, name: &str, weight: &Strided) -> Result<CellId, String> {
        let (sheet, memory) = (self.translator.sheet, &mut self.translator.memory);
        let address = if weight.storage.is_empty() { 0 } else { weight.storage.as_ptr().addr() };
        let key = (address, weight.dtype, weight.layout.clone());
        if let Some(&tied) = self.weights.get(&key) {
            return Ok(tied);
        }
        let (tensor, part) = (self.spill.keep(weight.tensor()?), types::real_part(weight.dtype));
        let value = match tensor.reinterpret(part, &[tensor.shape(), &[2]].concat()) {
            Ok(pairs) if part != weight.dtype => {
                sheet.begin(name, Extra::default());
                let pairs = sheet.weight(name, pairs);
                Value::Complex(pairs.at(-1, 0), pairs.at(-1, 1))
            }
            _ => sheet.weight(name, tensor).into(),
        };
        let cell = memory.add(value, None);
        let first = *self.storages.entry(address).or_insert(cell);
        if first != cell {
            memory.entangle(cell, first);
        }
        self.weights.insert(key, cell);
        Ok(cell)
    }
}
