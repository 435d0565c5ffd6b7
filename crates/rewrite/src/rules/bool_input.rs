use onnxsmith_ops::Place;
use onnxsmith_tensor::DType;

use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "bool-input",
    scope: Scope::Profile,
    manual: "\
The toolchain's interface takes no array of booleans, and the model has such an input.

No model with the same inputs can be fed. If your program passes 0 and 1 as floats instead, the model
works, and `--ignore bool-input` says so.",
    elsewhere: &[("OpenCV", "blob data type = bool is not supported")],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let is_bool_input = |value| {
        site.facts[value].dtype == Some(DType::Bool)
            && site.graph.required_inputs().any(|port| port.value == value)
    };
    let index = site.node.inputs.iter().position(|input| input.is_some_and(is_bool_input))?;
    let finding = Finding::error(format!("{} cannot be fed booleans", site.goal.name()));
    Some(
        finding
            .label(Place::Input(index), "an input of the model")
            .note("feed it 0 and 1 as floats, and pass --ignore bool-input"),
    )
}
