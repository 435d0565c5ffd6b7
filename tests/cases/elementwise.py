"""Cases of the element-wise operators and the reductions."""

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from cases.draw import generates, is_float


@generates("Abs", "Neg", "Ceil", "Floor", "Round", "Sqrt", "Reciprocal", "Exp", "Log", "Erf")
@generates("Tanh", "Sigmoid", "Softplus", "Relu", "LeakyRelu", "HardSigmoid", "HardSwish", "Gelu")
@generates("IsNaN", "Not")
def unary(d):
    # How Erf rounds integers is not said, and ONNX Runtime's Relu loses the high half of an int64.
    dtype = np.float32 if d.op_type == "Erf" and d.opset < 13 else d.dtype()
    x = d.tensor(d.shape(), dtype, extreme=d.chance())
    return d.case(
        d.operand(x),
        expected=np.maximum(x, 0) if d.op_type == "Relu" and not is_float(dtype) else None,
        alpha=d.maybe("alpha", 0.3, -1.5),
        beta=d.maybe("beta", 0.1),
        approximate=d.maybe("approximate", "none", "tanh"),
    )


def truncated_quotient(a, b):
    return a / b if is_float(a.dtype) else np.trunc(a / b).astype(a.dtype)


LEGACY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": truncated_quotient,
    "Pow": np.power,
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
}


@generates(*LEGACY, "LessOrEqual", "GreaterOrEqual")
def binary(d):
    dtype, shape = d.dtype(), d.shape()
    extreme = d.chance() and (is_float(dtype) or d.op_type not in ("Div", "Pow"))

    def second(shape):
        b = d.tensor(
            shape,
            d.dtype(1) if d.op_type == "Pow" and d.opset >= 12 else dtype,
            extreme and d.op_type != "Pow",
        )
        if d.op_type == "Pow" and not is_float(dtype):
            return np.asarray(np.abs(b.astype(np.float64)).round()).astype(b.dtype)
        return np.where(b == 0, b + 1, b) if d.op_type == "Div" and not is_float(dtype) else b

    if d.opset >= 7:
        a, b = d.tensor(d.stretchable(shape), dtype, extreme), second(d.stretchable(shape))

        return d.case(d.operand(a), d.operand(b))

    # The second operand is a run of the first one's axes, which by default ends with the last.
    broadcast, axis, start, end = d.maybe("broadcast", 0, 1, 1, 1), None, 0, len(shape)
    if broadcast and shape:
        start = d.randrange(len(shape))
        axis = d.choice([None, start, start])
        end = d.randint(start, end) if axis is not None else end
    a, b = d.tensor(shape, dtype, extreme), second(shape[start:end])
    with np.errstate(all="ignore"):
        expected = LEGACY[d.op_type](a, b.reshape(b.shape + (1,) * (len(shape) - end)))
    return d.case(d.operand(a), d.operand(b), broadcast=broadcast, axis=axis, expected=expected)


@generates("Max", "Min", "Sum")
def variadic(d):
    dtype, shape, extreme = d.dtype(), d.shape(), d.chance()
    shapes = [d.stretchable(shape) if d.opset >= 8 else shape for _ in range(d.randint(1, 3))]
    d.needs(8, any(other != shapes[0] for other in shapes))
    return d.case(*(d.operand(d.tensor(shape, dtype, extreme)) for shape in shapes))


@generates("Where")
def where(d):
    dtype, shape = d.dtype(1), d.shape()
    operands = [d.tensor(d.stretchable(shape), each) for each in (bool, dtype, dtype)]
    return d.case(*map(d.operand, operands), expected=np.where(*operands))


@generates("Clip")
def clip(d):
    dtype = d.dtype()
    x = d.operand(d.tensor(d.shape(), dtype, extreme=d.chance()))
    low, high = (d.choice([None, 0, 1, 3]) for _ in range(2))
    limits = ml_dtypes.finfo(dtype) if is_float(dtype) else np.iinfo(dtype)
    if d.opset >= 11:
        bounds = (None if b is None else d.parameter(b, 11, dtype) for b in (low, high))
        with np.errstate(invalid="ignore"):
            raised = np.maximum(x, dtype.type(limits.min if low is None else low))
            expected = np.minimum(raised, dtype.type(limits.max if high is None else high))
        return d.case(x, *bounds, expected=expected)
    low, high = d.choice([None, -1.0, 0.5]), d.choice([None, 0.75, 2.0])
    # At opset 1 the bounds have no defaults.
    x = np.nan_to_num(x, posinf=9, neginf=-9) if d.opset == 1 or dtype != np.float32 else x
    expected = np.clip(x, low or limits.min, high or limits.max)
    return d.case(np.asarray(x), min=low, max=high, expected=expected)


@generates("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
def reduce(d):
    # The mean of nothing is undefined, and the extremes of nothing were until opset 20.
    x = d.data(empty=d.op_type in ("ReduceSum", "ReduceProd") or d.opset >= 20)
    axes, keepdims = d.axes(x.ndim, 0) if d.chance(0.8) else None, d.maybe("keepdims", 0, 1)
    if d.has("axes"):
        return d.case(x, axes=axes or None, keepdims=keepdims)
    axes = None if axes is None else d.parameter(axes, 11)
    noop = d.maybe("noop_with_empty_axes", 0, 1)
    return d.case(x, axes, keepdims=keepdims, noop_with_empty_axes=noop)


@generates("CumSum")
def cum_sum(d):
    x = d.data(1)
    axis = d.parameter(d.axis(x.ndim), dtype=d.dtype(1))
    return d.case(x, axis, exclusive=d.maybe("exclusive", 0, 1), reverse=d.maybe("reverse", 0, 1))


@generates("Range")
def range_(d):
    dtype = d.dtype()
    unit = d.choice([0.25, 0.1, 0.3]) if dtype.name in ("float32", "float64") else 1
    numbers = [d.randint(-9, 9), d.randint(-9, 9), d.choice([-3, -2, -1, 1, 1, 2, 5])]
    operands = [d.parameter(number * unit, dtype=dtype) for number in numbers]
    return d.case(*operands, stash_type=d.maybe("stash_type", TensorProto.FLOAT))


@generates("Constant")
def constant(d):
    forms = [("value_float", 1.5), ("value_int", 7), ("value_string", "a")]
    forms += [(name + "s", [value, value]) for name, value in forms]
    name, value = d.choice(forms)
    if d.has(name) and d.chance():
        return d.case(**{name: value})
    return d.case(value=numpy_helper.from_array(d.tensor(d.shape(), d.dtype(0, "outputs"))))


@generates("ConstantOfShape")
def constant_of_shape(d):
    value = numpy_helper.from_array(d.tensor([1], d.dtype(0, "outputs")))
    return d.case(d.parameter(d.shape()), value=d.maybe("value", value, value))


@generates("RandomNormalLike")
def random_normal_like(d):
    """With next to no spread, so that the stream does not matter."""
    x, mean = d.tensor(d.shape(), np.float32), d.maybe("mean", 2.0)
    code = d.maybe("dtype", TensorProto.DOUBLE, TensorProto.FLOAT)
    expected = np.full(x.shape, mean or 0, helper.tensor_dtype_to_np_dtype(code or 1))
    return d.case(
        x, mean=mean, scale=1e-9, dtype=code, seed=d.maybe("seed", 1.0), expected=expected
    )
