//! Tensors made from sizes and numbers. What PyTorch leaves uninitialised is zero.

use std::f64::consts::TAU;

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("zeros empty empty_strided empty_permuted _efficientzerotensor", |c| fresh(
        c,
        c.sheet.int(0),
        c.float
    )),
    op!("ones", |c| fresh(c, c.sheet.int(1), c.float)),
    op!("full", |c| fresh(c, c.tensor(1), c.common_type(&[1]))),
    op!("new_zeros new_empty new_empty_strided", |c| fresh(c, c.sheet.int(0), c.x().dtype())),
    op!("new_ones", |c| fresh(c, c.sheet.int(1), c.x().dtype())),
    op!("new_full", |c| fresh(c, c.tensor("fill_value"), c.x().dtype())),
    op!("zeros_like empty_like zero", |c| alike(c, c.sheet.int(0))).linear(),
    op!("ones_like", |c| alike(c, c.sheet.int(1))),
    op!("full_like fill", |c| alike(c, c.tensor(1))),
    op!("scalar_tensor", |c| c.x().cast(c.dtype_or(c.float))),
    op!("arange", |c| {
        let given = |name, usual| c.maybe(name).unwrap_or(c.sheet.int(usual));
        let (start, end, step) = (given("start", 0), c.tensor("end"), given("step", 1));
        let is_float = [start, end, step].iter().any(|it| it.is_float());
        let dtype = c.dtype_or(if is_float { c.float } else { DType::I64 });
        if !is_float || dtype == DType::I64 {
            return start
                .long()
                .node("Range")
                .inputs(&[end.long(), step.long()])
                .one()
                .cast(dtype)
                .into();
        }
        let [start, end, step] = [start, end, step].map(|it| it.cast(DType::F64));
        (((end - start) / step).ceil().long().count_up().cast(DType::F64) * step + start)
            .cast(dtype)
    }),
    op!("linspace", |c| evenly_spaced(c).cast(c.dtype_or(c.float))),
    op!("logspace", |c| c
        .tensor("base")
        .cast(DType::F64)
        .pow(evenly_spaced(c))
        .cast(c.dtype_or(c.float))),
    op!("one_hot", |c| {
        let classes = match c.size("num_classes") {
            open if open.known() == Some(-1) => c.x().largest(&c.x().all_axes(), false) + 1,
            given => given,
        };
        c.x().append_axes(1).equal(classes.count_up()).long()
    }),
    op!("hann_window", |c| window(c, |at| 0.5 - (at * TAU).cos() * 0.5)),
    op!("hamming_window", |c| {
        window(c, |at| c.float_or("alpha", 0.54) - (at * TAU).cos() * c.float_or("beta", 0.46))
    }),
    op!("blackman_window", |c| window(c, |at| 0.42 - (at * TAU).cos() * 0.5
        + (at * (2.0 * TAU)).cos() * 0.08)),
    op!("bartlett_window", |c| window(c, |at| 1.0 - (at * 2 - 1).abs())),
];

fn fresh<'g>(c: &Call<'g>, filler: Term<'g>, usual: DType) -> Term<'g> {
    c.ignore(&["stride", "physical_layout"]);
    filler.cast(c.dtype_or(usual)).expand(c.shape("size"))
}

fn alike<'g>(c: &Call<'g>, filler: Term<'g>) -> Term<'g> {
    filler.cast(c.dtype_or(c.x().dtype())).expand(c.x().shape())
}

/// In double precision. Each half counts from its own end, so that both ends are exact.
fn evenly_spaced<'g>(c: &Call<'g>) -> Term<'g> {
    // For integers PyTorch cuts off the ends' fractions, except in a logspace of one step.
    let is_lone_power = c.has("base") && matches!(c.get("steps"), Value::Int(1));
    let is_whole = !c.dtype_or(c.float).is_float() && !is_lone_power;
    let [start, end] = [0, 1]
        .map(|key| if is_whole { c.tensor(key).long() } else { c.tensor(key) }.cast(DType::F64));
    let last = (c.size("steps") - 1).max(1).scalar_like(start);
    let (places, step) = (c.size("steps").count_up().cast_like(start), (end - start) / last);
    (end - (last - places) * step).unless((places * 2).less(last), start + places * step)
}

/// `height` is given positions from 0 to 1.
fn window<'g>(c: &Call<'g>, height: impl Fn(Term<'g>) -> Term<'g>) -> Term<'g> {
    let (length, dtype) = (c.size(0), c.dtype_or(c.float));
    let span = (length + (c.int_or("periodic", 1) - 1)).max(1).cast(dtype).widened();
    height(length.count_up().cast_like(span) / span).unless(length.equal(1), 1).cast(dtype)
}
