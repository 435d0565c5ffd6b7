"""Cases of products, windows and normalisations."""

import numpy as np

from cases.draw import generates, is_float, weight


def factor_shapes(d):
    stack, (rows, depth, columns) = d.shape(0, 2), (d.size() for _ in range(3))
    a = [depth] if d.chance(0.15) else [*d.stretchable(stack), rows, depth]
    b = [depth] if d.chance(0.15) else [*d.stretchable(stack), depth, columns]
    return a, b


@generates("MatMul")
def matmul(d):
    dtype = d.dtype()
    return d.case(*(d.operand(d.tensor(shape, dtype)) for shape in factor_shapes(d)))


@generates("MatMulInteger")
def matmul_integer(d):
    a_shape, b_shape = factor_shapes(d)
    # ONNX Runtime leaves a sum of no products uninitialised.
    if d.chance(0.2) or a_shape[-1] == 0:
        a_shape, b_shape = [2, 1500], [1500, 3]
    a, b = (d.tensor(shape, d.dtype(), extreme=True) for shape in (a_shape, b_shape))
    # ONNX Runtime lacks a zero point for each row.
    a_zero = d.tensor([len(a)] if a.ndim == 2 and d.chance() else [], a.dtype, extreme=True)
    b_zero = d.tensor(b.shape[1:] if b.ndim == 2 and d.chance() else [], b.dtype, extreme=True)
    a_zero, b_zero = (weight(zero) if d.chance(0.7) else None for zero in (a_zero, b_zero))
    left = a.astype(np.int32) - (
        0 if a_zero is None else a_zero[:, None] if a_zero.ndim else a_zero
    )
    right = b.astype(np.int32) - (0 if b_zero is None else b_zero)
    return d.case(d.operand(a), d.operand(b), a_zero, b_zero, expected=left @ right)


@generates("Gemm")
def gemm(d):
    dtype, (rows, depth, columns) = d.dtype(), (d.size() for _ in range(3))
    leading = d.shape(0, 3) if d.opset >= 29 else [rows]
    a, b = d.tensor([*leading, depth], dtype), d.tensor([depth, columns], dtype)
    broadcast = d.maybe("broadcast", 1, 1)
    shape = [*leading, columns]
    c = d.tensor(d.stretchable(shape) if broadcast or d.opset >= 7 else shape, dtype)
    c = None if d.opset >= 11 and d.chance(0.3) else c
    alpha, beta = (
        d.maybe(name, 0.0, 0.5, -2.0) if is_float(dtype) else None for name in ("alpha", "beta")
    )
    wide = np.float64 if is_float(dtype) else dtype
    expected = (a.astype(wide) @ b.astype(wide)) * (1 if alpha is None else alpha)
    if c is not None:
        expected = expected + c.astype(wide) * (1 if beta is None else beta)
    trans_a, trans_b = d.maybe("transA", 0, 1), d.maybe("transB", 0, 1)
    a = a.swapaxes(-1, -2).copy() if trans_a and a.ndim > 1 else a
    operands = [None if x is None else d.operand(x) for x in (a, b.T.copy() if trans_b else b, c)]
    attributes = {"alpha": alpha, "beta": beta, "transA": trans_a, "transB": trans_b}
    return d.case(*operands, broadcast=broadcast, expected=expected.astype(dtype), **attributes)


def window(d):
    """The attributes of a window, and the sizes of an image that it fits."""
    axes = d.choice([1, 2, 2, 3])

    def each(*choices):
        return [d.choice(choices) for _ in range(axes)]

    kernel = each(1, 2, 3, 3)
    auto_pad = d.maybe("auto_pad", None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    is_explicit = auto_pad in (None, "NOTSET")
    is_same = not is_explicit and auto_pad != "VALID"
    # With SAME, ONNX Runtime mishandles dilations, and strides that are longer than the kernel.
    dilations = None if is_same else d.maybe("dilations", each(1, 1, 2, 3))
    strides = [min(s, k) if is_same else s for s, k in zip(each(1, 2, 3), kernel, strict=True)]
    pads = [d.randrange(size) for size in kernel * 2] if is_explicit and d.chance(0.8) else None
    reach = [(k - 1) * step + 1 for k, step in zip(kernel, dilations or [1] * axes, strict=True)]
    attributes = {
        "kernel_shape": kernel,
        "auto_pad": auto_pad,
        "dilations": dilations,
        "strides": d.maybe("strides", strides, strides),
        "pads": pads,
    }
    return attributes, [size + d.randint(0, 4) for size in reach]


@generates("Conv", "ConvTranspose")
def conv(d):
    (attributes, image), dtype, group = window(d), d.dtype(), d.choice([1, 1, 2, 3])
    channels, filters, kernel = d.randint(1, 3), d.randint(1, 3), attributes["kernel_shape"]
    shape = [group * filters, channels, *kernel]
    if d.op_type == "ConvTranspose":
        shape = [group * channels, filters, *kernel]
        strides, dilations = (
            attributes[name] or [1] * len(kernel) for name in ("strides", "dilations")
        )
        extra = [d.randrange(stride) for stride in strides] if d.chance() else None
        attributes["output_padding"] = extra
        if not attributes["pads"] and attributes["auto_pad"] != "VALID" and d.chance():
            full = (np.array(image) - 1) * strides + (np.array(kernel) - 1) * dilations + 1
            attributes["output_shape"] = [max(int(size) - d.randint(0, 3), 1) for size in full]
    attributes["kernel_shape"] = d.maybe("kernel_shape", kernel)
    x = d.tensor([d.size(), group * channels, *image], dtype)
    weights = (d.tensor(shape, dtype) / 4).astype(dtype)
    bias = d.parameter(d.tensor([group * filters], dtype), dtype=dtype) if d.chance() else None
    operands = d.operand(x), d.parameter(weights, dtype=dtype), bias
    return d.case(*operands, group=group if group > 1 else None, **attributes)


@generates("MaxPool", "AveragePool")
def pool(d):
    attributes, image = window(d)
    # ONNX Runtime lets `ceil_mode` act on VALID, for which the specification gives it no effect.
    ceil = None if attributes["auto_pad"] == "VALID" else d.maybe("ceil_mode", 0, 1, 1)
    outputs = d.randint(1, 2) if d.has("storage_order") else 1
    d.needs(8, outputs == 2)
    d.needs(10 if d.op_type == "MaxPool" else 19, max(attributes["dilations"] or [1]) > 1)
    return d.case(
        d.operand(d.tensor([d.size(), d.size(empty=False), *image], d.dtype())),
        outputs=outputs,
        ceil_mode=ceil,
        storage_order=d.maybe("storage_order", 0, 1),
        count_include_pad=d.maybe("count_include_pad", 0, 1, 1),
        **attributes,
    )


@generates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(d):
    return d.case(d.data(3, 5, empty=False))


@generates("Softmax")
def softmax(d):
    x = d.data(2)
    return d.case(x, axis=d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim)))


@generates("BatchNormalization")
def batch_normalization(d):
    x, epsilon = d.data(2, 5, empty=False), d.maybe("epsilon", 0.25)
    spatial = d.maybe("spatial", 1, *[0] * (d.opset >= 7))
    shape = x.shape[1:] if spatial == 0 else x.shape[1:2]
    types = [d.dtype(1) if d.opset >= 15 else x.dtype, d.dtype(3) if d.opset >= 14 else x.dtype]
    scale, bias, mean, variance = (d.tensor(shape, types[i // 2]) for i in range(4))
    variance = (np.abs(variance) + 0.5).astype(variance.dtype)
    if types[1] != np.float16 and d.chance(0.3):
        # More than half precision holds.
        variance, scale = (variance * 1e6).astype(types[1]), (scale * 1e3).astype(types[0])
    parameters = [scale, bias, mean, variance]
    s, b, m, v = (
        p.astype(np.float64).reshape(shape + (1,) * (x.ndim - 1 - len(shape))) for p in parameters
    )
    expected = (x.astype(np.float64) - m) / np.sqrt(v + np.float32(epsilon or 1e-5)) * s + b
    return d.case(
        x,
        *(d.parameter(p, dtype=p.dtype) for p in parameters),
        epsilon=epsilon,
        spatial=spatial,
        momentum=d.maybe("momentum", 0.5),
        is_test=1 if d.opset < 7 else None,
        consumed_inputs=[0, 0, 0, 1, 1] if d.opset == 1 else None,
        expected=expected.astype(x.dtype),
    )


@generates("LayerNormalization")
def layer_normalization(d):
    x = d.data(1, empty=False)
    axis = d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim))
    row = list(x.shape[-1 if axis is None else axis :])
    scale, bias = (
        d.operand(d.tensor(d.choice([row, d.stretchable(row)]), x.dtype)) for _ in range(2)
    )
    attributes = {
        "axis": axis,
        "epsilon": d.maybe("epsilon", 0.25),
        "stash_type": d.maybe("stash_type", 1),
    }
    return d.case(x, scale, d.choice([bias, None]), outputs=d.randint(1, 3), **attributes)
