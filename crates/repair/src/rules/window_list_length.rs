use onnxsmith_graph::{Attribute, AttributeValue};
use onnxsmith_ops::{Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "window-list-length",
    scope: Scope::Always,
    manual: "\
The `kernel_shape`, `strides` and `dilations` of a convolution or a pool have one entry for each axis of
the image, and its `pads` two: all beginnings, then all ends. This node counts as a framework does.

The fix is assumed. A single entry is for all axes, except in a pool's kernel, and one padding for each
axis is for both of its ends. Entries for the batch and the channels are dropped if they
have no effect.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    site.invalidity()?;
    Signature::of(node).ok().filter(|signature| signature.has_attribute("auto_pad"))?;
    let axes = site.input(0)?.rank().ok()?.checked_sub(2).filter(|&axes| axes > 0)?;
    // If the kernel has another rank, the data is what does not fit.
    let kernel_rank =
        site.input(1).filter(|_| node.op_type.starts_with("Conv")).and_then(|w| w.rank().ok());
    if kernel_rank.is_some_and(|rank| rank != axes + 2) {
        return None;
    }
    let list = |name| match node.attribute(name) {
        Some(AttributeValue::Ints(list)) => &list[..],
        _ => &[],
    };
    // A pool with a short kernel may as well be one of fewer axes, on data of the wrong rank.
    if kernel_rank.is_none() && list("kernel_shape").len() < axes {
        return None;
    }
    ["kernel_shape", "strides", "dilations", "pads"].into_iter().find_map(|name| {
        let (given, needed) = (list(name), if name == "pads" { 2 * axes } else { axes });
        let (meant, assumption) = match given {
            _ if given.len() == needed => return None,
            &[only] => (vec![only; needed], "the one entry is for all axes"),
            _ if name == "pads" && given.len() == axes => {
                (given.repeat(2), "each entry is for both ends of its axis")
            }
            _ => (without_leading_axes(name, given, axes)?, "the first two axes are not meant"),
        };
        let edit = site.with_attribute(Attribute::new(name, meant));
        let message = format!("`{name}` needs {needed} entries, and has {}", given.len());
        let finding = Finding::error(message).label(Place::Attribute(name.into()), "");
        Some(finding.patch(FixKind::Assumed, assumption, edit))
    })
}

fn without_leading_axes(name: &str, given: &[i64], axes: usize) -> Option<Vec<i64>> {
    let (halves, neutral) = if name == "pads" { (2, 0) } else { (1, 1) };
    let parts = given.chunks(axes + 2).map(|part| part.strip_prefix(&[neutral; 2]));
    let parts: Vec<_> =
        parts.collect::<Option<_>>().filter(|_| given.len() == halves * (axes + 2))?;
    Some(parts.concat())
}
