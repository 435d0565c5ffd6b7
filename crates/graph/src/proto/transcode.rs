//! Protobuf's JSON and text formats, to and from the binary form.

use std::collections::BTreeMap;
use std::io;
use std::sync::LazyLock;

use onnxsmith_ambient::limits::NESTING;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::field_descriptor_proto::Label;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto,
    FieldOptions, FileDescriptorProto,
};
use prost_reflect::text_format::FormatOptions;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::Value;
use serde_json::ser::{CompactFormatter, Formatter};

use super::wire::Problem;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    Json,
    TextFormat,
}

static MODEL: LazyLock<MessageDescriptor> = LazyLock::new(|| {
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_proto(schema()).expect("the table is a valid schema");
    pool.get_message_by_name("ModelProto").expect("the table starts with it")
});

/// `scripts/generate_schema.py` makes the table, and says what its columns are.
fn schema() -> FileDescriptorProto {
    let (mut messages, mut enums) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for line in include_str!("../../schema.tsv").lines() {
        let row: Vec<_> = line.split('\t').collect();
        let (owner, name, number) = (Some(row[0].into()), Some(row[1].into()), row[2].parse().ok());
        let [code, count, inner] = row[3..] else {
            let value = EnumValueDescriptorProto { name, number, options: None };
            enums.entry(owner).or_default().push(value);
            continue;
        };
        messages.entry(owner).or_default().push(FieldDescriptorProto {
            name,
            number,
            r#type: code.parse().ok(),
            type_name: (inner != "-").then(|| format!(".{inner}")),
            label: Some(if count == "one" { Label::Optional } else { Label::Repeated }.into()),
            options: (count == "packed")
                .then(|| FieldOptions { packed: Some(true), ..Default::default() }),
            ..Default::default()
        });
    }
    let message = |(name, field)| DescriptorProto { name, field, ..Default::default() };
    let enumeration = |(name, value)| EnumDescriptorProto { name, value, ..Default::default() };
    FileDescriptorProto {
        name: Some("onnx.proto".into()),
        message_type: messages.into_iter().map(message).collect(),
        enum_type: enums.into_iter().map(enumeration).collect(),
        ..Default::default()
    }
}

impl Spelling {
    pub(crate) fn to_binary(self, text: &str) -> Result<Vec<u8>, String> {
        let text = text.trim_start_matches('\u{feff}');
        let model = match self {
            Spelling::Json => serde_json::from_str(text)
                .map(with_largest_floats_quoted)
                .and_then(|json| DynamicMessage::deserialize(MODEL.clone(), json))
                .map_err(|error| format!("it is no ONNX model in JSON: {error}"))?,
            // A subgraph is three messages deep, and a type at the bottom a few more.
            Spelling::TextFormat if depth(text) > 3 * NESTING.get() + 16 => {
                return Err(Problem::TooDeep.to_string());
            }
            Spelling::TextFormat => DynamicMessage::parse_text_format(MODEL.clone(), text)
                .map_err(|error| {
                    format!("it is no ONNX model in protobuf's text format: {error}")
                })?,
        };
        match model.has_field_by_name("graph") {
            true => Ok(model.encode_to_vec()),
            false => Err("it holds no graph".to_owned()),
        }
    }

    pub(crate) fn spell(self, binary: &[u8]) -> Result<String, String> {
        let model = DynamicMessage::decode(MODEL.clone(), binary).map_err(|it| it.to_string())?;
        if self == Spelling::TextFormat {
            return Ok(model.to_text_format_with_options(&FormatOptions::new().pretty(true)) + "\n");
        }
        let mut json = serde_json::Serializer::with_formatter(Vec::new(), WithinRange);
        let options = SerializeOptions::new().use_proto_field_name(true);
        model.serialize_with_options(&mut json, &options).map_err(|error| error.to_string())?;
        Ok(String::from_utf8_lossy(&json.into_inner()).into_owned() + "\n")
    }
}

/// The shortest spelling of the largest float is a little above it, and Python refuses that.
struct WithinRange;

impl Formatter for WithinRange {
    fn write_f32<W: ?Sized + io::Write>(&mut self, out: &mut W, value: f32) -> io::Result<()> {
        match value.abs() == f32::MAX {
            true => CompactFormatter.write_f64(out, value.into()),
            false => CompactFormatter.write_f32(out, value),
        }
    }
}

/// Python writes that spelling, which the crate takes only in quotes.
fn with_largest_floats_quoted(mut json: Value) -> Value {
    let mut pending = vec![&mut json];
    while let Some(value) = pending.pop() {
        if value.as_f64().is_some_and(|it| (it as f32).abs() == f32::MAX) {
            *value = value.to_string().into();
        }
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            _ => {}
        }
    }
    json
}

/// How deep the brackets go, since the parser would follow them to the end of the stack.
fn depth(text: &str) -> usize {
    let (mut bytes, mut depth, mut deepest) = (text.bytes(), 0usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'<' | b'[' => depth += 1,
            b'}' | b'>' | b']' => depth = depth.saturating_sub(1),
            b'#' => _ = bytes.find(|&it| it == b'\n'),
            b'"' | b'\'' => {
                while let Some(inner) = bytes.next().filter(|&it| it != byte) {
                    if inner == b'\\' {
                        bytes.next();
                    }
                }
            }
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
