//! The JSON in which MXNet describes a graph.

use std::collections::{BTreeMap, HashMap};

use onnxsmith_graph::mistaken_file;
use onnxsmith_tensor::DType;
use serde::Deserialize;

use super::{operators, params};

#[derive(Deserialize)]
pub(super) struct Symbol {
    pub(super) nodes: Vec<Node>,
    pub(super) heads: Vec<Link>,
}

/// A node, one of its outputs, and a version that says nothing here.
pub(super) type Link = Vec<usize>;

#[derive(Deserialize)]
pub(super) struct Node {
    pub(super) op: String,
    pub(super) name: String,
    #[serde(default)]
    pub(super) inputs: Vec<Link>,
    // The name has changed twice, and old files have two of them.
    #[serde(default)]
    pub(super) attrs: BTreeMap<String, String>,
    #[serde(default)]
    attr: BTreeMap<String, String>,
    #[serde(default)]
    param: BTreeMap<String, String>,
}

pub(super) fn parse(file: &[u8]) -> Result<Symbol, String> {
    let text = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let mut symbol: Symbol =
        serde_json::from_slice(text).map_err(|error| match text.trim_ascii_start().first() {
            _ if params::is_params(file) => {
                "it holds the weights; name the -symbol.json file, and give this one with --params"
                    .to_owned()
            }
            Some(b'{') => format!("it is not an MXNet symbol file: {error}"),
            _ => mistaken_file(file, "an MXNet symbol file")
                .unwrap_or(format!("it is not JSON: {error}")),
        })?;
    let points_before =
        |links: &[Link], end: usize| links.iter().all(|link| link.len() >= 2 && link[0] < end);
    let is_sorted =
        symbol.nodes.iter().enumerate().all(|(at, node)| points_before(&node.inputs, at));
    if !is_sorted || symbol.heads.is_empty() || !points_before(&symbol.heads, symbol.nodes.len()) {
        return Err(
            "it is damaged: it has no output, or a link leads to no earlier node".to_owned()
        );
    }
    for node in &mut symbol.nodes {
        node.attrs.append(&mut node.param);
        node.attrs.append(&mut node.attr);
        if operators::is_loss(&node.op) {
            node.inputs.truncate(1);
        }
    }
    Ok(symbol)
}

impl Symbol {
    /// The nodes that an output depends on, in order.
    pub(super) fn needed(&self) -> Vec<(usize, &Node)> {
        let mut is_needed = vec![false; self.nodes.len()];
        self.heads.iter().for_each(|head| is_needed[head[0]] = true);
        for (at, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[at] {
                node.inputs.iter().for_each(|link| is_needed[link[0]] = true);
            }
        }
        self.nodes.iter().enumerate().filter(|&(at, _)| is_needed[at]).collect()
    }

    /// For a node, the name of the weight that first meets it in a layer, and so has its type.
    pub(super) fn partners(&self) -> HashMap<usize, &str> {
        let mut partners = HashMap::new();
        for node in &self.nodes {
            if let ("Convolution" | "FullyConnected", [data, weight, ..]) =
                (&*node.op, &node.inputs[..])
            {
                partners.entry(data[0]).or_insert(&*self.nodes[weight[0]].name);
            }
        }
        partners
    }
}

impl Node {
    pub(super) fn declared_type(&self) -> Option<DType> {
        params::dtype_of_code(self.attrs.get("__dtype__")?.parse().ok()?)
    }
}
