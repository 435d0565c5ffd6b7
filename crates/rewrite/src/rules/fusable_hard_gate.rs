use onnxsmith_ops::operators::{Binary, Clip, Unary};

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "fusable-hard-gate",
    scope: Scope::Profile,
    manual: "\
The importer fuses `y * HardSigmoid(x)` into `HardSwish(x)` without checking that `y` is `x`. In a
squeeze-and-excitation block, such as MobileNetV3's, it is not.

The fix is exact: the HardSigmoid is spelled out with Clip.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let (graph, call) = (site.graph, site.valid_call()?);
    let &Unary::HardSigmoid { alpha, beta } = call.get()? else { return None };
    let (x, gate) = (call.value(0)?, site.node.output(0)?);
    let mut readers = graph.consumers(gate).map(|node| &graph[node]);
    readers.find(|node| node.is("Mul") && !node.inputs.contains(&Some(x)))?;
    ((alpha - 1.0 / 6.0).abs() < 1e-3 && (beta - 0.5).abs() < 1e-3).then_some(())?;
    let edit = site.replace(|b| {
        let scaled = b.with_scalar(Binary::MUL, x, alpha)?;
        let operands =
            [b.with_scalar(Binary::ADD, scaled, beta)?, b.scalar(0, x)?, b.scalar(1, x)?];
        b.add_all(Clip, operands)
    });
    let message = format!(
        "{} would fuse this HardSigmoid and its Mul into a HardSwish, although it gates another tensor",
        site.goal.name()
    );
    Some(Finding::error(message).patch(FixKind::Exact, "spelled it out with Clip", edit))
}
