//! Max, Min, Sum and Mean, of any number of operands. They broadcast from opset 8.

use super::alignment::of_one_rank;
use super::broadcast::{common_shape, equal_shape};
use crate::operators::compose::{choose, in_single_precision};
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary};

const NAMES: &[(&str, Arithmetic)] =
    &[("Max", Arithmetic::Max), ("Min", Arithmetic::Min), ("Sum", Arithmetic::Add)];

#[derive(Clone, Copy, Debug)]
pub struct Variadic {
    pub function: Arithmetic,
    pub broadcasts: bool,
}

impl Variadic {
    pub const MAX: Variadic = Variadic { function: Arithmetic::Max, broadcasts: true };
    pub const MIN: Variadic = Variadic { function: Arithmetic::Min, broadcasts: true };
    pub const SUM: Variadic = Variadic { function: Arithmetic::Add, broadcasts: true };

    fn as_additions(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        in_single_precision(b, inputs, |b, terms| {
            terms.iter().skip(1).try_fold(terms[0], |sum, &term| b.add(Binary::ADD, [sum, term]))
        })
    }

    fn as_pairs(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(inputs.0.len() != 2, Unsupported, "it has two operands");
        let mut others = inputs.iter().skip(1);
        Ok(vec![others.try_fold(inputs[0], |best, &other| b.add(*self, [best, other]))?])
    }

    fn write_as(
        &self,
        name: &str,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let first = &b.fact(inputs[0]).shape;
        if self.broadcasts
            && inputs.iter().skip(1).any(|&other| first.is_none() || b.fact(other).shape != *first)
        {
            b.require_opset(8, &format!("broadcasting in {name}"))?;
        }
        b.node(name, inputs).finish()
    }

    /// For integers, which Max and Min take only from opset 12.
    fn as_choices(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(
            b.fact(inputs[0]).known_dtype()?.is_integer(),
            Unsupported,
            "a comparison would lose NaN"
        );
        let wins = if self.function == Arithmetic::Max { Binary::GREATER } else { Binary::LESS };
        let mut best = inputs[0];
        for &other in inputs.iter().skip(1) {
            let keep = b.add(wins, [best, other])?;
            best = choose(b, keep, best, other)?;
        }
        Ok(vec![best])
    }
}

impl Operator for Variadic {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match self.function {
            Arithmetic::Add => {
                &[Expansion { name: "a chain of additions", build: Self::as_additions }]
            }
            _ => &[
                Expansion { name: "a comparison and a Where", build: Self::as_choices },
                Expansion { name: "a chain of extremes of two", build: Self::as_pairs },
                Expansion {
                    name: "an extreme of operands of one rank",
                    build: |it, b, inputs| of_one_rank(it, b, inputs),
                },
            ],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Variadic { function: node.member(NAMES), broadcasts: node.opset >= 8 })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.write_as(word_for(self.function, NAMES), b, inputs)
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

#[derive(Clone, Copy, Debug)]
pub struct Mean {
    pub sum: Variadic,
}

impl Mean {
    fn as_quotient(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        in_single_precision(b, inputs, |b, terms| {
            let sum = b.add(self.sum, terms)?;
            b.with_scalar(Binary::DIV, sum, terms.0.len() as f64)
        })
    }
}

impl Operator for Mean {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Sum and a Div", build: Self::as_quotient }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Mean { sum: Variadic { broadcasts: node.opset >= 8, ..Variadic::SUM } })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.sum.write_as("Mean", b, inputs)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![self.sum.infer(inputs)?[0].alike()])
    }
}
