"""The quantised operators of com.microsoft: run, inferred and converted, against ONNX Runtime."""

import functools

import numpy as np
import onnx
import pytest
from cases import COUNT, Case
from cases.draw import Draw
from command import Refused
from compare import assert_none, difference
from microsoft_quantized_cases import GENERATORS, model_of
from models import output_names
from oracle import run_in_onnxruntime
from shapes import inferred_shapes, name_axes, shape_mismatch


@functools.cache
def cases_of(op_type):
    cases = [GENERATORS[op_type](Draw(op_type, 21, number)) for number in range(COUNT)]
    for case in cases:
        case.expected = case.expected or run_in_onnxruntime(*model_of([case]))
    return cases


def near_miss(actual, expected):
    """Like `difference`, but a few bytes may be a step apart: near a tie, rounding decides."""
    if actual.itemsize == 1 and (actual.dtype, actual.shape) == (expected.dtype, expected.shape):
        steps = np.abs(actual.astype(int) - expected)
        if steps.max(initial=0) <= 1 and steps.sum() <= 1 + steps.size // 100:
            return None
    return difference(actual, expected)


def assert_agrees(cases, outputs):
    expected = [(case, y) for case in cases for y in case.expected]
    found = [
        (case, near_miss(y, wanted)) for (case, wanted), y in zip(expected, outputs, strict=True)
    ]
    assert_none(miss and f"{case}: {miss}" for case, miss in found)


def converted(onnxsmith, model, opset):
    result = onnxsmith.fix(model, "--opset", opset)
    assert {node.domain for node in result.graph.node} <= {""}
    onnx.checker.check_model(result, full_check=True)
    return result


@pytest.mark.parametrize("op_type", GENERATORS)
def test_results_and_shapes(onnxsmith, op_type):
    cases = cases_of(op_type)
    model, inputs = model_of(cases, [case.expected for case in cases])
    assert_agrees(cases, onnxsmith.run(model, inputs))
    inferred = inferred_shapes(onnxsmith, model)
    for case in cases:
        for name, y in zip(output_names(case), case.expected, strict=True):
            assert not shape_mismatch(inferred[name], y, {}, may_be_open=False), str(case)


@pytest.mark.parametrize("opset", [11, 13, 21])
@pytest.mark.parametrize("op_type", GENERATORS)
def test_conversion_to_standard_operators(onnxsmith, op_type, opset):
    cases = cases_of(op_type)
    model, inputs = model_of(cases, [case.expected for case in cases])
    # The steps of a quantised LSTM are written out, so their number must be fixed.
    if opset == 13 and op_type != "DynamicQuantizeLSTM":
        name_axes(model, seed=0)
    assert_agrees(cases, run_in_onnxruntime(converted(onnxsmith, model, opset), inputs))


BYTES, ONE = np.zeros((2, 16), np.uint8), np.float32(1).reshape([])
BITS = {"K": 16, "N": 2, "bits": 8, "block_size": 16}
FACTORS = [BYTES.astype(np.float32), BYTES, np.ones(2, np.float32)]
BAD_NODES = [
    ("QLinearSigmoid", [BYTES, FACTORS[2], None, ONE], {}, "single number"),
    ("QLinearConcat", [ONE, BYTES[0, :1], BYTES], {"axis": 0}, "needs a scale"),
    ("NhwcMaxPool", [BYTES], {"kernel_shape": [1]}, "3 axes"),
    ("QGemm", [BYTES, ONE, BYTES[0, :1]] * 2, {}, "16 columns"),
    ("MatMulNBits", FACTORS, BITS | {"N": 2**29}, "must have"),
    ("MatMulNBits", FACTORS, BITS | {"K": 2**62}, "below"),
    ("MatMulNBits", [*FACTORS, None, np.ones(16, np.int32)], BITS, "no block 1"),
    ("GatherBlockQuantized", [BYTES, np.array([0]), FACTORS[0]], {}, "the shape"),
]


@pytest.mark.parametrize(("op_type", "operands", "attributes", "message"), BAD_NODES)
def test_bad_nodes_are_refused(onnxsmith, op_type, operands, attributes, message):
    with pytest.raises(Refused, match=message):
        onnxsmith.run(*model_of([Case("bad", op_type, 21, operands, attributes)]))
