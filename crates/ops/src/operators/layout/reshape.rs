//! Reshape and Flatten.
//!
//! Reshape's target is an attribute before opset 5. A 0 in it copies the input's size, unless
//! `allowzero` (from 14) is set. Inference takes the data not to be empty where a size is symbolic.

use crate::operators::prelude::*;
use crate::operators::{Binary, Expand, Reduce, Reduction, Size, Slice, ranks};

/// The operands are the data and the target shape.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reshape {
    /// A 0 in the target is a size.
    pub literal_zero: bool,
}

impl Reshape {
    /// Whether a size in a target is 0 only if the data is empty.
    pub fn is_nonzero(size: &Dim, data: &Fact) -> bool {
        let divides = |total: Dim| size.number().is_none() && total.floor_div(size) * size == total;
        size.is_positive() || data.dims().map(Dim::product).is_ok_and(divides)
    }

    fn with_zeros_to_copy(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let target_rank = b.fact(inputs[1]).sizes()?.len();
        Reshape::copying_zeros(b, inputs[0], inputs[1], target_rank)
    }

    fn as_sum(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(b.fact(inputs[1]).fixed_len() == Some(0), Unsupported, "the result is no scalar");
        let dtype = b.fact(inputs[0]).known_dtype()?;
        let x = if dtype == DType::Bool { b.cast(inputs[0], DType::F32)? } else { inputs[0] };
        let sum = b.add(Reduce::dropping(Reduction::Sum), [x])?;
        Ok(vec![b.cast(sum, dtype)?])
    }

    fn as_product(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(b.fact(inputs[0]).rank()? == 0, Unsupported, "the data is no scalar");
        let (dtype, rank) = (b.fact(inputs[0]).known_dtype()?, b.fact(inputs[1]).ints()?.len());
        let x = if dtype == DType::Bool { b.cast(inputs[0], DType::F32)? } else { inputs[0] };
        let one = Tensor::new(&vec![1; rank.max(2)], vec![1i32])?.cast(b.fact(x).known_dtype()?)?;
        let one = b.constant(one);
        let product = b.add(Binary::MUL, [x, one])?;
        let y = if rank < 2 { b.add(*self, [product, inputs[1]])? } else { product };
        Ok(vec![b.cast(y, dtype)?])
    }

    /// A 0 that copies is as good as a literal one if the size that it copies is 0. So each axis is
    /// cut to the number of elements, which changes only an empty tensor.
    pub(super) fn copying_zeros(
        b: &mut Builder,
        x: ValueId,
        target: ValueId,
        most_axes: usize,
    ) -> Result<Vec<ValueId>> {
        if b.fact(x).fixed_len().is_some_and(|len| len > 0) {
            return b.add_all(Reshape::default(), [x, target]);
        }
        let x = if b.fact(x).shape.is_some() { x } else { b.add(Flatten { axis: 0 }, [x])? };
        let x = b.append_axes(x, most_axes.saturating_sub(b.fact(x).rank()?))?;
        let (rank, starts) = (b.fact(x).rank()?, b.ints(&vec![0; b.fact(x).rank()?]));
        let ends = if b.fact(x).fixed_len() == Some(0) {
            starts
        } else {
            let (count, len) = (b.add(Size, [x])?, b.ints(&[rank as i64]));
            b.add(Expand, [count, len])?
        };
        let cut = b.add(Slice, [x, starts, ends])?;
        b.add_all(Reshape::default(), [cut, target])
    }
}

impl Operator for Reshape {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match self.literal_zero {
            true => &[Expansion {
                name: "a Reshape whose zeros copy zeros",
                build: Self::with_zeros_to_copy,
            }],
            false => &[
                Expansion { name: "the sum of the only element", build: Self::as_sum },
                Expansion { name: "a product of the scalar with a one", build: Self::as_product },
            ],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        if node.opset < 5 {
            node.set_operand(1, Some(Tensor::vector(node.ints("shape").unwrap_or_default())));
        }
        Ok(Reshape { literal_zero: node.flag("allowzero").unwrap_or(false) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let is_not_zero =
            |size: &Dim| size.is_named() && Reshape::is_nonzero(size, b.fact(inputs[0]));
        let has_no_zero = b.fact(inputs[0]).fixed_len().is_some_and(|len| len > 0)
            || b.fact(inputs[1]).sizes().is_ok_and(|sizes| sizes.iter().all(is_not_zero));
        let needs_flag = self.literal_zero && (b.opset() >= 14 || !has_no_zero);
        if needs_flag {
            b.require_opset(14, "a Reshape to a size that may be 0")?;
        }
        b.node("Reshape", inputs).set_flag("allowzero", needs_flag).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, target) = (inputs[0], inputs[1].sizes()?);
        let misfit = |why: &str| {
            fault!(Operands, "{x} cannot be reshaped to {}: {why}", show_shape(&target))
                .at_input(1, "")
                .at_input(0, "")
        };
        let (mut shape, mut free_axis) = (Vec::new(), None);
        for (axis, size) in target.iter().enumerate() {
            shape.push(match (size.number(), &x.shape) {
                (Some(..-1), _) => return Err(misfit("a size is negative")),
                (Some(-1), _) if free_axis.replace(axis).is_some() => {
                    return Err(misfit("only one size may be -1"));
                }
                (Some(-1), _) => Dim::ONE,
                (Some(0), Some(dims)) if !self.literal_zero => {
                    dims.get(axis).ok_or_else(|| misfit("a 0 has no axis to copy"))?.clone()
                }
                (Some(0), None) if !self.literal_zero => Dim::unknown(),
                // Like `n // 2`, it may come to 0, and then copies.
                (None, _)
                    if !self.literal_zero && size.is_named() && !Reshape::is_nonzero(size, x) =>
                {
                    Dim::unknown()
                }
                _ => size.clone().into_size(),
            });
        }
        let (total, given) =
            (x.dims().map_or_else(|_| Dim::unknown(), Dim::product), Dim::product(&shape));
        if let Some(axis) = free_axis {
            if given == Dim::ZERO {
                return Err(misfit("beside a size of 0, -1 could be anything"));
            }
            shape[axis] = total.floor_div(&given).into_size();
        }
        if total
            .number()
            .zip(Dim::product(&shape).number())
            .is_some_and(|(before, after)| before != after)
        {
            return Err(misfit(&format!("it has {total} elements")));
        }
        Ok(vec![x.reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].reshape(&job.shape(0)?)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}

/// Makes a matrix whose rows are the axes before `axis`, which may equal the rank.
#[derive(Clone, Copy, Debug)]
pub struct Flatten {
    pub axis: i64,
}

impl Operator for Flatten {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Reshape to the flattened shape", build: ranks::as_reshape }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Flatten { axis: node.int("axis").unwrap_or(1) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axis = if self.axis < 0 { b.axis(self.axis, inputs[0])? } else { self.axis };
        b.node("Flatten", inputs).set("axis", axis).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let x = inputs[0];
        let Ok(dims) = x.dims() else { return Ok(vec![x.reshaped(unknown_shape(2))]) };
        let (rows, columns) = dims.split_at(if self.axis == dims.len() as i64 {
            dims.len()
        } else {
            x.axis(self.axis)?
        });
        Ok(vec![x.reshaped(vec![Dim::product(rows), Dim::product(columns)])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].reshape(&job.shape(0)?)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
