//! MXNet's checkpoints: a symbol file with the graph, and a file of arrays.

mod layer;
mod network;
mod operators;
mod params;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use onnxsmith_graph::{Extra, load_file, mistaken_file};
use onnxsmith_ops::{Dim, Fact};
use onnxsmith_rewrite::Diagnostic;
use onnxsmith_tensor::files::describe_io;
use onnxsmith_tensor::{DType, Tensor};
use serde::Deserialize;

use crate::aten::{Argument, Call, Value};
use crate::findings::Findings;
use crate::sheet::{Sheet, Term};
use crate::{Definitions, Failure, Imported, define, unreadable};
use layer::Layer;

#[derive(Deserialize)]
struct Symbol {
    nodes: Vec<Node>,
    heads: Vec<Link>,
}

/// A node, one of its outputs, and a version that says nothing here.
type Link = Vec<usize>;

#[derive(Deserialize)]
struct Node {
    op: String,
    name: String,
    #[serde(default)]
    inputs: Vec<Link>,
    // The name has changed twice, and old files have two of them.
    #[serde(default)]
    attrs: BTreeMap<String, String>,
    #[serde(default)]
    attr: BTreeMap<String, String>,
    #[serde(default)]
    param: BTreeMap<String, String>,
}

/// The shape that the user gives for an input, by its name and the number of inputs.
pub type ShapeOf<'a> = &'a dyn Fn(&str, usize) -> Option<Vec<Dim>>;

pub fn read(
    path: &Path,
    params: &Path,
    shape_of: ShapeOf,
    definitions: &Definitions,
) -> Result<Imported, Failure> {
    let file = load_file(path).map_err(|error| unreadable(path, describe_io(error)))?;
    let symbol = parse(&file).map_err(|cause| unreadable(path, cause))?;
    let arrays = load_file(params).map_err(describe_io).and_then(params::decode);
    let arrays = arrays.map_err(|cause| unreadable(params, cause))?;
    let sheet = Sheet::default();
    let needed = symbol.needed();
    let mut results = variables(&sheet, &symbol, &needed, &arrays, shape_of)?;
    let mut findings = Findings::default();
    for (at, node) in needed.into_iter().filter(|(_, node)| node.op != "null") {
        let inputs = node
            .inputs
            .iter()
            .map(|link| follow(&sheet, &results, link))
            .collect::<Option<Vec<_>>>();
        let is_blind = inputs.is_none();
        sheet.begin(&node.name, Extra::of_source(&node.name, ""));
        if is_blind {
            sheet.refuse("an earlier node failed");
        }
        let outcome =
            lower(node, Layer::new(&sheet, inputs.unwrap_or_default(), &node.attrs), definitions);
        let refusal = |cause| {
            Diagnostic::error(
                "unsupported-call",
                format!("this {} cannot be imported: {cause}", node.op),
            )
        };
        match (outcome, sheet.take_fault()) {
            (Ok(outputs), None) => _ = results.insert(at, outputs),
            (Ok(_), Some(_)) if is_blind => {}
            (Ok(_), Some(cause)) => {
                findings.add(refusal(cause), &format!("the node {}", node.name))
            }
            (Err(found), _) => findings.add(*found, &format!("the node {}", node.name)),
        }
    }
    for (number, head) in symbol.heads.iter().enumerate() {
        let name = sheet.edit(|graph, _| graph.fresh_name(&format!("output_{number}")));
        follow(&sheet, &results, head).inspect(|&term| sheet.output(&name, term));
    }
    findings
        .extend(sheet.take_fault().map(|cause| Diagnostic::error("unsupported-interface", cause)));
    Ok(Imported { model: sheet.take_model(), diagnostics: findings.finish(), sample: None })
}

fn parse(file: &[u8]) -> Result<Symbol, String> {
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
    fn needed(&self) -> Vec<(usize, &Node)> {
        let mut is_needed = vec![false; self.nodes.len()];
        self.heads.iter().for_each(|head| is_needed[head[0]] = true);
        for (at, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[at] {
                node.inputs.iter().for_each(|link| is_needed[link[0]] = true);
            }
        }
        self.nodes.iter().enumerate().filter(|&(at, _)| is_needed[at]).collect()
    }
}

type Results<'g> = HashMap<usize, Vec<Term<'g>>>;

/// `None` if that node failed.
fn follow<'g>(sheet: &'g Sheet, results: &Results<'g>, link: &Link) -> Option<Term<'g>> {
    let output = results.get(&link[0])?.get(link[1]).copied();
    Some(output.unwrap_or_else(|| {
        sheet.refuse(format!("output {} of a node is read, which inference does not give", link[1]))
    }))
}

/// A variable is a weight if the file of arrays has it, and otherwise an input.
fn variables<'g>(
    sheet: &'g Sheet,
    symbol: &Symbol,
    needed: &[(usize, &Node)],
    arrays: &HashMap<String, Tensor>,
    shape_of: ShapeOf,
) -> Result<Results<'g>, Failure> {
    let variables = needed.iter().filter(|(_, node)| node.op == "null");
    let (weights, inputs): (Vec<_>, Vec<_>) =
        variables.partition(|(_, node)| arrays.contains_key(&node.name));
    let is_weight = |name: &str| {
        ["_weight", "_bias", "_gamma", "_beta", "_mean", "_var", "_alpha"]
            .iter()
            .any(|it| name.ends_with(it))
    };
    let mut results = Results::new();
    for &&(at, node) in &inputs {
        if let Some(same) = inputs.iter().find(|it| it.0 < at && it.1.name == node.name) {
            results.insert(at, results[&same.0].clone());
            continue;
        }
        let missing = inputs
            .iter()
            .find(|it| is_weight(&it.1.name) && shape_of(&it.1.name, usize::MAX).is_none());
        let shape = shape_of(&node.name, inputs.len()).ok_or_else(|| {
            Failure::Usage(match missing {
                Some((_, weight)) => format!("the .params file has no array {:?}; is it the one of this symbol file?", weight.name),
                None => format!("MXNet stores no shapes: give that of the input, as in --input-shape {}=1x3x112x112", node.name),
            })
        })?;
        results.insert(
            at,
            vec![sheet.input(&node.name, Fact::new(symbol.input_type(at, arrays), shape))],
        );
    }
    results.extend(
        weights
            .into_iter()
            .map(|&(at, node)| (at, vec![sheet.weight(&node.name, arrays[&node.name].clone())])),
    );
    Ok(results)
}

impl Symbol {
    /// The declared type, or else that of a weight which meets it in a layer, or else float32.
    fn input_type(&self, at: usize, arrays: &HashMap<String, Tensor>) -> DType {
        let declared = self.nodes[at]
            .attrs
            .get("__dtype__")
            .and_then(|code| params::dtype_of_code(code.parse().ok()?));
        let mut layers =
            self.nodes.iter().filter(|it| matches!(&*it.op, "Convolution" | "FullyConnected"));
        let weight = layers
            .find(|it| it.inputs.len() > 1 && it.inputs[0][0] == at)
            .and_then(|it| arrays.get(&self.nodes[it.inputs[1][0]].name));
        declared.or(weight.map(Tensor::dtype)).unwrap_or(DType::F32)
    }
}

fn lower<'g>(
    node: &Node,
    layer: Layer<'g, '_>,
    definitions: &Definitions,
) -> Result<Vec<Term<'g>>, Box<Diagnostic>> {
    if let Some(function) = definitions.find("mxnet", &node.op, "") {
        return Ok(definitions.apply(function, &as_call(node, &layer)));
    }
    let outputs = operators::lower(&node.op, &layer).ok_or_else(|| {
        let message = format!("onnxsmith has no import for MXNet's operator {}", node.op);
        Diagnostic::error("unsupported-operator", message).note(define::advice(
            &format!("mxnet::{}", node.op),
            &as_call(node, &layer),
            1,
        ))
    })?;
    if let Some(name) = layer.overlooked() {
        layer.sheet.refuse(format!("its attribute `{name}` is not supported"));
    }
    Ok(outputs)
}

/// The node as a definition sees it.
fn as_call<'g>(node: &Node, layer: &Layer<'g, '_>) -> Call<'g> {
    let input = |at: usize| {
        layer.inputs.get(at).copied().unwrap_or_else(|| layer.sheet.placeholder(Fact::default()))
    };
    let inputs =
        (0..node.inputs.len()).map(|at| Argument::new(&format!("x{at}"), input(at).into(), false));
    let attributes = node.attrs.iter().filter(|(name, _)| !name.starts_with("__"));
    let attributes = attributes.map(|(name, text)| {
        let value = match crate::aten::literal(
            &text.replace('(', "[").replace(",)", "]").replace(')', "]"),
        ) {
            Value::Other => Value::Text(text.clone()),
            value => value,
        };
        Argument::new(name, value, false)
    });
    Call::new(layer.sheet, inputs.chain(attributes).collect())
}
