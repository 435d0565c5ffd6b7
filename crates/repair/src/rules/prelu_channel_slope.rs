use onnxsmith_ops::operators::Reshape;
use onnxsmith_ops::{Dim, Place};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

use super::channels::follows_a_conv;

pub(super) static RULE: Rule = Rule {
    name: "prelu-channel-slope",
    scope: Scope::Always,
    manual: "\
From opset 7, the slope of a PRelu is lined up with the last axes of the data. MXNet's exporter writes
one slope for each channel as a flat list, which then meets the image's width.

The fix is assumed: a slope with as many elements as there are channels, which does not fit as it is,
is laid along the channels. Where the width is dynamic or equals the number of channels, the node may
be valid, and this is a warning. It is then changed only if a dynamic image comes from a Conv or a
normalisation, or if another PRelu of the model has the fault.",
    elsewhere: &[],
    find: |site| find(site, false),
};

/// For a model in which the rule has found something.
pub(super) static FOR_SQUARE_INPUTS: Rule = Rule { find: |site| find(site, true), ..RULE };

fn find(site: &Site, is_a_known_habit: bool) -> Option<Finding> {
    Some(site.node).filter(|node| node.is("PRelu") && node.opset >= Some(7))?;
    let (x, slope) = (site.input(0)?.dims().ok()?, site.input(1)?.dims().ok()?);
    let channels = x.get(1).filter(|&channels| *channels != Dim::ONE)?;
    let mut long_axes = slope.iter().rev().enumerate().filter(|(_, size)| **size != Dim::ONE);
    let ((from_end, len), None) = (long_axes.next()?, long_axes.next()) else { return None };
    let is_too_deep = slope.len() > x.len();
    if len != channels || from_end == x.len() - 2 && !is_too_deep {
        return None;
    }
    let met = x.iter().rev().nth(from_end).filter(|_| !is_too_deep);
    let message =
        "the slope of PRelu has one element for each channel, and is lined up with another axis";
    let finding = match met {
        Some(met) if !met.differs(len) => {
            let warning = (slope.len() == 1).then(|| Finding::warning(message))?;
            let is_dynamic = met.number().is_none();
            if !(is_a_known_habit || is_dynamic && follows_a_conv(site)) {
                let doubt = warning.label(Place::Input(1), "").label(Place::Input(0), "");
                return (is_dynamic && met.is_named()).then_some(doubt);
            }
            warning
        }
        _ => Finding::error(message),
    };
    let edit = site.amend(|b, node| {
        let shape = b.ints(&[vec![-1], vec![1; x.len() - 2]].concat());
        let slope = node.inputs[1].expect("its Facts were read");
        node.inputs[1] = Some(b.add(Reshape::default(), [slope, shape])?);
        Ok(())
    });
    let finding = finding.label(Place::Input(1), "").label(Place::Input(0), "");
    Some(finding.patch(FixKind::Assumed, "the slope is meant for the channels", edit))
}
