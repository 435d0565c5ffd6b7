"""Operators that are deprecated or that ONNX removed: they run, and give way to standard ones."""

import numpy as np
import onnx
import pytest
from cases import Case, weight
from cases.draw import GENERATORS, Draw
from command import Refused
from compare import assert_none, difference
from models import batch
from oracle import run_in_onnxruntime
from shapes import name_axes

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def node(op_type, opset, *operands, outputs=1, expected=None, **attributes):
    """Without an expectation, ONNX Runtime judges it."""
    expected = None if expected is None else [np.asarray(expected)]
    return Case(op_type, op_type, opset, list(operands), attributes, outputs, expected)


def gru_unit(drop_states):
    state, gates, lengths = floats(1, 3, 2), floats(1, 3, 6), np.float32([1, 2, 3])
    update = 1 / (1 + np.exp(-gates[..., 2:4]))
    following = state * update + np.tanh(gates[..., 4:]) * (1 - update)
    expected = np.where(lengths[:, None] > 1, following, state * (not drop_states))
    operands = state, gates, lengths, np.float32([1])
    return node("GRUUnit", 7, *operands, drop_states=drop_states, expected=expected)


def drawn(op_type, opset):
    cases = (GENERATORS[op_type](Draw(op_type, opset, number)) for number in range(12))
    return [case for case in cases if case.operands[0].dtype == np.float32]


IMAGE, SIX = floats(2, 3, 5, 4), np.arange(6, dtype=np.float32)
STATISTICS = [np.abs(floats(3)) for _ in range(4)]

CASES = [
    node("Affine", 7, IMAGE),
    node("Affine", 7, IMAGE, alpha=2.0, beta=-1.0),
    node("Scale", 7, IMAGE, scale=0.5),
    node("ScaledTanh", 7, IMAGE, alpha=2.0, beta=0.5),
    node("ParametricSoftplus", 7, IMAGE * 50, alpha=2.0, beta=3.0),
    node("ImageScaler", 7, IMAGE, scale=2.0, bias=[1.0, 2.0, 3.0]),
    node("Crop", 7, IMAGE, border=[1, 2, 0, 1]),
    node("Crop", 7, IMAGE, border=[1, 2, 0, 1], scale=[2, 3]),
    node("DynamicSlice", 9, IMAGE, weight([1, -3]), weight([9, -1]), weight([1, 2])),
    node("MeanVarianceNormalization", 7, IMAGE),
    node("MeanVarianceNormalization", 7, IMAGE, across_channels=1),
    node("MeanVarianceNormalization", 7, IMAGE, normalize_variance=0),
    node("SimplifiedLayerNormalization", 13, IMAGE, floats(4)),
    node("SimplifiedLayerNormalization", 13, IMAGE, floats(5, 4), axis=2, outputs=2),
    node("LayerNormalization", 13, IMAGE, floats(4), floats(4), outputs=3),
    node("BatchNormalization", 9, IMAGE, *STATISTICS, outputs=5, momentum=0.75),
    node("GivenTensorFill", 7, shape=[2, 3], values=SIX.tolist(), expected=SIX.reshape(2, 3)),
    node(
        "GivenTensorFill",
        7,
        floats(3),
        extra_shape=[2],
        values=SIX.tolist(),
        expected=SIX.reshape(3, 2),
    ),
    node("ConstantFill", 7, shape=[2], value=3.0, dtype=7, expected=np.int64([3, 3])),
    node("ConstantFill", 7, floats(2), extra_shape=[3], expected=np.zeros((2, 3), np.float32)),
    node(
        "ConstantFill",
        7,
        np.int64([2, 1]),
        input_as_shape=1,
        value=1.0,
        expected=np.ones((2, 1), np.float32),
    ),
    gru_unit(drop_states=0),
    gru_unit(drop_states=1),
    *drawn("Upsample", 10),
    *drawn("GroupNormalization", 18),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_it_runs_and_is_replaced(onnxsmith, case):
    expected = case.expected or run_in_onnxruntime(*batch([case]))
    model, inputs = batch([case], [expected])
    assert_none([difference(onnxsmith.run(model, inputs), expected)])
    for opset in (9, 23):
        result = onnxsmith.fix(model, "--opset", opset)
        onnx.checker.check_model(result, full_check=True)
        assert_none([difference(run_in_onnxruntime(result, inputs), expected)])
        if case.op_type != "ConstantFill":
            name_axes(model, seed=opset)


@pytest.mark.parametrize("opset", [11, 15])
def test_training_statistics(onnxsmith, opset):
    case = node("BatchNormalization", 14, IMAGE, *STATISTICS, outputs=3, training_mode=1)
    expected = run_in_onnxruntime(*batch([case]))
    model, inputs = batch([case], [expected])
    assert_none([difference(onnxsmith.run(model, inputs), expected)])
    result = onnxsmith.fix(model, "--opset", opset)
    assert_none([difference(run_in_onnxruntime(result, inputs), expected)])


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (node("Crop", 7, IMAGE, border=[0, 4, 0, 2]), "beyond the image"),
        (node("ImageScaler", 7, IMAGE, bias=[1.0, 2.0]), "must have size 2"),
        (node("ScaledTanh", 7, IMAGE), "no default"),
        (node("GivenTensorFill", 7, shape=[2], values=[1.0]), "cannot be reshaped"),
        (node("Upsample", 10, IMAGE, np.float32([1, 1, 0.5, 1])), "below 1"),
        (node("BatchNormalization", 6, IMAGE, *STATISTICS), "training mode"),
    ],
)
def test_a_bad_node_is_refused(onnxsmith, case, cause):
    with pytest.raises(Refused, match=cause):
        onnxsmith.run(*batch([case]))
