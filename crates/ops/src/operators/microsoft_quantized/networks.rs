//! Layers of networks whose weights are quantised.

use super::MatMulIntegerToFloat;
use crate::operators::conversion::{as_floats, check_per_line, rounded_to_bytes};
use crate::operators::microsoft::{Attention, EmbedLayerNormalization};
use crate::operators::prelude::*;
use crate::operators::steps::transpose;
use crate::operators::{Binary, DequantizeLinear, Recurrent};

/// The operands at these positions, of which some may be left out.
fn picked<T: Clone>(inputs: &Operands<T>, positions: &[usize]) -> Operands<T> {
    Operands(positions.iter().map(|&index| inputs.get(index).cloned()).collect())
}

/// Attention whose projection is a product of integers.
#[derive(Clone, Copy, Debug)]
pub struct QAttention(Attention);

impl QAttention {
    /// The operands that Attention has too.
    const SHARED: [usize; 5] = [0, 1, 2, 5, 8];

    fn unfused(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let projected = b.add(MatMulIntegerToFloat, picked(inputs, &[0, 1, 3, 4, 6, 7, 2]))?;
        self.0.after_projection(b, projected, &picked(inputs, &Self::SHARED))
    }
}

impl Operator for QAttention {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a MatMulInteger and attention on floats", build: Self::unfused }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let shared = picked(&node.operands, &Self::SHARED);
        let all = std::mem::replace(&mut node.operands, shared);
        let attention = Attention::read(node);
        node.operands = all;
        attention.map(QAttention)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let outputs = self.0.infer(&picked(inputs, &Self::SHARED));
        let outputs = outputs.map_err(|fault| fault.relabelled(&Self::SHARED))?;
        for (of_input, of_weights) in [(3, 4), (6, 7)] {
            check_single(inputs, of_input..of_input + 1)?;
            check_per_line(inputs, of_weights, inputs[1], false)?;
        }
        Ok(outputs.into_iter().map(|y| Fact::new(inputs[2].dtype, y.shape)).collect())
    }
}

/// The eight operands of EmbedLayerNormalization are followed by the scales of the five that are
/// quantised, and then by their zero points.
#[derive(Clone, Copy, Debug)]
pub struct QEmbedLayerNormalization(EmbedLayerNormalization);

impl QEmbedLayerNormalization {
    const SHARED: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
    const QUANTIZED: Positions<usize> = 2..7;

    fn operands_of(table: usize) -> [usize; 3] {
        [table, table + 6, table + 11]
    }

    fn on_floats(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mut operands = picked(inputs, &Self::SHARED);
        for table in Self::QUANTIZED.filter(|&table| inputs.get(table).is_some()) {
            let floats =
                b.add(DequantizeLinear::default(), picked(inputs, &Self::operands_of(table)))?;
            operands = operands.with(table, Some(floats));
        }
        Ok(b.add_all(self.0, operands)?.into_iter().take(2).collect())
    }
}

impl Operator for QEmbedLayerNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "an embedding from dequantised tables", build: Self::on_floats }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let [segments, scale, _] =
            Self::operands_of(4).map(|index| node.operands.get(index).is_some());
        ensure!(scale || !segments, Form, "the embeddings of the segments need a scale");
        EmbedLayerNormalization::read(node).map(Self)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 8..18)?;
        let mut outputs = self.0.infer(&picked(inputs, &Self::SHARED))?;
        outputs[0].dtype = Some(DType::F32);
        outputs.truncate(2);
        Ok(outputs)
    }
}

/// An LSTM that rounds its input and its hidden state to 8 bits before each product.
///
/// The eight operands of LSTM are followed by the scale and the zero point of each weight tensor.
/// Those tensors are transposed.
#[derive(Clone, Debug)]
pub struct DynamicQuantizeLSTM(Recurrent);

impl DynamicQuantizeLSTM {
    const SHARED: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
    /// The positions of each weight tensor, its scale and its zero point.
    const WEIGHTS: [[usize; 3]; 2] = [[1, 8, 9], [2, 10, 11]];

    fn on_floats(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let x = rounded_to_bytes(b, inputs[0])?;
        let mut operands = picked(inputs, &Self::SHARED).with(0, Some(x));
        for [weights, scale, zero] in Self::WEIGHTS {
            let turned = transpose(b, inputs[weights], &[0, 2, 1])?;
            let mut floats = as_floats(b, turned)?;
            for (operator, index) in [(Binary::SUB, zero), (Binary::MUL, scale)] {
                let parameter = b.cast(inputs[index], DType::F32)?;
                let parameter =
                    b.append_axes(parameter, 3usize.saturating_sub(b.fact(parameter).rank()?))?;
                floats = b.add(operator, [floats, parameter])?;
            }
            operands = operands.with(weights, Some(floats));
        }
        b.add_all(self.0.clone(), operands)
    }
}

impl Operator for DynamicQuantizeLSTM {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "an LSTM with dequantised weights", build: Self::on_floats }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Self(Recurrent { rounds_state: true, ..Recurrent::read(node)? }))
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let mut turned = Vec::new();
        for [weights, scale, zero] in Self::WEIGHTS {
            let [passes, depth, gates] = axes_of(inputs, weights)?;
            for index in [scale, zero] {
                let rank = inputs[index].rank().unwrap_or(1).clamp(1, 2);
                expect_shape(inputs, index, &[&passes, &gates][..rank])?;
            }
            turned.push(Fact::new(DType::F32, vec![passes, gates, depth]));
        }
        let operands = picked(inputs, &Self::SHARED);
        self.0.infer(&operands.with(1, Some(&turned[0])).with(2, Some(&turned[1])))
    }
}
