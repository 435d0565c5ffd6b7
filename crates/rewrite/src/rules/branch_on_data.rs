use onnxsmith_ops::operators::If;

use crate::dissolve::dissolve;
use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "branch-on-data",
    scope: Scope::Always,
    manual: "\
The target has no If, and this one's condition depends on the inputs.

The fix is exact: both branches run, and the condition chooses between their results. It needs results
of one shape, and branches that cannot fail on any input: no index or integer divisor from data, no
constraint on an open size, and no random or unknown operator. Where the target computes Where as
products, a Gather chooses, so that a NaN in the other branch does not get through.",
    elsewhere: &[
        ("RKNN", "will cause the graph to be a dynamic graph"),
        ("Horizon", "HorizonRT not support these cpu operators: If"),
    ],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    site.valid_call()?.get::<If>()?;
    let finding = Finding::of(&site.refusal()?).unseen_elsewhere();
    Some(finding.patch(
        FixKind::Exact,
        "both branches run, and one result is chosen",
        dissolve(site),
    ))
}
