//! Normalisations, fused with the sums before them.

use super::has_output;
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{
    Binary, Gather, GroupNormalization, LayerNormalization, Reduction, RmsNormalization, Unary,
};

const DEFAULT_EPSILON: f32 = 1e-12;

/// Normalises the sum of the data, a residual and a bias. The fourth output is that sum.
#[derive(Clone, Copy, Debug)]
pub struct SkipLayerNormalization {
    pub epsilon: f32,
    /// The mean stays, and there is no operand to shift the result.
    pub simplified: bool,
    /// The second and third outputs, the mean and the inverse deviation, are wanted.
    pub has_statistics: bool,
}

impl SkipLayerNormalization {
    fn unfused(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let sum = b.add(Binary::ADD, [inputs[0], inputs[1]])?;
        let sum = plus(b, sum, inputs.get(if self.simplified { 3 } else { 4 }))?;
        let (epsilon, stash, operands) =
            (self.epsilon, DType::F32, Operands::from([sum, inputs[2]]));
        let mut outputs = if self.simplified {
            let outputs = if self.has_statistics { 2 } else { 1 };
            b.add_all(RmsNormalization { axis: -1, epsilon, stash, outputs }, operands)?
        } else {
            let outputs = if self.has_statistics { 3 } else { 1 };
            let operands = operands.with(2, inputs.get(3).copied());
            b.add_all(LayerNormalization { axis: -1, epsilon, stash, outputs }, operands)?
        };
        // The last output so far fills the places of those that the node leaves out.
        outputs.resize(3, outputs[outputs.len() - 1]);
        outputs.push(sum);
        Ok(outputs)
    }
}

impl Operator for SkipLayerNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "Add and a normalisation", build: Self::unfused }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let simplified = node.op_type() == "SkipSimplifiedLayerNormalization";
        if simplified && has_output(node, 1) {
            return Err(node.unimplemented("mean"));
        }
        Ok(SkipLayerNormalization {
            epsilon: node.float("epsilon").unwrap_or(DEFAULT_EPSILON),
            simplified,
            has_statistics: has_output(node, 1) || has_output(node, 2),
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, dims) = (inputs[0], inputs[0].dims()?);
        let Some((hidden, front)) = dims.split_last() else {
            return Err(fault!(Operands, "a scalar cannot be normalised").at_input(0, ""));
        };
        check_stretches(1, inputs[1].dims().unwrap_or_default(), dims)?;
        (2..5).try_for_each(|index| expect_shape(inputs, index, &[hidden]))?;
        let statistics = Fact::new(DType::F32, [front, &[Dim::ONE]].concat());
        Ok(vec![x.alike(), statistics.clone(), statistics, x.alike()])
    }
}

const SEGMENTS: usize = 1;
const WORD_TABLE: usize = 2;
const POSITION_TABLE: usize = 3;
const SEGMENT_TABLE: usize = 4;
const MASK: usize = 7;
const POSITIONS: usize = 8;

/// BERT's first layer. The outputs are the normalised embeddings, the number of ones in each row
/// of the mask, and the embeddings before they are normalised.
#[derive(Clone, Copy, Debug)]
pub struct EmbedLayerNormalization {
    pub epsilon: f32,
    pub counts_tokens: bool,
}

impl EmbedLayerNormalization {
    fn unfused(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let positions = match inputs.get(POSITIONS) {
            Some(&positions) => positions,
            None => {
                let tokens = size(b, inputs[0], 1)?;
                indices(b, tokens)?
            }
        };
        let mut sum = b.add(Gather { axis: 0 }, [inputs[WORD_TABLE], inputs[0]])?;
        let segments = inputs.get(SEGMENTS).map(|&segments| [inputs[SEGMENT_TABLE], segments]);
        for look_up in std::iter::once([inputs[POSITION_TABLE], positions]).chain(segments) {
            let embedding = b.add(Gather { axis: 0 }, look_up)?;
            sum = b.add(Binary::ADD, [sum, embedding])?;
        }
        let normalise =
            LayerNormalization { axis: -1, epsilon: self.epsilon, stash: DType::F32, outputs: 1 };
        let y = b.add(normalise, [sum, inputs[5], inputs[6]])?;
        let counts = match inputs.get(MASK) {
            // It only fills the place of an output that the node leaves out.
            _ if !self.counts_tokens => y,
            Some(&mask) => {
                let is_token = b.with_scalar(Binary::EQUAL, mask, 1)?;
                let ones = b.cast(is_token, DType::I32)?;
                reduce(b, Reduction::Sum, ones, 1)?
            }
            None => {
                let batch = size(b, inputs[0], 0)?;
                zeros(b, &[batch], inputs[0])?
            }
        };
        Ok(vec![y, counts, sum])
    }
}

impl Operator for EmbedLayerNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "Gather, Add and LayerNormalization", build: Self::unfused }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        // It only steers ONNX Runtime's shape inference.
        node.ignore("mask_index_type");
        let has = |index| node.operands.get(index).is_some();
        ensure!(has(SEGMENT_TABLE) || !has(SEGMENTS), Form, "segments need their embeddings");
        Ok(EmbedLayerNormalization {
            epsilon: node.float("epsilon").unwrap_or(DEFAULT_EPSILON),
            counts_tokens: has_output(node, 1),
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (ids, [_, hidden]) = (axes_of::<2>(inputs, 0)?, axes_of(inputs, WORD_TABLE)?);
        for index in [SEGMENTS, MASK] {
            expect_shape(inputs, index, &ids.each_ref())?;
        }
        check_stretches(POSITIONS, &axes_of::<2>(inputs, POSITIONS)?, &ids)?;
        for table in [POSITION_TABLE, SEGMENT_TABLE] {
            let [rows, _] = axes_of(inputs, table)?;
            expect_shape(inputs, table, &[&rows, &hidden])?;
        }
        (5..7).try_for_each(|index| expect_shape(inputs, index, &[&hidden]))?;
        let [batch, tokens] = ids;
        let y = inputs[WORD_TABLE].reshaped(vec![batch.clone(), tokens, hidden]);
        Ok(vec![y.clone(), Fact::new(DType::I32, vec![batch]), y])
    }
}

/// GroupNormalization, whose parameters may have another element type than the data.
#[derive(Clone, Copy, Debug)]
pub struct GroupNorm {
    pub standard: GroupNormalization,
    pub channels_last: bool,
    pub silu: bool,
}

impl GroupNorm {
    fn unfused(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let dtype = b.fact(inputs[0]).known_dtype()?;
        let x = if self.channels_last { channels_first(b, inputs[0])? } else { inputs[0] };
        let operands = [x, b.cast(inputs[1], dtype)?, b.cast(inputs[2], dtype)?];
        let mut y = b.add(self.standard, operands)?;
        if self.silu {
            y = b.add(Unary::Swish { alpha: 1.0 }, [y])?;
        }
        Ok(vec![if self.channels_last { channels_last(b, y)? } else { y }])
    }
}

impl Operator for GroupNorm {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "GroupNormalization and its activation", build: Self::unfused }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        if !matches!(node.int("activation"), Some(0 | 1)) {
            return Err(fault!(Form, "`activation` must be 0 or 1").at_attribute("activation", ""));
        }
        Ok(GroupNorm {
            standard: GroupNormalization {
                groups: node.required_count("groups")? as usize,
                epsilon: node.float("epsilon").unwrap_or(1e-5),
                per_group: false,
                stash: DType::F32,
            },
            channels_last: node.flag("channels_last").unwrap_or(true),
            silu: node.flag("activation").unwrap_or(false),
        })
    }
}
