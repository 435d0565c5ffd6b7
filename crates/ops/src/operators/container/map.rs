//! SequenceMap.

use onnxsmith_graph::{AttributeValue, BodyId};

use crate::operators::data;
use crate::operators::prelude::*;
use crate::{BodyFacts, Container};

/// Runs its body on each item of its sequences. An operand that is a tensor goes to every pass.
#[derive(Clone, Copy, Debug)]
pub struct SequenceMap {
    pub body: BodyId,
    outputs: usize,
}

impl SequenceMap {
    fn check_count(&self, given: usize) -> Result<()> {
        ensure!(
            given == self.outputs,
            Form,
            "it has {} outputs, and its subgraph {given}",
            self.outputs
        );
        Ok(())
    }
}

impl Operator for SequenceMap {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        let body = node.body("body").expect("the signature requires it");
        Ok(SequenceMap { body, outputs: node.node.outputs.len() })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = b.node("SequenceMap", inputs).set("body", AttributeValue::Graph(self.body));
        node.outputs(self.outputs).finish()
    }

    fn infer(&self, _: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::sequence(Fact::default()); self.outputs])
    }

    fn infer_with(
        &self,
        inputs: &Operands<&Fact>,
        bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>> {
        let one = |&input: &&Fact| match input.container.as_deref() {
            Some(Container::Sequence { .. }) => input.item(),
            _ => input.clone(),
        };
        let results = bodies.infer(self.body, inputs.iter().map(one).collect())?;
        self.check_count(results.len())?;
        Ok(results.into_iter().map(Fact::sequence).collect())
    }

    fn eval_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        let len = data::items(&inputs[0])?.len();
        let lens = inputs.iter().filter_map(|input| data::items(input).ok()).map(<[_]>::len);
        if let Some(other) = lens.into_iter().find(|&other| other != len) {
            return Err(fault!(Operands, "its sequences have {len} and {other} items"));
        }
        let mut outputs = vec![Vec::new(); self.outputs];
        for index in 0..len {
            let one =
                |input: &Datum| data::items(input).map_or(input, |items| &items[index]).clone();
            let results = scope.run(self.body, inputs.iter().map(one).collect())?;
            self.check_count(results.len())?;
            outputs.iter_mut().zip(results).for_each(|(items, result)| items.push(result));
        }
        Ok(outputs.into_iter().map(Datum::from_iter).collect())
    }
}
