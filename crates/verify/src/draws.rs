//! The random numbers of a run, as another generator would have to give them.

use onnxsmith_graph::Node;
use onnxsmith_ops::Call;
use onnxsmith_ops::operators::{Distribution, Multinomial, Random};
use onnxsmith_tensor::{Datum, Tensor};

/// The result of a random node before it was scaled and shifted. Nothing for any other node.
pub(crate) fn standard_draw(node: &Node, outputs: &[Datum]) -> Option<Tensor> {
    let (call, drawn) = (Call::read(node).ok()?, outputs.first()?.as_tensor()?);
    if call.get::<Multinomial>().is_some() {
        return Some(drawn.clone());
    }
    let (offset, factor) = match call.get::<Random>()?.distribution {
        Distribution::Normal { mean, scale } => (mean, scale),
        Distribution::Uniform { low, high } => (low, high - low),
    };
    let standard =
        |it: f64| if factor == 0.0 { 0.0 } else { (it - f64::from(offset)) / f64::from(factor) };
    let numbers = drawn.to_vec().ok()?.into_iter().map(standard).collect();
    Tensor::new(drawn.shape(), numbers).ok()?.cast(drawn.dtype()).ok()
}
