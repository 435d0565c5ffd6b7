//! Operators whose result is linear in their weights, channel by channel.

use onnxsmith_graph::{NodeId, ValueId};
use onnxsmith_ops::operators::{
    BatchNormalization, Binary, Conv, ConvTranspose, Gemm, LayerNormalization, MatMul,
    RmsNormalization,
};
use onnxsmith_ops::{Builder, Call, Result};
use onnxsmith_tensor::Tensor;

use super::Spot;

/// A node whose operands are its input, its weights and, optionally, a bias for each channel.
pub(super) struct Layer {
    pub(super) call: Call,
    pub(super) bias: Option<ValueId>,
    pub(super) channels: usize,
    /// How many axes of the result follow that of the channels.
    pub(super) later_axes: usize,
    /// Shapes under which the weights and one factor for each channel broadcast.
    pub(super) alignment: [Vec<usize>; 2],
    /// It is a MatMul, and this Add gives it its bias.
    addition: Option<NodeId>,
}

impl Layer {
    /// The layer that gives a value. Nothing else reads what lies inside it.
    pub(super) fn giving(spot: &Spot, y: ValueId) -> Option<Layer> {
        let Some((Binary::ADD, sum)) = spot.made_by::<Binary>(y) else {
            return Layer::of_one_node(spot, y);
        };
        let (a, b) = (sum.value(0)?, sum.value(1)?);
        [(a, b), (b, a)].into_iter().find_map(|(product, bias)| {
            spot.graph.sole_consumer(product)?;
            let layer = Layer::of_one_node(spot, product).filter(Layer::is_matmul)?;
            let fits = spot.facts[bias].tensor()?.shape() == [layer.channels];
            fits.then(|| Layer { bias: Some(bias), addition: spot.graph.producer(y), ..layer })
        })
    }

    fn of_one_node(spot: &Spot, y: ValueId) -> Option<Layer> {
        let node = spot.producer(y).filter(|node| node.outputs.len() == 1)?;
        let shape = spot.facts[node.input(1)?].fixed_shape().filter(|it| !it.contains(&0))?;
        let call = Call::read(node).ok()?;
        let along = |axis: usize| {
            let factors = (0..shape.len()).map(|it| if it == axis { shape[it] } else { 1 });
            [shape.clone(), factors.collect()]
        };
        let is_last = |axis: i64| {
            axis == -1 || spot.dims(y).is_some_and(|dims| dims.len() as i64 == axis + 1)
        };
        let row_axis = (call.get::<LayerNormalization>().map(|norm| norm.axis))
            .or(call.get::<RmsNormalization>().map(|norm| norm.axis));
        let (later_axes, alignment) = match shape[..] {
            [_, _, _, ..] if call.get::<Conv>().is_some() => (shape.len() - 2, along(0)),
            [inputs, outputs, _, ..] => {
                let groups = call.get::<ConvTranspose>()?.groups();
                let weights = vec![groups, inputs / groups, outputs, shape[2..].iter().product()];
                (shape.len() - 2, [weights, vec![groups, 1, outputs, 1]])
            }
            [_, _] if call.get::<MatMul>().is_some() => (0, along(1)),
            [_, _] => {
                let gemm = call.get::<Gemm>().filter(|gemm| gemm.beta == 1.0)?;
                (0, along(usize::from(!gemm.transpose_b)))
            }
            [_] if call.get::<BatchNormalization>().is_some_and(is_per_channel) => {
                (spot.dims(y)?.len().checked_sub(2)?, along(0))
            }
            [size] if row_axis.is_some_and(is_last) && size > 1 => (0, along(0)),
            _ => return None,
        };
        let (bias, channels) = (call.value(2), alignment[1].iter().product());
        let is_list =
            |bias: ValueId| spot.facts[bias].tensor().is_some_and(|it| it.shape() == [channels]);
        bias.is_none_or(is_list).then_some(Layer {
            call,
            bias,
            channels,
            later_axes,
            alignment,
            addition: None,
        })
    }

    pub(super) fn weights(&self) -> ValueId {
        self.call.value(1).expect("a layer has weights")
    }

    pub(super) fn is_matmul(&self) -> bool {
        self.call.get::<MatMul>().is_some()
    }

    /// Whether a bias costs no further node.
    pub(super) fn has_room_for_bias(&self) -> bool {
        self.addition.is_some()
            || !self.is_matmul() && self.call.get::<RmsNormalization>().is_none()
    }

    /// Adds the layer with other weights and another bias.
    pub(super) fn rebuild(
        &self,
        b: &mut Builder,
        weights: ValueId,
        bias: Option<Tensor>,
    ) -> Result<ValueId> {
        let operands = b.operands(&self.call).with(1, Some(weights));
        match bias.map(|bias| b.constant(bias)) {
            Some(bias) if self.is_matmul() => {
                let product = b.add(MatMul, operands)?;
                b.add(Binary::ADD, [product, bias])
            }
            bias => Ok(b.search(&*self.call.operator, &operands.with(2, bias))?.0[0]),
        }
    }
}

pub(super) fn is_per_channel(norm: &BatchNormalization) -> bool {
    !norm.per_activation && norm.training.is_none()
}
