//! Optional, OptionalHasElement and OptionalGetElement.
//!
//! From opset 18, the last two also take a tensor or a sequence, which is its own element.

use onnxsmith_graph::{AttributeValue, Type};

use crate::Container;
use crate::operators::prelude::*;

#[derive(Clone, Debug)]
pub struct Optional {
    /// The type of the element that an empty one lacks.
    element: Option<Box<Type>>,
}

impl Operator for Optional {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        let element = match node.attribute("type") {
            Some(AttributeValue::Type(element)) => Some(element.clone()),
            _ => None,
        };
        ensure!(
            element.is_some() || node.operands.get(0).is_some(),
            Form,
            "Optional needs an input or a `type`"
        );
        Ok(Optional { element })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Optional", inputs)
            .set_some("type", self.element.clone().map(AttributeValue::Type))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let given = inputs.get(0).map(|element| element.alike());
        let element = given.or(self.element.as_deref().map(Fact::of_type));
        Ok(vec![Container::Optional(element.unwrap_or_default()).into()])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        Ok(vec![inputs.get(0).cloned().unwrap_or(Datum::Absent)])
    }
}

/// Whether the value is known to be a tensor or a sequence.
fn is_plain(fact: &Fact) -> bool {
    fact.type_name().is_some() && fact.present() == fact
}

#[derive(Clone, Copy, Debug)]
pub struct OptionalHasElement;

impl OptionalHasElement {
    fn answer(input: Option<&Fact>) -> Option<Tensor> {
        input.map_or(Some(false), |input| is_plain(input).then_some(true)).map(Tensor::scalar)
    }

    fn as_constant(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let answer = Self::answer(inputs.get(0).map(|&input| b.fact(input)));
        Ok(vec![b.constant(answer.ok_or_else(|| fault!(Unsupported, "its input may be empty"))?)])
    }
}

impl Operator for OptionalHasElement {
    const ON_DATA: bool = true;

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(OptionalHasElement)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("OptionalHasElement", inputs).finish()
    }

    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "its known answer", build: Self::as_constant }]
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let answer = Self::answer(inputs.get(0).copied());
        Ok(vec![answer.map_or(Fact::new(DType::Bool, Vec::new()), Fact::constant)])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        Ok(vec![Tensor::scalar(!matches!(inputs.get(0), None | Some(Datum::Absent))).into()])
    }
}

#[derive(Clone, Copy, Debug)]
pub struct OptionalGetElement;

impl OptionalGetElement {
    fn as_input(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(is_plain(b.fact(inputs[0])), Unsupported, "its input is an optional");
        Ok(vec![inputs[0]])
    }
}

impl Operator for OptionalGetElement {
    const ON_DATA: bool = true;

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(OptionalGetElement)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("OptionalGetElement", inputs).finish()
    }

    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "its input, which is no optional", build: Self::as_input }]
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].present().clone()])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        ensure!(inputs[0] != Datum::Absent, Operands, "the optional is empty");
        Ok(vec![inputs[0].clone()])
    }
}
