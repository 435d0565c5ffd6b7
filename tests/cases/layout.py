"""Cases of the operators that move elements."""

import math

import numpy as np

from cases.draw import generates, is_float

INT64 = np.iinfo(np.int64)


@generates("Identity")
def identity(d):
    return d.case(d.data())


@generates("NonZero")
def non_zero(d):
    x = d.tensor(d.shape(), d.dtype(strings=False), extreme=True)
    # For a scalar the specification gives no rows, and ONNX Runtime one.
    expected = np.zeros([0, int(x != 0)], np.int64) if x.ndim == 0 else None
    return d.case(d.operand(x), expected=expected)


@generates("Shape")
def shape(d):
    start, end = (d.maybe(name, *range(-6, 7)) for name in ("start", "end"))
    return d.case(d.data(), start=start, end=end)


@generates("Transpose")
def transpose(d):
    x = d.data(most=5)
    return d.case(x, perm=d.sample(range(x.ndim), x.ndim) if x.ndim and d.chance(0.8) else None)


@generates("Flatten")
def flatten(d):
    x = d.data(1)
    return d.case(x, axis=d.maybe("axis", x.ndim, d.axis(x.ndim), d.axis(x.ndim)))


@generates("Reshape")
def reshape(d):
    x, allowzero = d.data(1), d.maybe("allowzero", 0, 1)
    target = d.sample(x.shape, x.ndim)
    cut = d.randrange(x.ndim)
    target = [*target[:cut], math.prod(target[cut:])] + [1] * d.randint(0, 1)
    if x.size == 0 and not allowzero:
        target = [*x.shape, 1]
    if not allowzero:
        copies = [i for i, size in enumerate(target[: x.ndim]) if size == x.shape[i] and d.chance()]
        target = [0 if i in copies else size for i, size in enumerate(target)]
    if x.size and d.chance():
        target[d.randrange(len(target))] = -1
    if d.opset < 5:
        sizes = [x.shape[i] if size == 0 else size for i, size in enumerate(target)]
        return d.case(x, shape=target, expected=x.reshape(sizes))
    d.needs(10, allowzero and x.size == 0)
    return d.case(x, d.parameter(target, 10 if allowzero else 7), allowzero=allowzero)


def with_axes(d, x, axes):
    if d.opset < 13:
        return d.case(x, axes=axes or None)
    return d.case(x, d.parameter(axes, 11) if axes else None)


@generates("Squeeze")
def squeeze(d):
    x = d.data()
    ones = [axis for axis, size in enumerate(x.shape) if size == 1 and d.chance(0.8)]
    return with_axes(d, x, [d.spelled(axis, x.ndim) for axis in d.sample(ones, len(ones))])


@generates("Unsqueeze")
def unsqueeze(d):
    x, count = d.data(), d.randint(1, 3)
    rank = x.ndim + count
    return with_axes(d, x, [d.spelled(axis, rank) for axis in d.sample(range(rank), count)])


@generates("Expand")
def expand(d):
    shape = d.shape()
    x = d.operand(d.tensor(d.stretchable(shape), d.dtype()))
    return d.case(x, d.parameter(d.stretchable(shape)))


@generates("Concat")
def concat(d):
    dtype, shape = d.dtype(), d.shape(1)
    axis = 1 if d.opset < 4 and len(shape) > 1 and d.chance() else d.axis(len(shape))
    parts = []
    for _ in range(d.randint(1, 3)):
        shape[axis] = d.randint(0, 3)
        parts.append(d.operand(d.tensor(shape, dtype)))
    if d.opset < 4:
        return d.case(
            *parts, axis=None if axis == 1 else axis, expected=np.concatenate(parts, axis)
        )
    return d.case(*parts, axis=axis)


@generates("Split")
def split(d):
    shape, count = d.shape(1), d.randint(1, 3)
    axis, is_even = d.axis(len(shape)), d.chance(0.4)
    sizes = [d.randint(1, 3)] * count if is_even else [d.randint(0, 3) for _ in range(count)]
    if is_even and d.opset >= 18:
        sizes[-1] = d.randint(1, sizes[0])
    shape[axis] = sum(sizes)
    x, given = d.operand(d.tensor(shape, d.dtype())), None if is_even else sizes
    if d.opset >= 13:
        counted = count if is_even and d.opset >= 18 else None
        given = given and d.parameter(given, 10)
        return d.case(x, given, axis=axis, num_outputs=counted, outputs=count)
    if d.opset >= 2:
        return d.case(x, split=given, axis=axis or None, outputs=count)
    if given and d.chance():
        case = d.case(x, d.parameter(given, 13, x.dtype), axis=axis, outputs=count)
    else:
        case = d.case(x, split=given, axis=axis, outputs=count)
    case.expected = np.split(np.asarray(x), np.cumsum(sizes)[:-1], axis)
    return case


@generates("Slice")
def slice_(d):
    x = d.data(1)
    axes = d.axes(x.ndim) if d.chance(0.8) else None
    count = len(axes) if axes else d.randint(1, x.ndim)
    index_type = d.dtype(1) if d.opset >= 10 else np.int64
    limits = np.iinfo(index_type)
    steps = None
    if d.opset >= 10 and d.chance(0.7):
        steps = [d.choice([1, 1, 2, 3, -1, -2, 9]) for _ in range(count)]
        d.needs(10, set(steps) != {1})
    starts = [d.choice([*range(-6, 7), 0, 0, limits.min, limits.max]) for _ in range(count)]
    # ONNX Runtime reads the largest end as "all the way" even when the step is negative.
    ends = [
        d.choice([*range(-6, 7), *[limits.max if step > 0 else limits.min] * 6])
        for step in steps or [1] * count
    ]
    if d.opset < 10:
        return d.case(x, starts=starts, ends=ends, axes=axes)
    bounds = [d.parameter(values, 10, index_type) for values in (starts, ends)]
    return d.case(
        x,
        *bounds,
        axes and d.parameter(axes, 11, index_type),
        steps and d.parameter(steps, 10, index_type),
    )


@generates("Pad")
def pad(d):
    mode = d.maybe("mode", "constant", "reflect", "edge", *["wrap"] * (d.opset >= 19))
    d.needs(11, mode == "wrap")
    is_constant = mode in (None, "constant")
    x = d.operand(d.tensor(d.shape(1, empty=is_constant), d.dtype()))
    axes = d.axes(x.ndim) if d.opset >= 18 and d.chance() else None
    amounts, cuts = [(0, 0)] * x.ndim, [slice(None)] * x.ndim
    for axis in axes or range(x.ndim):
        before, after = d.randint(0, 3), d.randint(0, 3)
        if d.opset > 1 and x.shape[axis] > 2 and d.chance(0.3):
            before, after = d.choice([(-1, after), (before, -1), (-1, -1)])
        cuts[axis] = slice(max(-before, 0), after if after < 0 else None)
        amounts[axis] = before, after
    pads = [amounts[axis][side] for side in (0, 1) for axis in axes or range(x.ndim)]
    filler = d.tensor([], x.dtype) if is_constant and d.chance() else None
    # ONNX Runtime lacks strings, and reflections that are longer than the axis.
    blank = "" if x.dtype == object else 0
    fill = {"constant_values": blank if filler is None else filler} if is_constant else {}
    expected = np.pad(
        np.asarray(x)[tuple(cuts)], np.maximum(amounts, 0), mode or "constant", **fill
    )
    if d.opset < 11:
        attributes = {"paddings" if d.opset == 1 else "pads": pads}
        value = None if filler is None else float(filler)
        if x.dtype == np.float64 and value is not None:
            expected[expected == value] = np.float32(value)
        return d.case(x, mode=mode, value=value, expected=expected, **attributes)
    d.needs(11, filler is not None and x.dtype == np.float64)
    operands = [
        d.parameter(pads, 11),
        None if filler is None else d.parameter(filler, 11, x.dtype),
        axes and d.parameter(axes, 11, d.dtype(3)),
    ]
    return d.case(x, *operands, mode=mode, expected=expected)


def indices_into(d, size, shape, dtype):
    return np.asarray(d.numpy.integers(-size if d.opset >= 11 else 0, size, shape, dtype))


@generates("Gather")
def gather(d):
    x = d.data(1, empty=False)
    axis = d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim))
    indices = indices_into(d, x.shape[axis or 0], d.shape(0, 2), d.dtype(1))
    # ONNX Runtime copies only the first string of each block.
    expected = np.array(x.take(indices, axis or 0), object) if x.dtype == object else None
    return d.case(x, d.operand(indices), axis=axis, expected=expected)


@generates("GatherElements")
def gather_elements(d):
    x = d.data(1, empty=False)
    axis = d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim))
    shape = [d.randint(1, size) for size in x.shape]
    shape[axis or 0] = d.size()
    return d.case(x, d.operand(indices_into(d, x.shape[axis or 0], shape, d.dtype(1))), axis=axis)


@generates("GatherND")
def gather_nd(d):
    x = d.data(1, empty=False)
    batch = d.randrange(x.ndim) if d.has("batch_dims") else 0

    lists = [*x.shape[:batch], *d.shape(0, 2)]
    sizes = x.shape[batch : d.randint(batch + 1, x.ndim)]
    dtype = d.dtype(1)
    indices = np.stack([indices_into(d, size, lists, dtype) for size in sizes], -1)
    expected = np.empty((*lists, *x.shape[batch + len(sizes) :]), x.dtype)
    for at in np.ndindex(*lists):
        expected[at] = x[at[:batch] + tuple(indices[at])]
    return d.case(x, d.operand(indices), batch_dims=batch or None, expected=expected)


UPDATES = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum, "mean": np.add}
SINCE = {"add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}


def scattered(x, places, updates, reduction):
    wide = np.float64 if is_float(x.dtype) else x.dtype
    totals, counts = np.array(x, wide), np.ones(x.shape, np.uint8)
    with np.errstate(over="ignore"):
        for place, update in zip(places, updates.astype(wide), strict=True):
            totals[place] = UPDATES[reduction](totals[place], update) if reduction else update
            counts[place] += 1
    if reduction == "mean":
        totals = totals / counts if is_float(x.dtype) else totals // counts
    return totals.astype(x.dtype)


@generates("ScatterND")
def scatter_nd(d):
    x = d.data(1, empty=False)
    usable = [
        name for name, since in SINCE.items() if since <= d.opset and x.dtype.kind not in "Ob"
    ]
    reduction = d.maybe("reduction", *usable)
    d.needs(SINCE.get(reduction, 7) if x.dtype == np.uint64 else 11, reduction)
    sizes = x.shape[: d.randint(1, x.ndim)]
    places = list(np.ndindex(*sizes))
    count = d.randint(0, min(len(places), 4))
    places = d.choices(places, k=count) if reduction else d.sample(places, count)
    indices = np.array(places, np.int64).reshape(count, len(sizes))
    indices = (indices - d.tensor(indices.shape, bool) * sizes).astype(d.dtype(1))
    updates = d.tensor([count, *x.shape[len(sizes) :]], x.dtype)

    operands = x, d.operand(indices), d.operand(updates)
    return d.case(*operands, reduction=reduction, expected=scattered(x, places, updates, reduction))
