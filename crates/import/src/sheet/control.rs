//! Branches and loops on a sheet.

use onnxsmith_graph::{AttributeValue, Origin};
use onnxsmith_ops::Fact;
use onnxsmith_tensor::DType;

use super::{Sheet, Term};

impl Sheet {
    /// Writes a subgraph that takes such inputs. Returns it, and the number of its outputs.
    fn body<'g>(
        &'g self,
        name: &str,
        inputs: &[Fact],
        write: impl FnOnce(&[Term<'g>]) -> Vec<Term<'g>>,
    ) -> (AttributeValue, usize) {
        let (body, outer, stem, metadata) = {
            let state = &mut *self.state.borrow_mut();
            let body = state.graph.add_body(name);
            let outer = std::mem::replace(&mut state.place, (body, None));
            (body, outer, state.stem.clone(), state.metadata.clone())
        };
        let fresh =
            |role: &str| self.edit(|graph, _| graph.fresh_name(&format!("{stem}/{name}_{role}")));
        let inputs: Vec<_> =
            inputs.iter().map(|it| self.input(&fresh("input"), it.alike())).collect();
        let outputs = write(&inputs);
        self.begin(&stem, metadata);
        outputs.iter().for_each(|&output| self.output(&fresh("output"), output));
        self.state.borrow_mut().place = outer;
        (AttributeValue::Graph(body), outputs.len())
    }

    /// `write` is called for each of the two branches, and told whether the condition holds there.
    pub(crate) fn branch<'g>(
        &'g self,
        condition: Term<'g>,
        mut write: impl FnMut(bool) -> Vec<Term<'g>>,
    ) -> Vec<Term<'g>> {
        if let Some(holds) = condition.known() {
            return write(holds != 0);
        }
        let (then, count) = self.body("then", &[], |_| write(true));
        let (otherwise, _) = self.body("else", &[], |_| write(false));
        condition.node("If").set("then_branch", then).set("else_branch", otherwise).many(count)
    }

    /// `pass` gets the number of the pass and the state. It gives the condition for another pass,
    /// the next state, and then what is stacked over all passes.
    pub(crate) fn repeat<'g>(
        &'g self,
        (most_passes, condition): (Option<Term<'g>>, Term<'g>),
        state: &[Term<'g>],
        pass: impl FnOnce(Term<'g>, &[Term<'g>]) -> Vec<Term<'g>>,
    ) -> Vec<Term<'g>> {
        let counters = [DType::I64, DType::Bool].map(|dtype| Fact::new(dtype, Vec::new()));
        let inputs: Vec<_> = counters.into_iter().chain(state.iter().map(|it| it.fact())).collect();
        let (body, count) = self.body("body", &inputs, |inputs| pass(inputs[0], &inputs[2..]));
        let node = self.node("Loop").input(most_passes).input(condition).inputs(state);
        node.set("body", body).many(count.saturating_sub(1))
    }
}

impl<'g> Term<'g> {
    /// The term as a value that the body being written may return under a name of its own.
    pub(super) fn own_copy(self) -> Term<'g> {
        let Some(value) = self.stored() else { return self };
        let state = &mut *self.sheet.state.borrow_mut();
        let (graph, body) = (&state.graph, state.place.0);
        let is_own = matches!(graph[value].origin, Origin::Node(_)) && graph[value].body == body;
        if is_own && !graph.is_output(value) {
            return self;
        }
        Term { value: state.identity(value), ..self }
    }
}
