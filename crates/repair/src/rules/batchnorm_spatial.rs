use onnxsmith_graph::AttributeValue;
use onnxsmith_ops::Place;
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "batchnorm-spatial",
    scope: Scope::Always,
    manual: "\
MXNet's exporter puts `spatial = 0` on every BatchNormalization. Opset 9 removed the attribute.
Before that it meant one mean and variance for each activation, which MXNet's parameters are not.

The fix is assumed, and follows the parameters. If they have one element for each channel, the
attribute is dropped. If they have the shape of a sample, the node is read as at opset 8 and written
as arithmetic.",
    elsewhere: &[(
        "onnx.checker",
        "Unrecognized attribute: spatial for operator BatchNormalization",
    )],
    find,
};

const LAST_OPSET_WITH_SPATIAL: i64 = 8;

fn find(site: &Site) -> Option<Finding> {
    let spatial = site.node.attribute("spatial").filter(|_| site.node.is("BatchNormalization"))?;
    let (opset, is_off) = (site.node.opset?, *spatial == AttributeValue::Int(0));
    let rank = |index| site.input(index)?.rank().ok();
    let attribute = Place::Attribute("spatial".into());
    let finding = if opset > LAST_OPSET_WITH_SPATIAL {
        Finding::error(format!("BatchNormalization has no attribute `spatial` at opset {opset}"))
            .label(attribute, "removed in opset 9")
    } else if is_off && rank(1) == Some(1) && rank(0).is_none_or(|rank| rank > 2) {
        // For a matrix both readings are the same, so the fix is right even if the rank is unknown.
        let report = if rank(0).is_some() { Finding::error } else { Finding::warning };
        let message = "`spatial = 0` asks for statistics for each activation, and the parameters are for each channel";
        report(message).label(attribute, "").label(Place::Input(1), "").unseen_elsewhere()
    } else {
        return None;
    };
    Some(match (1..5).find_map(rank) {
        Some(2..) if is_off => {
            let edit = site.restate(LAST_OPSET_WITH_SPATIAL, site.node.attributes.clone());
            finding.patch(
                FixKind::Assumed,
                "each activation has its own statistics, as the parameters' shape says",
                edit,
            )
        }
        None if is_off => finding.note("cannot be mended: the parameters' shape is not known"),
        _ => {
            let edit = site.restate(opset, site.attributes_without(&["spatial"]));
            finding.patch(
                FixKind::Assumed,
                "the statistics are for each channel, so the attribute is dropped",
                edit,
            )
        }
    })
}
