use onnxsmith_graph::is_default_domain;

use crate::patch::Edit;
use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "implicit-default",
    scope: Scope::Profile,
    manual: "\
A warning. The node leaves out an attribute that has a default, and the toolchain is known to fail on
some such nodes, or to assume other defaults than the standard's.

The fix is exact: the defaults are written out. Flags that are off, and pads, strides and dilations that
change nothing, stay out.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let is_plain = is_default_domain(&node.domain) && node.bodies().next().is_none();
    let call = site.valid_call().filter(|_| is_plain && !node.inputs.is_empty())?;
    // An operator writes every attribute that it reads, so its file alone knows the defaults.
    let edit = site.replace(|b| {
        let operands = b.operands(call);
        call.operator.build(None, b, &operands)
    });
    let Ok(Edit::Replace { draft, .. }) = &edit else { return None };
    let written = draft.nodes.last().filter(|written| written.op_type == node.op_type)?;
    let names = written.attributes.iter().map(|attribute| &attribute.name);
    let missing = names.filter(|name| node.attribute(name).is_none());
    let list = missing.map(|name| format!("`{name}`")).reduce(|all, name| all + ", " + &name)?;
    let message =
        format!("this {} leaves out {list}, which {} may misread", node.op_type, site.goal.name());
    Some(Finding::warning(message).patch(FixKind::Exact, "wrote the defaults out", edit))
}
