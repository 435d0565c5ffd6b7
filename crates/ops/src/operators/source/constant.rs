//! Constant and ConstantOfShape.

use onnxsmith_graph::AttributeValue;

use crate::Interval;
use crate::operators::prelude::*;

#[derive(Clone, Debug)]
pub struct Constant {
    pub value: Tensor,
}

impl Operator for Constant {
    fn read(node: &mut Reader) -> Result<Self> {
        let names = node.node.attributes.iter().map(|attribute| &attribute.name);
        let mut given =
            names.filter(|name| !name.starts_with("__")).filter_map(|name| node.attribute(name));
        let (Some(given), None) = (given.next(), given.next()) else {
            return Err(fault!(Form, "Constant needs exactly one value"));
        };
        let value = match given {
            AttributeValue::Float(value) => Some(Tensor::scalar(*value)),
            AttributeValue::Int(value) => Some(Tensor::scalar(*value)),
            AttributeValue::String(value) => Some(Tensor::scalar(value.clone())),
            AttributeValue::Floats(values) => Some(Tensor::vector(values.clone())),
            AttributeValue::Ints(values) => Some(Tensor::vector(values.clone())),
            AttributeValue::Strings(values) => Some(Tensor::vector(values.clone())),
            AttributeValue::SparseTensor(_) => node.tensor("sparse_value")?,
            _ => node.tensor("value")?,
        };
        Ok(Constant { value: value.ok_or_else(|| fault!(Form, "Constant needs a value"))? })
    }

    /// A weight needs no node, and every opset takes weights of every type.
    fn write(&self, b: &mut Builder, _: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        Ok(vec![b.constant(self.value.clone())])
    }

    fn infer(&self, _: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::constant(self.value.clone())])
    }

    fn eval(&self, _: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![self.value.clone()])
    }
}

#[derive(Clone, Debug)]
pub struct ConstantOfShape {
    /// A list of one element.
    pub value: Tensor,
}

impl Operator for ConstantOfShape {
    fn read(node: &mut Reader) -> Result<Self> {
        let value = node.tensor("value")?.unwrap_or(Tensor::scalar(0f32)).reshape(&[1]);
        Ok(ConstantOfShape {
            value: value.map_err(|_| {
                fault!(Form, "`value` must have one element").at_attribute("value", "")
            })?,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("ConstantOfShape", inputs).set("value", self.value.clone()).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let shape = inputs[0].sizes().ok().map(|sizes| as_shape(sizes, 0)).transpose()?;
        Ok(vec![Fact::new(self.value.dtype(), shape).with_range(Interval::of(&self.value))])
    }

    fn eval(&self, _: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![walk::broadcast_to(&self.value.reshape(&[])?, &job.shape(0)?)?])
    }
}
