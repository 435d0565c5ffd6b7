//! Gradient, whose shapes are known but whose values are not computed.

use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct Gradient {
    /// How many of the inputs, from the first on, get a derivative.
    variables: usize,
}

impl Operator for Gradient {
    fn read(node: &mut Reader) -> Result<Self> {
        node.ignore("y");
        let [variables, others] = ["xs", "zs"].map(|name| node.texts(name).map_or(0, <[_]>::len));
        let (named, inputs) = (variables + others, node.operands.0.len());
        ensure!(
            inputs == named,
            Form,
            "`xs` and `zs` name {named} values, but there are {inputs} inputs"
        );
        let outputs = node.output_count();
        ensure!(
            outputs <= variables,
            Form,
            "`xs` names {variables} values, but there are {outputs} outputs"
        );
        Ok(Gradient { variables })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let like = |index| inputs.get(index).map(|x| x.alike()).unwrap_or_default();
        Ok((0..self.variables).map(like).collect())
    }

    fn eval(&self, _: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        Err(fault!(
            Unsupported,
            "onnxsmith does not differentiate graphs, so it cannot run Gradient"
        ))
    }

    fn folds(&self) -> bool {
        false
    }
}
