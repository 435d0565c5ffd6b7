//! The operators that dequantise their operands, apply a standard operator, and quantise the result.
//!
//! Each quantised operand is followed by its scale and zero point. ONNX Runtime orders the
//! arithmetic otherwise, so a result that lies close to a tie may differ from its by one step.

use super::channels_last::with_channels_first;
use crate::derive;
use crate::operators::prelude::*;
use crate::operators::{
    Binary, Concat, DequantizeLinear, GlobalPool, Pool, Pooling, QuantizeLinear, Reduce, Reduction,
    Softmax, Unary, Where, Window,
};

#[derive(Clone, Debug)]
enum Inner {
    Binary(Binary),
    Unary(Unary),
    Softmax(Softmax),
    Concat(Concat),
    Where,
    Pool(Pool),
    GlobalMean,
    Mean { axes: Vec<i64>, keep_axes: bool },
}

#[derive(Clone, Debug)]
pub struct QLinear {
    inner: Inner,
    channels_last: bool,
}

/// The operand at a position as floats, by the scale and the zero point that follow it.
fn dequantized(
    b: &mut Builder,
    x: ValueId,
    inputs: &Operands<ValueId>,
    at: usize,
) -> Result<ValueId> {
    let operands = Operands::from([x, inputs[at + 1]]).with(2, inputs.get(at + 2).copied());
    b.add(DequantizeLinear::default(), operands)
}

impl QLinear {
    /// The positions of the quantised operands, and that of the output's scale.
    fn layout(&self, operand_count: usize) -> (Vec<usize>, usize) {
        match self.inner {
            Inner::Binary(_) => (vec![0, 3], 6),
            Inner::Where => (vec![1, 4], 7),
            Inner::Concat(_) => ((2..operand_count).step_by(3).collect(), 0),
            _ => (vec![0], 3),
        }
    }

    fn on_floats(&self, b: &mut Builder, xs: Operands<ValueId>, first: ValueId) -> Result<ValueId> {
        match &self.inner {
            Inner::Binary(operator) => b.add(*operator, xs),
            Inner::Unary(operator) => b.add(*operator, xs),
            Inner::Softmax(operator) => b.add(*operator, xs),
            Inner::Concat(operator) => b.add(*operator, xs),
            Inner::Where => b.add(Where, [first, xs[0], xs[1]]),
            Inner::Pool(operator) => b.add(operator.clone(), xs),
            Inner::GlobalMean => b.add(GlobalPool { reduction: Reduction::Mean }, xs),
            Inner::Mean { axes, keep_axes } => {
                let mean = Reduce { keep_axes: *keep_axes, ..Reduce::new(Reduction::Mean) };
                let axes = b.ints(axes);
                b.add(mean, [xs[0], axes])
            }
        }
    }

    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (positions, scale) = self.layout(inputs.0.len());
        let output = Some(b.fact(inputs[positions[0]]).known_dtype()?);
        let y = with_channels_first(b, inputs[0], self.channels_last, |b, first| {
            let operand = |at: usize| if at == 0 { first } else { inputs[at] };
            let xs = positions.iter().map(|&at| dequantized(b, operand(at), inputs, at));
            let xs = xs.collect::<Result<_>>()?;
            let y = self.on_floats(b, xs, first)?;
            let operands =
                Operands::from([y, inputs[scale]]).with(2, inputs.get(scale + 1).copied());
            b.add(QuantizeLinear { output, ..Default::default() }, operands)
        })?;
        Ok(vec![y])
    }
}

impl Operator for QLinear {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "the standard operator between DequantizeLinear and QuantizeLinear",
            build: Self::as_standard,
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let inner = match node.op_type() {
            "QLinearAdd" => Inner::Binary(Binary::ADD),
            "QLinearMul" => Inner::Binary(Binary::MUL),
            "QLinearSigmoid" => Inner::Unary(Unary::Sigmoid),
            "QLinearLeakyRelu" => {
                Inner::Unary(Unary::LeakyRelu { alpha: node.float("alpha").unwrap_or(0.01) })
            }
            "QLinearSoftmax" => {
                let flatten = node.int("opset").is_some_and(|opset| opset < 13);
                Inner::Softmax(Softmax { axis: node.int("axis").unwrap_or(-1), flatten })
            }
            "QLinearConcat" => {
                let (count, given) = (node.operands.0.len(), node.operands.iter().count());
                ensure!(
                    count == given && count % 3 == 2,
                    Form,
                    "each part of a QLinearConcat needs a scale and a zero point"
                );
                Inner::Concat(Concat::read(node)?)
            }
            "QLinearWhere" => Inner::Where,
            "QLinearAveragePool" => {
                let count_padding = node.flag("count_include_pad").unwrap_or(false);
                let pooling = Pooling::Average { count_padding };
                Inner::Pool(Pool { pooling, window: Window::read(node)? })
            }
            "QLinearGlobalAveragePool" => Inner::GlobalMean,
            _ => Inner::Mean {
                axes: node.ints("axes").unwrap_or_default(),
                keep_axes: node.flag("keepdims").unwrap_or(true),
            },
        };
        Ok(QLinear { inner, channels_last: node.flag("channels_last").unwrap_or(false) })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (positions, output_scale) = self.layout(inputs.0.len());
        for scale in positions.iter().map(|at| at + 1).chain([output_scale]) {
            check_single(inputs, scale..scale + 2)?;
        }
        derive::infer(self, inputs)
    }
}
