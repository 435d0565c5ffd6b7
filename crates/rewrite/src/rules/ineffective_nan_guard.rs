use onnxsmith_ops::Place;
use onnxsmith_ops::operators::Where;

use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "ineffective-nan-guard",
    scope: Scope::Profile,
    manual: "\
A warning. The toolchain computes Where as products, so a NaN gets through even where it is not chosen.
PyTorch's attention has such a guard for rows that are masked whole.

There is no fix. The results are right as long as the guarded tensor holds no NaN.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call().filter(|call| call.get::<Where>().is_some())?;
    let test = &site.graph[site.graph.producer(call.value(0)?)?];
    let tested = test
        .input(0)
        .filter(|&x| test.is("IsNaN") || test.is("Equal") && test.input(1) == Some(x))?;
    let guarded = (1..3).find(|&index| call.value(index) == Some(tested))?;
    let message = format!(
        "{} computes Where as products, so this guard does not remove NaN there",
        site.goal.name()
    );
    Some(Finding::warning(message).label(Place::Input(guarded), "must hold no NaN"))
}
