//! The JSON in which `torch.export.save` describes a program.

use std::borrow::Cow;
use std::collections::HashMap;

use onnxsmith_tensor::DType;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::aten::Layout;

/// A later minor version only adds to the schema.
const KNOWN: Version = Version { major: 8, minor: 20 };
/// Earlier ones come from before PyTorch 2.3.
const OLDEST_MAJOR: u32 = 5;

#[derive(Clone, Copy, Deserialize, PartialEq, PartialOrd)]
struct Version {
    major: u32,
    minor: u32,
}

#[derive(Deserialize)]
struct Header {
    schema_version: Version,
    #[serde(default)]
    torch_version: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Program {
    pub(super) graph_module: Module,
    #[serde(default)]
    pub(super) range_constraints: HashMap<String, Range>,
    #[serde(default)]
    pub(super) guards_code: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Range {
    pub(super) min_val: Option<Float>,
    pub(super) max_val: Option<Float>,
}

#[derive(Deserialize)]
pub(super) struct Module {
    pub(super) graph: Graph,
    pub(super) signature: Signature,
}

#[derive(Deserialize)]
pub(super) struct Signature {
    pub(super) input_specs: Vec<InputSpec>,
    pub(super) output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum InputSpec {
    UserInput(IgnoredAny),
    Parameter { parameter_name: String },
    Buffer { buffer_name: String },
    TensorConstant { tensor_constant_name: String },
    CustomObj(IgnoredAny),
    Token(IgnoredAny),
    ConstantInput(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OutputSpec {
    UserOutput(IgnoredAny),
    LossOutput(IgnoredAny),
    GradientToParameter(IgnoredAny),
    GradientToUserInput(IgnoredAny),
    BufferMutation { buffer_name: String },
    ParameterMutation { parameter_name: String },
    UserInputMutation { user_input_name: String },
    Token(IgnoredAny),
}

#[derive(Deserialize)]
pub(super) struct Graph {
    pub(super) inputs: Vec<Argument>,
    pub(super) outputs: Vec<Argument>,
    pub(super) nodes: Vec<Node>,
    pub(super) tensor_values: HashMap<String, TensorMeta>,
}

#[derive(Deserialize)]
pub(super) struct Node {
    pub(super) target: String,
    pub(super) inputs: Vec<NamedArgument>,
    pub(super) outputs: Vec<Argument>,
    #[serde(default)]
    pub(super) metadata: Metadata,
}

impl Node {
    /// The name and the overload, from `torch.ops.aten.add.Tensor` or `_operator.floordiv`.
    pub(super) fn operator(&self) -> (String, &str) {
        let parts = self
            .target
            .strip_prefix("torch.ops.")
            .map(|rest| rest.splitn(3, '.').collect::<Vec<_>>());
        match parts.as_deref() {
            Some(&[space, name] | &[space, name, "default"]) => (format!("{space}::{name}"), ""),
            Some(&[space, name, overload]) => (format!("{space}::{name}"), overload),
            _ => (format!("python::{}", self.target.rsplit('.').next().unwrap_or_default()), ""),
        }
    }

    pub(super) fn output_names(&self) -> Vec<Option<&str>> {
        self.outputs.iter().flat_map(Argument::names).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub(super) stack_trace: String,
    pub(super) nn_module_stack: String,
}

#[derive(Deserialize)]
pub(super) struct NamedArgument {
    pub(super) name: String,
    pub(super) arg: Argument,
}

#[derive(Deserialize)]
pub(super) enum Argument {
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_tensor")]
    Tensor { name: String },
    /// The number that a node computes.
    #[serde(rename = "as_name")]
    Name(String),
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_float")]
    Float(Float),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_string")]
    Text(String),
    #[serde(rename = "as_scalar_type")]
    ScalarType(i64),
    #[serde(rename = "as_complex")]
    Complex { real: Float, imag: Float },
    #[serde(rename = "as_graph")]
    Graph { graph: Box<Graph> },
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Named>),
    #[serde(rename = "as_ints")]
    Ints(Vec<i64>),
    #[serde(rename = "as_floats")]
    Floats(Vec<Float>),
    #[serde(rename = "as_bools")]
    Bools(Vec<bool>),
    #[serde(
        rename = "as_sym_int",
        alias = "as_sym_float",
        alias = "as_sym_bool",
        alias = "as_optional_tensor"
    )]
    Either(Box<Argument>),
    #[serde(
        rename = "as_sym_ints",
        alias = "as_sym_floats",
        alias = "as_sym_bools",
        alias = "as_optional_tensors"
    )]
    List(Vec<Argument>),
    #[serde(
        rename = "as_device",
        alias = "as_layout",
        alias = "as_memory_format",
        alias = "as_strings",
        alias = "as_custom_obj",
        alias = "as_operator",
        alias = "as_nested_tensors",
        alias = "as_int_lists",
        alias = "as_float_lists",
        alias = "as_string_to_argument"
    )]
    Other(IgnoredAny),
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

impl Argument {
    /// The name of each of its items that has one.
    pub(super) fn names(&self) -> Vec<Option<&str>> {
        match self {
            Argument::Tensor { name } | Argument::Name(name) => vec![Some(name)],
            Argument::Tensors(tensors) => tensors.iter().map(|it| Some(&*it.name)).collect(),
            Argument::Either(inner) => inner.names(),
            Argument::List(items) => items.iter().flat_map(Argument::names).collect(),
            _ => vec![None],
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.names().first().copied().flatten()
    }
}

/// Infinities and NaN are words.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Float {
    Number(f64),
    Word(String),
}

impl Float {
    pub(super) fn get(&self) -> f64 {
        match self {
            Float::Number(number) => *number,
            Float::Word(word) => word.parse().unwrap_or(f64::NAN),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct TensorMeta {
    pub(super) dtype: i64,
    pub(super) sizes: Vec<Size>,
    pub(super) strides: Vec<Size>,
    storage_offset: Size,
    pub(super) device: serde_json::Value,
    layout: i64,
}

#[derive(Deserialize, PartialEq)]
pub(super) enum Size {
    #[serde(rename = "as_int")]
    Fixed(i64),
    #[serde(rename = "as_expr")]
    Symbolic { expr_str: String, hint: Option<Box<Size>> },
}

impl Size {
    pub(super) fn fixed(&self) -> Option<i64> {
        match self {
            Size::Fixed(size) => Some(*size),
            // A symbol that tracing pinned down stays an expression.
            Size::Symbolic { expr_str, .. } => {
                expr_str.trim_start_matches("Integer(").trim_end_matches(')').parse().ok()
            }
        }
    }

    pub(super) fn traced(&self) -> Option<i64> {
        match self {
            Size::Symbolic { hint: Some(hint), .. } => hint.fixed(),
            _ => self.fixed(),
        }
    }
}

pub(super) fn dtype_of_code(code: i64) -> Option<DType> {
    use DType::*;
    match code {
        12 => Some(Bool),
        13 => Some(BF16),
        28..=35 => Some(
            [U16, F8E4M3Fn, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz, F8E8M0, U32, U64][code as usize - 28],
        ),
        1..=11 => crate::aten::types::of_c10_code(code - 1),
        _ => None,
    }
}

impl TensorMeta {
    /// `None` also for a sparse tensor.
    pub(super) fn dtype(&self) -> Option<DType> {
        const STRIDED: i64 = 7;
        dtype_of_code(self.dtype).filter(|_| self.layout == STRIDED)
    }

    pub(super) fn layout(&self) -> Option<Layout> {
        let traced = |sizes: &[Size]| sizes.iter().map(Size::traced).collect::<Option<_>>();
        Some(Layout {
            sizes: traced(&self.sizes)?,
            strides: traced(&self.strides)?,
            offset: self.storage_offset.traced()?,
        })
    }
}

#[derive(Deserialize)]
pub(super) struct Payloads {
    pub(super) config: HashMap<String, Payload>,
}

#[derive(Deserialize)]
pub(super) struct Payload {
    pub(super) path_name: String,
    pub(super) use_pickle: bool,
    pub(super) tensor_meta: Option<TensorMeta>,
}

pub(super) fn parse(json: &[u8]) -> Result<Program, String> {
    let json = with_quoted_words(json);
    let header: Header =
        serde_json::from_slice(&json).map_err(|error| format!("its graph is damaged: {error}"))?;
    let Version { major, minor } = header.schema_version;
    let origin = header.torch_version.map(|it| format!(" (PyTorch {it})")).unwrap_or_default();
    let other = |age: &str| {
        format!(
            "it has the schema {major}.{minor}{origin}, which is {age} than the {}.{} that onnxsmith knows",
            KNOWN.major, KNOWN.minor
        )
    };
    if major > KNOWN.major {
        return Err(format!("{}; update onnxsmith, or export with PyTorch 2.13", other("newer")));
    }
    if major < OLDEST_MAJOR {
        return Err(format!("{}; export it again with a current PyTorch", other("much older")));
    }
    serde_json::from_slice(&json).map_err(|error| match header.schema_version > KNOWN {
        true => format!("{}, and uses what is new in it: {error}", other("newer")),
        false => format!("its graph is damaged: {error}"),
    })
}

/// Older releases wrote `Infinity` and `NaN` bare, which is not JSON.
fn with_quoted_words(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut quoted, mut copied, mut at, mut is_in_string) = (Vec::new(), 0, 0, false);
    while let Some(&byte) = json.get(at) {
        let words: [&[u8]; 3] = [b"-Infinity", b"Infinity", b"NaN"];
        match byte {
            b'\\' => at += 1,
            b'"' => is_in_string = !is_in_string,
            b'-' | b'I' | b'N' if !is_in_string => {
                if let Some(word) = words.into_iter().find(|word| json[at..].starts_with(word)) {
                    quoted.extend([&json[copied..at], b"\"", word, b"\""].concat());
                    (copied, at) = (at + word.len(), at + word.len() - 1);
                }
            }
            _ => {}
        }
        at += 1;
    }
    if copied == 0 { json.into() } else { [&quoted, &json[copied..]].concat().into() }
}
