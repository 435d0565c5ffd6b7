//! Pad.
//!
//! The amounts are the attribute `paddings` at opset 1, `pads` until 10, and an input from 11.
//! `axes` came at 18, and the mode `wrap` at 19.

use crate::operators::prelude::*;
use crate::operators::{Concat, Slice};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Constant,
    Reflect,
    Edge,
    Wrap,
}

const MODES: &[(&str, Mode)] = &[
    ("constant", Mode::Constant),
    ("reflect", Mode::Reflect),
    ("edge", Mode::Edge),
    ("wrap", Mode::Wrap),
];

/// The operands are the data, the amounts and, optionally, the filler and the axes.
#[derive(Clone, Copy, Debug)]
pub struct Pad {
    mode: Mode,
}

/// The amounts before and after every axis of the data. A negative one cuts.
fn amounts(inputs: &Operands<&Fact>) -> Result<Vec<(Dim, Dim)>> {
    let (rank, pads) = (inputs[0].rank()?, inputs[1].sizes()?);
    let axes = inputs.get(3).map_or_else(|| Ok((0..rank as i64).collect()), |axes| axes.ints())?;
    if pads.len() != 2 * axes.len() {
        return Err(fault!(
            Operands,
            "padding {} axes takes {} amounts, not {}",
            axes.len(),
            2 * axes.len(),
            pads.len()
        )
        .at_input(1, ""));
    }
    let mut amounts = vec![(Dim::ZERO, Dim::ZERO); rank];
    for (index, &axis) in axes.iter().enumerate() {
        amounts[inputs[0].axis(axis)?] = (pads[index].clone(), pads[axes.len() + index].clone());
    }
    Ok(amounts)
}

fn fixed_amounts(inputs: &Operands<&Fact>) -> Result<Vec<(i64, i64)>> {
    let fixed = amounts(inputs)?
        .iter()
        .map(|(before, after)| before.number().zip(after.number()))
        .collect::<Option<_>>();
    fixed.ok_or_else(|| fault!(Undecided, "it needs constant amounts"))
}

impl Pad {
    fn extend(
        &self,
        x: &Tensor,
        axis: usize,
        [before, after]: [usize; 2],
        filler: &Tensor,
        job: &Job,
    ) -> Result<Tensor> {
        let (outer, size, inner) = walk::around(x.shape(), axis);
        let resized = |size: usize| [&x.shape()[..axis], &[size], &x.shape()[axis + 1..]].concat();
        if self.mode == Mode::Constant {
            let [before, after] =
                [before, after].map(|size| walk::broadcast_to(filler, &resized(size)));
            let concat: &dyn crate::AnyOperator = &Concat { axis: axis as i64 };
            return Ok(concat.run(&[before?, x.clone(), after?].into(), job.context)?.remove(0));
        }
        ensure!(size > 0, Operands, "an empty axis can be padded only with a constant");
        let last = size as i64 - 1;
        let source = |at: i64| match self.mode {
            Mode::Reflect if last > 0 => last - (at.rem_euclid(2 * last) - last).abs(),
            Mode::Wrap => at.rem_euclid(last + 1),
            _ => at.clamp(0, last),
        } as usize;
        let rows = -(before as i64)..(size + after) as i64;
        let starts: Vec<_> = (0..outer)
            .flat_map(|block| rows.clone().map(move |at| (block * size + source(at)) * inner))
            .collect();
        walk::take_blocks(x, &resized(before + size + after), &starts, inner)
    }
}

impl Operator for Pad {
    fn read(node: &mut Reader) -> Result<Self> {
        node.ints_to_operand(if node.opset == 1 { "paddings" } else { "pads" }, 1);
        node.set_operand(2, node.float("value").map(Tensor::scalar));
        Ok(Pad { mode: node.choice("mode", if node.opset < 19 { &MODES[..3] } else { MODES })? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mode = word_for(self.mode, MODES);
        let for_all_axes = |b: &Builder| -> Result<Vec<i64>> {
            let (before, after): (Vec<_>, Vec<_>) =
                fixed_amounts(&inputs.map(|&value| b.fact(value)))?.into_iter().unzip();
            Ok([before, after].concat())
        };
        if b.opset() < 11 {
            let (pads, filler) = (for_all_axes(b)?, b.float_attribute(inputs.get(2))?);
            return b
                .node("Pad", [inputs[0]])
                .set("mode", mode)
                .set("pads", pads)
                .set_some("value", filler)
                .finish();
        }
        let mut operands = inputs.clone().with(2, b.cast_like(inputs.get(2), inputs[0])?);
        if b.opset() < 18 && inputs.get(3).is_some() {
            let pads = for_all_axes(b)?;
            operands = operands.with(1, Some(b.ints(&pads))).with(3, None);
        }
        b.node("Pad", operands).set("mode", mode).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 2..3)?;
        let dims = inputs[0].dims()?;
        let shape = match amounts(inputs) {
            Err(fault) if !fault.is_invalid() => unknown_shape(dims.len()),
            amounts => as_shape(
                dims.iter()
                    .zip(amounts?)
                    .map(|(size, (before, after))| size + before + after)
                    .collect(),
                1,
            )?,
        };
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (mut y, shape, dtype) = (inputs[0].clone(), job.shape(0)?, inputs[0].dtype());
        let filler = match inputs.get(2) {
            Some(filler) => filler.cast(dtype)?.reshape(&[])?,
            None => walk::zeros(&[], dtype)?,
        };
        // All cuts come first, so that nothing in between is larger than the output.
        let amounts = fixed_amounts(job.inputs)?;
        let mut added = Vec::new();
        for (axis, &(before, after)) in amounts.iter().enumerate() {
            let size = y.shape()[axis];
            let [front, back] = [before, after].map(|amount| amount.min(0).unsigned_abs() as usize);
            let kept = front.min(size)..size.saturating_sub(back).max(front.min(size));
            let before = (before.max(0) as usize).min(shape[axis]);
            added.push([before, shape[axis] - before - kept.len()]);
            y = Slice::along(&y, axis, kept)?;
        }
        for (axis, added) in added.into_iter().enumerate().filter(|(_, added)| *added != [0, 0]) {
            y = self.extend(&y, axis, added, &filler, job)?;
        }
        Ok(vec![y])
    }
}
