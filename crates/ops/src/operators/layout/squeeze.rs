//! Squeeze and Unsqueeze. Their axes are an attribute before opset 13.

use crate::operators::prelude::*;
use crate::operators::{Binary, Compress, CumSum, Gather, Reshape, Shape, Unary, compose, ranks};

/// The operands are the data and the axes. Without axes, every axis of size 1 goes.
#[derive(Clone, Copy, Debug)]
pub struct Squeeze;

/// The number of axes in a list whose length alone is known.
fn computed_count(axes: Option<&Fact>) -> Result<usize> {
    let axes = axes.filter(|axes| axes.ints().is_err());
    let count = axes.ok_or_else(|| fault!(Unsupported, "the axes are constant"))?.sizes()?.len();
    Ok(count)
}

/// For each of so many axes, whether the list leaves it out.
fn others(b: &mut Builder, axes: ValueId, rank: usize) -> Result<ValueId> {
    let is_named = compose::axis_mask(b, axes, rank)?;
    b.add(Unary::Not, [is_named])
}

impl Squeeze {
    fn as_reshape(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, rank) = (inputs[0], b.fact(inputs[0]).rank()?);
        let count = computed_count(inputs.get(1).map(|&axes| b.fact(axes)))?;
        let operands = [Shape::of(b, x)?, others(b, inputs[1], rank)?];
        let mut shape = b.add(Compress { axis: None }, operands)?;
        // Several axes may be one and the same, so only a single one tells the rank.
        if count == 1 && rank > 1 {
            // Not by a Reshape: ONNX Runtime would fuse it with the one whose target it gives.
            let places = b.ints(&(0..rank as i64 - 1).collect::<Vec<_>>());
            shape = b.add(Gather { axis: 0 }, [shape, places])?;
        }
        Reshape::copying_zeros(b, x, shape, rank)
    }
}

impl Operator for Squeeze {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion { name: "a Reshape without the named axes", build: Self::as_reshape },
            Expansion { name: "a Reshape to the squeezed shape", build: ranks::as_reshape },
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        node.ints_to_operand("axes", 1);
        Ok(Squeeze)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if b.opset() >= 13 {
            // ONNX's inference would take an empty list to squeeze nothing.
            let axes = inputs.get(1).copied().filter(|&axes| b.fact(axes).fixed_len() != Some(0));
            return b.node("Squeeze", inputs.clone().with(1, axes)).finish();
        }
        let mut axes = inputs.get(1).map_or(Ok(Vec::new()), |&axes| b.axes(axes, inputs[0]))?;
        // Before opset 11, ONNX's inference takes the axes to be in order.
        axes.sort_unstable();
        b.node("Squeeze", [inputs[0]]).set_some("axes", (!axes.is_empty()).then_some(axes)).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let dims = inputs[0].dims()?;
        if computed_count(inputs.get(1).copied()) == Ok(1) && !dims.is_empty() {
            return Ok(vec![inputs[0].reshaped(unknown_shape(dims.len() - 1))]);
        }
        // The standard leaves an empty list open. Runtimes read it as no list.
        let axes = inputs.get(1).map_or(Ok(Vec::new()), |axes| axes.ints())?;
        let dropped = if axes.is_empty() {
            let is_decided = |dim: &Dim| *dim == Dim::ONE || dim.differs(&Dim::ONE);
            ensure!(dims.iter().all(is_decided), Undecided, "it needs to know which sizes are 1");
            dims.iter().map(|dim| *dim == Dim::ONE).collect()
        } else {
            chosen_axes(&axes, dims.len())?
        };
        if let Some(axis) =
            (0..dims.len()).find(|&axis| dropped[axis] && dims[axis].differs(&Dim::ONE))
        {
            return Err(fault!(
                Operands,
                "axis {axis} cannot be squeezed, since its size is {}",
                dims[axis]
            )
            .at_input(0, ""));
        }
        Ok(vec![
            inputs[0].reshaped(
                dims.iter()
                    .zip(dropped)
                    .filter(|(_, dropped)| !dropped)
                    .map(|(dim, _)| dim.clone())
                    .collect(),
            ),
        ])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].reshape(&job.shape(0)?)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}

/// The operands are the data and the axes, which count in the output.
#[derive(Clone, Copy, Debug)]
pub struct Unsqueeze;

impl Unsqueeze {
    fn axis_by_axis(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axes = b.fact(inputs[1]).ints()?;
        ensure!(axes.len() > 1, Unsupported, "it has no more than one");
        let is_new = chosen_axes(&axes, b.fact(inputs[0]).rank()? + axes.len())?;
        let mut new = (0..).zip(is_new).filter(|&(_, is_new)| is_new);
        Ok(vec![new.try_fold(inputs[0], |y, (axis, _)| compose::unsqueeze(b, y, &[axis]))?])
    }

    /// Each old axis finds its size by counting the old axes up to it. A new one looks at place 0.
    fn as_reshape(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let rank = b.fact(inputs[0]).rank()? + computed_count(Some(b.fact(inputs[1])))?;
        let is_old = others(b, inputs[1], rank)?;
        let (is_old, axis) = (b.cast(is_old, DType::I64)?, compose::int(b, 0));
        let counts = b.add(CumSum::default(), [is_old, axis])?;
        let places = b.add(Binary::MUL, [counts, is_old])?;
        let lists = [b.ints(&[1]), Shape::of(b, inputs[0])?];
        let sizes = compose::join(b, lists)?;
        let shape = b.add(Gather { axis: 0 }, [sizes, places])?;
        Ok(vec![compose::reshape(b, inputs[0], shape)?])
    }
}

impl Operator for Unsqueeze {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion { name: "a Reshape with the named axes", build: Self::as_reshape },
            Expansion { name: "a Reshape to the unsqueezed shape", build: ranks::as_reshape },
            Expansion { name: "an Unsqueeze for each axis", build: Self::axis_by_axis },
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        node.ints_to_operand("axes", 1);
        Ok(Unsqueeze)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if b.opset() >= 13 {
            return b.node("Unsqueeze", inputs).finish();
        }
        let mut axes = b.fact(inputs[1]).ints()?;
        if let Ok(rank) = b.fact(inputs[0]).rank() {
            axes = axes
                .iter()
                .map(|&axis| Ok(normalize_axis(axis, rank + axes.len())? as i64))
                .collect::<Result<_>>()?;
            axes.sort_unstable();
        } else if axes.iter().any(|&axis| axis < 0) {
            b.require_opset(11, "a negative axis")?;
        }
        b.node("Unsqueeze", [inputs[0]]).set("axes", axes).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        if let Ok(count) = computed_count(Some(inputs[1])) {
            return Ok(vec![inputs[0].reshaped(unknown_shape(inputs[0].rank()? + count))]);
        }
        let (axes, mut dims) = (inputs[1].ints()?, inputs[0].dims()?.iter().cloned());
        let added = chosen_axes(&axes, dims.len() + axes.len())?;
        let shape = added
            .into_iter()
            .map(|is_added| if is_added { Some(Dim::ONE) } else { dims.next() })
            .collect::<Option<_>>();
        Ok(vec![inputs[0].reshaped(
            shape.ok_or_else(|| fault!(Operands, "the axes {axes:?} name one axis twice"))?,
        )])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].reshape(&job.shape(0)?)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
