use onnxsmith_graph::is_default_domain;
use onnxsmith_ops::operators::is_implemented;
use onnxsmith_ops::{Signature, fault};

use crate::patch::Edit;
use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "unsupported-node",
    scope: Scope::Always,
    manual: "\
The target or the opset lacks this operator, refuses this use of it, or is known to compute it
wrongly. Deprecated operators, and the experimental ones that ONNX removed, are in no opset.

The fix is exact. onnxsmith searches the operator's expansions into other operators, and takes the
cheapest of which the target accepts every node. If there is none, the note says why each one failed.
A node that only needs the form of another opset is rewritten without a diagnostic.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let Site { node, goal, reading, .. } = site;
    if site.invalidity().is_some() {
        return None;
    }
    let needs_conversion = is_default_domain(&node.domain) && node.opset != Some(goal.opset);
    let since = |signature: onnxsmith_ops::Result<&Signature>| {
        signature.ok().map(|signature| signature.since)
    };
    if needs_conversion && since(Signature::of(node)) == since(Signature::at(node, goal.opset)) {
        return Some(Finding::tidy(Edit::Restate {
            opset: goal.opset,
            attributes: node.attributes.clone(),
        }));
    }
    let disallowed = node.opset.and_then(|opset| Signature::at(node, opset).err());
    let is_foreign = node.domain == "com.microsoft" && is_implemented(&node.domain, &node.op_type);
    let foreign = (goal.standard_only && is_foreign).then(|| {
        fault!(
            Unsupported,
            "{}.{} is not an operator of opset {}",
            node.domain,
            node.op_type,
            goal.opset
        )
    });
    let refusal = disallowed.or_else(|| site.refusal()).or(foreign);
    if refusal.is_none() && !needs_conversion {
        return None;
    }

    let (edit, expansion) = match &reading.call {
        Some(call) => site.respell(call),
        None => {
            let unread = fault!(Unsupported, "the node cannot be read");
            (Err(reading.fault.clone().unwrap_or(unread)), None)
        }
    };
    let edit = match edit {
        Ok(edit) if expansion.is_none() && refusal.is_none() => return Some(Finding::tidy(edit)),
        edit => edit,
    };
    let mut finding = match refusal {
        Some(refusal) => Finding::of(&refusal),
        None if Signature::at(node, goal.opset).is_err() => {
            Finding::error(format!("opset {} has no {}", goal.opset, node.op_type))
        }
        None => Finding::error(format!(
            "this {} cannot be written as it is at opset {}",
            node.op_type, goal.opset
        )),
    };
    let has_open_sizes = site.written().inputs.iter().any(|fact| fact.fixed_shape().is_none());
    finding.follows_on = goal.needs_fixed_shapes() && has_open_sizes && reading.call.is_some();
    if edit.is_err() && has_open_sizes && goal.profile.is_some() && site.open_input().is_some() {
        finding =
            finding.note("if the inputs' shapes are fixed in your use, --input-shape may help");
    }
    let description = match (&edit, expansion) {
        (Ok(Edit::Replace { draft, .. }), _) if draft.nodes.is_empty() => {
            "replaced by its result".to_owned()
        }
        (_, Some(name)) => format!("rewritten as {name}"),
        (_, None) => "rewritten".to_owned(),
    };
    Some(finding.patch(FixKind::Exact, description, edit))
}
