"""Cases of casts, of packing, and of the operators on quantised numbers."""

import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from cases.draw import generates, is_float, weight
from cases.network import factor_shapes, window

NEEDS_A_CODEBOOK = ("gguf:iq1", "gguf:iq2", "gguf:iq3")


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def by_reference(op_type, *operands, **attributes):
    names = [f"x{index}" for index in range(len(operands))]
    attributes = {name: value for name, value in attributes.items() if value is not None}
    node = helper.make_node(op_type, names, ["y"], **attributes)
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(node).run(None, dict(zip(names, operands, strict=True)))[0]


@generates("Cast", "CastLike")
def cast(d):
    source, target = d.dtype(strings=False), d.dtype(0, "outputs", strings=False)
    # A float that its new integer type cannot hold is undefined.
    is_risky = is_float(source) and target.kind in "iu"
    x = d.tensor(d.shape(), source, extreme=not is_risky)
    x = np.asarray(np.abs(x)) if is_risky and target.kind == "u" else x
    with np.errstate(all="ignore"):
        expected = x.astype(target)
    attributes = {
        "saturate": d.maybe("saturate", 0, 1),
        "round_mode": d.maybe("round_mode", "up", "down"),
        "expected": expected,
    }
    if d.op_type == "CastLike":
        return d.case(d.operand(x), d.operand(d.tensor(d.shape(), target)), **attributes)
    to = code(target) if d.opset >= 6 else TensorProto.DataType.Name(code(target))
    return d.case(d.operand(x), to=to, **attributes)


@generates("BitCast")
def bit_cast(d):
    dtype = d.dtype()
    x = any_bytes(d, d.shape(), f"i{dtype.itemsize}").view(dtype) if dtype.kind in "iu" else None
    x = x if x is not None and d.chance() else d.tensor(d.shape(), dtype, extreme=True)
    to = np.dtype(f"{d.choice('iuf' if x.itemsize > 1 else 'iu')}{x.itemsize}")
    d.needs(26 if is_float(dtype) else 9)
    return d.case(d.operand(x), to=code(to), expected=x.view(to))


@generates("DynamicQuantizeLinear")
def dynamic_quantize_linear(d):
    x = d.tensor(d.shape(empty=False), np.float32)
    return d.case(d.operand(d.choice([x, x, np.abs(x), -np.abs(x), x * 0])), outputs=3)


def granularity(d):
    """The shapes of the data and the scale, the attributes, and what spreads a scale out."""
    shape, axis, block, scale_shape = d.shape(1), None, None, d.choice([[], [], [1]])
    if d.opset >= 13 and d.chance(0.7):
        axis = d.axis(len(shape))
        scale_shape = [shape[axis]]
        if d.has("block_size") and d.chance():
            block = d.randint(1, 3)
            # ONNX Runtime refuses a single block.
            shape[axis] += block + 1
            scale_shape = list(shape)
            scale_shape[axis] = -(-shape[axis] // block)
            d.needs(11)

    def spread(values):
        if block:
            return values.repeat(block, axis).take(range(shape[axis]), axis)
        later = 0 if axis is None else len(shape) - 1 - axis % len(shape)
        return values.reshape(values.shape + (1,) * later)

    return shape, scale_shape, {"axis": axis, "block_size": block}, spread


@generates("DequantizeLinear")
def dequantize_linear(d):
    (shape, scale_shape, attributes, spread), dtype = granularity(d), d.dtype()
    x, scale = d.tensor(shape, dtype), d.tensor(scale_shape, d.dtype(1))
    zero = d.tensor(scale_shape, dtype) if dtype != np.int32 and d.chance() else None
    output = d.maybe("output_dtype", TensorProto.FLOAT, TensorProto.FLOAT16)
    output_type = helper.tensor_dtype_to_np_dtype(output) if output else scale.dtype
    centred = x.astype(np.float64) - (0 if zero is None else spread(zero))
    expected = (centred * spread(scale).astype(np.float64)).astype(output_type)
    operands = d.operand(x), weight(scale), None if zero is None else weight(zero)
    return d.case(*operands, output_dtype=output, expected=expected, **attributes)


@generates("QuantizeLinear")
def quantize_linear(d):
    shape, scale_shape, attributes, spread = granularity(d)
    x, to = d.tensor(shape, d.dtype(), extreme=True), d.dtype(0, "outputs")
    x = np.where(x != x, x.dtype.type(2.5), x)
    scale_type = x.dtype if d.opset in (19, 21) else d.dtype(1)
    scales = [1, 2, 3] if scale_type == np.int32 else [1, 0.5, 0.013, 0.21]
    scale = np.asarray(d.numpy.choice(scales, scale_shape)).astype(scale_type)
    zero = d.tensor(scale_shape, to) if d.chance(0.7) else None
    output = d.maybe("output_dtype", code(to))
    to = np.dtype(np.uint8) if zero is None and output is None else to
    precision = d.maybe("precision", TensorProto.FLOAT, TensorProto.FLOAT16)
    own = scale_type if d.opset >= 23 and is_float(scale_type) else np.float32
    division = helper.tensor_dtype_to_np_dtype(precision) if precision else own
    with np.errstate(all="ignore"):
        quotient = (x.astype(division) / spread(scale).astype(division)).astype(np.float64)
    shifted = np.rint(quotient) + (0 if zero is None else spread(zero))
    d.needs(11)
    return d.case(
        d.operand(x),
        weight(scale),
        None if zero is None else weight(zero),
        output_dtype=output,
        precision=precision,
        saturate=d.maybe("saturate", 0, 1),
        expected=np.clip(shifted, np.iinfo(to).min, np.iinfo(to).max).astype(to),
        **attributes,
    )


def any_bytes(d, shape, dtype):
    limits = np.iinfo(dtype)
    return np.asarray(d.numpy.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def scales(d, shape, size, dtype=np.float32):
    return np.asarray(d.numpy.uniform(size / 2, size * 2, shape)).astype(dtype)


def requantized(sums, left, right, scale, zero):
    left, right, scale = (np.asarray(x, np.float32) for x in (left, right, scale))
    shifted = np.rint(sums.astype(np.float32) * (left * right / scale)) + zero
    return np.clip(shifted, np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max).astype(zero.dtype)


@generates("ConvInteger", "QLinearConv")
def conv_integer(d):
    (attributes, image), group = window(d), d.choice([1, 1, 2, 3])
    channels, filters = d.choice([1, 2, 3, 3, 700]), group * d.randint(1, 3)
    x = any_bytes(d, [d.size(empty=False), group * channels, *image], d.dtype())
    w = any_bytes(d, [filters, channels, *attributes["kernel_shape"]], d.dtype())
    per_filter = d.choice([[], [1], [filters]])
    x_zero, w_zero = any_bytes(d, [], x.dtype), any_bytes(d, per_filter, w.dtype)
    attributes["group"] = group

    def along(axis, values):
        return values.reshape([-1] + [1] * (x.ndim - 1 - axis))

    sums = convolved(x.astype(np.int64) - x_zero, w.astype(np.int64) - along(0, w_zero), attributes)
    if d.op_type == "ConvInteger":
        operands = d.operand(x), d.operand(w), weight(x_zero), weight(w_zero)
        return d.case(*operands, expected=sums.astype(np.int32), **attributes)
    x_scale, w_scale = scales(d, [], 0.02), scales(d, per_filter, 0.01)
    y_scale, y_zero = scales(d, [], 0.03 * w[0].size ** 0.7), any_bytes(d, [], d.dtype(7))
    bias = d.numpy.integers(-9999, 9999, [filters], np.int32) if d.chance() else None
    sums += 0 if bias is None else along(1, bias)
    expected = requantized(sums, x_scale, along(1, w_scale), y_scale, y_zero)
    parameters = map(weight, [x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero])
    return d.case(d.operand(x), *parameters, bias, expected=expected, **attributes)


def convolved(x, w, attributes):
    """An exact convolution of integers, tap by tap."""
    kernel, axes = np.array(w.shape[2:]), x.ndim - 2
    strides, dilations = (np.array(attributes[k] or [1] * axes) for k in ("strides", "dilations"))
    reach, pads = (
        (kernel - 1) * dilations + 1,
        np.reshape(attributes["pads"] or [0] * 2 * axes, (2, -1)),
    )
    if "SAME" in (attributes["auto_pad"] or ""):
        total = np.maximum(
            (-(-np.array(x.shape[2:]) // strides) - 1) * strides + reach - x.shape[2:], 0
        )
        pads = np.array([total // 2, total - total // 2])
        pads = pads if attributes["auto_pad"] == "SAME_UPPER" else pads[::-1]
    x = np.pad(x, [(0, 0), (0, 0), *pads.T])
    sizes, group, sums = (x.shape[2:] - reach) // strides + 1, attributes["group"], 0
    for tap in np.ndindex(*kernel):
        first = tap * dilations
        seen = x[(..., *map(slice, first, first + (sizes - 1) * strides + 1, strides))]
        factors = w[(..., *tap)].reshape(group, -1, w.shape[1])
        sums = sums + factors @ seen.reshape(len(x), group, w.shape[1], -1)
    return sums.reshape(len(x), len(w), *sizes)


@generates("QLinearMatMul")
def qlinear_matmul(d):
    a_shape, b_shape = factor_shapes(d)
    # ONNX Runtime leaves a sum of no products uninitialised.
    if d.chance(0.2) or a_shape[-1] == 0:
        a_shape, b_shape = [2, 1500], [1500, 3]
    a, b = any_bytes(d, a_shape, d.dtype()), any_bytes(d, b_shape, d.dtype(3))
    rows = [len(a)] if a.ndim == b.ndim == 2 and d.chance(0.3) else []
    columns = b.shape[1:] if b.ndim == 2 and d.chance() else []
    scale_type = d.dtype(1)
    a_scale, b_scale = scales(d, rows, 0.02, scale_type), scales(d, columns, 0.01, scale_type)
    a_zero, b_zero = any_bytes(d, rows, a.dtype), any_bytes(d, columns, b.dtype)
    y_scale = scales(d, [], 0.03 * a.shape[-1] ** 0.7, scale_type)
    y_zero, column = any_bytes(d, [], d.dtype(7)), [-1, 1] if rows else []
    sums = (a.astype(np.int64) - a_zero.reshape(column)) @ (b.astype(np.int64) - b_zero)
    expected = requantized(sums, a_scale.reshape(column), b_scale, y_scale, y_zero)
    parameters = map(weight, [a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero])
    return d.case(d.operand(a), *parameters, expected=expected)


@generates("Pack", "Unpack")
def pack(d):
    shape = d.shape(1, 3)
    axis, storage = d.axis(len(shape)), d.choice([TensorProto.UINT8, TensorProto.UINT32])
    shape[axis] *= d.choice([1, 7, 17])
    if d.chance():
        bits = d.randint(1, 8)
        radix, attributes = 2**bits, {"bits": bits, "axis": axis}
    else:
        radix, group = d.choice([(3, 5), (3, 39), (5, 3), (2, 62), (256, 7), (6, 1), (11, 2)])
        attributes = {"radix": radix, "group_size": group, "axis": axis}
    codes = d.numpy.integers(0, radix, shape).astype(np.uint8)
    words = by_reference("Pack", codes, output_type=storage, **attributes)
    if d.op_type == "Pack":
        return d.case(d.operand(codes), output_type=storage, expected=words, **attributes)
    return d.case(d.operand(words), d.parameter(shape[axis]), expected=codes, **attributes)


@generates("DequantizePacked")
def dequantize_packed(d):
    name = d.choice([name for name in GGUF_FORMATS if not name.startswith(NEEDS_A_CODEBOOK)])
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    shape = [*d.shape(0, 2), elements * d.randint(1, 2)]
    x = any_bytes(d, [np.prod(shape) // elements * size], np.uint8)
    output = d.maybe("output_dtype", TensorProto.FLOAT16, TensorProto.DOUBLE)
    attributes = {"format": name, "shape": shape, "output_dtype": output}
    expected = by_reference("DequantizePacked", x, **attributes)
    return d.case(d.operand(x), expected=expected, **attributes)
