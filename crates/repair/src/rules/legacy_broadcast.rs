//! What the two rules for broadcasting before opset 7 share.

use onnxsmith_graph::{Attribute, AttributeValue};
use onnxsmith_ops::{Dim, Result, ensure};
use onnxsmith_rewrite::{Edit, Site};

use super::channels::follows_a_conv;

pub(super) const LAST_LEGACY_OPSET: i64 = 6;

pub(super) fn has_flag(site: &Site) -> bool {
    site.node.attribute("broadcast").is_some_and(|flag| *flag != AttributeValue::Int(0))
}

/// The shapes of a node's two operands, if both ranks are known. Gemm has three.
pub(super) fn shapes<'a>(site: &'a Site) -> Option<(&'a [Dim], &'a [Dim])> {
    let shape = |index| site.input(index)?.dims().ok().filter(|_| site.node.inputs.len() == 2);
    shape(0).zip(shape(1))
}

/// How the node's operands are taken to broadcast, and the edit that has it read so.
pub(super) fn reading(site: &Site) -> (String, Result<Edit>) {
    let attributes =
        [site.attributes_without(&["broadcast"]), vec![Attribute::new("broadcast", true)]].concat();
    let as_legacy = site.restate(LAST_LEGACY_OPSET, attributes);
    if let Some(AttributeValue::Int(axis)) = site.node.attribute("axis") {
        return (
            format!("the second operand is lined up with the first from axis {axis}"),
            as_legacy,
        );
    }
    let is_stated = has_flag(site) && as_legacy.is_ok();
    let edit = if is_stated || site.node.is("Gemm") { as_legacy } else { as_numpy(site) };
    ("the operands are lined up at their last axes".to_owned(), edit)
}

/// NumPy's rule, where that is no guess: it could also stretch both operands into an outer sum, or
/// lay a bias for the channels along the last axis.
fn as_numpy(site: &Site) -> Result<Edit> {
    if let Some((a, b)) = shapes(site) {
        let stretches = |part: &[Dim], whole: &[Dim]| {
            let fits = |(part, whole): (&Dim, &Dim)| part == whole || *part == Dim::ONE;
            part.len() <= whole.len() && part.iter().rev().zip(whole.iter().rev()).all(fits)
        };
        let may_be_equal = a.len() == b.len() && a.iter().zip(b).all(|(a, b)| !a.differs(b));
        let is_plain = may_be_equal || stretches(b, a) || stretches(a, b);
        ensure!(is_plain, Operands, "neither operand is known to fit the last axes of the other");
        let is_bias = a.len() > 2 && b == &a[1..2] && b[0] != Dim::ONE && follows_a_conv(site);
        ensure!(
            !is_bias,
            Operands,
            "the second operand fits the channels as well as the last axis"
        );
    }
    let opset = site.node.opset.unwrap_or_default().max(LAST_LEGACY_OPSET + 1);
    site.restate(opset, site.attributes_without(&["broadcast", "consumed_inputs"]))
}
