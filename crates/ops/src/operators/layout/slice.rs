//! Slice. Before opset 10 its bounds and axes are attributes, and it has no steps.

use crate::operators::Gather;
use crate::operators::compose::LONGEST_STORED;
use crate::operators::prelude::*;
use crate::operators::ranks::on_one_row;

/// The operands are the data, the starts, the ends and, optionally, the axes and the steps.
#[derive(Clone, Copy, Debug)]
pub struct Slice;

/// What is taken from one axis.
struct Cut {
    first: Dim,
    count: Dim,
    step: i64,
}

impl Cut {
    /// The first index and the count.
    fn fixed(&self) -> Result<(i64, i64)> {
        let numbers = self.first.number().zip(self.count.number());
        numbers.ok_or_else(|| fault!(Undecided, "it needs constant bounds on axes of fixed size"))
    }
}

/// A bound counted from the front, and clamped between `low` and `high`.
fn clamped(bound: &Dim, size: &Dim, low: i64, high: &Dim) -> Dim {
    /// Exporters write "to the end" as a huge number, and no symbolic axis is taken to be so long.
    const ENDLESS: i64 = i32::MAX as i64;
    let from_front = match (bound.number(), size.number()) {
        (Some(ENDLESS..), None) => return high.clone(),
        (Some(bound), None) if bound <= -ENDLESS => return low.into(),
        (Some(..0), _) => bound + size,
        _ if bound.is_non_negative() => bound.clone(),
        _ if bound.is_non_negative_unless_empty() => return bound.at_most(high),
        _ => return Dim::unknown_integer(),
    };
    from_front.at_least(&low.into()).at_most(high)
}

fn cuts(inputs: &Operands<&Fact>) -> Result<Vec<Cut>> {
    let (dims, starts, ends) = (inputs[0].dims()?, inputs[1].sizes()?, inputs[2].sizes()?);
    let axes =
        inputs.get(3).map_or_else(|| Ok((0..starts.len() as i64).collect()), |axes| axes.ints())?;
    let steps = inputs.get(4).map_or_else(|| Ok(vec![1; starts.len()]), |steps| steps.ints())?;
    if let Some(index) =
        [ends.len(), axes.len(), steps.len()].iter().position(|&len| len != starts.len())
    {
        return Err(fault!(
            Operands,
            "the starts, ends, axes and steps of a Slice must be equally many"
        )
        .at_input(index + 2, "")
        .at_input(1, ""));
    }
    let mut cuts: Vec<_> =
        dims.iter().map(|size| Cut { first: Dim::ZERO, count: size.clone(), step: 1 }).collect();
    let mut seen = vec![false; dims.len()];
    for (index, (&axis, &step)) in axes.iter().zip(&steps).enumerate() {
        let axis = inputs[0].axis(axis)?;
        ensure!(step != 0, Operands, "the step of a Slice cannot be 0");
        ensure!(!std::mem::replace(&mut seen[axis], true), Operands, "axis {axis} is sliced twice");
        let size = &dims[axis];
        let (high, lowest_end) = if step > 0 { (size.clone(), 0) } else { (size - 1, -1) };
        let (first, end) = (
            clamped(&starts[index], size, 0, &high),
            clamped(&ends[index], size, lowest_end, &high),
        );
        let count = ((end - &first) * step.signum()).ceil_div(step.saturating_abs());
        let count = if count == *size { count } else { count.at_least(&Dim::ZERO).into_size() };
        cuts[axis] = Cut { first, count, step };
    }
    Ok(cuts)
}

impl Slice {
    /// The first index and the step on each axis, if they are numbers.
    pub fn starts_and_steps(inputs: &Operands<&Fact>) -> Result<Vec<(i64, i64)>> {
        cuts(inputs)?.iter().map(|cut| Ok((cut.fixed()?.0, cut.step))).collect()
    }

    /// What is taken from each axis, if that is known and every step is 1.
    pub fn ranges(inputs: &Operands<&Fact>) -> Option<Vec<Positions<usize>>> {
        let range = |cut: Cut| {
            let (first, count) = cut.first.size().zip(cut.count.size())?;
            (cut.step == 1).then_some(first..first + count)
        };
        cuts(inputs).ok()?.into_iter().map(range).collect()
    }

    /// A range of one axis of a tensor.
    pub(crate) fn along(x: &Tensor, axis: usize, range: Positions<usize>) -> Result<Tensor> {
        if range.len() == x.shape()[axis] {
            return Ok(x.clone());
        }
        let (mut shape, strides) = (x.shape().to_vec(), walk::strides(x.shape()));
        shape[axis] = range.len();
        walk::strided_copy(x, &shape, range.start as isize * strides[axis], &strides)
    }

    fn with_plain_bounds(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let facts = b.facts(inputs);
        let mut lists = [(); 4].map(|()| Vec::new());
        for (axis, (cut, size)) in (0..).zip(cuts(&facts)?.into_iter().zip(facts[0].dims()?)) {
            ensure!(cut.step > 0, Unsupported, "it runs backwards");
            if cut.step == 1 && cut.count == *size {
                continue;
            }
            let (first, count) = cut.fixed()?;
            let step = if count > 1 { cut.step } else { 1 };
            let entries = [first, first + (count - 1) * step + 1, axis, step];
            lists.iter_mut().zip(entries).for_each(|(list, entry)| list.push(entry));
        }
        if lists[0].is_empty() {
            return Ok(vec![inputs[0]]);
        }
        let [starts, ends, axes, steps] = lists.map(|list| b.ints(&list));
        b.add_all(Slice, [inputs[0], starts, ends, axes, steps])
    }

    fn of_a_row(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        on_one_row(b, self, inputs, |b, operands| {
            let axes = b.ints(&[1]);
            let axes = b.cast_like(Some(&axes), inputs[1])?;
            b.add(Slice, operands.with(3, axes))
        })
    }

    fn as_gathers(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (mut y, facts) = (inputs[0], b.facts(inputs));
        let (cuts, dims) = (cuts(&facts)?, facts[0].dims()?.to_vec());
        ensure!(cuts.iter().any(|cut| cut.step != 1), Unsupported, "it has no steps");
        for (axis, (cut, size)) in (0..).zip(cuts.into_iter().zip(dims)) {
            if cut.step == 1 && cut.count == size {
                continue;
            }
            let (first, count) = cut.fixed()?;
            ensure!(
                count.unsigned_abs() <= LONGEST_STORED,
                Unsupported,
                "it would take {count} indices"
            );
            let indices = b.ints(&(0..count).map(|at| first + at * cut.step).collect::<Vec<_>>());
            y = b.add(Gather { axis }, [y, indices])?;
        }
        Ok(vec![y])
    }
}

impl Operator for Slice {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion { name: "a Gather for each sliced axis", build: Self::as_gathers },
            Expansion {
                name: "a Slice with bounds inside its axes",
                build: Self::with_plain_bounds,
            },
            Expansion { name: "a Slice of a row", build: Self::of_a_row },
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        for (index, name) in [(1, "starts"), (2, "ends"), (3, "axes")] {
            node.ints_to_operand(name, index);
        }
        Ok(Slice)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if b.opset() >= 11 {
            return b.node("Slice", inputs).finish();
        }
        let axes = inputs.get(3).map(|&axes| b.axes(axes, inputs[0])).transpose()?;
        if b.opset() == 10 {
            let axes = axes.map(|axes| b.ints(&axes));
            let axes = b.cast_like(axes.as_ref(), inputs[1])?;
            return b.node("Slice", inputs.clone().with(3, axes)).finish();
        }
        if inputs.get(4).is_some_and(|&steps| {
            !b.fact(steps).ints().is_ok_and(|steps| steps.iter().all(|&step| step == 1))
        }) {
            b.require_opset(10, "a Slice with steps")?;
        }
        let (starts, ends) = (b.fact(inputs[1]).ints()?, b.fact(inputs[2]).ints()?);
        b.node("Slice", [inputs[0]])
            .set_some("axes", axes)
            .set("ends", ends)
            .set("starts", starts)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let shape = match cuts(inputs) {
            Err(fault) if !fault.is_invalid() => unknown_shape(inputs[0].rank()?),
            cuts => cuts?.into_iter().map(|cut| cut.count).collect(),
        };
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (mut strides, mut first) = (walk::strides(inputs[0].shape()), 0);
        for (stride, cut) in strides.iter_mut().zip(cuts(job.inputs)?) {
            first += cut.first.size().unwrap_or(0) as isize * *stride;
            // A step that is never taken may be huge.
            *stride *= if cut.count == Dim::ONE { 1 } else { cut.step as isize };
        }
        Ok(vec![walk::strided_copy(&inputs[0], &job.shape(0)?, first, &strides)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }

    fn dispute(&self, inputs: &Operands<&Fact>) -> Option<&'static str> {
        let steps = inputs.get(4)?.ints().ok()?;
        let is_largest = |end: &Dim| [i64::MAX, i32::MAX.into()].map(Some).contains(&end.number());
        let mut cuts = inputs[2].sizes().ok()?.into_iter().zip(steps);
        cuts.any(|(end, step)| step < 0 && is_largest(&end))
            .then_some("a negative step towards the largest end")
    }
}
