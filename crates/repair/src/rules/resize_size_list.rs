use onnxsmith_graph::Attribute;
use onnxsmith_ops::{Dim, FaultKind, Place};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

use super::channels::seems_channels_last;

pub(super) static RULE: Rule = Rule {
    name: "resize-size-list",
    scope: Scope::Always,
    manual: "\
Resize takes either `scales` or `sizes`, with one entry for each axis of the data. This node has both, or
lists only the axes of the image, as frameworks do.

If both are given and say the same, the scales are dropped, which is exact. For a list that is two
entries short, it is assumed that the batch and the channels come first and stay as they are. There is
no fix if the data looks as if its channels came last.",
    elsewhere: &[],
    find,
};

const FIRST_OPSET_WITH_AXES: i64 = 18;

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let fault = site.invalidity().filter(|fault| fault.kind == FaultKind::Operands)?;
    if !node.is("Resize") || node.opset < Some(11) || node.attribute("axes").is_some() {
        return None;
    }
    let dims = site.input(0)?.dims().ok()?;
    let given = |index| site.input(index).filter(|list| list.fixed_len() != Some(0));
    let (index, list) = match (given(2), given(3)) {
        (Some(scales), Some(sizes)) => {
            let (scales, sizes) = (scales.tensor()?.to_vec::<f64>().ok()?, sizes.sizes().ok()?);
            let agrees = |((dim, scale), size): ((&Dim, &f64), &Dim)| match dim.number() {
                Some(dim) => size.number().is_some_and(|size| size as f64 == dim as f64 * scale),
                None => *scale == 1.0 && dim == size,
            };
            let is_whole = scales.len() == dims.len() && sizes.len() == dims.len();
            (is_whole && dims.iter().zip(&scales).zip(&sizes).all(agrees)).then_some(())?;
            let edit = site.amend(|_, node| {
                node.inputs[2] = None;
                Ok(())
            });
            return Some(Finding::of(fault).patch(
                FixKind::Exact,
                "dropped the scales, which say the same",
                edit,
            ));
        }
        (Some(scales), None) => (2, scales),
        (None, sizes) => (3, sizes?),
    };
    list.fixed_len().filter(|len| len + 2 == dims.len() && given(1).is_none())?;
    let edit = site.amend(|_, node| {
        node.opset = node.opset.max(Some(FIRST_OPSET_WITH_AXES));
        node.attributes.push(Attribute::new("axes", Vec::from_iter(2..dims.len() as i64)));
        Ok(())
    });
    let finding = Finding::error(&fault.message).label(Place::Input(index), "");
    if seems_channels_last(site, dims) {
        return Some(finding.note("the channels may come first or last, so list every axis"));
    }
    Some(finding.patch(FixKind::Assumed, "the entries are for the axes after the first two", edit))
}
