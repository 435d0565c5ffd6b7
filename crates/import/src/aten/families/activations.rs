//! Activation functions and softmax.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("relu", |c| if c.x().is_float() { c.x().relu() } else { c.x().max(0) }),
    op!("relu6", |c| c.x().clamp(0, 6)),
    op!("hardtanh", |c| c.x().clamp(c.like(1, c.x()), c.like(2, c.x()))),
    op!("sigmoid special_expit", |c| c.real().sigmoid()),
    op!("silu", |c| c.x() * c.x().sigmoid()),
    op!("mish", |c| c.x().map("Mish")),
    op!("hardswish", |c| c.x().map("HardSwish")),
    op!("hardsigmoid", |c| c.x().node("HardSigmoid").set("alpha", 1f32 / 6.0).one()),
    op!("gelu", |c| c.x().node("Gelu").set("approximate", c.text("approximate")).one()),
    op!("leaky_relu", |c| with_alpha(c.x(), "LeakyRelu", c.float(1))),
    op!("celu", |c| with_alpha(c.x() / c.float(1), "Elu", 1.0) * c.float(1)),
    op!("selu", |c| c.x().map("Selu")),
    op!("elu", |c| {
        let (x, alpha) = (c.x(), c.float("alpha"));
        let plain = match c.float("input_scale") {
            1.0 => with_alpha(x, "Elu", alpha),
            scale => ((x * scale).map("Expm1") * alpha).unless(x.greater(0), x),
        };
        plain * c.float("scale")
    }),
    op!("prelu _prelu_kernel", |c| {
        let (x, slope) = (c.x(), c.tensor(1));
        let is_per_channel = slope.rank() == 1 && x.rank() >= 2;
        x.with(
            "PRelu",
            match is_per_channel {
                true => slope.append_axes(x.rank() - 2),
                false if slope.rank() > x.rank() => slope.scalar(),
                false => slope,
            },
        )
    }),
    op!("rrelu rrelu_with_noise", |c| {
        c.ignore(&["noise"]);
        leaky_at_random(c).0
    }),
    op!("rrelu_with_noise_functional", |c| {
        let (result, slopes) = leaky_at_random(c);
        (result, slopes.unwrap_or(c.tensor("noise")))
    }),
    op!("softplus", |c| {
        let (x, beta, threshold) = (c.x(), c.float("beta"), c.float("threshold"));
        let smooth = (x * beta).map("Softplus") / beta;
        // From there on the two agree in every bit.
        let is_idle = threshold >= if x.dtype() == DType::F64 { 40.0 } else { 20.0 };
        if is_idle { smooth } else { smooth.unless((x * beta).greater(threshold), x) }
    }),
    op!("log_sigmoid", |c| log_sigmoid(c.x())),
    op!("log_sigmoid_forward", |c| vec![log_sigmoid(c.x()).into(), Value::Other]),
    op!("hardshrink", |c| c.x().unless(c.x().abs().at_most(c.float(1)), 0)),
    op!("softshrink", |c| c.x() - c.x().clamp(-c.float(1), c.float(1))),
    op!("threshold", |c| c.x().unless(c.x().at_most(c.like(1, c.x())), c.like(2, c.x()))),
    op!("glu", |c| {
        let halves = c.x().chunks(c.int("dim"), 2);
        halves[0] * halves[1].sigmoid()
    }),
    op!("softmax special_softmax _softmax", |c| scores(c).along("Softmax", c.int("dim"))).scalars(),
    op!("log_softmax special_log_softmax _log_softmax", |c| scores(c)
        .along("LogSoftmax", c.int("dim")))
    .scalars(),
    op!("_safe_softmax", |c| safe_softmax(c.typed(), c.int("dim"))).scalars(),
];

fn with_alpha<'g>(x: Term<'g>, op_type: &str, alpha: f64) -> Term<'g> {
    x.node(op_type).set("alpha", alpha as f32).one()
}

fn scores<'g>(c: &Call<'g>) -> Term<'g> {
    if c.flag("half_to_float") { c.x().widened() } else { c.typed() }
}

pub(super) fn log_sigmoid(x: Term) -> Term {
    x.min(0) - (-x.abs()).exp().log1p()
}

/// Gives zeros for a row that is masked out whole.
pub(super) fn safe_softmax(x: Term, axis: i64) -> Term {
    let weights = x.along("Softmax", axis);
    weights.unless(weights.is_nan(), 0)
}

/// The result, and in training the slope that each element got.
fn leaky_at_random<'g>(c: &Call<'g>) -> (Term<'g>, Option<Term<'g>>) {
    let (x, lower, upper) = (c.x(), c.float("lower"), c.float("upper"));
    if !c.flag("training") {
        return (with_alpha(x, "LeakyRelu", (lower + upper) / 2.0), None);
    }
    c.mark_training();
    let slopes = (x.map("RandomUniformLike") * (upper - lower) + lower).unless(x.greater(0), 1);
    (x * slopes, Some(slopes))
}
