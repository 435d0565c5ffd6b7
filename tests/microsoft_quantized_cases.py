"""Seeded random cases of the quantised operators of com.microsoft."""

import numpy as np
from cases import weight
from cases.conversion import any_bytes, scales
from cases.draw import Draw, Generators
from cases.network import factor_shapes, window
from models import batch_in
from onnx import TensorProto, helper
from oracle import run_in_onnxruntime

DOMAIN = "com.microsoft"
GENERATORS = Generators()
generates = GENERATORS.generates

INT4, UINT4, FLOAT4, FLOAT8 = (
    helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    for name in ("INT4", "UINT4", "FLOAT4E2M1", "FLOAT8E4M3FN")
)


def byte_type(d):
    return d.choice([np.int8, np.uint8])


def parameters(d, dtype, size=0.03, shape=(), optional=False):
    zero = None if optional and d.chance(0.3) else weight(any_bytes(d, shape, dtype))
    return weight(scales(d, shape, size)), zero


def quantized(d, shape, dtype, optional=False):
    return any_bytes(d, shape, dtype), *parameters(d, dtype, optional=optional)


@generates("QuantizeLinear", "DequantizeLinear")
def linear(d):
    shape, dtype = d.shape(2), d.choice([np.int8, np.uint8, np.int16, np.uint16])
    axis = d.choice([None, d.axis(len(shape))])
    scale, zero = parameters(d, dtype, shape=[] if axis is None else [shape[axis]], optional=True)
    is_forward = d.op_type == "QuantizeLinear"
    x = d.tensor(shape, np.float32) if is_forward else any_bytes(d, shape, dtype)
    return d.case(x, scale, zero, axis=axis)


def omitting_zero_points(d, case, positions):
    """ONNX Runtime fails without these optional operands, so it judges the case with zeros."""
    omitted = [position for position in positions if d.chance(0.3)]
    for position in omitted:
        case.operands[position] = weight(0, case.operands[position].dtype)
    case.expected = run_in_onnxruntime(*model_of([case]))
    case.operands = [None if i in omitted else x for i, x in enumerate(case.operands)]
    return case


@generates("QLinearAdd", "QLinearMul")
def binary(d):
    shape, dtype = d.shape(1, empty=False), byte_type(d)
    a, b = (quantized(d, d.stretchable(shape), dtype) for _ in range(2))
    case = d.case(*a, d.operand(b[0]), *b[1:], *parameters(d, dtype, 0.1))
    return omitting_zero_points(d, case, [2, 5, 7])


@generates("QLinearSigmoid", "QLinearLeakyRelu")
def unary(d):
    dtype, alpha = byte_type(d), d.choice([None, 0.3]) if "Relu" in d.op_type else None
    case = d.case(*quantized(d, d.shape(), dtype), *parameters(d, dtype, 0.01), alpha=alpha)
    return omitting_zero_points(d, case, [2, 4])


@generates("QLinearSoftmax")
def softmax(d):
    shape, dtype = d.shape(2, empty=False), byte_type(d)
    output = weight(1 / 256, np.float32), weight(np.iinfo(dtype).min, dtype)
    attributes = {"axis": d.choice([None, d.axis(len(shape))]), "opset": d.choice([11, 13])}
    return d.case(*quantized(d, shape, dtype), *output, **attributes)


@generates("QLinearConcat")
def concat(d):
    shape, dtype, parts = d.shape(1, empty=False), byte_type(d), []
    axis = d.axis(len(shape))
    for _ in range(d.randint(1, 3)):
        shape[axis] = d.size(empty=False)
        parts += quantized(d, shape, dtype)
    return d.case(*parameters(d, dtype), *parts, axis=axis)


@generates("QLinearWhere")
def where(d):
    shape, dtype = d.shape(1, empty=False), byte_type(d)
    x, y = (quantized(d, d.stretchable(shape), dtype) for _ in range(2))
    return d.case(d.tensor(d.stretchable(shape), bool), *x, *y, *parameters(d, dtype))


def image_shape(d, channels, sizes, channels_last):
    batch_size = d.size(empty=False)
    return [batch_size, *sizes, channels] if channels_last else [batch_size, channels, *sizes]


@generates("QLinearAveragePool", "QLinearGlobalAveragePool", "NhwcMaxPool")
def pool(d):
    (attributes, sizes), dtype = window(Draw("AveragePool", 10, d.name)), byte_type(d)
    if d.op_type == "NhwcMaxPool":
        return d.case(any_bytes(d, image_shape(d, 3, sizes, True), dtype), **attributes)
    attributes["count_include_pad"] = d.choice([None, 1])
    attributes = {} if "Global" in d.op_type else attributes
    channels_last = d.choice([None, 1])
    x = quantized(d, image_shape(d, 3, sizes, channels_last), dtype)
    return d.case(*x, *parameters(d, dtype), channels_last=channels_last, **attributes)


@generates("QLinearReduceMean")
def reduce_mean(d):
    shape, dtype, keep = d.shape(1, empty=False), byte_type(d), d.randint(0, 1)
    axes, (x, scale, zero) = d.axes(len(shape)), quantized(d, shape, dtype)
    (y_scale, y_zero), limits = parameters(d, dtype), np.iinfo(dtype)
    # ONNX Runtime has the operator's definition, and no kernel.
    mean = np.mean((x.astype(np.float32) - zero) * scale, tuple(axes), keepdims=bool(keep))
    expected = np.clip(np.rint(mean / y_scale) + y_zero, limits.min, limits.max).astype(dtype)
    return d.case(x, scale, zero, y_scale, y_zero, axes=axes, keepdims=keep, expected=expected)


def weights(d, shape, dtype, lines):
    """Seven bits, since ONNX Runtime's sums of two products saturate on some processors."""
    zero = weight(np.full(lines, any_bytes(d, [], dtype) // 2))
    return weight(any_bytes(d, shape, dtype) // 2), weight(scales(d, lines, 0.01)), zero


def byte_types(d):
    return d.choice([(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)])


@generates("QLinearConv")
def conv(d):
    (attributes, sizes), (x_type, w_type) = window(Draw("Conv", 11, d.name)), byte_types(d)
    channels_last, group = d.choice([None, 1, 1]), d.randint(1, 2)
    x = quantized(d, image_shape(d, 2 * group, sizes, channels_last), x_type)
    w = weights(d, [3 * group, 2, *attributes["kernel_shape"]], w_type, d.choice([[], [3 * group]]))
    bias = weight(d.tensor([3 * group], np.int32) * 100) if d.chance() else None
    output = parameters(d, x_type, 0.1)
    return d.case(*x, *w, *output, bias, channels_last=channels_last, group=group, **attributes)


@generates("QGemm")
def gemm(d):
    (a_type, b_type), (rows, depth, columns) = byte_types(d), d.shape(3, 3, empty=False)
    flips = {"transA": d.choice([None, 1]), "transB": d.choice([None, 1])}
    a = quantized(d, [rows, depth][:: -1 if flips["transA"] else 1], a_type)
    b_shape = [depth, columns][:: -1 if flips["transB"] else 1]
    b = weights(d, b_shape, b_type, d.choice([[], [columns]]))
    bias = d.tensor(d.stretchable([rows, columns]), np.int32) * 99 if d.chance() else None
    output = parameters(d, a_type, 0.1) if d.chance() else []
    bias = None if bias is None else d.operand(bias)
    return d.case(*a, *b, bias, *output, alpha=d.choice([None, 0.4]), **flips)


@generates("MatMulIntegerToFloat", "DynamicQuantizeMatMul", "MatMulInteger16")
def matmul(d):
    a_shape, b_shape = ([max(size, 1) for size in shape] for shape in factor_shapes(d))
    if d.op_type == "MatMulInteger16":
        return d.case(*(any_bytes(d, shape, np.int16) // 4 for shape in (a_shape, b_shape)))
    (a_type, b_type), columns = byte_types(d), b_shape[1:] if len(b_shape) == 2 else []
    b, b_scale, b_zero = weights(d, b_shape, b_type, d.choice([[], columns]))
    b_zero = d.choice([b_zero, None])
    bias = weight(d.tensor(columns, np.float32)) if columns and d.chance() else None
    if d.op_type == "DynamicQuantizeMatMul":
        return d.case(d.tensor(a_shape, np.float32), b, b_scale, b_zero, bias)
    a, a_scale, a_zero = quantized(d, a_shape, a_type, True)
    both = d.sample([np.asarray(a_scale), b_scale], 2) if b_zero is None else [a_scale, b_scale]
    return d.case(a, b, *both, a_zero, b_zero, bias)


@generates("MatMulNBits")
def matmul_bits(d):
    bits, block, columns = d.choice([2, 4, 4, 8]), d.choice([16, 32]), d.choice([1, 5, 40])
    depth = d.choice([7, 32, 48, 70, 5000])
    blocks = -(-depth // block)
    x = d.tensor([*d.shape(0, 2), depth], np.float32)
    codes = any_bytes(d, [columns, blocks, block * bits // 8], np.uint8)
    scale = scales(d, d.choice([[columns, blocks], [columns * blocks]]), 2**-bits / depth**0.5)
    packed = any_bytes(d, [columns, -(-blocks * bits // 8)], np.uint8)
    floats = np.abs(d.tensor([columns, blocks], np.float32)) if bits == 4 else packed
    zeros = d.choice([None, weight(packed), weight(floats)])
    has_groups = bits == 4 and d.chance(0.4)
    groups = weight(d.numpy.integers(0, blocks, depth), np.int32) if has_groups else None
    bias = weight(d.tensor([columns], np.float32)) if d.chance() else None
    operands = x, d.parameter(codes, dtype=np.uint8), weight(scale), zeros, groups, bias
    case = d.case(*operands, K=depth, N=columns, bits=bits, block_size=block)
    if has_groups and zeros is not None and zeros.dtype == np.uint8:
        # Beside `g_idx`, ONNX Runtime ignores packed zero points, and heeds unpacked ones.
        unpacked = np.stack([packed & 15, packed >> 4], -1).reshape(columns, -1)[:, :blocks]
        case.operands[3] = weight(unpacked, np.float32)
        case.expected = run_in_onnxruntime(*model_of([case]))
        case.operands[3] = zeros
    return case


@generates("GatherBlockQuantized")
def gather(d):
    dtype, bits = d.choice([np.uint8, np.uint8, INT4, UINT4, FLOAT4, FLOAT8]), None
    shape = [*d.shape(1, 2, empty=False), d.choice([16, 40, 48])]
    gathered, blocked, block = 0, len(shape) - 1, d.choice([16, 32])
    if dtype == np.uint8:
        bits = d.choice([2, 4, 8])
    else:
        gathered, blocked = d.axis(len(shape)), d.axis(len(shape))
        shape[-1] += d.randint(0, 1)
    blocks = list(shape)
    blocks[blocked] = -(-shape[blocked] // block)

    def codes(shape):
        if bits:
            return weight(any_bytes(d, [*shape[:-1], -(-shape[-1] * bits // 8)], np.uint8))
        return weight(d.numpy.integers(0, 16, shape, np.uint8).view(dtype))

    zeros = codes(blocks) if dtype not in (FLOAT4, FLOAT8) and d.chance() else None
    if dtype in (FLOAT4, FLOAT8) and d.chance():
        block, blocks = 0, [d.choice([1, size]) for size in blocks]
        blocks[blocked] = 1
    size = shape[gathered]
    indices = np.asarray(d.numpy.integers(-size - 1, size + 1, d.shape(0, 2, empty=False)))
    scale = weight(scales(d, blocks, 0.1, d.choice([np.float32, np.float16])))
    attributes = {"gather_axis": gathered, "quantize_axis": blocked, "block_size": block}
    return d.case(codes(shape), indices, scale, zeros, bits=bits, **attributes)


@generates("QAttention")
def attention(d):
    (count, tokens, features), heads = d.shape(3, 3, empty=False), d.randint(1, 3)
    width, past_tokens = 3 * heads * 4, d.choice([None, 2])
    x, x_scale, x_zero = quantized(d, [count, tokens, features], np.uint8, True)
    w, w_scale, w_zero = weights(d, [features, width], byte_type(d), d.choice([[], [width]]))
    past = past_tokens and d.tensor([2, count, heads, past_tokens, 4], np.float32)
    keys = tokens + (past_tokens or 0)
    ends = d.numpy.integers(1, keys + 1, [count], np.int32)
    mask = d.choice([None, ends, (np.arange(keys) < ends[:, None]).astype(np.int32)])
    bias, outputs = weight(d.tensor([width], np.float32)), 2 if past_tokens else d.randint(1, 2)
    operands = x, w, bias, x_scale, weight(w_scale / 4), mask, x_zero, w_zero, past
    attributes = {"unidirectional": d.choice([None, 1]), "scale": d.choice([None, 0.3])}
    return d.case(*operands, outputs=outputs, num_heads=heads, **attributes)


@generates("QEmbedLayerNormalization")
def embedding(d):
    shape, hidden, dtype = d.shape(2, 2, empty=False), 8, byte_type(d)
    ids, segments = (d.numpy.integers(0, size, shape, np.int32) for size in (9, 2))
    shapes = [[9, hidden], [6, hidden], [2, hidden], [hidden], [hidden]]
    tables = [[weight(x) for x in quantized(d, shape, dtype)] for shape in shapes]
    if d.chance():
        segments, tables[2] = None, [None] * 3
    ends = d.numpy.integers(0, shape[1] + 1, [shape[0], 1])
    mask = d.choice([None, (np.arange(shape[1]) < ends).astype(np.int32)])
    codes, table_scales, zeros = zip(*tables, strict=True)
    operands = ids, segments, *codes, mask, *table_scales, *zeros
    return d.case(*operands, outputs=2, epsilon=d.choice([None, 0.1]))


@generates("DynamicQuantizeLSTM")
def lstm(d):
    (steps, count, features, hidden), dtype = d.shape(4, 4, empty=False), byte_type(d)
    direction = d.choice(["forward", "reverse", "bidirectional"])
    passes = 2 if direction == "bidirectional" else 1
    lines = d.choice([[passes], [passes, 4 * hidden]])
    w, r = (list(weights(d, [passes, n, 4 * hidden], dtype, lines)) for n in (features, hidden))
    if dtype == np.int8:
        # ONNX Runtime takes no other.
        w[2] = r[2] = weight(np.zeros(lines, dtype))

    def optional(*shape):
        return d.tensor([passes, *shape], np.float32) / 3 if d.chance() else None

    x, states = (
        d.tensor([steps, count, features], np.float32),
        [optional(count, hidden) for _ in "hc"],
    )
    operands = x, w[0], r[0], optional(8 * hidden), None, *states, optional(3 * hidden)
    return d.case(*operands, *w[1:], *r[1:], outputs=3, hidden_size=hidden, direction=direction)


def model_of(cases, results=None):
    return batch_in(DOMAIN, cases, results, opset=21)
