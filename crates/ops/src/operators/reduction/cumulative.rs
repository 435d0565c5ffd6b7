//! CumSum (from opset 11), CumProd (26) and LogCumSumExp (29).

use super::running::Running;
use crate::operators::Reduction;
use crate::operators::prelude::*;

macro_rules! cumulative_operators {
    ($($name:ident: $reduction:ident;)*) => {$(
        /// The operands are the data and the axis.
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name {
            /// An element does not count towards its own place.
            pub exclusive: bool,
            pub reverse: bool,
        }

        impl $name {
            fn running(&self) -> Running {
                Running { reduction: Reduction::$reduction, exclusive: self.exclusive, reverse: self.reverse }
            }
        }

        impl Operator for $name {
            fn expansions(&self) -> &'static [Expansion<Self>] {
                &[
                    Expansion {
                        name: concat!("a ", stringify!($name), " with an int32 axis"),
                        build: |operator, b, inputs| {
                            let axis = narrow_axis(b, inputs[1])?;
                            b.add_all(*operator, [inputs[0], axis])
                        },
                    },
                    Expansion {
                        name: concat!(stringify!($name), " spelled out"),
                        build: |operator, b, inputs| operator.running().spelled_out(b, inputs[0], inputs[1]),
                    },
                ]
            }

            fn read(node: &mut Reader) -> Result<Self> {
                Ok(Self {
                    exclusive: node.flag("exclusive").unwrap_or(false),
                    reverse: node.flag("reverse").unwrap_or(false),
                })
            }

            fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
                b.node(stringify!($name), inputs).set("exclusive", self.exclusive).set("reverse", self.reverse).finish()
            }

            fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
                check_single(inputs, 1..2)?;
                if let Ok(axis) = inputs[1].ints() {
                    inputs[0].axis(axis[0])?;
                }
                Ok(vec![inputs[0].alike()])
            }

            fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
                let axis = job.inputs[0].axis(job.inputs[1].ints()?[0])?;
                Ok(vec![self.running().apply(&inputs[0], axis)?])
            }
        }
    )*};
}

cumulative_operators! {
    CumSum: Sum;
    CumProd: Prod;
}

fn narrow_axis(b: &mut Builder, axis: ValueId) -> Result<ValueId> {
    ensure!(
        b.fact(axis).range().is_some_and(|range| range.fits(DType::I32)),
        Undecided,
        "it needs a constant axis"
    );
    b.cast(axis, DType::I32)
}

#[derive(Clone, Copy, Debug)]
pub struct LogCumSumExp {
    pub axis: i64,
}

impl LogCumSumExp {
    const RUNNING: Running =
        Running { reduction: Reduction::LogSumExp, exclusive: false, reverse: false };

    fn spelled_out(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axis = b.constant(Tensor::scalar(self.axis));
        Self::RUNNING.spelled_out(b, inputs[0], axis)
    }
}

impl Operator for LogCumSumExp {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "LogCumSumExp spelled out", build: Self::spelled_out }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(LogCumSumExp { axis: node.int("axis").unwrap_or(0) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("LogCumSumExp", inputs).set("axis", self.axis).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        inputs[0].axis(self.axis)?;
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![Self::RUNNING.apply(&inputs[0], job.inputs[0].axis(self.axis)?)?])
    }
}
