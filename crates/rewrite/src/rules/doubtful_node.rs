use crate::target::Effect;
use crate::{Finding, FixKind, Goal, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "doubtful-node",
    scope: Scope::Always,
    manual:
        "\
A warning: the target's tools let this node through, but it may yet fail on the device. Mostly the
vendor's manual rules it out.

The fix is exact: the node is rewritten in a form that is beyond doubt. If there is none, it stays.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let doubt = site.goal.profile?.objection(Effect::Warn, &site.written())?;
    let call = site.valid_call()?;
    let strict = Site { goal: &Goal { refuses_doubts: true, ..*site.goal }, ..*site };
    let (edit, expansion) = strict.respell(call);
    let finding = Finding { labels: doubt.labels, ..Finding::warning(doubt.message) };
    if edit.is_err() {
        return Some(finding.note("it stays, as onnxsmith knows no better way to write it"));
    }
    let description = expansion.map_or("rewritten".to_owned(), |it| format!("rewritten as {it}"));
    Some(finding.patch(FixKind::Exact, description, edit))
}
