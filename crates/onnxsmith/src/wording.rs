//! Pieces that several messages share.

use onnxsmith_graph::{Graph, ValueId, quote_name};

/// The names of the first few values, and how many more there are.
pub(crate) fn listed(graph: &Graph, values: impl Iterator<Item = ValueId>) -> String {
    const MOST_NAMED: usize = 8;
    let mut names: Vec<_> = values.map(|value| quote_name(&graph[value].name)).collect();
    if names.len() > MOST_NAMED {
        let more = names.drain(MOST_NAMED..).len();
        names.push(format!("and {more} more"));
    }
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
