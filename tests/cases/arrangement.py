"""Cases of the operators that repeat, select or rearrange elements."""

import numpy as np
from onnx import TensorProto

from cases.draw import generates, is_float, weight
from cases.layout import SINCE, indices_into, scattered


def blank_like(x):
    return np.full(x.shape, "" if x.dtype == object else 0, x.dtype)


@generates("Size")
def size(d):
    return d.case(d.data())


@generates("Tile")
def tile(d):
    x = d.data(1, 3)
    if d.opset >= 6:
        counts = [d.size() for _ in x.shape]
        return d.case(x, d.parameter(counts), expected=np.tile(x, counts))
    count, axis = d.randint(1, 3), d.axis(x.ndim)
    expected = np.concatenate([x] * count, axis)
    return d.case(x, weight(count, x.dtype), weight(axis, x.dtype), expected=expected)


@generates("Trilu")
def trilu(d):
    x, k, upper = d.data(2), d.choice([None, *range(-5, 6)]), d.maybe("upper", 0, 1)
    is_kept = (np.tril if upper == 0 else np.triu)(np.ones(x.shape[-2:], bool), k or 0)
    expected = np.where(is_kept, x, blank_like(x))
    return d.case(x, None if k is None else d.parameter(k), upper=upper, expected=expected)


@generates("EyeLike")
def eye_like(d):
    code = d.maybe("dtype", TensorProto.DOUBLE, TensorProto.INT32)
    x, k = d.data(2, 2), d.maybe("k", *range(-4, 5))
    dtype = {None: x.dtype, TensorProto.DOUBLE: np.float64, TensorProto.INT32: np.int32}[code]
    return d.case(x, dtype=code, k=k, expected=np.eye(*x.shape, k or 0).astype(dtype))


@generates("DepthToSpace", "SpaceToDepth")
def blocks(d):
    (batch, channels, height, width), side = d.shape(4, 4), d.randint(1, 3)
    mode = d.maybe("mode", "DCR", "CRD")
    space = d.tensor([batch, channels, height * side, width * side], d.dtype())
    depth = np.empty([batch, channels * side**2, height, width], space.dtype)
    for channel, row, column in np.ndindex(channels, side, side):
        pixel = row * side + column
        place = channel * side**2 + pixel if mode == "CRD" else pixel * channels + channel
        depth[:, place] = space[:, channel, row::side, column::side]
    x, expected = (depth, space) if d.op_type == "DepthToSpace" else (space, depth)
    return d.case(d.operand(x), blocksize=side, mode=mode, expected=expected)


@generates("CenterCropPad")
def center_crop_pad(d):
    x = expected = d.data(1, empty=False)
    axes = d.axes(x.ndim) if d.chance() else None
    sizes = [d.randint(1, 6) for _ in axes or x.shape]
    for axis, wanted in zip(axes or range(x.ndim), sizes, strict=True):
        own = np.moveaxis(expected, axis, 0)
        kept, resized = min(len(own), wanted), blank_like(own.take([0] * wanted, 0))
        resized[(wanted - kept) // 2 :][:kept] = own[(len(own) - kept) // 2 :][:kept]
        expected = np.moveaxis(resized, 0, axis)
    return d.case(x, d.parameter(sizes, 11, d.dtype(1)), axes=axes, expected=expected)


@generates("ReverseSequence")
def reverse_sequence(d):
    x, time = d.data(2, empty=False), d.choice([None, 0, 1])
    lengths = d.numpy.integers(0, x.shape[time or 0] + 1, x.shape[1 - (time or 0)])
    expected = np.array(x)
    for sequence, length in zip(np.moveaxis(expected, time or 0, 1), lengths, strict=True):
        sequence[:length] = sequence[:length][::-1].copy()
    axes = {} if time is None else {"time_axis": time, "batch_axis": 1 - time}
    return d.case(x, d.operand(lengths), expected=expected, **axes)


@generates("Unique")
def unique(d):
    x = d.tensor(d.shape(1, 3, empty=False), d.dtype())
    x = np.abs(np.round(x)).astype(x.dtype) if is_float(x.dtype) else x
    axis, is_sorted = d.maybe("axis", d.axis(x.ndim)), d.maybe("sorted", 0, 1)
    whole, along = (x.ravel(), 0) if axis is None else (x, axis)
    entries = [np.ravel(entry).tolist() for entry in np.moveaxis(whole, along, 0)]
    firsts = sorted({entries.index(entry) for entry in entries})
    firsts = firsts if is_sorted == 0 else sorted(firsts, key=entries.__getitem__)
    classes = [firsts.index(entries.index(entry)) for entry in entries]
    case = d.case(d.operand(x), axis=axis, sorted=is_sorted, outputs=d.randint(1, 4))
    results = [whole.take(firsts, along), np.array(firsts), np.array(classes), np.bincount(classes)]
    case.expected, case.has_computed_parameter = results[: case.output_count], True
    return case


@generates("Compress")
def compress(d):
    x = d.data(1)
    axis = d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim))
    conditions = d.tensor([d.randint(0, x.size if axis is None else x.shape[axis])], bool)
    expected = np.compress(conditions, x, axis)
    return d.case(x, d.parameter(conditions, dtype=bool), axis=axis, expected=expected)


@generates("OneHot")
def one_hot(d):
    index_type, depth = d.choice([np.int64, np.int64, d.dtype()]), d.randint(1, 4)
    indices, values = d.tensor(d.shape(1, 3), index_type), d.tensor([2], d.dtype(2))
    axis = d.maybe("axis", d.axis(indices.ndim + 1), d.axis(indices.ndim + 1))
    whole = np.trunc(indices.astype(np.float64))
    whole = np.where(whole < 0, whole + depth, whole) if d.opset >= 11 else whole
    expected = values[(whole[..., None] == np.arange(depth)).astype(int)]
    expected = np.moveaxis(expected, -1, -1 if axis is None else axis)
    depth = d.parameter(d.choice([depth, [depth]]), dtype=d.choice([np.int64, d.dtype(1)]))
    return d.case(d.operand(indices), depth, d.operand(values), axis=axis, expected=expected)


@generates("Scatter", "ScatterElements")
def scatter_elements(d):
    x = d.data(1, empty=False)
    axis = d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim))
    usable = [name for name, since in SINCE.items() if since <= d.opset]
    reduction = d.maybe("reduction", *usable) if x.dtype.kind not in "Ob" else None
    along, shape = (axis or 0) % x.ndim, [d.randint(1, size) for size in x.shape]
    if reduction:
        d.needs(SINCE[reduction] if x.dtype == np.uint64 else 11)
        shape[along] = d.randint(0, 5)
        indices = indices_into(d, x.shape[along], shape, d.dtype(1))
    else:
        lots = d.numpy.random([*shape[:along], x.shape[along], *shape[along + 1 :]])
        indices = lots.argsort(along).take(range(shape[along]), along).astype(d.dtype(1))
    updates = d.tensor(shape, x.dtype)
    places = [(*at[:along], indices[at], *at[along + 1 :]) for at in np.ndindex(*shape)]
    expected = scattered(x, places, updates.ravel(), reduction)
    operands = x, d.operand(indices), d.operand(updates)
    return d.case(*operands, axis=axis, reduction=reduction, expected=expected)


@generates("TensorScatter")
def tensor_scatter(d):
    cache = d.data(3, empty=False)
    axis = d.maybe("axis", d.spelled(d.randrange(1, cache.ndim), cache.ndim))
    mode, along = d.maybe("mode", "linear", "circular"), -2 if axis is None else axis
    shape, capacity = list(cache.shape), cache.shape[along]
    shape[along] = steps = d.randint(1, capacity)
    update = d.tensor(shape, cache.dtype)
    starts = d.numpy.integers(0, 9 if mode == "circular" else capacity - steps + 1, len(cache))
    starts = starts if d.chance(0.8) else None
    d.needs(10, mode == "circular")
    expected = np.array(cache)
    for sample, step in np.ndindex(len(cache), steps):
        place = (step + (0 if starts is None else starts[sample])) % capacity
        new = np.moveaxis(update, along, 1)[sample, step]
        np.moveaxis(expected, along, 1)[sample, place] = new
    return d.case(cache, d.operand(update), starts, axis=axis, mode=mode, expected=expected)
