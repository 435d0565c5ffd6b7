//! Pad.
//!
//! The amounts are the attribute `paddings` at opset 1, `pads` until 10, and an input from 11.
//! `axes` came at 18, and the mode `wrap` at 19.

use crate::operators::prelude::*;
use crate::operators::{Binary, Concat, Expand, Gather, MatMul, Slice, Variadic, compose, data};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PadMode {
    #[default]
    Constant,
    Reflect,
    Edge,
    Wrap,
}

const MODES: &[(&str, PadMode)] = &[
    ("constant", PadMode::Constant),
    ("reflect", PadMode::Reflect),
    ("edge", PadMode::Edge),
    ("wrap", PadMode::Wrap),
];

/// The operands are the data, the amounts and, optionally, the filler and the axes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pad {
    pub mode: PadMode,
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
    let mut seen = vec![false; rank];
    for (index, &axis) in axes.iter().enumerate() {
        let axis = inputs[0].axis(axis)?;
        ensure!(!std::mem::replace(&mut seen[axis], true), Operands, "axis {axis} is padded twice");
        amounts[axis] = (pads[index].clone(), pads[axes.len() + index].clone());
    }
    Ok(amounts)
}

/// The operand of amounts, for every axis of the data.
fn amounts_for_all_axes(b: &mut Builder, inputs: &Operands<ValueId>) -> Result<ValueId> {
    if let Ok(fixed) = Pad::fixed_amounts(&b.facts(inputs)) {
        let (before, after): (Vec<_>, Vec<_>) = fixed.into_iter().unzip();
        return Ok(b.ints(&[before, after].concat()));
    }
    let Some(&axes) = inputs.get(3) else { return Ok(inputs[1]) };
    let places = compose::axis_matrix(b, axes, b.fact(inputs[0]).rank()?)?;
    let sides = compose::reshape_to(b, inputs[1], &[2, -1])?;
    let spread = b.add(MatMul, [sides, places])?;
    compose::reshape_to(b, spread, &[-1])
}

impl Pad {
    /// The constant amounts before and after every axis of the data.
    pub fn fixed_amounts(inputs: &Operands<&Fact>) -> Result<Vec<(i64, i64)>> {
        let fixed = amounts(inputs)?
            .iter()
            .map(|(before, after)| before.number().zip(after.number()))
            .collect::<Option<_>>();
        fixed.ok_or_else(|| fault!(Undecided, "it needs constant amounts"))
    }

    fn in_plain_form(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (mut y, amounts) = (inputs[0], Pad::fixed_amounts(&b.facts(inputs))?);
        for (axis, &(before, after)) in
            amounts.iter().enumerate().filter(|(_, it)| it.0.min(it.1) < 0)
        {
            let cut = before.min(0).saturating_add(after.min(0));
            let may_vanish = b.fact(y).dims()?[axis].number().is_none_or(|size| size + cut < 0);
            ensure!(
                before.max(after) <= 0 || !may_vanish,
                Undecided,
                "the cut may reach into what is added"
            );
            let end = if after < 0 { after } else { i64::MAX };
            y = compose::slice(b, y, axis as i64, before.min(0).saturating_neg(), end)?;
        }
        let (before, after): (Vec<_>, Vec<_>) = amounts.into_iter().unzip();
        let added: Vec<_> = before.into_iter().chain(after).map(|amount| amount.max(0)).collect();
        if added.iter().all(|&amount| amount == 0) {
            return Ok(vec![y]);
        }
        let added = b.ints(&added);
        b.add_all(*self, Operands(vec![Some(y), Some(added), inputs.get(2).copied()]))
    }

    fn as_concats(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let amounts = Pad::fixed_amounts(&b.facts(inputs))?;
        let mut y = inputs[0];
        let filler = match b.cast_like(inputs.get(2), y)? {
            Some(filler) => compose::single(b, filler)?,
            None => b.constant(walk::zeros(&[], b.fact(y).known_dtype()?)?),
        };
        for (axis, (before, after)) in amounts.into_iter().enumerate().filter(|it| it.1 != (0, 0)) {
            ensure!(before.min(after) >= 0, Unsupported, "it cuts");
            let sizes: Option<Vec<_>> = b.fact(y).dims()?.iter().map(Dim::number).collect();
            let mut sizes = sizes.ok_or_else(|| fault!(Undecided, "it needs fixed sizes"))?;
            let mut block = |amount: i64| {
                sizes[axis] = amount;
                let shape = b.ints(&sizes);
                (amount > 0).then(|| b.add(Expand, [filler, shape])).transpose()
            };
            let parts = [block(before)?, Some(y), block(after)?].into_iter().flatten();
            y = b.add(Concat { axis: axis as i64 }, Operands::from_iter(parts))?;
        }
        Ok(vec![y])
    }

    fn as_fixed_gathers(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let (mut y, amounts) = (inputs[0], Pad::fixed_amounts(&b.facts(inputs))?);
        for (axis, (before, after)) in
            amounts.into_iter().enumerate().filter(|(_, it)| *it != (0, 0))
        {
            let Some(size @ 1..) = b.fact(y).dims()?[axis].number() else {
                return Err(fault!(Undecided, "it needs the size of each padded axis"));
            };
            let fits = |amount: i64| (0..=compose::LONGEST_STORED as i64).contains(&amount);
            ensure!(
                [before, size, after].into_iter().all(fits),
                Unsupported,
                "it cuts, or would take many indices"
            );
            let sources: Vec<_> =
                (-before..size + after).map(|at| self.source(at, size - 1)).collect();
            let sources = b.ints(&sources);
            y = b.add(Gather { axis: axis as i64 }, [y, sources])?;
        }
        Ok(vec![y])
    }

    /// The element that is repeated at a place outside an axis which ends with `last`.
    fn source(&self, at: i64, last: i64) -> i64 {
        match self.mode {
            PadMode::Reflect if last > 0 => last - (at.rem_euclid(2 * last) - last).abs(),
            PadMode::Wrap => at.rem_euclid(last + 1),
            _ => at.clamp(0, last),
        }
    }

    fn wrapping_as_gathers(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let (mut y, rank) = (inputs[0], b.fact(inputs[0]).rank()? as i64);
        let (pads, zero) = (amounts_for_all_axes(b, inputs)?, compose::int(b, 0));
        let added = b.add(Variadic::MAX, [pads, zero])?;
        let cut = b.add(Binary::SUB, [added, pads])?;
        for axis in 0..rank {
            let mut sides = |amounts: ValueId| -> Result<[ValueId; 2]> {
                let [before, after] = [axis, rank + axis].map(|at| compose::int(b, at));
                Ok([
                    b.add(Gather { axis: 0 }, [amounts, before])?,
                    b.add(Gather { axis: 0 }, [amounts, after])?,
                ])
            };
            let ([before, after], [front, back]) = (sides(added)?, sides(cut)?);
            if [before, after, front, back]
                .iter()
                .all(|&amount| b.fact(amount).scalar() == Some(0.0))
            {
                continue;
            }
            let (size, lost) = (compose::size(b, y, axis)?, b.add(Binary::ADD, [front, back])?);
            let period = b.add(Binary::SUB, [size, lost])?;
            let (start, limit) =
                (b.add(Binary::SUB, [zero, before])?, b.add(Binary::ADD, [period, after])?);
            let places = compose::count(b, start, limit)?;
            let wrapped = b.add(Binary::MOD, [places, period])?;
            let sources = if b.fact(front).scalar() == Some(0.0) {
                wrapped
            } else {
                b.add(Binary::ADD, [wrapped, front])?
            };
            y = b.add(Gather { axis }, [y, sources])?;
        }
        Ok(vec![y])
    }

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
        if self.mode == PadMode::Constant {
            let [before, after] =
                [before, after].map(|size| walk::broadcast_to(filler, &resized(size)));
            let parts = [before?, x.clone(), after?];
            return data::apply(Concat { axis: axis as i64 }, parts, job.context);
        }
        ensure!(size > 0, Operands, "an empty axis can be padded only with a constant");
        let source = |at: i64| self.source(at, size as i64 - 1) as usize;
        let rows = -(before as i64)..(size + after) as i64;
        let starts: Vec<_> = (0..outer)
            .flat_map(|block| rows.clone().map(move |at| (block * size + source(at)) * inner))
            .collect();
        walk::take_blocks(x, &resized(before + size + after), &starts, inner)
    }
}

impl Operator for Pad {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        const WRAPPED: Expansion<Pad> =
            Expansion { name: "a Gather for each padded axis", build: Pad::wrapping_as_gathers };
        const PLAIN: Expansion<Pad> = Expansion {
            name: "a Slice of what is cut, and a Pad that lists every axis",
            build: Pad::in_plain_form,
        };
        match self.mode {
            PadMode::Constant => &[
                PLAIN,
                Expansion { name: "a Concat with blocks of the filler", build: Self::as_concats },
            ],
            PadMode::Wrap => &[WRAPPED, PLAIN],
            _ => &[
                PLAIN,
                Expansion {
                    name: "a Gather of the repeated elements",
                    build: Self::as_fixed_gathers,
                },
            ],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        node.ints_to_operand(if node.opset == 1 { "paddings" } else { "pads" }, 1);
        node.set_operand(2, node.float("value").map(Tensor::scalar));
        Ok(Pad { mode: node.choice("mode", if node.opset < 19 { &MODES[..3] } else { MODES })? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mode = word_for(self.mode, MODES);
        if b.opset() < 11 {
            let pads = amounts_for_all_axes(b, inputs)?;
            let (pads, filler) = (b.fact(pads).ints()?, b.float_attribute(inputs.get(2))?);
            return b
                .node("Pad", [inputs[0]])
                .set("mode", mode)
                .set("pads", pads)
                .set_some("value", filler)
                .finish();
        }
        let mut operands = inputs.clone().with(2, b.cast_like(inputs.get(2), inputs[0])?);
        if b.opset() < 18 && inputs.get(3).is_some() {
            operands = operands.with(1, Some(amounts_for_all_axes(b, inputs)?)).with(3, None);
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
        let amounts = Pad::fixed_amounts(job.inputs)?;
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
