//! torchvision's operators.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("torchvision::nms", |c| {
        let (boxes, scores) = (c.x().cast(DType::F32), c.tensor("scores").cast(DType::F32));
        let limits = [boxes.ints(&[i32::MAX.into()]), c.like("iou_threshold", boxes).flat()];
        let node = boxes.unsqueeze(&[0]).node("NonMaxSuppression").input(scores.at_rank(3));
        node.inputs(&limits).one().at(1, 2)
    }),
    op!("torchvision::roi_align", |c| {
        let (x, regions) = (c.x(), c.tensor("rois"));
        (x.node("RoiAlign").inputs(&[regions.slice(1, 1, 5), regions.at(1, 0).long()]))
            .set(
                "coordinate_transformation_mode",
                if c.flag("aligned") { "half_pixel" } else { "output_half_pixel" },
            )
            .set("output_height", c.int("pooled_height"))
            .set("output_width", c.int("pooled_width"))
            .set("sampling_ratio", c.int("sampling_ratio").max(0))
            .set("spatial_scale", c.float("spatial_scale") as f32)
            .one()
    }),
    op!("torchvision::roi_pool", |c| {
        let node = c.x().node("MaxRoiPool").input(c.tensor("rois"));
        let node = node.set("pooled_shape", vec![c.int("pooled_height"), c.int("pooled_width")]);
        vec![node.set("spatial_scale", c.float("spatial_scale") as f32).one().into(), Value::Other]
    }),
    op!("torchvision::deform_conv2d", |c| {
        let pair = |name: &str| ["h", "w"].map(|axis| c.int(&*format!("{name}_{axis}"))).to_vec();
        let mask = Some(c.tensor("mask")).filter(|_| c.flag("use_mask"));
        (c.x()
            .node("DeformConv")
            .inputs(&["weight", "offset", "bias"].map(|name| c.tensor(name)))
            .input(mask))
        .set("strides", pair("stride"))
        .set("pads", pair("pad").repeat(2))
        .set("dilations", pair("dilation"))
        .set("group", c.int("groups"))
        .set("offset_group", c.int("offset_groups"))
        .one()
    }),
];
