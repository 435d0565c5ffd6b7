use onnxsmith_ops::Signature;
use onnxsmith_ops::operators::{Loop, Scan, SequenceMap};

use crate::dissolve::dissolve;
use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "counted-loop",
    scope: Scope::Always,
    manual: "\
The target or the opset has no Loop, Scan or SequenceMap.

The fix is exact: the passes are written out one after another, up to the 20,000 nodes that
`--max-unrolled-nodes` allows by default. Their number must follow from constants and fixed sizes. If the
data can end a Loop early, all passes run and the state of the last real one is kept, on the terms of
[branch-on-data](#branch-on-data). A loop that draws random numbers is refused.",
    elsewhere: &[("Horizon", "Only allow to append input for main graph")],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    let is_scan = call.get::<Scan>().is_some();
    if !is_scan && call.get::<Loop>().is_none() && call.get::<SequenceMap>().is_none() {
        return None;
    }
    let refusal = site.refusal().or(Signature::at(site.node, site.goal.opset).err())?;
    let finding = Finding::of(&refusal).unseen_elsewhere();
    Some(finding.patch(FixKind::Exact, "wrote its passes out", dissolve(site)))
}
