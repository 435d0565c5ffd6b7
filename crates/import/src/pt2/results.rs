//! Where a node's results go: into memory of their own, into an operand's, or into views of that.

use onnxsmith_ops::Fact;
use onnxsmith_tensor::DType;

use super::memory::{CellId, View};
use super::schema::{Node, TensorMeta};
use super::translate::{Scope, Translator};
use crate::aten::{Call, Operator, Sharing, Value, types};

/// The results of all outputs, in the order of [`Node::output_names`].
fn flattened<'g>(result: &Value<'g>) -> Vec<Value<'g>> {
    match result {
        Value::List(items) => items.iter().flat_map(flattened).collect(),
        single => vec![single.clone()],
    }
}

impl<'g, 'a> Translator<'g, 'a> {
    /// Each output's name, and its result as PyTorch recorded it.
    fn results(
        &self,
        scope: &Scope<'a>,
        node: &'a Node,
        result: &Value<'g>,
    ) -> Vec<(usize, &'a str, Value<'g>)> {
        let results = flattened(result);
        let conformed = |(at, name): (usize, Option<&'a str>)| {
            let value = results
                .get(at)
                .cloned()
                .unwrap_or_else(|| self.sheet.refuse("it gives too few results").into());
            let value = match (scope.meta(name), value) {
                (Some(meta), value) => meta.conform(self.sheet, &value),
                (None, Value::Tensor(number)) if number.is_float() => {
                    Value::Number(number.cast(DType::F64))
                }
                (None, Value::Tensor(number)) if number.dtype() == DType::Bool => {
                    Value::Number(number)
                }
                (None, Value::Tensor(number)) => Value::Number(number.long()),
                (None, other) => other,
            };
            Some((at, name?, value))
        };
        node.output_names()
            .into_iter()
            .enumerate()
            .filter(|it| it.1.is_some())
            .filter_map(conformed)
            .collect()
    }

    /// Gives the outputs memory of their own.
    pub(super) fn bind(&mut self, scope: &mut Scope<'a>, node: &'a Node, result: &Value<'g>) {
        for (_, name, value) in self.results(scope, node, result) {
            scope.cells.insert(name, self.memory.add(value, None));
        }
    }

    /// Lets the nodes after one that failed be tried.
    pub(super) fn bind_placeholders(&mut self, scope: &mut Scope<'a>, node: &'a Node) {
        for name in node.output_names().into_iter().flatten() {
            let value = match scope.meta(Some(name)) {
                Some(meta) => meta.placeholder(self.sheet),
                None => Value::Number(self.sheet.placeholder(Fact::new(DType::I64, Vec::new()))),
            };
            scope.cells.insert(name, self.memory.add(value, None));
        }
    }

    pub(super) fn overwrite(
        &mut self,
        scope: &mut Scope<'a>,
        node: &'a Node,
        target: CellId,
        result: &Value<'g>,
    ) {
        let dtype =
            scope.meta(node.inputs[0].arg.name()).and_then(TensorMeta::dtype).map(types::real_part);
        let result = result.map(&|part| dtype.map_or(part, |dtype| part.cast(dtype)));
        let Some((_, name, value)) = self.results(scope, node, &result).into_iter().next() else {
            self.sheet.refuse("it has no result");
            return;
        };
        self.memory.write(target, value);
        scope.cells.insert(name, target);
    }

    pub(super) fn bind_views(
        &mut self,
        scope: &mut Scope<'a>,
        node: &'a Node,
        (operator, call): (&'static Operator, &Call<'g>),
        result: &Value<'g>,
    ) {
        let mut lists = node.inputs.iter().map(|it| it.arg.names());
        let sources = lists
            .find(|names| names.iter().any(|&it| scope.meta(it).is_some()))
            .unwrap_or_default();
        let results = self.results(scope, node, result);
        let is_pairwise = sources.len() == results.len();
        for (at, name, value) in results {
            let source = sources
                .get(if is_pairwise { at } else { 0 })
                .filter(|_| is_pairwise || sources.len() == 1);
            let Some(((source, before), after)) =
                source.and_then(|&it| it.zip(scope.meta(it))).zip(scope.meta(Some(name)))
            else {
                scope.cells.insert(name, self.memory.add(value, None));
                continue;
            };
            let of = self.cell(scope, source);
            let is_shared = shares(operator.sharing, call, before, after);
            if is_shared == Some(true) && operator.sharing == Sharing::IfUnchanged {
                scope.cells.insert(name, of);
                continue;
            }
            let view = (is_shared == Some(true)).then(|| View {
                of,
                operator,
                call: call.clone(),
                result: at,
            });
            let cell = self.memory.add(value, view);
            if is_shared.is_none() {
                self.memory.entangle(of, cell);
            }
            scope.cells.insert(name, cell);
        }
    }
}

/// Whether a result was a view of its source when the model was traced, if that can be told.
fn shares(sharing: Sharing, call: &Call, before: &TensorMeta, after: &TensorMeta) -> Option<bool> {
    let walks_alike = || {
        let traced = before.layout().zip(after.layout()).map(|(a, b)| a.runs() == b.runs());
        traced.or((before.sizes == after.sizes).then(|| before.strides == after.strides))
    };
    match sharing {
        Sharing::Never => Some(false),
        Sharing::Always => Some(true),
        Sharing::IfStridesAllow => walks_alike(),
        Sharing::IfUnchanged if call.flag("copy") || call.effects.borrow().is_training => {
            Some(false)
        }
        Sharing::IfUnchanged if before.dtype != after.dtype || before.device != after.device => {
            Some(false)
        }
        Sharing::IfUnchanged => walks_alike(),
        Sharing::Untraceable => None,
    }
}
