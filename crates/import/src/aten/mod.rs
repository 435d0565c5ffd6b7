//! The table of ATen operators: what each one is in ONNX's.

mod call;
mod families;
mod layout;
mod signature;
pub(crate) mod types;
mod value;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) use call::{Argument, Call};
pub(crate) use layout::Layout;
pub(crate) use signature::{Parameter, Signature, literal};
pub(crate) use value::Value;

use crate::sheet::{Sheet, Term};

type Lowering = for<'g> fn(&Call<'g>) -> Value<'g>;

/// Gives the first argument's new contents, from its old ones and those of the view of it.
pub(crate) type WriteBack = for<'g> fn(&Call<'g>, Term<'g>, Term<'g>) -> Term<'g>;

pub(crate) struct Operator {
    /// Names without `aten::`, for all overloads or, as in `max.dim`, for one.
    names: &'static str,
    lower: Lowering,
    pub(crate) sharing: Sharing,
    pub(crate) write_back: Option<WriteBack>,
    takes_scalars: bool,
    is_linear: bool,
}

/// Whether a result shares its memory with the first argument, so that a write to one shows in both.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sharing {
    Never,
    Always,
    /// It is a view if the strides allow that, and a copy otherwise.
    IfStridesAllow,
    /// It is the argument itself if neither type nor strides change, and no copy is asked for.
    IfUnchanged,
    /// It may be a view of any argument, and no write can be followed through it.
    Untraceable,
}

impl Operator {
    const fn new(names: &'static str, lower: Lowering) -> Operator {
        let sharing = Sharing::Never;
        Operator { names, lower, sharing, write_back: None, takes_scalars: false, is_linear: false }
    }

    /// It is linear in its tensors, so that it treats the two parts of complex ones alike.
    const fn linear(self) -> Operator {
        Operator { is_linear: true, ..self }
    }

    const fn shares(self, sharing: Sharing) -> Operator {
        Operator { sharing, ..self.linear() }
    }

    const fn view(self) -> Operator {
        self.shares(Sharing::Always)
    }

    /// A cheaper way to write through the view than to scatter each element.
    const fn back(self, write_back: WriteBack) -> Operator {
        Operator { write_back: Some(write_back), ..self }
    }

    /// It takes a tensor of rank 0 for a list of one element, and then gives rank 0.
    const fn scalars(self) -> Operator {
        Operator { takes_scalars: true, ..self }
    }

    /// Writes the nodes. A failure is left on the sheet.
    pub(crate) fn lower<'g>(&self, call: &Call<'g>) -> Value<'g> {
        let result = self.lower_parts(call);
        if let Some(name) = call.overlooked() {
            call.refuse(format!("its argument `{name}` is not supported"));
        }
        result
    }

    fn lower_parts<'g>(&self, call: &Call<'g>) -> Value<'g> {
        if !self.is_linear || !call.arguments.iter().any(|it| it.value.is_complex()) {
            return self.lower_real(call);
        }
        let [real, imaginary] = [false, true].map(|is_imaginary| {
            let mut part = call.clone();
            for argument in &mut part.arguments {
                let is_data = matches!(&*argument.name, "tensors" | "src");
                argument.value = part_of(&argument.value, is_data, is_imaginary);
            }
            let result = self.lower_real(&part);
            call.account_as(&part);
            result
        });
        joined(&real, &imaginary)
    }

    fn lower_real<'g>(&self, call: &Call<'g>) -> Value<'g> {
        let first = call.arguments.first().map(|argument| &argument.value);
        if !self.takes_scalars || !matches!(first, Some(Value::Tensor(x)) if x.rank() == 0) {
            return (self.lower)(call);
        }
        let lifted = call.map(|value| value.map(&|term| term.at_rank(1)));
        let result = (self.lower)(&lifted);
        call.account_as(&lifted);
        result.map(&Term::scalar)
    }
}

/// Integer tensors that are not data are indices and masks, which both parts share.
fn part_of<'g>(value: &Value<'g>, is_data: bool, is_imaginary: bool) -> Value<'g> {
    match value {
        Value::Complex(real, imaginary) => {
            Value::Tensor(if is_imaginary { *imaginary } else { *real })
        }
        Value::Tensor(real) if is_imaginary && (is_data || real.is_float()) => {
            Value::Tensor(real.filled(0.0))
        }
        Value::List(items) => {
            Value::List(items.iter().map(|it| part_of(it, is_data, is_imaginary)).collect())
        }
        other => other.clone(),
    }
}

fn joined<'g>(real: &Value<'g>, imaginary: &Value<'g>) -> Value<'g> {
    match (real, imaginary) {
        (Value::Tensor(real), Value::Tensor(imaginary)) => Value::Complex(*real, *imaginary),
        (Value::List(a), Value::List(b)) => {
            Value::List(a.iter().zip(b).map(|(a, b)| joined(a, b)).collect())
        }
        _ => Value::Other,
    }
}

/// What an operator's name says about how it uses its entry in the table.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Variant {
    Plain,
    /// `add_` writes the result into its first argument.
    InPlace,
    /// `slice_copy` shares no memory.
    Copy,
}

fn listed(name: &str, overload: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<HashMap<&str, &Operator>> = LazyLock::new(|| {
        let operators = families::ALL.iter().copied().flatten();
        operators.flat_map(|it| it.names.split_whitespace().map(move |name| (name, it))).collect()
    });
    BY_NAME.get(&*format!("{name}.{overload}")).or(BY_NAME.get(name)).copied()
}

/// Looks up a name such as `aten::add_`, `torchvision::nms` or `python::floordiv`.
pub(crate) fn find(name: &str, overload: &str) -> Option<(&'static Operator, Variant)> {
    let name = name.strip_prefix("aten::").unwrap_or(name);
    let functional = match name.strip_prefix("__i") {
        Some(rest) => Some(format!("__{rest}")),
        None => name.strip_suffix('_').map(str::to_owned),
    };
    let viewing =
        || listed(name.strip_suffix("_copy")?, overload).filter(|it| it.sharing != Sharing::Never);
    (listed(name, overload).map(|it| (it, Variant::Plain)))
        .or_else(|| Some((listed(&functional?, overload)?, Variant::InPlace)))
        .or_else(|| Some((viewing()?, Variant::Copy)))
}

/// Puts named arguments in the signature's order, and fills in the defaults.
pub(crate) fn bind<'g>(
    sheet: &'g Sheet,
    signature: &Signature,
    mut given: Vec<(String, Value<'g>)>,
) -> Call<'g> {
    let mut argument = |parameter: Parameter| {
        let position = given.iter().position(|(name, _)| name == parameter.name);
        let (value, default) = (position.map(|at| given.remove(at).1), parameter.default());
        let value = value.or(default.clone()).unwrap_or_else(|| {
            if !parameter.is_optional() {
                sheet.refuse(format!("its argument `{}` is missing", parameter.name));
            }
            Value::None
        });
        let is_default = default.is_some_and(|default| default.is_like(&value));
        Argument::new(parameter.name, value, is_default)
    };
    let mut arguments: Vec<_> = signature.parameters().into_iter().map(&mut argument).collect();
    // A later release of PyTorch may have more parameters.
    arguments.extend(given.into_iter().map(|(name, value)| Argument::new(&name, value, false)));
    Call::new(sheet, arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_core_operator_is_in_the_table() {
        let core = Signature::names().flat_map(Signature::overloads).filter(|it| it.is_core);
        let (present, missing): (Vec<_>, Vec<_>) =
            core.partition(|it| find(it.name, it.overload).is_some());
        assert!(present.len() > 180);
        assert_eq!(missing.iter().map(|it| it.text).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn every_name_in_the_table_is_an_operator_and_stands_there_once() {
        let operators = families::ALL.iter().copied().flatten();
        let mut seen = std::collections::HashSet::new();
        for listed in operators.flat_map(|it| it.names.split_whitespace()) {
            assert!(seen.insert(listed), "{listed} is listed twice");
            let (name, overload) =
                listed.split_once('.').map_or((listed, None), |(a, b)| (a, Some(b)));
            let name = if name.contains("::") { name.to_owned() } else { format!("aten::{name}") };
            let fits = |it: &Signature| overload.is_none_or(|overload| it.overload == overload);
            assert!(
                name.starts_with("python::") || Signature::overloads(&name).iter().any(fits),
                "{listed}"
            );
        }
    }
}
