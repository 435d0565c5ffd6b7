"""Cases of the operators that rank, accumulate or draw elements."""

import numpy as np
from onnx import TensorProto, helper

from cases.draw import generates, is_float

FORMULAS = {
    "ReduceL1": lambda x, total: total(np.abs(x)),
    "ReduceL2": lambda x, total: np.sqrt(total(x * x)),
    "ReduceLogSum": lambda x, total: np.log(total(x)),
    "ReduceLogSumExp": lambda x, total: np.log(total(np.exp(x))),
    "ReduceSumSquare": lambda x, total: total(x * x),
}


@generates(*FORMULAS)
def reduce(d):
    dtype = d.dtype()
    # ONNX Runtime spells these out for unsigned types, and then refuses its own nodes.
    dtype = np.dtype(np.int64) if dtype.kind == "u" and "Log" in d.op_type else dtype
    x = d.tensor(d.shape(empty=is_float(dtype)), dtype)
    # An integer has no place for the logarithm of 0 or less.
    x = np.asarray(np.abs(x) + dtype.type(1)) if "Log" in d.op_type else x
    axes, keepdims = d.axes(x.ndim, 0) if d.chance(0.8) else None, d.maybe("keepdims", 0, 1)
    noop = d.maybe("noop_with_empty_axes", 0, 1)

    def total(terms):
        return np.sum(terms, tuple(axes or []) if axes or noop else None, keepdims=keepdims != 0)

    with np.errstate(all="ignore"):
        exact = FORMULAS[d.op_type](x.astype(np.float64), total)
    expected = np.asarray(exact if is_float(dtype) else exact + 1e-9).astype(dtype)
    if d.has("axes"):
        return d.case(d.operand(x), axes=axes or None, keepdims=keepdims, expected=expected)
    axes = None if axes is None else d.parameter(axes, 11)
    attributes = {"keepdims": keepdims, "noop_with_empty_axes": noop}
    return d.case(d.operand(x), axes, expected=expected, **attributes)


def with_ties(d, least=1):
    x = d.tensor(d.shape(least, empty=False), d.dtype(), extreme=d.chance())
    # The standard does not rank NaN.
    return np.where(np.isnan(x), 0, np.round(x)).astype(x.dtype) if is_float(x.dtype) else x


@generates("ArgMax", "ArgMin")
def arg_extreme(d):
    x = with_ties(d)
    axis, last = d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim)), d.maybe("select_last_index", 0, 1)
    keepdims = d.maybe("keepdims", 0, 1)
    d.needs(10, last)
    find, along = np.argmax if d.op_type == "ArgMax" else np.argmin, axis or 0
    found = find(np.flip(x, along) if last else x, along, keepdims=keepdims != 0)
    expected = x.shape[along] - 1 - found if last else found
    attributes = {"axis": axis, "keepdims": keepdims, "select_last_index": last}
    return d.case(d.operand(x), expected=expected, **attributes)


@generates("TopK")
def top_k(d):
    x = with_ties(d)
    axis, largest = d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim)), d.maybe("largest", 0, 1)
    along = -1 if axis is None else axis
    k = d.randint(1, x.shape[along])
    count = d.parameter([k], 10) if d.opset >= 10 else None
    attributes = {"axis": axis, "largest": largest, "k": k if count is None else None}
    case = d.case(d.operand(x), count, outputs=2, sorted=d.maybe("sorted", 1), **attributes)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(ranks if largest == 0 else -ranks, along, "stable").take(range(k), along)
    case.expected = [np.take_along_axis(x, order, along), order]
    return case


@generates("LogSoftmax", "Hardmax")
def rows(d):
    x = with_ties(d, 2) if d.op_type == "Hardmax" else d.data(2)
    return d.case(x, axis=d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim)))


@generates("CumProd")
def cum_prod(d):
    x = d.data(1)
    axis, exclusive, reverse = d.axis(x.ndim), d.maybe("exclusive", 0, 1), d.maybe("reverse", 0, 1)
    factors = np.moveaxis(x.astype(np.float64 if is_float(x.dtype) else x.dtype), axis, 0)
    expected = np.empty_like(factors)
    for at in range(len(factors)):
        skip = exclusive or 0
        expected[at] = np.prod(factors[at + skip :] if reverse else factors[: at + 1 - skip], 0)
    expected = np.moveaxis(expected, 0, axis).astype(x.dtype)
    axis = d.parameter(axis, 11, d.dtype(1))
    return d.case(x, axis, exclusive=exclusive, reverse=reverse, expected=expected)


@generates("LogCumSumExp")
def log_cum_sum_exp(d):
    x = d.tensor(d.shape(1), d.dtype(), extreme=d.chance())
    axis = d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim))
    with np.errstate(all="ignore"):
        expected = np.logaddexp.accumulate(x.astype(np.float64), axis or 0).astype(x.dtype)
    return d.case(d.operand(x), axis=axis, expected=expected)


# The remaining cases leave nothing to chance. test_random.py looks at the distributions.


@generates("RandomNormal", "RandomUniform", "RandomUniformLike")
def random_numbers(d):
    shape, code = d.shape(1), d.maybe("dtype", TensorProto.DOUBLE, TensorProto.FLOAT)
    spread = {"mean": 2.0, "scale": 1e-9} if d.has("mean") else {"low": 2.0, "high": 2.0}
    expected = np.full(shape, 2, helper.tensor_dtype_to_np_dtype(code or TensorProto.FLOAT))
    like = None if d.has("shape") else d.tensor(shape, np.float32)
    attributes = {"shape": shape if like is None else None, "seed": d.maybe("seed", 1.0)}
    return d.case(like, dtype=code, expected=expected, **spread, **attributes)


@generates("Bernoulli")
def bernoulli(d):
    x = d.tensor(d.shape(), bool).astype(d.dtype())
    code = d.maybe("dtype", TensorProto.BOOL, TensorProto.INT32)
    expected = x.astype(helper.tensor_dtype_to_np_dtype(code)) if code else x
    return d.case(d.operand(x), dtype=code, seed=d.maybe("seed", 1.0), expected=expected)


@generates("Multinomial")
def multinomial(d):
    batch, classes, draws = d.size(False), d.size(False), d.maybe("sample_size", 3)
    certain = d.numpy.integers(0, classes, (batch, 1))
    logits = np.where(np.arange(classes) == certain, 5, -200).astype(d.dtype())
    code = d.maybe("dtype", TensorProto.INT32, TensorProto.INT64)
    dtype = helper.tensor_dtype_to_np_dtype(code or TensorProto.INT32)
    expected = certain.repeat(draws or 1, 1).astype(dtype)
    return d.case(d.operand(logits), dtype=code, sample_size=draws, expected=expected)


@generates("Dropout")
def dropout(d):
    x, outputs, trains = d.data(), d.randint(1, 2), d.chance(0.4) and not 7 <= d.opset < 12
    ratio = 0.0 if trains else d.choice([None, 0.25])
    if d.opset < 12:
        is_test = int(not trains) if d.has("is_test") else None
        case = d.case(x, ratio=ratio, is_test=is_test, outputs=outputs)
    else:
        ratio = None if ratio is None else d.parameter(ratio, dtype=d.dtype(1))
        mode = d.parameter(trains, dtype=bool) if trains or d.chance() else None
        case = d.case(x, ratio, mode, seed=d.maybe("seed", 3), outputs=outputs)
    case.expected = [np.asarray(x), np.ones(x.shape, bool if d.opset >= 10 else x.dtype)][:outputs]
    return case
