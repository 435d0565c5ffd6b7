//! Parses models, graphs, functions and nodes.
//!
//! The text is turned into the binary form and read from there, so both forms mean the same.

use bytes::Bytes;

use super::scanner::{Result, Scanner};
use crate::files::external::WeightFiles;
use crate::proto::decode;
use crate::proto::schema::{function, graph, model, node, opset, value_info};
use crate::{Extra, Model};

pub(crate) fn model(text: &str, files: WeightFiles) -> Result<Model> {
    let mut scanner = Scanner::new(text);
    let mut fields = Extra::default();
    if scanner.at("<") {
        scanner.list("<>", |scanner| scanner.model_property(&mut fields))?;
    }
    fields.push_bytes(model::GRAPH, scanner.graph()?);
    while !scanner.at_end() {
        fields.push_bytes(model::FUNCTION, scanner.function()?);
    }
    fields.fields.sort_by_key(|field| field.number);
    decode::model(fields, files).map_err(|error| scanner.error(error.to_string()))
}

/// An empty name is left out, as in a node that a program builds.
pub(super) fn push_name(fields: &mut Extra, number: u32, name: String) {
    if !name.is_empty() {
        fields.push_bytes(number, name);
    }
}

impl Scanner<'_> {
    /// Reads `key:` and gives the key's field.
    fn key(&mut self, keys: &[(&str, u32)]) -> Result<u32> {
        let Some(&(_, number)) = keys.iter().find(|(key, _)| *key == self.word()) else {
            let keys: Vec<_> = keys.iter().map(|(key, _)| *key).collect();
            return Err(self.expected(&format!("one of {}", keys.join(", "))));
        };
        self.take_word();
        self.expect(":").map(|()| number)
    }

    fn model_property(&mut self, fields: &mut Extra) -> Result<()> {
        let number = self.key(&[
            ("ir_version", model::IR_VERSION),
            ("opset_import", model::OPSET_IMPORT),
            ("producer_name", model::PRODUCER_NAME),
            ("producer_version", model::PRODUCER_VERSION),
            ("domain", model::DOMAIN),
            ("model_version", model::MODEL_VERSION),
            ("doc_string", model::DOC_STRING),
            ("metadata_props", model::METADATA),
        ])?;
        match number {
            model::IR_VERSION | model::MODEL_VERSION => fields.push_int(number, self.int()?),
            model::OPSET_IMPORT => self.opsets(fields, number)?,
            model::METADATA => self.entries(fields, number)?,
            _ => fields.push_bytes(number, self.string()?),
        }
        Ok(())
    }

    fn function_property(&mut self, fields: &mut Extra) -> Result<()> {
        let number = self.key(&[
            ("domain", function::DOMAIN),
            ("opset_import", function::OPSET_IMPORT),
            ("overload", function::OVERLOAD),
            ("doc_string", function::DOC_STRING),
        ])?;
        match number {
            function::OPSET_IMPORT => self.opsets(fields, number)?,
            _ => fields.push_bytes(number, self.string()?),
        }
        Ok(())
    }

    fn opsets(&mut self, fields: &mut Extra, number: u32) -> Result<()> {
        self.list("[]", |scanner| {
            let mut import = Extra::default();
            import.push_bytes(opset::DOMAIN, scanner.string()?);
            scanner.expect(":")?;
            import.push_int(opset::VERSION, scanner.int()?);
            fields.push_bytes(number, import.encode());
            Ok(())
        })
    }

    pub(super) fn graph(&mut self) -> Result<Bytes> {
        let mut fields = Extra::default();
        push_name(&mut fields, graph::NAME, self.name("the name of a graph")?);
        if self.at("(") {
            self.list("()", |scanner| scanner.declaration(&mut fields, graph::INPUT))?;
        }
        self.expect("=>")?;
        self.list("()", |scanner| scanner.declaration(&mut fields, graph::OUTPUT))?;
        if self.at("<") {
            self.list("<>", |scanner| scanner.declaration(&mut fields, graph::VALUE_INFO))?;
        }
        self.nested(|scanner| scanner.nodes(&mut fields, graph::NODE))?;
        Ok(fields.encode())
    }

    /// An entry of the given list. With `= …` it is an initializer, and stays listed if an input.
    fn declaration(&mut self, fields: &mut Extra, list: u32) -> Result<()> {
        let start = *self;
        let port = self.port()?;
        let is_initializer = list != graph::OUTPUT && self.at("=");
        if is_initializer {
            *self = start;
            fields.push_bytes(graph::INITIALIZER, self.tensor()?);
        }
        if !is_initializer || list == graph::INPUT {
            fields.push_bytes(list, port.encode());
        }
        Ok(())
    }

    fn function(&mut self) -> Result<Bytes> {
        let mut fields = Extra::default();
        if self.at("<") {
            self.list("<>", |scanner| scanner.function_property(&mut fields))?;
        }
        push_name(&mut fields, function::NAME, self.name("a function or the end of the text")?);
        if self.at("<") {
            self.list("<>", |scanner| {
                let name = scanner.name("the name of an attribute")?;
                if scanner.at(":") || scanner.at("=") {
                    fields.push_bytes(function::ATTRIBUTE_DEFAULT, scanner.attribute(name)?);
                } else {
                    fields.push_bytes(function::ATTRIBUTE_NAME, name);
                }
                Ok(())
            })?;
        }
        self.list("()", |scanner| scanner.parameter(&mut fields, function::INPUT))?;
        self.expect("=>")?;
        self.list("()", |scanner| scanner.parameter(&mut fields, function::OUTPUT))?;
        if self.at("<") {
            self.list("<>", |scanner| {
                fields.push_bytes(function::VALUE_INFO, scanner.port()?.encode());
                Ok(())
            })?;
        }
        self.nested(|scanner| scanner.nodes(&mut fields, function::NODE))?;
        Ok(fields.encode())
    }

    fn parameter(&mut self, fields: &mut Extra, list: u32) -> Result<()> {
        let port = self.port()?;
        fields.push_bytes(list, port.bytes(value_info::NAME).cloned().unwrap_or_default());
        if port.has(value_info::TYPE) {
            fields.push_bytes(function::VALUE_INFO, port.encode());
        }
        Ok(())
    }

    fn nodes(&mut self, fields: &mut Extra, number: u32) -> Result<()> {
        self.expect("{")?;
        while !self.eat("}") {
            if !self.at_name() && !["[", ",", "="].iter().any(|token| self.at(token)) {
                return Err(self.expected("a node or `}`"));
            }
            fields.push_bytes(number, self.node()?);
        }
        Ok(())
    }

    fn node(&mut self) -> Result<Bytes> {
        let mut fields = Extra::default();
        if self.eat("[") && !self.eat("]") {
            push_name(&mut fields, node::NAME, self.name("the name of a node")?);
            self.expect("]")?;
        }
        self.names(&mut fields, node::OUTPUT)?;
        self.expect("=")?;
        let mut path = self.dotted("an operator")?;
        push_name(&mut fields, node::OP_TYPE, path.pop().unwrap_or_default());
        push_name(&mut fields, node::DOMAIN, path.join("."));
        if self.eat(":") {
            push_name(&mut fields, node::OVERLOAD, self.name("the name of an overload")?);
        }
        self.attributes(&mut fields)?;
        self.expect("(")?;
        self.names(&mut fields, node::INPUT)?;
        if !self.eat(")") {
            return Err(self.expected("`,` or `)`"));
        }
        if !fields.has(node::ATTRIBUTE) {
            self.attributes(&mut fields)?;
        }
        Ok(fields.encode())
    }

    pub(super) fn dotted(&mut self, what: &str) -> Result<Vec<String>> {
        let mut path = vec![self.name(what)?];
        while self.eat(".") {
            path.push(self.name(what)?);
        }
        Ok(path)
    }

    /// A gap before a comma is a value that is left out.
    fn names(&mut self, fields: &mut Extra, number: u32) -> Result<()> {
        while self.at_name() || self.at(",") {
            fields.push_bytes(number, if self.at(",") { String::new() } else { self.name("")? });
            if !self.eat(",") {
                break;
            }
        }
        Ok(())
    }

    fn attributes(&mut self, fields: &mut Extra) -> Result<()> {
        if !self.at("<") {
            return Ok(());
        }
        self.list("<>", |scanner| {
            let name = scanner.name("the name of an attribute")?;
            fields.push_bytes(node::ATTRIBUTE, scanner.attribute(name)?);
            Ok(())
        })
    }
}
