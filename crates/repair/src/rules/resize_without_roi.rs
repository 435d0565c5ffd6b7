use onnxsmith_ops::Place;
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "resize-without-roi",
    scope: Scope::Always,
    manual: "\
From opset 11 the inputs of Resize are the data, `roi`, `scales` and `sizes`. This node has attributes
of those opsets, and its scales or sizes in an earlier place.

The fix is assumed: a last input with one number for each axis is `scales` if it holds floats, and
`sizes` if it holds integers and stands third. Without such attributes, a node with two inputs is read as
at opset 10 by `form-of-another-opset`.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let fault = site.invalidity().filter(|_| node.is("Resize"))?;
    let last = node.inputs.len().checked_sub(1)?;
    let (given, rank) = (site.input(last)?, site.input(0)?.rank().ok()?);
    let meant = match last {
        _ if given.fixed_len() != Some(rank) || node.attribute("axes").is_some() => return None,
        1 if given.dtype?.is_float() && node.attributes.iter().any(|it| it.name != "mode") => {
            "scales"
        }
        2 if given.dtype?.is_integer() && !could_be_scales(site) => "sizes",
        _ => return None,
    };
    let edit = site.amend(|_, node| {
        node.inputs.insert(last, None);
        node.opset = node.opset.max(Some(11));
        Ok(())
    });
    let finding = Finding::error(&fault.message).label(Place::Input(last), "");
    Some(finding.patch(FixKind::Assumed, format!("this input is `{meant}`"), edit))
}

/// Sizes repeat those of the batch and the channels, where scales have ones.
fn could_be_scales(site: &Site) -> bool {
    let given = site.input(2).and_then(|given| given.sizes().ok());
    let dims = site.input(0).and_then(|x| x.dims().ok());
    given.zip(dims).is_none_or(|(given, dims)| {
        let are_ones = given.iter().take(2).all(|size| size.number() == Some(1));
        are_ones || !given.iter().zip(dims).take(2).all(|(a, b)| a == b)
    })
}
