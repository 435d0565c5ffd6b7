//! Writes a model in the textual syntax.

use super::literal::{Result, Style::File, join};
use super::{is_float_word, starts_type};
use crate::name::{is_identifier, to_bytes};
use crate::proto::encode::{node_label, refuse_initializers};
use crate::proto::schema::{Kind, attribute, entry, function, model};
use crate::{
    Attribute, AttributeValue, BodyId, Extra, Function, Graph, Model, Node, OpsetImport, Port,
    ValueId, quote_name,
};

const INDENT: &str = "  ";

pub(crate) fn model(model: &Model) -> Result<String> {
    let extra = &model.extra;
    if extra.has(model::TRAINING_INFO) {
        return Err("the textual syntax cannot hold training information".into());
    }
    let mut header = Vec::new();
    header.extend(model.ir_version.map(|version| format!("ir_version: {version}")));
    header.push(opsets(&model.opsets)?);
    for (key, text) in
        [("producer_name", &model.producer_name), ("producer_version", &model.producer_version)]
    {
        if let Some(text) = text {
            header.push(format!("{key}: {}", remark(&to_bytes(text))?));
        }
    }
    for (key, number) in [("domain", model::DOMAIN), ("doc_string", model::DOC_STRING)] {
        if let Some(text) = extra.bytes(number) {
            header.push(format!("{key}: {}", remark(text)?));
        }
    }
    header.extend(extra.int(model::MODEL_VERSION).map(|number| format!("model_version: {number}")));
    if extra.has(model::METADATA) {
        let entries = extra.list(model::METADATA).map(|bytes| {
            let pair = Extra::open([bytes]).map_err(|e| format!("its metadata is damaged: {e}"))?;
            let part = |number| remark(pair.bytes(number).map_or(&[], |text| text));
            Ok(format!("{}: {}", part(entry::KEY)?, part(entry::VALUE)?))
        });
        header.push(format!("metadata_props: [{}]", join(entries, ", ")?));
    }
    let body = Printer { graph: &model.graph, depth: 0 }.body(BodyId::MAIN)?;
    let mut text = format!("<{}>\n{body}\n", header.join(", "));
    for function in &model.functions {
        let within = |cause| format!("function {}: {cause}", quote_name(&function.name));
        text += &Printer { graph: &function.graph, depth: 0 }.function(function).map_err(within)?;
    }
    Ok(text)
}

/// A string that has no bearing on the computation, so that invalid bytes may be replaced.
fn remark(bytes: &[u8]) -> Result<String> {
    File.string(String::from_utf8_lossy(bytes).as_bytes())
}

fn opsets(imports: &[OpsetImport]) -> Result<String> {
    let spell = |import: &OpsetImport| {
        Ok(format!("{} : {}", File.string(&to_bytes(&import.domain))?, import.version))
    };
    Ok(format!("opset_import: [{}]", join(imports.iter().map(spell), ", ")?))
}

/// ONNX's parser takes only a plain identifier as the name of a subgraph.
fn subgraph_name(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let letters = name.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_plain = is_identifier(&name) && !starts_type(&name) && !is_float_word(letters);
    if is_plain { name } else { format!("graph_{name}") }
}

#[derive(Clone, Copy)]
struct Printer<'a> {
    graph: &'a Graph,
    depth: usize,
}

impl Printer<'_> {
    fn body(self, id: BodyId) -> Result<String> {
        let name = &self.graph[id].name;
        let name = if id == BodyId::MAIN { File.name(name)? } else { subgraph_name(name) };
        Ok(format!("{name} {}", self.contents(id)?))
    }

    fn function(self, function: &Function) -> Result<String> {
        refuse_initializers(function)?;
        let domain = File.string(&to_bytes(&function.domain))?;
        let mut header = format!("domain: {domain}, {}", opsets(&function.opsets)?);
        if !function.overload.is_empty() {
            header += &format!(", overload: {}", File.string(&to_bytes(&function.overload))?);
        }
        if let Some(text) = function.extra.bytes(function::DOC_STRING) {
            header += &format!(", doc_string: {}", remark(text)?);
        }
        let names = function.attribute_names.iter().map(|name| File.name(name));
        let defaults = function.attribute_defaults.iter().map(|default| self.attribute(default));
        let attributes = angled(join(names.chain(defaults), ", ")?);
        let (name, contents) = (File.name(&function.name)?, self.contents(BodyId::MAIN)?);
        Ok(format!("\n<{header}>\n{name}{attributes} {contents}\n"))
    }

    /// The signature, declarations and nodes.
    fn contents(self, id: BodyId) -> Result<String> {
        let (graph, body) = (self.graph, &self.graph[id]);
        let (outer, inner) = (INDENT.repeat(self.depth), INDENT.repeat(self.depth + 1));
        let ports = |ports: &[Port]| join(ports.iter().map(|port| self.port(port)), ", ");
        let mut text = format!("({}) => ({})", ports(&body.inputs)?, ports(&body.outputs)?);
        let weights = graph.initializers(id).filter_map(|value| {
            let (name, stored) = (&graph[value].name, graph[value].initializer.as_ref()?);
            let spell = || File.tensor(stored.tensor()?, &format!("{} = ", File.name(name)?));
            Some(spell().map_err(|cause| format!("tensor {}: {cause}", quote_name(name))))
        });
        let declarations = weights.chain(graph.value_info(id).map(|port| self.port(port)));
        let declarations = join(declarations, &format!(",\n{inner}"))?;
        if !declarations.is_empty() {
            text.extend([" <\n", &inner, &declarations, "\n", &outer, ">"]);
        }
        text += " {\n";
        for node in graph.nodes(id).map(|node| &graph[node]) {
            let line = Printer { depth: self.depth + 1, ..self }.node(node);
            let line = line.map_err(|cause| format!("{}: {cause}", node_label(graph, node)))?;
            text.extend([&inner, &line, "\n"]);
        }
        Ok(text + &outer + "}")
    }

    fn port(self, port: &Port) -> Result<String> {
        let name = &self.graph[port.value].name;
        let declared = port.annotation.declared.as_ref().map(|found| File.declared_type(found));
        let within = |cause| format!("value {}: {cause}", quote_name(name));
        match declared.transpose().map_err(within)?.filter(|text| !text.is_empty()) {
            Some(declared) => Ok(format!("{declared} {}", File.name(name)?)),
            None => File.name(name),
        }
    }

    fn node(self, node: &Node) -> Result<String> {
        let name = |value: &Option<ValueId>| File.name(value.map_or("", |v| &self.graph[v].name));
        let inputs = join(node.inputs.iter().map(name), ", ")?;
        let outputs = join(node.outputs.iter().map(name), ", ")?;
        let attributes = angled(join(node.attributes.iter().map(|a| self.attribute(a)), ", ")?);
        let label = match &*node.name {
            "" => String::new(),
            name => format!("[{}] ", File.name(&String::from_utf8_lossy(&to_bytes(name)))?),
        };
        let head = format!("{label}{outputs} = {}", File.operator(node)?);
        Ok(match node.bodies().next() {
            Some(_) => format!("{head} ({inputs}){attributes}"),
            None => format!("{head}{attributes} ({inputs})"),
        })
    }

    fn attribute(self, attribute: &Attribute) -> Result<String> {
        let Attribute { name, value, extra } = attribute;
        let spelled = File.value(value, &|body| self.body(body));
        let spelled =
            spelled.map_err(|cause| format!("attribute {}: {cause}", quote_name(name)))?;
        // The kind is given only where the value does not show it.
        let kind = match value {
            AttributeValue::Reference(_) => {
                extra.int(attribute::KIND).and_then(Kind::from_code).map(|kind| kind.name)
            }
            _ => value.kind().filter(|_| spelled == "[]"),
        };
        let kind = kind.map(|kind| format!(": {kind}")).unwrap_or_default();
        Ok(format!("{}{kind} = {spelled}", File.name(name)?))
    }
}

fn angled(items: String) -> String {
    if items.is_empty() { items } else { format!(" <{items}>") }
}
