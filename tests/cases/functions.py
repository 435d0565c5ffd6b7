"""Cases of the less common element-wise operators."""

import math

import numpy as np

from cases.draw import generates, is_float

BY_NUMPY = {"Expm1": np.expm1, "Log1p": np.log1p, "Sign": np.sign, "BitwiseNot": np.invert}


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def in_double(function, *operands):
    with np.errstate(all="ignore"):
        return function(*(x.astype(np.float64) for x in operands)).astype(operands[0].dtype)


@generates("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh")
@generates("Softsign", "Mish", *BY_NUMPY)
def plain(d):
    x = d.tensor(d.shape(), d.dtype(), extreme=d.chance())
    with np.errstate(all="ignore"):
        expected = BY_NUMPY[d.op_type](x) if d.op_type in BY_NUMPY else None
    return d.case(d.operand(x), expected=expected)


@generates("IsInf")
def is_inf(d):
    x = d.tensor(d.shape(), d.dtype(), extreme=True)
    signs = {name: d.maybe(name, 0, 1) for name in ("detect_negative", "detect_positive")}
    return d.case(d.operand(x), **signs)


@generates("Elu", "Selu", "Celu", "Swish", "ThresholdedRelu")
def activation(d):
    x = d.tensor(d.shape(), d.dtype(), extreme=d.chance())
    alpha, gamma = d.maybe("alpha", 0.5, 2.0, -1.5), d.maybe("gamma", 3.0, -0.5)
    selu = (1.6732, 1.0507) if d.opset < 6 else (1.67326319, 1.05070102)
    a, g = alpha or (selu[0] if d.op_type == "Selu" else 1), gamma or selu[1]
    formula = {
        "Elu": lambda x: np.where(x < 0, a * np.expm1(x), x),
        "Selu": lambda x: g * np.where(x > 0, x, a * np.expm1(x)),
        "Celu": lambda x: np.maximum(0, x) + np.minimum(0, a * np.expm1(x / a)),
        "Swish": lambda x: x * sigmoid(a * x),
        "ThresholdedRelu": lambda x: np.where(x > a, x, 0),
    }[d.op_type]
    return d.case(d.operand(x), alpha=alpha, gamma=gamma, expected=in_double(formula, x))


@generates("Shrink")
def shrink(d):
    x = d.tensor(d.shape(), d.dtype())
    return d.case(d.operand(x), bias=d.maybe("bias", 0.5, -1.0), lambd=d.maybe("lambd", 1.5, 2.0))


@generates("PRelu")
def prelu(d):
    dtype = d.dtype()
    x = d.tensor(d.shape(2), dtype, extreme=is_float(dtype) and d.chance())
    if d.opset >= 7:
        slopes = aligned = d.tensor(d.stretchable(list(x.shape)), dtype)
    else:
        slopes = d.tensor([d.choice([1, x.shape[1], x.shape[1]])], dtype)
        aligned = slopes.reshape([len(slopes)] + [1] * (x.ndim - 2))
    with np.errstate(all="ignore"):
        expected = np.where(x < 0, x * aligned, x)
    return d.case(d.operand(x), d.operand(slopes), expected=expected)


@generates("GeGLU", "SwiGLU")
def gated(d):
    dtype, shape = d.dtype(), d.shape()
    alpha, approximate = d.maybe("alpha", 0.5, 2.0), d.maybe("approximate", "none", "tanh")

    def formula(x, value):
        if d.op_type == "SwiGLU":
            return x * sigmoid((alpha or 1) * x) * value
        if approximate == "tanh":
            curve = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
        else:
            curve = np.vectorize(math.erf, [float])(x / math.sqrt(2))
        return 0.5 * x * (1 + curve) * value

    operands = [d.tensor(shape, dtype) for _ in range(2)]
    expected = in_double(formula, *operands)
    return d.case(
        *map(d.operand, operands), alpha=alpha, approximate=approximate, expected=expected
    )


@generates("Mean")
def mean(d):
    dtype, shape, extreme = d.dtype(), d.shape(), d.chance()
    shapes = [d.stretchable(shape) if d.opset >= 8 else shape for _ in range(d.randint(1, 3))]
    return d.case(*(d.operand(d.tensor(shape, dtype, extreme)) for shape in shapes))


def pair(d):
    dtype, shape = d.dtype(), d.shape()
    return [d.tensor(d.stretchable(shape), dtype, extreme=d.chance()) for _ in range(2)]


@generates("Mod")
def mod(d):
    a, b = pair(d)
    fmod = 1 if is_float(a.dtype) and d.opset < 28 else d.maybe("fmod", 0, 1)
    d.needs(10, is_float(a.dtype))
    d.needs(9, not fmod)
    if not is_float(a.dtype):
        # The lowest integer divided by -1 kills ONNX Runtime.
        b = np.where((b == 0) | (b == -1), 3, b).astype(a.dtype)
    with np.errstate(all="ignore"):
        expected = (np.fmod if fmod else np.mod)(a, b)
    return d.case(d.operand(a), d.operand(b), fmod=fmod, expected=expected)


BITWISE = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}


@generates(*BITWISE)
def bitwise(d):
    a, b = pair(d)
    b = d.parameter(d.choice([0, 1, 6, 15]), dtype=a.dtype) if d.chance(0.3) else d.operand(b)
    return d.case(d.operand(a), b, expected=BITWISE[d.op_type](a, b))


@generates("BitShift")
def bit_shift(d):
    x, amounts = pair(d)
    if d.opset < 28 or d.chance():
        amounts = np.asarray(d.numpy.integers(0, x.itemsize * 8, amounts.shape, x.dtype))
    direction = d.choice(["LEFT", "RIGHT"])
    expected = (np.left_shift if direction == "LEFT" else np.right_shift)(x, amounts)
    return d.case(d.operand(x), d.operand(amounts), direction=direction, expected=expected)
