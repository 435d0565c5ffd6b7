//! GroupedMatMul, which exists from opset 29: each row times the matrices that it selects.

use std::collections::BTreeMap;

use super::product::{check_depth, stacked_product};
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Arithmetic, Binary, Gather, MatMul, Transpose};

/// The operands are the rows, the matrices, the selections and, optionally, a bias for each matrix.
#[derive(Clone, Copy, Debug)]
pub struct GroupedMatMul {
    pub transpose_weights: bool,
}

impl GroupedMatMul {
    /// Gathering the matrices instead would copy one for every selection.
    fn as_all_products(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let order = if self.transpose_weights { [0, 2, 1] } else { [0, 1, 2] };
        let weights = transpose(b, inputs[1], &order)?;
        let products = b.add(MatMul, [inputs[0], weights])?;
        let bias = inputs.get(3).map(|&bias| unsqueeze(b, bias, &[1])).transpose()?;
        let products = plus(b, products, bias.as_ref())?;
        let sizes = [joint_size(b, products, 0..2)?, size(b, weights, 2)?];
        let table = reshape(b, products, &sizes)?;

        let (row_count, groups) = (size(b, inputs[0], 0)?, b.cast(inputs[2], DType::I64)?);
        let rows = indices(b, row_count)?;
        let offsets = [b.add(Binary::MUL, [groups, row_count])?, unsqueeze(b, rows, &[1])?];
        let positions = b.add(Binary::ADD, offsets)?;
        b.add_all(Gather { axis: 0 }, [table, positions])
    }
}

impl Operator for GroupedMatMul {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a selection from all products", build: Self::as_all_products }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(GroupedMatMul { transpose_weights: node.flag("transB").unwrap_or(false) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("GroupedMatMul", inputs).set_flag("transB", self.transpose_weights).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let ([rows, depth], [_, selections]) = (axes_of(inputs, 0)?, axes_of(inputs, 2)?);
        let [groups, mut inner, mut columns] = axes_of(inputs, 1)?;
        if self.transpose_weights {
            std::mem::swap(&mut inner, &mut columns);
        }
        check_depth(&depth, &inner)?;
        expect_shape(inputs, 2, &[&rows, &selections])?;
        expect_shape(inputs, 3, &[&groups, &columns])?;
        Ok(vec![inputs[0].reshaped(vec![rows, selections, columns])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, weights, shape) = (&inputs[0], &inputs[1], job.shape(0)?);
        let (groups, depth, columns) = (weights.shape()[0], x.shape()[1], shape[2]);
        let mut slots_by_group = BTreeMap::<usize, Vec<usize>>::new();
        for (slot, index) in inputs[2].to_vec::<i64>()?.into_iter().enumerate() {
            let group = usize::try_from(index).ok().filter(|&group| group < groups);
            let group = group.ok_or_else(|| {
                fault!(Operands, "there is no group {index} among {groups}").at_input(2, "")
            })?;
            slots_by_group.entry(group).or_default().push(slot);
        }
        let mut out = vec![0.0; shape.iter().product()];
        for (group, slots) in slots_by_group {
            let of_group = |all: &Tensor| {
                let len = all.len() / groups;
                walk::take_blocks(all, &all.shape()[1..], &[group * len], len)
            };
            let starts: Vec<_> = slots.iter().map(|slot| slot / shape[1] * depth).collect();
            let rows = walk::take_blocks(x, &[slots.len(), depth], &starts, depth)?;
            let mut matrix = of_group(weights)?;
            if self.transpose_weights {
                matrix = Transpose { order: None }.apply(&matrix)?;
            }
            let mut product = stacked_product(job.context.cpu, &rows, &matrix)?;
            if let Some(bias) = inputs.get(3) {
                product = Arithmetic::Add.apply(&product, &of_group(bias)?, product.shape())?;
            }
            for (slot, row) in slots.into_iter().zip(product.to_vec::<f64>()?.chunks_exact(columns))
            {
                out[slot * columns..][..columns].copy_from_slice(row);
            }
        }
        Ok(vec![walk::narrowed(&shape, out, x.dtype())?])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        MatMul.multiply_adds(inputs, output)
    }
}
