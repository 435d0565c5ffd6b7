//! If.

use onnxsmith_graph::{AttributeValue, BodyId};

use crate::BodyFacts;
use crate::operators::data;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct If {
    pub then_branch: BodyId,
    pub else_branch: BodyId,
    outputs: usize,
}

impl If {
    /// The branch that runs and the one that does not, if the condition is constant.
    pub fn decided(&self, condition: &Fact) -> Option<(BodyId, BodyId)> {
        Some(match condition.scalar()? {
            0.0 => (self.else_branch, self.then_branch),
            _ => (self.then_branch, self.else_branch),
        })
    }

    fn check_count<T>(&self, outputs: Vec<T>) -> Result<Vec<T>> {
        let (given, needed) = (outputs.len(), self.outputs);
        ensure!(given == needed, Form, "a branch has {given} outputs, and the If has {needed}");
        Ok(outputs)
    }
}

impl Operator for If {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(If {
            then_branch: node.body("then_branch").expect("the signature requires it"),
            else_branch: node.body("else_branch").expect("the signature requires it"),
            outputs: node.node.outputs.len(),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("If", inputs)
            .set("then_branch", AttributeValue::Graph(self.then_branch))
            .set("else_branch", AttributeValue::Graph(self.else_branch))
            .outputs(self.outputs)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 0..1)?;
        Ok(vec![Fact::default(); self.outputs])
    }

    fn infer_with(
        &self,
        inputs: &Operands<&Fact>,
        bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>> {
        self.infer(inputs)?;
        let then = self.check_count(bodies.infer(self.then_branch, Vec::new())?)?;
        let other = self.check_count(bodies.infer(self.else_branch, Vec::new())?)?;
        for (index, (a, b)) in then.iter().zip(&other).enumerate() {
            data::check_same_type(a, b, || format!("the branches' outputs {index}"))?;
        }
        Ok(match self.decided(inputs[0]) {
            Some((taken, _)) if taken == self.then_branch => then,
            Some(_) => other,
            None => then.iter().zip(&other).map(|(a, b)| a.join(b)).collect(),
        })
    }

    fn eval_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        let holds = data::single(&inputs[0], "condition")? != 0;
        let taken = if holds { self.then_branch } else { self.else_branch };
        self.check_count(scope.run(taken, Vec::new())?)
    }
}
