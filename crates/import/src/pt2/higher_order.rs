//! The operators that hold graphs: branches, loops and the wrappers for `no_grad` and `autocast`.

use onnxsmith_rewrite::Diagnostic;

use super::memory::CellId;
use super::schema::{Argument, Graph, Node};
use super::translate::{Scope, Translator};
use crate::aten::Value;
use crate::sheet::Term;

impl<'g, 'a> Translator<'g, 'a> {
    pub(super) fn higher_order(
        &mut self,
        scope: &mut Scope<'a>,
        node: &'a Node,
        kind: &str,
    ) -> Option<Diagnostic> {
        let arguments: Vec<_> = node.inputs.iter().map(|input| &input.arg).collect();
        use Argument::Graph as Body;
        let results = match (kind, &arguments[..]) {
            ("wrap_with_set_grad_enabled", [_, Body { graph }, operands @ ..]) => {
                self.inline(scope, node, graph, operands);
                return None;
            }
            ("wrap_with_autocast", [_, _, is_enabled, _, Body { graph }, operands @ ..]) => {
                let outer = std::mem::replace(
                    &mut self.is_autocasting,
                    matches!(is_enabled, Argument::Bool(true)),
                );
                self.inline(scope, node, graph, operands);
                self.is_autocasting = outer;
                return None;
            }
            ("cond", [condition, Body { graph: then }, Body { graph: otherwise }, operands]) => {
                let condition = self.terms(scope, condition).first().map(|it| it.scalar().truth());
                let operands = self.value(scope, operands);
                let sheet = self.sheet;
                sheet.branch(
                    condition.unwrap_or_else(|| sheet.refuse("it has no condition")),
                    |holds| self.body(if holds { then } else { otherwise }, operands.items()),
                )
            }
            ("while_loop", [Body { graph: test }, Body { graph: step }, state, others]) => {
                let (state, others) = (self.terms(scope, state), self.value(scope, others));
                self.while_loop([test, step], &state, others.items())
            }
            ("scan", [Body { graph }, state, items, others]) => {
                let (state, items, others) =
                    (self.terms(scope, state), self.terms(scope, items), self.value(scope, others));
                self.scan(graph, &state, &items, others.items())
            }
            ("map_impl", [Body { graph }, items, others]) => {
                let (items, others) = (self.terms(scope, items), self.value(scope, others));
                self.scan(graph, &[], &items, others.items())
            }
            _ => {
                let message =
                    format!("onnxsmith has no import for the higher-order operator {kind}");
                return Some(Diagnostic::error("unsupported-operator", message));
            }
        };
        self.bind(scope, node, &results.into());
        None
    }

    fn terms(&mut self, scope: &Scope, argument: &Argument) -> Vec<Term<'g>> {
        let term = |value: &Value<'g>, sheet| {
            value
                .term(sheet)
                .unwrap_or_else(|| sheet.refuse("it passes what is no real tensor or number"))
        };
        self.value(scope, argument).items().iter().map(|value| term(value, self.sheet)).collect()
    }

    fn enter(&mut self, graph: &'a Graph, operands: &[CellId]) -> Scope<'a> {
        if graph.inputs.len() != operands.len() {
            self.sheet.refuse("its operands do not fit its graph");
        }
        let mut inner = Scope::new(graph);
        inner.cells.extend(
            graph
                .inputs
                .iter()
                .zip(operands)
                .filter_map(|(input, &cell)| Some((input.name()?, cell))),
        );
        self.graph(&mut inner);
        inner
    }

    /// The wrapped graph works on the same memory.
    fn inline(
        &mut self,
        scope: &mut Scope<'a>,
        node: &'a Node,
        graph: &'a Graph,
        operands: &[&Argument],
    ) {
        let operands: Vec<_> =
            operands.iter().map(|operand| self.cell_of(scope, operand)).collect();
        let inner = self.enter(graph, &operands);
        for (name, output) in node.outputs.iter().flat_map(Argument::names).zip(&graph.outputs) {
            let cell = self.cell_of(&inner, output);
            scope.cells.extend(name.map(|name| (name, cell)));
        }
    }

    fn cell_of(&mut self, scope: &Scope, argument: &Argument) -> CellId {
        match argument.name() {
            Some(name) => self.cell(scope, name),
            None => {
                let value = self.value(scope, argument);
                self.memory.add(value, None)
            }
        }
    }

    /// Writes a graph that must leave its operands as they are.
    fn body(&mut self, graph: &'a Graph, operands: &[Value<'g>]) -> Vec<Term<'g>> {
        let typed = |(input, operand): (&Argument, &Value<'g>)| match (input, operand) {
            (Argument::Either(_), Value::Tensor(number)) => Value::Number(*number),
            _ => operand.clone(),
        };
        let operands: Vec<_> = graph.inputs.iter().zip(operands).map(typed).collect();
        let cells: Vec<_> =
            operands.into_iter().map(|value| self.memory.add(value, None)).collect();
        let inner = self.enter(graph, &cells);
        if cells.iter().any(|&cell| self.memory.was_written(cell)) {
            self.sheet.refuse("its graph changes an operand in place");
        }
        graph.outputs.iter().flat_map(|output| self.terms(&inner, output)).collect()
    }

    fn while_loop(
        &mut self,
        [test, step]: [&'a Graph; 2],
        state: &[Term<'g>],
        others: &[Value<'g>],
    ) -> Vec<Term<'g>> {
        let sheet = self.sheet;
        let operands = |state: &[Term<'g>]| {
            [state.iter().map(|&it| it.into()).collect(), others.to_vec()].concat()
        };
        let goes_on = |this: &mut Self, state: &[Term<'g>]| {
            let results = this.body(test, &operands(state));
            results
                .first()
                .map_or_else(|| sheet.refuse("it has no condition"), |it| it.scalar().truth())
        };
        sheet.repeat((None, goes_on(self, state)), state, |_, state| {
            let next = self.body(step, &operands(state));
            [vec![goes_on(self, &next)], next].concat()
        })
    }

    fn scan(
        &mut self,
        graph: &'a Graph,
        state: &[Term<'g>],
        items: &[Term<'g>],
        others: &[Value<'g>],
    ) -> Vec<Term<'g>> {
        let sheet = self.sheet;
        let count = items
            .first()
            .map_or_else(|| sheet.refuse("it has nothing to go over"), |it| it.size(0).scalar());
        let always = sheet.int(1).truth();
        sheet.repeat((Some(count), always), state, |pass, state| {
            let own = state.iter().copied().chain(items.iter().map(|it| it.gather(0, pass)));
            let operands: Vec<_> = own.map(Value::from).chain(others.iter().cloned()).collect();
            [vec![always], self.body(graph, &operands)].concat()
        })
    }
}
