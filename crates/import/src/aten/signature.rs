//! The signatures of ATen's and torchvision's operators, which give the defaults that files omit.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Value;

const TABLE: &str = include_str!("../../signatures.txt");

/// One overload, such as `aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor`.
pub(crate) struct Signature {
    pub(crate) text: &'static str,
    pub(crate) name: &'static str,
    pub(crate) overload: &'static str,
    pub(crate) is_core: bool,
}

pub(crate) struct Parameter {
    pub(crate) name: &'static str,
    /// As in `Tensor(a!)`, `SymInt[2]` or `float?`.
    kind: &'static str,
    default: Option<&'static str>,
}

static BY_NAME: LazyLock<HashMap<&str, Vec<Signature>>> = LazyLock::new(|| {
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
        let text = line.strip_suffix(" core").unwrap_or(line);
        let head = text.split('(').next().unwrap_or_default();
        let (name, overload) = head.split_once('.').unwrap_or((head, ""));
        by_name.entry(name).or_default().push(Signature {
            text,
            name,
            overload,
            is_core: text != line,
        });
    }
    by_name
});

impl Signature {
    /// The overloads of an operator such as `aten::add`.
    pub(crate) fn overloads(name: &str) -> &'static [Signature] {
        BY_NAME.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn find(name: &str, overload: &str) -> Option<&'static Signature> {
        Self::overloads(name).iter().find(|it| it.overload == overload)
    }

    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        BY_NAME.keys().copied()
    }

    /// Whether it changes an argument.
    pub(crate) fn writes(&self) -> bool {
        self.text.contains("!)")
    }

    /// Whether its result is its first argument, changed.
    pub(crate) fn writes_first(&self) -> bool {
        self.parameters().first().is_some_and(|first| first.kind.contains('!'))
    }

    pub(crate) fn parameters(&self) -> Vec<Parameter> {
        let list = self.text.split_once('(').and_then(|(_, rest)| rest.rsplit_once(") -> "));
        let mut depth = 0;
        let ends_one = |c| {
            depth += i32::from(c == '[') - i32::from(c == ']');
            c == ',' && depth == 0
        };
        let parameter = |text: &'static str| {
            let (declaration, default) =
                text.split_once('=').map_or((text, None), |(a, b)| (a, Some(b)));
            let (kind, name) = declaration.trim().rsplit_once(' ')?;
            Some(Parameter { name, kind, default })
        };
        list.map_or("", |(list, _)| list).split(ends_one).filter_map(parameter).collect()
    }
}

impl Parameter {
    pub(crate) fn is_list(&self) -> bool {
        self.kind.contains('[')
    }

    /// That of a list, if the signature gives it.
    pub(crate) fn length(&self) -> Option<usize> {
        self.kind.split(['[', ']']).nth(1)?.parse().ok()
    }

    pub(crate) fn is_optional(&self) -> bool {
        self.kind.ends_with('?')
    }

    /// `Tensor`, `int`, `Scalar` and so on, without the marks.
    pub(crate) fn element(&self) -> &'static str {
        match self.kind.split(['(', '[', '?']).next().unwrap_or_default() {
            "SymInt" => "int",
            other => other,
        }
    }

    pub(crate) fn default<'g>(&self) -> Option<Value<'g>> {
        self.default.map(|text| self.coerce(literal(text)))
    }

    /// Types are written as their numbers in defaults and in ONNX's ATen nodes.
    pub(crate) fn coerce<'g>(&self, value: Value<'g>) -> Value<'g> {
        match (self.element(), value) {
            ("ScalarType", Value::Int(code)) => {
                super::types::of_c10_code(code).map_or(Value::Other, Value::DType)
            }
            ("bool", Value::Int(flag)) => Value::Bool(flag != 0),
            (_, value) => value,
        }
    }
}

/// A number, a string or a flat list in Python's syntax.
pub(crate) fn literal<'g>(text: &str) -> Value<'g> {
    match text.trim() {
        "None" => Value::None,
        "True" => Value::Bool(true),
        "False" => Value::Bool(false),
        "[]" => Value::List(Vec::new()),
        list if list.starts_with('[') => Value::List(
            list.trim_matches(['[', ']'])
                .split(',')
                .map(|it| literal(it.trim_matches(['[', ' '])))
                .collect(),
        ),
        quoted if quoted.starts_with('"') => Value::Text(quoted.trim_matches('"').to_owned()),
        number => (number.parse().map(Value::Int))
            .or(number.parse().map(Value::Float))
            .unwrap_or(Value::Other),
    }
}
