//! The reductions. `axes` is an attribute before opset 13 for ReduceSum, and before 18 for the rest.

use super::combine::Reduction::{self, *};

use crate::Contents;
use crate::fact::chosen_axes;
use crate::operators::prelude::*;

const NAMES: &[(&str, Reduction)] = &[
    ("ReduceSum", Sum),
    ("ReduceMean", Mean),
    ("ReduceMax", Max),
    ("ReduceMin", Min),
    ("ReduceProd", Prod),
    ("ReduceL1", L1),
    ("ReduceL2", L2),
    ("ReduceLogSum", LogSum),
    ("ReduceLogSumExp", LogSumExp),
    ("ReduceSumSquare", SumSquare),
];

/// The operands are the data and, optionally, the axes.
#[derive(Clone, Copy, Debug)]
pub struct Reduce {
    pub reduction: Reduction,
    pub keep_axes: bool,
    /// No axes means none, and not all.
    pub empty_means_none: bool,
}

impl Reduce {
    pub fn new(reduction: Reduction) -> Reduce {
        Reduce { reduction, keep_axes: true, empty_means_none: false }
    }

    /// For each axis of the data, whether it is reduced.
    pub fn reduced_axes(&self, inputs: &Operands<&Fact>) -> Result<Vec<bool>> {
        let axes = inputs.get(1).map_or(Ok(Vec::new()), |axes| axes.ints())?;
        let rank = inputs[0].rank()?;
        if axes.is_empty() {
            Ok(vec![!self.empty_means_none; rank])
        } else {
            chosen_axes(&axes, rank)
        }
    }
}

impl Operator for Reduce {
    fn read(node: &mut Reader) -> Result<Self> {
        node.ints_to_operand("axes", 1);
        Ok(Reduce {
            reduction: node.member(NAMES),
            keep_axes: node.flag("keepdims").unwrap_or(true),
            empty_means_none: node.flag("noop_with_empty_axes").unwrap_or(false),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let name = word_for(self.reduction, NAMES);
        if b.opset() >= if self.reduction == Sum { 13 } else { 18 } {
            return b
                .node(name, inputs)
                .set("keepdims", self.keep_axes)
                .set_flag("noop_with_empty_axes", self.empty_means_none)
                .finish();
        }
        let axes = inputs
            .get(1)
            .map(|&axes| b.axes(axes, inputs[0]))
            .transpose()?
            .filter(|axes| !axes.is_empty());
        if axes.is_none() && self.empty_means_none {
            ensure!(
                !matches!(self.reduction, L1 | L2 | LogSum | SumSquare),
                Unsupported,
                "{name} over no axes needs opset 18"
            );
            return Ok(vec![inputs[0]]);
        }
        b.node(name, [inputs[0]]).set_some("axes", axes).set("keepdims", self.keep_axes).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, dims) = (inputs[0], inputs[0].dims()?);
        if inputs.get(1).is_some_and(|axes| axes.tensor().is_none()) {
            return Ok(vec![Fact::new(x.dtype, self.keep_axes.then(|| unknown_shape(dims.len())))]);
        }
        let left = |(dim, reduced): (&Dim, bool)| {
            if reduced { self.keep_axes.then_some(Dim::ONE) } else { Some(dim.clone()) }
        };
        let y = x.reshaped(dims.iter().zip(self.reduced_axes(inputs)?).filter_map(left).collect());
        Ok(vec![match &x.contents {
            Contents::Sizes(sizes) if self.reduction == Prod && y.fixed_len() == Some(1) => {
                y.with_sizes(vec![Dim::product(sizes)])
            }
            _ => y,
        }])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let sizes = inputs[0].shape().iter().zip(self.reduced_axes(job.inputs)?);
        let kept: Vec<usize> =
            sizes.map(|(&size, reduced)| if reduced { 1 } else { size }).collect();
        Ok(vec![self.reduction.apply(&inputs[0], &kept)?.reshape(&job.shape(0)?)?])
    }
}
