//! Faults of the definitions of a model's functions.
//!
//! A changed model is written with its functions inlined, so most faults go with the definitions.
//! Those of the nodes that are called are found where they are inlined.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{
    Attribute, AttributeValue, BodyId, Function, Model, Node, OpsetImport, quote_name,
};
use onnxsmith_ops::Signature;
use onnxsmith_rewrite::{Diagnostic, FixKind};

use crate::imports::{describe, key};
use crate::structure::check_graph;

const INLINED: &str = "inlined the functions";

/// Reports what is wrong with the functions themselves, and readies them for inlining.
pub fn check_functions(model: &mut Model) -> Vec<Diagnostic> {
    if model.functions.is_empty() {
        return Vec::new();
    }
    let mut found = check_duplicates(&model.functions);
    let graphs = model.functions.iter().map(|function| &function.graph).chain([&model.graph]);
    let nodes = graphs
        .flat_map(|graph| graph.nodes_within(BodyId::MAIN).into_iter().map(move |id| &graph[id]));
    let called: HashSet<_> =
        nodes.map(|it| (it.domain.clone(), it.op_type.clone(), it.overload.clone())).collect();
    let own_domains: HashSet<_> = model.functions.iter().map(|it| it.domain.clone()).collect();

    let main = model.graph.nodes_within(BodyId::MAIN).into_iter().map(|node| &model.graph[node]);
    let calls: Vec<_> = main
        .filter(|node| own_domains.contains(&node.domain) && !key(&node.domain).is_empty())
        .collect();
    if let Some(call) = calls.iter().find(|call| call.opset.is_none()) {
        let message = format!("the model imports no opset of {}", describe(&call.domain));
        found.push(Diagnostic::error("missing-opset", message).fixed(FixKind::Exact, INLINED));
    }
    found.extend(calls.into_iter().filter_map(check_call));
    for function in &mut model.functions {
        let name = quote_name(&function.name);
        let fault = |problem| {
            Diagnostic::error("malformed-function", format!("the function {name} {problem}"))
        };
        if let Some(domain) = borrow_imports(function, &model.opsets) {
            let problem = format!("imports no opset of {}", describe(&domain));
            found.push(fault(problem).fixed(FixKind::Assumed, "it has the model's"));
        }
        let id = (function.domain.clone(), function.name.clone(), function.overload.clone());
        if called.contains(&id) {
            let opset = version(&function.opsets, "");
            let structural = match ambiguity(function) {
                Some(problem) => vec![fault(problem)],
                None => check_graph(&mut function.graph, opset),
            };
            // The others show again once the function is inlined.
            let is_its_own = |it: &Diagnostic| {
                !it.blocks() || ["malformed-function", "duplicate-name"].contains(&&*it.code)
            };
            found.extend(structural.into_iter().filter(is_its_own));
        } else if let Some(problem) = ambiguity(function).or_else(|| fault_of_body(function)) {
            found.push(fault(problem).fixed(FixKind::Exact, "dropped it, as nothing calls it"));
        }
        found.extend(
            formality(function, &model.opsets).map(|it| fault(it).fixed(FixKind::Exact, INLINED)),
        );
    }
    found
}

/// Inlining passes over the attributes that the function does not ask for.
fn check_call(call: &Node) -> Option<Diagnostic> {
    let report = |problem| {
        let message = format!("a call of {} has {problem}", quote_name(&call.op_type));
        Diagnostic::error("malformed-call", message)
    };
    let attributes = &call.attributes;
    let contradicts =
        |a: &Attribute| attributes.iter().any(|b| a.name == b.name && a.value != b.value);
    if attributes.iter().any(|it| it.name.is_empty()) {
        Some(report("an attribute without a name"))
    } else if repeated(attributes.iter().map(|it| &it.name)).is_some() {
        let diagnostic = report("an attribute twice");
        Some(if attributes.iter().any(contradicts) {
            diagnostic
        } else {
            diagnostic.fixed(FixKind::Exact, INLINED)
        })
    } else {
        None
    }
}

fn nodes(function: &Function) -> impl Iterator<Item = &Node> {
    function.graph.nodes_within(BodyId::MAIN).into_iter().map(|node| &function.graph[node])
}

fn version(imports: &[OpsetImport], domain: &str) -> Option<i64> {
    imports.iter().rfind(|import| key(&import.domain) == key(domain)).map(|import| import.version)
}

fn repeated<T: std::hash::Hash + Eq + Copy>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    items.find(|&item| !seen.insert(item))
}

fn check_duplicates<'a>(functions: &'a [Function]) -> Vec<Diagnostic> {
    let bytes = |function: &Function| {
        Model { functions: vec![function.clone()], ..Model::default() }.to_bytes().ok()
    };
    let mut latest = HashMap::new();
    let check = |function: &'a Function| {
        let Function { domain, name, overload, .. } = function;
        let earlier = latest.insert((domain, name, overload), function)?;
        let message = format!("the function {} is defined twice", quote_name(name));
        let diagnostic = Diagnostic::error("duplicate-function", message);
        Some(match bytes(earlier).is_some_and(|it| Some(it) == bytes(function)) {
            true => diagnostic.fixed(FixKind::Exact, INLINED),
            false => diagnostic.note("the definitions differ: rename one, along with its calls"),
        })
    };
    functions.iter().filter_map(check).collect()
}

/// Has the nodes whose domain the function does not import read at the model's opsets.
fn borrow_imports(function: &mut Function, imports: &[OpsetImport]) -> Option<String> {
    let (graph, mut lacking) = (&mut function.graph, None);
    for node in graph.nodes_within(BodyId::MAIN) {
        if graph[node].opset.is_none() {
            let domain = lacking.insert(graph[node].domain.clone());
            if let Some(version) = version(imports, domain) {
                graph.restate_node(node, version, graph[node].attributes.clone());
            }
        }
    }
    lacking
}

/// What leaves the meaning of a call open. Completes "the function …".
fn ambiguity(function: &Function) -> Option<String> {
    let graph = &function.graph;
    if let Some(name) = repeated(graph.main().inputs.iter().map(|port| &graph[port.value].name)) {
        return Some(format!("has two inputs named {}", quote_name(name)));
    }
    let mut defaults = function.attribute_defaults.iter().enumerate();
    let (_, default) = defaults.find(|(position, default)| {
        let differs = |it: &Attribute| it.name == default.name && it.value != default.value;
        matches!(default.value, AttributeValue::Reference(_))
            || function.attribute_defaults[..*position].iter().any(differs)
    })?;
    Some(format!("has no single value for the default of {}", quote_name(&default.name)))
}

/// What onnx.checker rejects although the meaning is clear. Completes "the function …".
fn formality(function: &Function, imports: &[OpsetImport]) -> Option<String> {
    let graph = &function.graph;
    let defaults = || function.attribute_defaults.iter();
    let declared = || function.attribute_names.iter().chain(defaults().map(|it| &it.name));
    if function.name.is_empty() || function.lacks_domain() {
        return Some("has no name or no domain".into());
    }
    if let Some(name) = repeated(graph.main().outputs.iter().map(|port| &graph[port.value].name)) {
        return Some(format!("returns {} twice", quote_name(name)));
    }
    if let Some(name) = repeated(declared()) {
        return Some(format!("declares the attribute {} twice", quote_name(name)));
    }
    if defaults().any(|it| it.name.is_empty() || it.lacks_type() || it.has_stray_values()) {
        return Some("has a malformed default".into());
    }
    let undeclared =
        nodes(function).flat_map(|node| &node.attributes).find_map(|it| match &it.value {
            AttributeValue::Reference(name) if !declared().any(|known| known == name) => Some(name),
            _ => None,
        });
    if let Some(name) = undeclared {
        return Some(format!("does not declare the attribute {}", quote_name(name)));
    }
    let mistyped = nodes(function).find_map(|node| {
        let rules = &Signature::of(node).ok()?.attributes;
        node.attributes.iter().find(|attribute| {
            let AttributeValue::Reference(name) = &attribute.value else { return false };
            let demanded =
                rules.iter().find(|rule| rule.name == attribute.name).map(|rule| rule.kind);
            let default = defaults().find(|it| it.name == *name).and_then(|it| it.value.kind());
            demanded.into_iter().chain(default).any(|kind| Some(kind) != attribute.referred_kind())
        })
    });
    if let Some(Attribute { name, .. }) = mistyped {
        return Some(format!("passes on {} as another type than it has", quote_name(name)));
    }
    nodes(function).find_map(|node| {
        let (own, outer) = (node.opset?, version(imports, &node.domain)?);
        let since = |opset| Signature::at(node, opset).ok().map(|signature| signature.since);
        (since(own) != since(outer)).then(|| {
            format!("has the {} of opset {own}, and the model has opset {outer}", node.op_type)
        })
    })
}

/// For a function that is not inlined anywhere.
fn fault_of_body(function: &Function) -> Option<String> {
    let structural =
        check_graph(&mut function.graph.clone(), None).into_iter().map(|it| it.message);
    let malformed = nodes(function).filter_map(|node| {
        let is_known = !Signature::history(&node.domain, &node.op_type).is_empty();
        let signature =
            Signature::at(node, node.opset.filter(|_| is_known || node.domain.is_empty())?);
        Some(signature.and_then(|it| it.check_form(&with_examples(node, it))).err()?.message)
    });
    structural.chain(malformed).next().map(|problem| format!("is invalid: {problem}"))
}

/// The node with a value of the right kind in the place of each reference.
fn with_examples(node: &Node, signature: &Signature) -> Node {
    let mut node = node.clone();
    for attribute in &mut node.attributes {
        let rule = signature.attributes.iter().find(|rule| rule.name == attribute.name);
        if let (AttributeValue::Reference(_), Some(rule)) = (&attribute.value, rule) {
            attribute.value = match rule.kind {
                "int" => AttributeValue::Int(0),
                "float" => AttributeValue::Float(0.0),
                "string" => AttributeValue::String(Vec::new()),
                "ints" => AttributeValue::Ints(Vec::new()),
                "floats" => AttributeValue::Floats(Vec::new()),
                "strings" => AttributeValue::Strings(Vec::new()),
                "tensor" => onnxsmith_tensor::Tensor::scalar(0f32).into(),
                "graph" => AttributeValue::Graph(BodyId::MAIN),
                "type_proto" => AttributeValue::Type(Box::default()),
                _ => AttributeValue::Other,
            };
        }
    }
    node
}
