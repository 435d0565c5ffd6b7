//! Parses attributes.

use bytes::Bytes;

use super::parse::push_name;
use super::scanner::{Result, Scanner};
use super::starts_type;
use crate::Extra;
use crate::proto::schema::{Kind, attribute};
use crate::proto::wire::Payload;

impl Scanner<'_> {
    /// What follows the name: `: kind = value`, where the kind may be left out.
    pub(super) fn attribute(&mut self, name: String) -> Result<Bytes> {
        let mut fields = Extra::default();
        push_name(&mut fields, attribute::NAME, name);
        let mut kind = None;
        if self.eat(":") {
            let unknown = || self.expected("an attribute type, such as `int` or `floats`");
            kind = Some(Kind::from_name(self.word()).ok_or_else(unknown)?);
            self.take_word();
        }
        self.expect("=")?;
        if self.eat("@") {
            fields.push_bytes(attribute::REFERENCE, self.name("the name of an attribute")?);
        } else {
            let Kind { name, field, .. } = *kind.insert(kind.map_or_else(|| self.guess(), Ok)?);
            let mut item = |scanner: &mut Self| {
                fields.push(field, scanner.item(name.trim_end_matches('s'))?);
                Ok(())
            };
            if name.ends_with('s') { self.list("[]", item)? } else { item(self)? }
        }
        if let Some(kind) = kind {
            fields.push_int(attribute::KIND, kind.code);
        }
        Ok(fields.encode())
    }

    /// The kind of the value that comes next. The first item decides for a list.
    fn guess(mut self) -> Result<Kind> {
        let plural = if self.eat("[") { "s" } else { "" };
        let numeral = self.numeral();
        let name = if !numeral.is_empty() {
            if numeral.contains(|c: char| c == '.' || c.is_alphabetic()) { "float" } else { "int" }
        } else if starts_type(self.word()) {
            self.declared_type()?;
            let has_data = self.at_name() || self.at("{") || self.at("=");
            if has_data { "tensor" } else { "type_proto" }
        } else if self.at_name() {
            let is_quoted = self.at("\"");
            let start = self;
            self.name("")?;
            match (self.at("(") || self.at("=>"), is_quoted) {
                (true, _) => "graph",
                (false, true) => "string",
                (false, false) => return Err(start.expected("a value (a string needs quotes)")),
            }
        } else if plural == "s" && self.at("]") {
            return Err(self.error("an empty list needs a type, as in `axes: ints = []`".into()));
        } else {
            ""
        };
        Kind::from_name(&format!("{name}{plural}")).ok_or_else(|| self.expected("a value"))
    }

    fn item(&mut self, kind: &str) -> Result<Payload> {
        Ok(match kind {
            "float" => Payload::Fixed32(self.float::<f32>()?.to_le_bytes()),
            "int" => Payload::Varint(self.int()? as u64),
            "string" => Payload::Bytes(self.string()?.into()),
            "tensor" => Payload::Bytes(self.tensor()?),
            "graph" => Payload::Bytes(self.graph()?),
            "type_proto" => Payload::Bytes(self.declared_type()?),
            _ => return Err(self.error("the textual syntax has no sparse tensors".into())),
        })
    }
}
