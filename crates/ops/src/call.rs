//! A node that has been read: its operator and its operands, free of any opset.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use onnxsmith_graph::{Node, ValueId};
use onnxsmith_tensor::Tensor;

use crate::reader::Reader;
use crate::{AnyOperator, Fact, Operands, Operator, Result, Signature, fault, operators};

#[derive(Clone, Debug)]
pub struct Call {
    pub operator: Arc<dyn AnyOperator>,
    pub operands: Operands<Operand>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    Value(ValueId),
    /// An attribute that later opsets made an input.
    Constant(Tensor),
}

impl Call {
    /// Reads a node at its own opset. Element types are not checked here.
    pub fn read(node: &Node) -> Result<Call> {
        let signature = Signature::of(node)?;
        signature.check_form(node)?;
        let mut reader = Reader::new(node, node.opset.unwrap_or(signature.since));
        Ok(Call { operator: operators::read(&mut reader)?, operands: reader.finish()? })
    }

    /// Whether the node may draw random numbers. An operand can still turn a Dropout off.
    pub fn may_draw(node: &Node) -> bool {
        node.op_type.starts_with("Random")
            || node.is("Bernoulli")
            || node.is("Multinomial")
            || node.is("Dropout") && Call::read(node).is_ok_and(|it| !it.operator.may_fold())
    }

    /// The operator, if it is of this type.
    pub fn get<O: Operator>(&self) -> Option<&O> {
        (&*self.operator as &dyn Any).downcast_ref()
    }

    /// An operand that is a value of the graph.
    pub fn value(&self, index: usize) -> Option<ValueId> {
        match self.operands.get(index)? {
            Operand::Value(value) => Some(*value),
            Operand::Constant(_) => None,
        }
    }

    /// Calls `work` with the Facts of the operands.
    pub fn with_facts<'a, T>(
        &self,
        fact_of: impl Fn(ValueId) -> &'a Fact,
        work: impl FnOnce(&Operands<&Fact>) -> T,
    ) -> T {
        let facts = self.operands.map(|operand| match operand {
            Operand::Value(value) => Cow::Borrowed(fact_of(*value)),
            Operand::Constant(tensor) => Cow::Owned(Fact::constant(tensor.clone())),
        });
        work(&facts.map(|fact| &**fact))
    }

    /// The operands as tensors or as data of any kind. Fails if `tensor_of` lacks one.
    pub fn tensors<T: From<Tensor>>(
        &self,
        tensor_of: impl Fn(ValueId) -> Option<T>,
    ) -> Result<Operands<T>> {
        let mut tensors = Vec::with_capacity(self.operands.0.len());
        for (index, operand) in self.operands.0.iter().enumerate() {
            tensors.push(match operand {
                Some(Operand::Value(value)) => Some(
                    tensor_of(*value)
                        .ok_or_else(|| fault!(Undecided, "input {index} has no value"))?,
                ),
                Some(Operand::Constant(tensor)) => Some(tensor.clone().into()),
                None => None,
            });
        }
        Ok(Operands(tensors))
    }
}
