//! Max, Min and Sum, of any number of operands. They broadcast from opset 8.

use super::broadcast::{common_shape, equal_shape};
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary, Where};

const NAMES: &[(&str, Arithmetic)] =
    &[("Max", Arithmetic::Max), ("Min", Arithmetic::Min), ("Sum", Arithmetic::Add)];

#[derive(Clone, Copy, Debug)]
pub struct Variadic {
    function: Arithmetic,
    broadcasts: bool,
}

impl Variadic {
    /// For integers, which Max and Min take only from opset 12.
    fn as_choices(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(
            b.fact(inputs[0]).known_dtype()?.is_integer(),
            Unsupported,
            "a comparison would lose NaN"
        );
        let wins =
            if self.function == Arithmetic::Max { Arithmetic::Greater } else { Arithmetic::Less };
        let mut best = inputs[0];
        for &other in inputs.iter().skip(1) {
            let keep = b.add(Binary { function: wins, ..Binary::ADD }, [best, other])?;
            best = b.add(Where, [keep, best, other])?;
        }
        Ok(vec![best])
    }
}

impl Operator for Variadic {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match self.function {
            Arithmetic::Add => &[],
            _ => &[Expansion { name: "a comparison and a Where", build: Self::as_choices }],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Variadic { function: node.member(NAMES), broadcasts: node.opset >= 8 })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let first = &b.fact(inputs[0]).shape;
        if self.broadcasts
            && inputs.iter().skip(1).any(|&other| first.is_none() || b.fact(other).shape != *first)
        {
            b.require_opset(8, "broadcasting in Max, Min or Sum")?;
        }
        b.node(word_for(self.function, NAMES), inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let shape = if self.broadcasts { common_shape(inputs)? } else { equal_shape(inputs)? };
        Ok(vec![match inputs.0.len() {
            2 => self.function.deduce(inputs[0], inputs[1], shape),
            _ => inputs[0].reshaped(shape),
        }])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let shape = job.shape(0)?;
        // Half precision would round each partial sum.
        let dtype = inputs[0].dtype();
        let wide = if dtype.is_float() && dtype.bits() == Some(16) { DType::F32 } else { dtype };
        let mut y = walk::broadcast_to(&inputs[0].cast(wide)?, &shape)?;
        for next in inputs.iter().skip(1) {
            y = self.function.apply(&y, &next.cast(wide)?, &shape)?;
        }
        Ok(vec![y.cast(dtype)?])
    }
}
