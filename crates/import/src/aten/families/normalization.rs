//! The normalisation layers.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("batch_norm", |c| batch_norm(c, c.flag("training")).swap_remove(0)),
    op!("native_batch_norm _native_batch_norm_legit", |c| batch_norm(c, c.flag("training"))),
    op!("_native_batch_norm_legit_no_training _batch_norm_no_update", |c| batch_norm(c, false)),
    op!("_batch_norm_with_update", |c| batch_norm(c, true)),
    op!("_native_batch_norm_legit_functional", |c| {
        let mut results = batch_norm(c, c.flag("training"));
        let written = std::mem::take(&mut c.effects.borrow_mut().writes);
        let statistic =
            |name| written.iter().find(|it| it.0 == name).map_or(c.tensor(name), |it| it.1).into();
        results.splice(3.., ["running_mean", "running_var"].map(statistic));
        results
    }),
    op!("instance_norm", |c| {
        let x = c.x();
        if !c.flag("use_input_stats") {
            return batch_norm(c, false).swap_remove(0);
        }
        let axes: Vec<i64> = (2..x.rank()).collect();
        track(c, x, &axes);
        let (scale, shift) = affine(c, x, x.size(1));
        x.node("InstanceNormalization")
            .inputs(&[scale, shift])
            .set("epsilon", c.float("eps") as f32)
            .one()
    }),
    op!("group_norm", |c| group_norm(c, c.size("num_groups"))),
    op!("native_group_norm", |c| {
        c.ignore(&["N", "C", "HxW"]);
        let groups = in_groups(c.x(), c.size("group"));
        let (mean, variance) = moments(groups, &[2]);
        let statistics =
            [mean, 1.0 / (variance + c.float("eps")).sqrt()].map(|it| it.squeeze(&[2]));
        [&[group_norm(c, c.size("group"))], &statistics[..]].concat()
    }),
    op!("layer_norm", layer_norm),
    op!("native_layer_norm", |c| {
        let (mean, variance) = moments(c.x(), &last_axes(c));
        vec![layer_norm(c), mean, 1.0 / (variance + c.float("eps")).sqrt()]
    }),
    op!("rms_norm", |c| rms_norm(c).0),
    op!("_fused_rms_norm", rms_norm),
];

/// The mean and the biased variance, in at least single precision.
fn moments<'g>(x: Term<'g>, axes: &[i64]) -> (Term<'g>, Term<'g>) {
    let mean = x.widened().mean(axes, true);
    (mean, (x.widened() - mean).square().mean(axes, true))
}

/// The weight and the bias, or ones and zeros of that shape.
fn affine<'g>(c: &Call<'g>, x: Term<'g>, shape: Term<'g>) -> (Term<'g>, Term<'g>) {
    let given =
        |name, usual| c.maybe_like(name, x).unwrap_or_else(|| x.number(usual).expand(shape));
    (given("weight", 1.0), given("bias", 0.0))
}

/// Moves the running statistics, if there are any, towards those over the axes.
fn track<'g>(c: &Call<'g>, x: Term<'g>, axes: &[i64]) {
    let (momentum, (mean, variance)) = (c.float("momentum"), moments(x, axes));
    let count = x.count(axes).scalar_like(mean);
    for (name, seen) in [("running_mean", mean), ("running_var", variance * count / (count - 1))] {
        if let Some(old) = c.maybe(name) {
            c.mark_training();
            c.write(
                name,
                old * (1.0 - momentum) + seen.mean(&[0], false).flat().cast_like(old) * momentum,
            );
        }
    }
}

/// The result, and in training the batch's mean and inverse deviation.
fn batch_norm<'g>(c: &Call<'g>, is_training: bool) -> Vec<Value<'g>> {
    let (x, epsilon) = (c.x(), c.float("eps"));
    let (scale, shift) = affine(c, x, x.size(1));
    let normalised = |mean: Term<'g>, variance: Term<'g>| {
        let node = x.node("BatchNormalization").inputs(&[
            scale,
            shift,
            mean.cast_like(x),
            variance.cast_like(x),
        ]);
        Value::from(node.set("epsilon", epsilon as f32).one())
    };
    let nothing = Value::from(c.sheet.ints(&[]).cast_like(x));
    if !is_training {
        c.ignore(&["momentum"]);
        let result = normalised(c.tensor("running_mean"), c.tensor("running_var"));
        return vec![result, nothing.clone(), nothing, c.sheet.ints(&[]).cast(DType::U8).into()];
    }
    let axes = x.other_axes(&[1]);
    track(c, x, &axes);
    let (mean, variance) = moments(x, &axes);
    let (mean, variance) = (mean.flat(), variance.flat());
    let inverse = 1.0 / (variance + epsilon).sqrt();
    vec![
        normalised(mean, variance),
        mean.into(),
        inverse.into(),
        c.sheet.ints(&[]).cast(DType::U8).into(),
    ]
}

pub(super) fn in_groups<'g>(x: Term<'g>, groups: Term<'g>) -> Term<'g> {
    x.regroup(&[x.size(0), groups, x.count(&x.other_axes(&[0])) / groups])
}

/// As InstanceNormalization of the groups, which far more toolchains take than GroupNormalization.
fn group_norm<'g>(c: &Call<'g>, groups: Term<'g>) -> Term<'g> {
    let x = c.x();
    let node = in_groups(x, groups).node("InstanceNormalization");
    let node = node.inputs(&[1.0, 0.0].map(|number| x.number(number).expand(groups)));
    let plain = node.set("epsilon", c.float("eps") as f32).one().reshape(x.shape());
    let per_channel = |name| c.maybe_like(name, x).map(|it| it.append_axes(x.rank() - 2));
    let scaled = per_channel("weight").map_or(plain, |weight| plain * weight);
    per_channel("bias").map_or(scaled, |bias| scaled + bias)
}

pub(super) fn last_axes(c: &Call) -> Vec<i64> {
    (-(c.get("normalized_shape").items().len() as i64)..0).collect()
}

fn layer_norm<'g>(c: &Call<'g>) -> Term<'g> {
    let (x, axes) = (c.x(), last_axes(c));
    let scale = affine(c, x, x.sizes(axes.clone())).0;
    let node = x.node("LayerNormalization").input(scale).input(c.maybe_like("bias", x));
    node.set("axis", -(axes.len() as i64)).set("epsilon", c.float("eps") as f32).one()
}

/// The result, and the inverse of the root mean square.
fn rms_norm<'g>(c: &Call<'g>) -> (Term<'g>, Term<'g>) {
    let (x, wide) = (c.x(), c.x().widened());
    let root = (wide.square().mean(&last_axes(c), true)
        + c.float_or("eps", types::epsilon(wide.dtype())))
    .sqrt();
    let scaled = c.maybe_like("weight", wide).map_or(wide / root, |weight| wide / root * weight);
    (scaled.cast_like(x), 1.0 / root)
}
