//! Goes through the nodes of an exported graph, and writes each with its entry in the table.

use std::collections::HashMap;

use onnxsmith_graph::Extra;
use onnxsmith_rewrite::Diagnostic;
use onnxsmith_tensor::DType;

use super::memory::{CellId, Memory};
use super::needed::needed;
use super::origin::Origin;
use super::schema::{self, Argument, Graph, Node, TensorMeta};
use crate::aten::{self, Call, Sharing, Signature, Value, Variant, types};
use crate::define::{self, Definitions};
use crate::findings::Findings;
use crate::sheet::Sheet;

pub(super) struct Translator<'g, 'a> {
    pub(super) sheet: &'g Sheet,
    pub(super) memory: Memory<'g>,
    pub(super) findings: Findings,
    pub(super) is_autocasting: bool,
    definitions: &'a Definitions,
}

/// The names of one graph. A subgraph has its own, although they are often the same.
pub(super) struct Scope<'a> {
    pub(super) graph: &'a Graph,
    pub(super) cells: HashMap<&'a str, CellId>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(graph: &'a Graph) -> Scope<'a> {
        Scope { graph, cells: HashMap::new() }
    }

    pub(super) fn meta(&self, name: Option<&str>) -> Option<&'a TensorMeta> {
        self.graph.tensor_values.get(name?)
    }
}

impl<'g, 'a> Translator<'g, 'a> {
    pub(super) fn new(sheet: &'g Sheet, definitions: &'a Definitions) -> Translator<'g, 'a> {
        Translator {
            sheet,
            memory: Memory::new(sheet),
            findings: Findings::default(),
            is_autocasting: false,
            definitions,
        }
    }

    /// A node that fails is reported and given placeholders, so that one run finds all such nodes.
    pub(super) fn graph(&mut self, scope: &mut Scope<'a>) {
        for node in needed(scope.graph).into_iter().take_while(|_| !self.sheet.has_failed()) {
            let (name, overload) = node.operator();
            let origin = Origin::of(&node.metadata);
            let own = node.output_names().first().copied().flatten().unwrap_or("check");
            let stem = if origin.module.is_empty() { own } else { &origin.module };
            self.sheet.begin(stem, Extra::of_source(&origin.module, &origin.source));
            let mut found = match name.strip_prefix("higher_order::") {
                Some(kind) => self.higher_order(scope, node, kind),
                None => self.operator(scope, node, (&name, overload)),
            };
            if let Some(cause) = self.sheet.take_fault() {
                let error = Diagnostic::error(
                    "unsupported-call",
                    format!("this call of {name} cannot be imported: {cause}"),
                );
                found =
                    Some(found.into_iter().flat_map(|it| it.notes).fold(error, Diagnostic::note));
            }
            if found.as_ref().is_some_and(Diagnostic::blocks) {
                self.bind_placeholders(scope, node);
            }
            found.into_iter().for_each(|found| self.findings.add(found, &origin.place(own)));
        }
    }

    pub(super) fn cell(&mut self, scope: &Scope, name: &str) -> CellId {
        scope.cells.get(name).copied().unwrap_or_else(|| {
            self.memory.add(self.sheet.refuse(format!("nothing defines {name:?}")).into(), None)
        })
    }

    pub(super) fn value(&mut self, scope: &Scope, argument: &Argument) -> Value<'g> {
        let mut named = |name: &str| {
            let cell = self.cell(scope, name);
            self.memory.read(cell)
        };
        match argument {
            Argument::None(_) => Value::None,
            Argument::Tensor { name } | Argument::Name(name) => named(name),
            Argument::Tensors(tensors) => {
                Value::List(tensors.iter().map(|it| named(&it.name)).collect())
            }
            Argument::Int(number) => Value::Int(*number),
            Argument::Float(number) => Value::Float(number.get()),
            Argument::Bool(flag) => Value::Bool(*flag),
            Argument::Text(text) => Value::Text(text.clone()),
            Argument::ScalarType(code) => {
                schema::dtype_of_code(*code).map_or(Value::Other, Value::DType)
            }
            Argument::Complex { real, imag } => {
                let [real, imaginary] =
                    [real, imag].map(|part| self.sheet.number(part.get(), DType::F64));
                Value::Complex(real, imaginary)
            }
            Argument::Ints(numbers) => {
                Value::List(numbers.iter().map(|&it| Value::Int(it)).collect())
            }
            Argument::Floats(numbers) => {
                Value::List(numbers.iter().map(|it| Value::Float(it.get())).collect())
            }
            Argument::Bools(flags) => {
                Value::List(flags.iter().map(|&it| Value::Bool(it)).collect())
            }
            Argument::Either(inner) => self.value(scope, inner),
            Argument::List(items) => {
                Value::List(items.iter().map(|item| self.value(scope, item)).collect())
            }
            Argument::Graph { .. } | Argument::Other(_) => Value::Other,
        }
    }

    fn call(&mut self, scope: &Scope<'a>, node: &Node, signature: Option<&Signature>) -> Call<'g> {
        let given: Vec<_> =
            node.inputs.iter().map(|it| (it.name.clone(), self.value(scope, &it.arg))).collect();
        let mut call = match signature {
            Some(signature) => aten::bind(self.sheet, signature, given),
            None => Call::new(
                self.sheet,
                given
                    .into_iter()
                    .map(|(name, value)| aten::Argument::new(&name, value, false))
                    .collect(),
            ),
        };
        let outputs = node.output_names();
        let recorded = scope.meta(outputs.first().copied().flatten()).and_then(TensorMeta::dtype);
        let float = recorded.map(types::real_part).filter(|it| it.is_float());
        let is_python = !node.target.starts_with("torch.ops.");
        call.float = float.unwrap_or(if is_python { DType::F64 } else { DType::F32 });
        call.layout = node.inputs.first().and_then(|first| scope.meta(first.arg.name())?.layout());
        call.results = Some(outputs.len());
        match float.filter(|_| self.is_autocasting) {
            // Autocast has given the operands the type of the result.
            Some(float) => {
                call.map(|value| value.map(&|it| if it.is_float() { it.cast(float) } else { it }))
            }
            None => call,
        }
    }

    /// A diagnostic beside a fault on the sheet lends that its notes.
    fn operator(
        &mut self,
        scope: &mut Scope<'a>,
        node: &'a Node,
        (name, overload): (&str, &str),
    ) -> Option<Diagnostic> {
        let signature = Signature::find(name, overload);
        let call = self.call(scope, node, signature);
        let (space, bare) = name.split_once("::").unwrap_or_default();
        let outputs = node.output_names();
        let advice = || define::advice(name, &call, outputs.len());
        let first = node.inputs.first().and_then(|it| it.arg.name()).map(|it| self.cell(scope, it));
        if let Some(function) = self.definitions.find(space, bare, overload) {
            // An archive does not say which arguments a custom operator changes.
            let is_for_effect = signature.is_none() && outputs.iter().all(Option::is_none);
            if is_for_effect && !function.graph.main().outputs.is_empty() {
                self.sheet.refuse("it returns nothing, so it can only work in place, which a definition cannot say");
                return None;
            }
            let results = self.definitions.apply(function, &call);
            match first.filter(|_| signature.is_some_and(Signature::writes_first)) {
                Some(target) => self.overwrite(scope, node, target, &results.into()),
                None => self.bind(scope, node, &results.into()),
            }
            return None;
        }
        let is_known = signature.is_some() || space == "python";
        let Some((operator, variant)) = aten::find(name, overload).filter(|_| is_known) else {
            let message = why_missing(name, overload);
            return Some(Diagnostic::error("unsupported-operator", message).note(advice()));
        };
        let empty = outputs
            .iter()
            .map(|&name| scope.meta(name)?.empty(self.sheet))
            .collect::<Option<Vec<_>>>();
        let result =
            empty.filter(|all| !all.is_empty()).map_or_else(|| operator.lower(&call), Value::List);
        // Of the in-place operators, those on the shape alone write nothing.
        let writes = variant == Variant::InPlace
            && matches!(operator.sharing, Sharing::Never | Sharing::IfUnchanged);
        match first.filter(|_| writes) {
            Some(target) => self.overwrite(scope, node, target, &result),
            None if variant == Variant::Copy || operator.sharing == Sharing::Never => {
                self.bind(scope, node, &result)
            }
            None => self.bind_views(scope, node, (operator, &call), &result),
        }
        let effects = call.effects.take();
        for (argument, contents) in effects.writes {
            if let Some(name) =
                node.inputs.iter().find(|it| it.name == argument).and_then(|it| it.arg.name())
            {
                let cell = self.cell(scope, name);
                self.memory.write(cell, contents.into());
            }
        }
        let training = Diagnostic::warning(
            "training-mode",
            format!("{name} is in training mode, and stays so"),
        );
        match self.sheet.has_failed() {
            true => Some(training.note(advice())),
            false => effects
                .is_training
                .then(|| training.note("for inference, call `model.eval()` before the export")),
        }
    }
}

/// Says why the table has nothing for an operator.
fn why_missing(name: &str, overload: &str) -> String {
    match Signature::overloads(name).is_empty() {
        false if aten::find(name, overload).is_some() => {
            format!("onnxsmith has no import for the overload {name}.{overload}")
        }
        false => format!("onnxsmith has no import for the operator {name}"),
        true if name.starts_with("aten::") => {
            format!("{name} is not among the ATen operators that onnxsmith knows")
        }
        true => format!("{name} is a custom operator"),
    }
}
