//! What shows where a node's data has its channels.

use onnxsmith_graph::AttributeValue;
use onnxsmith_ops::Dim;
use onnxsmith_rewrite::Site;

/// Whether the first operand is known to have its channels on the second axis.
pub(super) fn follows_a_conv(site: &Site) -> bool {
    let producer = site.node.input(0).and_then(|x| site.graph.producer(x));
    let layers = ["Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization"];
    producer.is_some_and(|node| site.graph[node].is_any(&layers))
}

/// Whether the first operand looks like an image with its channels on the last axis.
pub(super) fn seems_channels_last(site: &Site, dims: &[Dim]) -> bool {
    let producer = site.node.input(0).and_then(|x| site.graph.producer(x));
    let order = producer.and_then(|node| site.graph[node].attribute("perm"));
    let is_moved_last =
        matches!(order, Some(AttributeValue::Ints(order)) if order.last() == Some(&1));
    let [_, second, _, .., last] = dims else { return false };
    let is_last_by_size = match (second.size(), last.size()) {
        (None, last) => last.is_some(),
        (Some(second), last) => second > 4 && matches!(last, Some(1 | 3 | 4)),
    };
    !follows_a_conv(site) && (is_moved_last || is_last_by_size)
}
