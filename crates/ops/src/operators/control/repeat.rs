//! Loop.
//!
//! The body's condition ends the loop even if the node has none. The standard's text ignores it
//! then, but neither ONNX Runtime nor ONNX's reference does.

use onnxsmith_graph::{AttributeValue, BodyId};

use super::state::{self, Gathered};
use crate::BodyFacts;
use crate::operators::data;
use crate::operators::prelude::*;

/// The operands are the most passes, the condition, and the initial state.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub body: BodyId,
    outputs: usize,
}

/// The body takes its counter and its condition as scalars, or as lists if it declares them so.
fn shape_for(declared: &Fact) -> &'static [usize] {
    if declared.rank() == Ok(1) { &[1] } else { &[] }
}

impl Loop {
    /// The counter and the condition of a pass. `declared` tells what the body declares of an input.
    pub fn leading_inputs(pass: i64, declared: impl Fn(usize) -> Fact) -> Result<[Tensor; 2]> {
        let counter = Tensor::new(shape_for(&declared(0)), vec![pass])?;
        Ok([counter, Tensor::new(shape_for(&declared(1)), vec![true])?])
    }

    /// The Facts of the counter and of the condition, which holds in every pass.
    fn leading_facts(declared: impl Fn(usize) -> Fact) -> Result<[Fact; 2]> {
        let [counter, holds] = Loop::leading_inputs(0, declared)?;

        Ok([Fact::constant(counter).alike(), Fact::constant(holds)])
    }

    fn without_passes(&self, state: &[Datum], scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        if self.outputs == state.len() {
            return Ok(Vec::new());
        }
        let leading = Loop::leading_facts(|index| scope.declared(self.body, index))?;
        let inputs =
            leading.into_iter().chain(state.iter().map(|part| Fact::of_datum(part).alike()));
        let results = scope.predict(self.body, inputs.collect())?;
        results.iter().skip(1 + state.len()).map(|part| state::stacked_nothing(part, 0)).collect()
    }
}

impl Operator for Loop {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        let (states, outputs) = (node.node.inputs.len().saturating_sub(2), node.node.outputs.len());
        ensure!(node.node.inputs.iter().skip(2).all(Option::is_some), Form, "a state has no start");
        ensure!(outputs >= states, Form, "it has {states} states, and only {outputs} outputs");
        Ok(Loop { body: node.body("body").expect("the signature requires it"), outputs })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = b.node("Loop", inputs).set("body", AttributeValue::Graph(self.body));
        node.fewest_inputs(2).outputs(self.outputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 0..2)?;
        Ok(vec![Fact::default(); self.outputs])
    }

    fn infer_with(
        &self,
        inputs: &Operands<&Fact>,
        bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>> {
        self.infer(inputs)?;
        let initial: Vec<&Fact> = inputs.0.iter().skip(2).flatten().copied().collect();
        let leading = Loop::leading_facts(|index| bodies.declared(self.body, index))?;
        let mut condition = Fact::default();
        let mut outputs = state::settle(&initial, self.outputs, |state| {
            let mut results = bodies.infer(self.body, [&leading, state].concat())?;
            ensure!(!results.is_empty(), Form, "its subgraph gives no condition");
            condition = results.remove(0);
            Ok(results)
        })?;
        let is_bool = condition.type_name().is_none_or(|name| name == "bool");
        ensure!(is_bool, Type, "the condition that its subgraph gives is {condition}, not bool");

        let holds = |condition: &Fact| condition.scalar() == Some(1.0);
        let is_counted = holds(&condition) && inputs.get(1).is_none_or(|first| holds(first));
        let count =
            inputs.get(0).filter(|_| is_counted).and_then(|count| count.sizes().ok()?.pop());
        let passes =
            count.map_or_else(Dim::unknown, |count| count.at_least(&Dim::ZERO).into_size());
        for output in &mut outputs[initial.len()..] {
            *output = state::stacked_fact(output, 0, &passes)?;
        }
        Ok(outputs)
    }

    fn eval_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        let most = inputs.get(0).map_or(Ok(i64::MAX), |count| data::single(count, "trip count"))?;
        let mut goes_on = inputs.get(1).map_or(Ok(1), |first| data::single(first, "condition"))?;
        let mut state: Vec<Datum> = inputs.0.iter().skip(2).flatten().cloned().collect();
        let (states, mut passes) = (state.len(), 0);
        let mut gathered = Gathered::new(self.outputs - states);
        let shapes = [0, 1].map(|index| shape_for(&scope.declared(self.body, index)));
        while passes < most && goes_on != 0 {
            let leading =
                [Tensor::new(shapes[0], vec![passes])?, Tensor::new(shapes[1], vec![true])?];
            let inputs = leading.into_iter().map(Datum::from).chain(state).collect();
            state = scope.run(self.body, inputs)?;
            ensure!(!state.is_empty(), Form, "its subgraph gives no condition");
            goes_on = data::single(&state.remove(0), "condition")?;
            state::check_count(state.len(), states, self.outputs)?;
            gathered.push(&state.split_off(states), &scope.context())?;
            passes += 1;
        }
        let gathered = match passes {
            0 => self.without_passes(&state, scope)?,
            _ => gathered.stack(|_| (0, false), &scope.context())?,
        };
        Ok([state, gathered].concat())
    }
}
