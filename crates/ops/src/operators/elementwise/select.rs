//! Where.

use onnxsmith_tensor::Element;

use super::alignment::{of_one_rank, of_one_shape};
use super::broadcast::common_shape;

use crate::operators::prelude::*;
use crate::operators::{Binary, Concat, Expand, Gather, GatherElements, compose};

/// The operands are the condition, the value where it holds, and the value elsewhere.
#[derive(Clone, Copy, Debug)]
pub struct Where;

impl Where {
    /// Does no arithmetic, so that NaN and infinity stay where they are.
    pub fn by_position(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let dims = common_shape(&b.facts(inputs))?;
        let stretched = |b: &mut Builder, x: ValueId| {
            let whole = if b.fact(x).dims()? == dims {
                x
            } else {
                let sizes: Option<Vec<_>> = dims.iter().map(Dim::number).collect();
                let shape =
                    b.ints(&sizes.ok_or_else(|| fault!(Undecided, "it needs fixed sizes"))?);
                b.add(Expand, [x, shape])?
            };
            compose::unsqueeze(b, whole, &[0])
        };
        let choices = [stretched(b, inputs[2])?, stretched(b, inputs[1])?];
        let stack = b.add(Concat { axis: 0 }, choices)?;
        let position = b.cast(inputs[0], DType::I64)?;
        if b.fact(position).fixed_len() == Some(1) {
            let position = compose::reshape_to(b, position, &[1])?;
            let chosen = b.add(Gather { axis: 0 }, [stack, position])?;
            return Ok(vec![compose::squeeze(b, chosen, 0)?]);
        }
        let positions = stretched(b, position)?;
        let chosen = b.add(GatherElements { axis: 0 }, [stack, positions])?;
        Ok(vec![compose::squeeze(b, chosen, 0)?])
    }

    /// For toolchains without boolean constants. The mask is stored as floats, and a comparison of
    /// a computed operand, whatever it gives, keeps the condition from being folded again.
    fn with_computed_condition(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        ensure!(b.fact(inputs[0]).tensor().is_some(), Unsupported, "the condition is computed");
        let Some(&computed) = inputs.iter().find(|&&value| b.fact(value).tensor().is_none()) else {
            return Err(fault!(Unsupported, "every operand is constant"));
        };
        let any = b.with_scalar(Binary::GREATER, computed, 0)?;
        let (any, mask) = (b.cast(any, DType::F32)?, b.cast(inputs[0], DType::F32)?);
        let twice = b.with_scalar(Binary::MUL, mask, 2)?;
        let bound = b.with_scalar(Binary::SUB, twice, 0.5)?;
        let condition = b.add(Binary::GREATER, [bound, any])?;
        b.add_all(Where, [condition, inputs[1], inputs[2]])
    }
}

impl Operator for Where {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion {
                name: "a Where of operands of one rank",
                build: |it, b, inputs| of_one_rank(it, b, inputs),
            },
            Expansion {
                name: "a Where of operands of one shape",
                build: |it, b, inputs| of_one_shape(it, b, inputs),
            },
            Expansion {
                name: "a Where whose mask is stored as floats",
                build: Self::with_computed_condition,
            },
            Expansion { name: "a lookup in the stacked choices", build: Self::by_position },
        ]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(Where)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Where", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[1].reshaped(common_shape(inputs)?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        fn choose<T: Element>(inputs: &Operands<Tensor>, shape: &[usize]) -> Result<Tensor> {
            let strides =
                [0, 1, 2].map(|index| walk::broadcast_strides(inputs[index].shape(), shape.len()));
            let (condition, choices) = (
                inputs[0].as_slice::<bool>()?,
                [inputs[1].as_slice::<T>()?, inputs[2].as_slice()?],
            );
            let mut out = Vec::with_capacity(shape.iter().product());
            walk::for_each_run(
                shape,
                strides.each_ref().map(Vec::as_slice),
                &mut |starts, len, steps| {
                    let at = |operand: usize, i: usize| {
                        starts[operand] as usize + i * steps[operand] as usize
                    };
                    out.extend(
                        (0..len)
                            .map(|i| {
                                if condition[at(0, i)] {
                                    &choices[0][at(1, i)]
                                } else {
                                    &choices[1][at(2, i)]
                                }
                            })
                            .cloned(),
                    );
                },
            );
            Ok(Tensor::new(shape, out)?)
        }
        let dtype = inputs[1].dtype();
        Ok(vec![
            dispatch!(any, dtype, T => choose::<T>(inputs, &job.shape(0)?), else Err(walk::unsupported(dtype)))?,
        ])
    }

    fn moved_operands(&self) -> Positions<usize> {
        1..3
    }
}
