//! MXNet's checkpoints: a symbol file with the graph, and a file of arrays.

mod layer;
mod network;
mod operators;
mod params;
mod symbol;

use std::collections::HashMap;
use std::path::Path;

use onnxsmith_graph::{Extra, load_file};
use onnxsmith_ops::{Dim, Fact};
use onnxsmith_rewrite::Diagnostic;
use onnxsmith_tensor::files::describe_io;
use onnxsmith_tensor::{DType, Tensor};

use crate::aten::{Argument, Call, Value};
use crate::findings::Findings;
use crate::sheet::{Sheet, Term};
use crate::{Definitions, Failure, Imported, define, unreadable};
use layer::Layer;
use symbol::{Link, Node, Symbol};

/// The shape that the user gives for an input, by its name and the number of inputs.
pub type ShapeOf<'a> = &'a dyn Fn(&str, usize) -> Option<Vec<Dim>>;

pub fn read(
    path: &Path,
    params: &Path,
    shape_of: ShapeOf,
    definitions: &Definitions,
) -> Result<Imported, Failure> {
    let file = load_file(path).map_err(|error| unreadable(path, describe_io(error)))?;
    let symbol = symbol::parse(&file).map_err(|cause| unreadable(path, cause))?;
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
    let (weights, inputs): (Vec<_>, Vec<&(usize, &Node)>) =
        variables.partition(|(_, node)| arrays.contains_key(&node.name));
    let missing_shape = |input: &str| {
        let mut names = inputs.iter().map(|it| &it.1.name);
        Failure::Usage(match names.find(|it| is_weight(it) && shape_of(it, usize::MAX).is_none()) {
            Some(weight) => format!(
                "the .params file has no array {weight:?}; is it the one of this symbol file?"
            ),
            None => format!(
                "MXNet stores no shapes: give that of the input, as in --input-shape {input}=1x3x112x112"
            ),
        })
    };
    let (mut results, mut by_name, partners) = (Results::new(), HashMap::new(), symbol.partners());
    for &&(at, node) in &inputs {
        if !by_name.contains_key(&node.name) {
            let shape =
                shape_of(&node.name, inputs.len()).ok_or_else(|| missing_shape(&node.name))?;
            let partner = partners.get(&at).and_then(|&name| arrays.get(name));
            let dtype = node.declared_type().or(partner.map(Tensor::dtype)).unwrap_or(DType::F32);
            by_name.insert(&node.name, sheet.input(&node.name, Fact::new(dtype, shape)));
        }
        results.insert(at, vec![by_name[&node.name]]);
    }
    results.extend(
        weights
            .into_iter()
            .map(|&(at, node)| (at, vec![sheet.weight(&node.name, arrays[&node.name].clone())])),
    );
    Ok(results)
}

/// Whether MXNet names its weights so.
fn is_weight(name: &str) -> bool {
    let endings = ["_weight", "_bias", "_gamma", "_beta", "_mean", "_var", "_alpha"];
    endings.iter().any(|it| name.ends_with(it))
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
