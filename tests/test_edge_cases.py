"""Corners that the random cases leave out. The expected values follow from the specification."""

import numpy as np
import onnx
import pytest
from cases import Case, weight
from compare import difference
from models import batch
from onnx import numpy_helper
from oracle import run_in_onnxruntime

MAX, MIN = 2**63 - 1, -(2**63)


def floats(values):
    return np.array(values, np.float32)


def ints(values):
    return weight(values, np.int64)


def row(length):
    """An image of one channel and one axis, whose pixels count from 1."""
    return np.arange(1, length + 1, dtype=np.float32).reshape(1, 1, length)


def case(expected, op_type, opset, *operands, **attributes):
    return Case(op_type, op_type, opset, list(operands), attributes, expected=[expected])


def model_of(case):
    return batch([case], [case.expected])


ONNXRUNTIME_DIFFERS = [
    # It reverses the axis.
    case(floats([]), "Slice", 13, floats([1, 2]), ints([-1]), ints([MAX]), ints([0]), ints([-1])),
    # It lets `ceil_mode` add a window.
    case(
        floats([[[2, 4]]]),
        "MaxPool",
        22,
        row(5),
        kernel_shape=[2],
        strides=[2],
        ceil_mode=1,
        auto_pad="VALID",
    ),
    # It pads as if there were no dilation.
    case(
        floats([[[3, 4, 5, 4, 5]]]),
        "MaxPool",
        22,
        row(5),
        kernel_shape=[3],
        dilations=[2],
        auto_pad="SAME_UPPER",
    ),
    # It gives fewer than size times stride.
    case(
        floats([[[1, 0, 2, 0]]]),
        "ConvTranspose",
        22,
        row(2),
        row(1),
        strides=[2],
        auto_pad="SAME_UPPER",
    ),
    # It leaves the output uninitialised.
    case(np.int32([[0]]), "MatMulInteger", 10, np.zeros([1, 0], "u1"), np.zeros([0, 1], "u1")),
    # It computes the power in double precision.
    case(
        np.array(pow(3, 2**40 + 2, 2**64), np.uint64).astype(np.int64),
        "Pow",
        15,
        ints(3),
        ints(2**40 + 2),
    ),
]

ONNXRUNTIME_AGREES = [
    case(floats([1]), "Slice", 13, floats([1, 2]), ints([-9]), ints([-9]), ints([0]), ints([-1])),
    case(np.array([MIN, -(2**62), 0, 2**62]), "Range", 11, ints(MIN), ints(MAX), ints(2**62)),
    case(
        floats([[[1, 2, 2, 4, 0]]]),
        "ConvTranspose",
        22,
        row(2),
        row(2),
        strides=[2],
        output_shape=[5],
    ),
    case(floats([[0, 0]]), "Gemm", 13, floats([[0]]), floats([[0, 0]]), floats([np.nan]), beta=0.0),
    # PyTorch wrote such constants, though the standard has only floats before opset 9.
    case(np.array([5]), "Constant", 7, value=numpy_helper.from_array(np.array([5]))),
]


@pytest.mark.parametrize("case", ONNXRUNTIME_DIFFERS + ONNXRUNTIME_AGREES, ids=lambda x: x.name)
def test_result(onnxsmith, case):
    assert difference(onnxsmith.run(*model_of(case))[0], case.expected[0]) is None


@pytest.mark.parametrize("case", ONNXRUNTIME_AGREES, ids=lambda x: x.name)
def test_onnxruntime_agrees(case):
    assert difference(run_in_onnxruntime(*model_of(case))[0], case.expected[0]) is None


HALF, NOTHING = np.float16, np.zeros([2, 3, 0], np.float32)
STATISTICS = [weight([1000], HALF), weight([0], HALF), weight([0], "f4"), weight([1e6], "f4")]
CONVERSIONS = [
    (7, case(floats([1, 1]), "Clip", 13, floats([0, 5]), weight(3, "f4"), weight(1, "f4"))),
    (7, case(floats([1, 2]), "Squeeze", 13, row(2), ints([1, 0]))),
    (13, case(NOTHING, "Softmax", 11, NOTHING)),
    (13, case(HALF([[2]]), "BatchNormalization", 15, HALF([[2]]), *STATISTICS)),
    (
        7,
        case(floats([[[2, 3]]]), "MaxPool", 22, row(3), kernel_shape=[2], strides=[2], ceil_mode=1),
    ),
    (
        13,
        case(floats([[[1, 3]]]), "MaxPool", 22, row(4), kernel_shape=[1], strides=[2], ceil_mode=1),
    ),
]


@pytest.mark.parametrize(("target", "case"), CONVERSIONS, ids=lambda x: getattr(x, "name", x))
def test_conversion(onnxsmith, target, case):
    model, inputs = model_of(case)
    result = onnxsmith.fix(model, "--opset", target)
    onnx.checker.check_model(result, full_check=True)
    assert difference(run_in_onnxruntime(result, inputs)[0], case.expected[0]) is None


def test_an_empty_list_of_axes_still_squeezes_after_a_conversion(onnxsmith):
    model, inputs = model_of(case(floats([1, 2]), "Squeeze", 11, row(2)))
    empty = onnx.helper.make_attribute("axes", [], attr_type=onnx.AttributeProto.INTS)
    model.graph.node[0].attribute.append(empty)
    onnx.checker.check_model(onnxsmith.fix(model, "--opset", 13, inputs=inputs), full_check=True)
