use onnxsmith_ops::{Contents, Dim, Fact, Place};

use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "shape-depends-on-data",
    scope: Scope::Always,
    manual: "\
The target needs every size to be a number, and the size of this node's output depends on the values
of an input: NonZero, say, or a Slice whose bounds are computed from data.

A slice that is only assigned to or reduced becomes a [mask](masks.md). For the rest there is no fix:
change the model so that it masks elements and does not select them, or [split](split.md) it.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    site.valid_call().filter(|_| site.goal.needs_fixed_shapes())?;
    let inputs =
        || (0..site.node.inputs.len()).filter_map(|index| Some((index, site.input(index)?)));
    // A size that was already open, or was computed from one, is reported where it arose.
    let holds_open_sizes = |fact: &Fact| match &fact.contents {
        Contents::Sizes(sizes) => sizes.iter().all(Dim::is_from_sizes),
        _ => false,
    };
    let is_settled = inputs().all(|(_, it)| it.fixed_shape().is_some() && !holds_open_sizes(it));
    let output =
        site.reading.outputs.iter().find(|fact| is_settled && fact.fixed_shape().is_none())?;
    let (culprit, _) = inputs().rfind(|(_, fact)| fact.tensor().is_none())?;
    let message = format!(
        "{} needs fixed shapes, and this {} gives {output}",
        site.goal.name(),
        site.node.op_type
    );
    Some(Finding::error(message).label(Place::Input(culprit), "the shape depends on these values"))
}
