//! The reductions. `axes` is an attribute before opset 13 for ReduceSum, and before 18 for the rest.

use super::combine::Reduction::{self, *};

use crate::Contents;
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Binary, Clip, Concat, Shape, Size, Squeeze, Unary, Where, compose, ranks};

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

    /// The reduced axes go.
    pub(crate) fn dropping(reduction: Reduction) -> Reduce {
        Reduce { keep_axes: false, ..Reduce::new(reduction) }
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

    /// Splits each axis in two, of which the first has size 1 if it is reduced, and else the second.
    fn over_computed_axes(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let Some(&axes) = inputs.get(1).filter(|&&axes| b.fact(axes).ints().is_err()) else {
            return Err(fault!(Unsupported, "the axes are constant"));
        };
        let (x, rank) = (inputs[0], b.fact(inputs[0]).rank()?);
        let may_be_none = b.fact(axes).fixed_len().is_none();
        ensure!(self.keep_axes || !may_be_none, Undecided, "it needs the number of axes");
        ensure!(rank > 0, Unsupported, "a scalar has no axes");
        let mut is_reduced = compose::axis_mask(b, axes, rank)?;
        if may_be_none && !self.empty_means_none {
            let count = b.add(Size, [axes])?;
            let means_all = b.with_scalar(Binary::EQUAL, count, 0)?;
            is_reduced = b.add(Binary::OR, [is_reduced, means_all])?;
        }
        let (shape, one) = (Shape::of(b, x)?, compose::int(b, 1));
        let mut column = |reduced: ValueId, kept: ValueId| {
            let sizes = b.add(Where, [is_reduced, reduced, kept])?;
            b.append_axes(sizes, 1)
        };
        let columns = [column(one, shape)?, column(shape, one)?];
        let pairs = b.add(Concat { axis: 1 }, columns)?;
        let split_shape = compose::reshape_to(b, pairs, &[-1])?;
        let split = compose::reshape(b, x, split_shape)?;
        let second_axes = b.ints(&(0..rank as i64).map(|axis| 2 * axis + 1).collect::<Vec<_>>());
        let y = b.add(Reduce::dropping(self.reduction), [split, second_axes])?;
        if self.keep_axes { Ok(vec![y]) } else { b.add_all(Squeeze, [y, axes]) }
    }

    /// What is left of a reduction over no axes is the function that it applies to each element.
    fn over_a_new_axis(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let has_no_axes = inputs.get(1).is_none_or(|&axes| b.fact(axes).fixed_len() == Some(0));
        ensure!(self.empty_means_none && has_no_axes, Unsupported, "it reduces some axes");
        let x = compose::unsqueeze(b, inputs[0], &[0])?;
        Ok(vec![compose::reduce(b, self.reduction, x, 0)?])
    }

    /// The result has two axes at least until it is reshaped. A whole tensor is reduced as one row.
    fn giving_a_matrix(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let shape = ranks::result_shape(b, self, inputs)?;
        let is_reduced = self.reduced_axes(&b.facts(inputs))?;
        let reduced = if Dim::product(&shape) == Dim::ONE {
            let operands = [compose::reshape_to(b, inputs[0], &[1, -1])?, b.ints(&[1])];
            b.add(Reduce::new(self.reduction), operands)?
        } else {
            ensure!(!self.keep_axes && is_reduced.contains(&true), Unsupported, "it drops no axis");
            b.add(Reduce { keep_axes: true, ..*self }, inputs)?
        };
        Ok(vec![ranks::reshape_as(b, reduced, &shape)?])
    }

    fn axis_by_axis(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let is_reduced = self.reduced_axes(&b.facts(inputs))?;
        let axes: Vec<_> = (0..).zip(is_reduced).filter(|it| it.1).map(|it| it.0).collect();
        let is_precise = matches!(b.fact(inputs[0]).known_dtype()?, DType::F32 | DType::F64);
        ensure!(
            is_precise || matches!(self.reduction, Max | Min),
            Unsupported,
            "each step would round"
        );
        ensure!(axes.len() > 1, Unsupported, "it has no more than one");
        let reduce = |y, &axis: &i64| {
            let axis = b.ints(&[axis]);
            b.add(*self, [y, axis])
        };
        Ok(vec![axes.iter().rev().try_fold(inputs[0], reduce)?])
    }

    /// The extreme of no elements is the limit of the type, and must not wrap on the way back.
    fn as_extreme_of_int32(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let dtype = b.fact(inputs[0]).known_dtype()?;
        ensure!(
            matches!(dtype, DType::Bool | DType::I8 | DType::U8),
            Unsupported,
            "the elements are not bytes"
        );
        let wide = b.cast(inputs[0], DType::I32)?;
        let extreme = b.add(*self, inputs.clone().with(0, Some(wide)))?;
        let Some((lowest, highest)) = dtype.integer_range() else {
            return Ok(vec![b.with_scalar(Binary::GREATER, extreme, 0)?]);
        };
        let (lowest, highest) = (b.scalar(lowest as f64, wide)?, b.scalar(highest as f64, wide)?);
        let clipped = b.add(Clip, [extreme, lowest, highest])?;
        Ok(vec![b.cast(clipped, dtype)?])
    }

    /// The largest term is taken out first, so that no exponential overflows.
    fn of_shifted_terms<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let x = inputs[0];
        let limit = match x.dtype()? {
            DType::F32 => f32::MAX.into(),
            DType::F64 => f64::MAX,
            dtype => return Err(walk::unsupported(dtype)),
        };
        let reduce = |reduction, keep_axes, x: Term<'f>| {
            x.call(&Reduce { reduction, keep_axes, ..*self }, &inputs.clone().with(0, Some(x)))
        };
        let shift = reduce(Max, true, x).clamp(-limit, limit);
        let y = reduce(Sum, true, (x - shift).map(Unary::Exp)).map(Unary::Log) + shift;
        Ok(vec![if self.keep_axes { y } else { reduce(Sum, false, y) }])
    }

    fn around_a_sum(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, dtype) = (inputs[0], b.fact(inputs[0]).known_dtype()?);
        ensure!(
            matches!(dtype, DType::F32 | DType::F64),
            Unsupported,
            "the terms could overflow {dtype}"
        );
        let terms = match self.reduction {
            L1 => b.add(Unary::Abs, [x])?,
            L2 | SumSquare => b.add(Binary::MUL, [x, x])?,
            _ => x,
        };
        let sum = b.add(Reduce { reduction: Sum, ..*self }, inputs.clone().with(0, Some(terms)))?;
        match self.reduction {
            L2 => b.add_all(Unary::Sqrt, [sum]),
            LogSum => b.add_all(Unary::Log, [sum]),
            _ => Ok(vec![sum]),
        }
    }
}

const COMPUTED_AXES: Expansion<Reduce> = Expansion {
    name: "a reduction over constant axes of a reshaped tensor",
    build: Reduce::over_computed_axes,
};
const NO_AXES: Expansion<Reduce> =
    Expansion { name: "a reduction over a new axis of size 1", build: Reduce::over_a_new_axis };

const KEPT_AXES: Expansion<Reduce> = Expansion {
    name: "a reduction that keeps its axes, and a Reshape",
    build: Reduce::giving_a_matrix,
};

const EACH_AXIS: Expansion<Reduce> =
    Expansion { name: "a reduction for each axis", build: Reduce::axis_by_axis };

impl Operator for Reduce {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match self.reduction {
            Max | Min => &[
                COMPUTED_AXES,
                Expansion { name: "an extreme of int32", build: Self::as_extreme_of_int32 },
                KEPT_AXES,
                EACH_AXIS,
            ],
            L1 | L2 | LogSum | SumSquare => &[
                COMPUTED_AXES,
                Expansion { name: "a formula around a ReduceSum", build: Self::around_a_sum },
                NO_AXES,
            ],
            LogSumExp => &[
                COMPUTED_AXES,
                KEPT_AXES,
                EACH_AXIS,
                formula!("the logarithm of a ReduceSum of exponentials", of_shifted_terms),
            ],
            _ => &[COMPUTED_AXES, KEPT_AXES, EACH_AXIS],
        }
    }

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
            let has_axes = inputs.get(1).is_some_and(|&axes| b.fact(axes).fixed_len() > Some(0));
            return b
                .node(name, inputs)
                .set("keepdims", self.keep_axes)
                .set_flag("noop_with_empty_axes", self.empty_means_none && !has_axes)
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
        if let Some(axes) = inputs.get(1).filter(|axes| axes.ints().is_err()) {
            // Several axes may be one and the same, so only a single one tells the rank.
            let rank_left = dims.len().checked_sub(1).filter(|_| axes.fixed_len() == Some(1));
            let unless_one = |dim: &Dim| if *dim == Dim::ONE { Dim::ONE } else { Dim::unknown() };
            let shape = if self.keep_axes {
                Some(dims.iter().map(unless_one).collect())
            } else {
                rank_left.map(unknown_shape)
            };
            return Ok(vec![Fact::new(x.dtype, shape)]);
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
