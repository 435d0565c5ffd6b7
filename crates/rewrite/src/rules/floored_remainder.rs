use onnxsmith_graph::ValueId;
use onnxsmith_ops::Interval;
use onnxsmith_ops::operators::{Arithmetic, Binary, Unary};
use onnxsmith_tensor::DType;

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "floored-remainder",
    scope: Scope::Profile,
    manual: "\
The toolchain gives a Mod of floats the sign of the divisor, although `fmod` asks for that of the dividend.

The fix is exact: it becomes `Sign(a) * Mod(Abs(a), Abs(b))`, where both readings agree.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    call.get::<Binary>().filter(|it| it.function == Arithmetic::Rem)?;
    let [dividend, divisor] = [call.value(0)?, call.value(1)?];
    site.facts[dividend].dtype.filter(|&dtype| DType::is_float(dtype))?;
    if is_magnitude(site, dividend) && is_magnitude(site, divisor) {
        return None;
    }
    let edit = site.replace(|b| {
        let magnitudes = [b.add(Unary::Abs, [dividend])?, b.add(Unary::Abs, [divisor])?];
        let factors = [b.add(Binary::REM, magnitudes)?, b.add(Unary::Sign, [dividend])?];
        b.add_all(Binary::MUL, factors)
    });
    let message = format!("{} ignores `fmod` for floats", site.goal.name());
    Some(Finding::error(message).patch(
        FixKind::Exact,
        "took the remainder of the magnitudes",
        edit,
    ))
}

fn is_magnitude(site: &Site, value: ValueId) -> bool {
    match site.facts[value].tensor() {
        Some(tensor) => Interval::of(tensor).is_none_or(|range| range.min >= 0.0),
        None => site.graph.producer(value).is_some_and(|node| site.graph[node].is("Abs")),
    }
}
