use onnxsmith_graph::ValueId;
use onnxsmith_ops::operators::{Binary, Unary};

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "fusable-gate",
    scope: Scope::Profile,
    manual: "\
The toolchain recognises a spelled-out Swish, HardSwish or Mish, and fuses it into an operator that it
has only for tensors of rank 4.

The fix is exact: `x * gate(x)` becomes `Neg(Neg(x) * gate(x))`, which it does not recognise.",
    elsewhere: &[("Horizon", "HorizonRT not support these cpu operators: HzSwish")],
    find,
};

const CURVES: &[&str] = &["Clip", "HardSigmoid", "Sigmoid", "Softplus"];
const LINKS: &[&str] = &["Add", "Div", "Mul", "Tanh"];
/// HardSwish's gate takes as many: `Clip(x / 6 + 0.5)`.
const MOST_STEPS: usize = 3;

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call().filter(|call| call.get() == Some(&Binary::MUL))?;
    let (first, second) = (call.value(0)?, call.value(1)?);
    let (x, gate) =
        [(first, second), (second, first)].into_iter().find(|&(x, gate)| is_gate(site, x, gate))?;
    site.facts[x].rank().ok().filter(|&rank| rank != 4)?;
    let edit = site.replace(|b| {
        let negated = b.add(Unary::Neg, [x])?;
        let product = b.add(Binary::MUL, [negated, gate])?;
        b.add_all(Unary::Neg, [product])
    });
    let name = site.goal.name();
    let message = format!("{name} would fuse this into an activation that it has only at rank 4");
    Some(Finding::error(message).patch(FixKind::Exact, "written as Neg(Neg(x) * gate)", edit))
}

/// Whether a few steps with constants, one of them a curve, lead from `x` to `gate`.
fn is_gate(site: &Site, x: ValueId, mut gate: ValueId) -> bool {
    let mut is_curved = false;
    for _ in 0..MOST_STEPS {
        let Some(node) = site.graph.producer(gate).map(|id| &site.graph[id]) else { break };
        let computed =
            node.inputs.iter().flatten().filter(|&&it| site.facts[it].tensor().is_none());
        let (true, &[&earlier]) =
            (node.is_any(CURVES) || node.is_any(LINKS), &computed.collect::<Vec<_>>()[..])
        else {
            break;
        };
        is_curved |= node.is_any(CURVES);
        if earlier == x {
            return is_curved;
        }
        gate = earlier;
    }
    false
}
