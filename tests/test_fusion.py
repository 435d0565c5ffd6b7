"""The simplifications that merge computation, judged by ONNX Runtime on the original."""

import random
from collections import Counter

import numpy as np
import onnx
import pytest
from oracle import assert_equivalent
from sketch import Sketch, random_inputs


def left_of(onnxsmith, model):
    """The operators of the simplified model, which must compute the same at two sizes."""
    result = onnxsmith.simplify(model, "--strict")
    input_sets = [random_inputs(model, n=size, t=size + 1) for size in (1, 3)]
    assert_equivalent(result, model, input_sets, rtol=1e-4)
    return Counter(node.op_type for node in result.graph.node)


def batch_norm(s, x, channels=4):
    lists = [s.weight(channels, seed=seed) for seed in "gbm"]
    return s.BatchNormalization(x, *lists, np.linspace(0.5, 2, channels), epsilon=0.01)


# Each has four channels. The number counts the axes after them.
LAYERS = {
    "Conv": (2, lambda s: s.Conv(s.input("x", ["n", 4, 4, 4]), s.weight(4, 2, 1, 1), group=2)),
    "ConvTranspose": (
        1,
        lambda s: s.ConvTranspose(
            s.input("x", ["n", 6, 3]), s.weight(6, 2, 2), s.weight(4), group=2
        ),
    ),
    "Gemm": (0, lambda s: s.Gemm(s.input("x", ["n", 4]), s.weight(4, 4), transB=1, alpha=0.5)),
    "MatMul": (0, lambda s: s.Add(s.weight(4), s.MatMul(s.input("x", [2, 4, 4]), s.weight(4, 4)))),
    "BatchNormalization": (1, lambda s: batch_norm(s, s.input("x", ["n", 4, 4]))),
    "LayerNormalization": (0, lambda s: s.LayerNormalization(s.input("x", [4, 4]), s.weight(4))),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("seed", range(4))
def test_what_scales_and_shifts_channels_goes_into_the_layer(onnxsmith, name, seed):
    s, choose = Sketch(), random.Random(seed)
    later_axes, layer = LAYERS[name]
    y = layer(s)
    alone = Counter(node.op_type for node in s.nodes)
    for step in range(4):
        constant = choose.choice([s.weight(4, *[1] * later_axes, seed=step), 1.5])
        forms = [(s.Add, constant, y), (s.Mul, y, constant), (s.Div, y, constant)]
        operator, *operands = choose.choice([*forms, (s.Sub, y, constant), (s.Sub, constant, y)])
        y = operator(*operands)
    y = y if name == "MatMul" else batch_norm(s, y)
    assert left_of(onnxsmith, s.model(y)) == alone


def conv(s, **attributes):
    return s.Conv(s.input("x", [1, 4, 6, 6]), s.weight(4, 4, 3, 3), **attributes)


def padded(s, amounts=(0, 0, 1, 0, 0, 0, 2, 1), *filler, **attributes):
    return s.Pad(s.input("x", ["n", 4, 5, 5]), amounts, *filler, **attributes)


def of_shared_weights(s):
    x, weights = s.input("x", [1, 3, 128]), s.weight(128, 128)
    return s.MatMul(s.Mul(s.MatMul(x, weights), 2.0), weights)


def parts(s, *bounds):
    x = s.input("x", ["n", 6])
    return [s.Tanh(s.Slice(x, [start], [end], [-1])) for start, end in bounds]


STAYS = {
    "factor along another axis": lambda s: s.Mul(conv(s), s.weight(4)),
    "factor that adds an axis": lambda s: s.Mul(conv(s), s.weight(1, 1, 4, 1, 1)),
    "constant over a layer": lambda s: s.Div(2.0, conv(s)),
    "layer with two readers": lambda s: [y := conv(s), batch_norm(s, y)],
    "shared weights": of_shared_weights,
    "normalisation of rows": lambda s: batch_norm(
        s, s.MatMul(s.input("x", [2, 4, 4]), s.weight(4, 4))
    ),
    "pad before MaxPool": lambda s: s.MaxPool(padded(s), kernel_shape=[3, 3]),
    "pad with ones": lambda s: s.Conv(padded(s, [0, 0, 1, 1] * 2, 1.0), s.weight(2, 4, 3, 3)),
    "pad by reflection": lambda s: s.Conv(padded(s, mode="reflect"), s.weight(2, 4, 3, 3)),
    "pad that cuts": lambda s: s.Conv(padded(s, [0, 0, -1, 1] * 2), s.weight(2, 4, 3, 3)),
    "pad of channels": lambda s: s.Conv(padded(s, [0, 1, 1, 1] * 2), s.weight(2, 6, 3, 3)),
    "pad that does not count": lambda s: s.AveragePool(
        padded(s), kernel_shape=[4, 4], pads=[1] * 4
    ),
    "addend that stretches": lambda s: s.Add(
        s.MatMul(s.input("x", [1, 4]), s.weight(4, 2)), s.weight(3, 2)
    ),
    "slices with a gap": lambda s: parts(s, (0, 2), (3, 6)),
    "slices that overlap": lambda s: parts(s, (0, 4), (3, 6)),
}


def model_of(build, opset=17):
    s = Sketch(opset)
    outputs = build(s)
    return s.model(*[outputs] if isinstance(outputs, str) else outputs)


@pytest.mark.parametrize("name", STAYS)
def test_what_cannot_be_merged_stays(onnxsmith, name):
    model = model_of(STAYS[name])
    assert left_of(onnxsmith, model) == Counter(node.op_type for node in model.graph.node)


def projections(s, shape):
    x = s.input("x", shape)
    biased = [s.Add(s.MatMul(x, s.weight(4, width)), s.weight(width)) for width in (2, 3)]
    return [s.Tanh(biased[0]), s.MatMul(x, s.weight(4, 5)), biased[1]]


def over_root(s, x):
    mean_square = s.ReduceMean(s.Pow(x, 2.0), [-1])
    return s.Mul(x, s.Div(1.0, s.Sqrt(s.Add(mean_square, 1e-3))))


def layer_norm(s):
    x = s.input("x", ["n", "t", 4])
    y = over_root(s, s.Sub(x, s.ReduceMean(x, [2])))
    return s.Add(s.Mul(y, s.weight(4)), s.weight(4, seed="bias"))


def gelu(s):
    x = s.input("x", ["n", 4])
    return s.Mul(s.Mul(x, s.Add(s.Erf(s.Div(x, np.sqrt(2))), 1.0)), 0.5)


def hard_swish(s, order):
    x = s.Mul(s.input("x", ["n", 16]), 3.0)
    gate = s.Clip(s.Add(x, 3.0), 0.0, 6.0)
    return s.Div(s.Mul(x, gate), 6.0) if order else s.Mul(s.Mul(gate, 1 / 6), x)


def attention(s, masked, guarded):
    q, k, v = (s.input(name, ["n", 2, "t", 4]) for name in "qkv")
    scores = s.MatMul(s.Mul(q, 0.7), s.Mul(s.Transpose(k, perm=[0, 1, 3, 2]), 0.7))
    if masked:
        sees = s.input("sees", ["n", 1, "t", "t"], onnx.TensorProto.BOOL)
        scores = s.Add(scores, s.Where(sees, 0.0, masked))
    p = s.Softmax(scores, axis=-1)
    return s.MatMul(s.Where(s.IsNaN(p), 0.0, p) if guarded else p, v)


LOWEST = float(np.finfo(np.float32).min)
SPELLED_OUT = "Mul Mul Transpose MatMul Where Add Softmax MatMul"
MERGED = [
    (17, lambda s: s.Conv(padded(s), s.weight(2, 4, 3, 3), pads=[1, 0, 0, 1]), "Conv"),
    (17, lambda s: s.AveragePool(padded(s), kernel_shape=[3, 2]), "AveragePool"),
    (17, lambda s: s.Add(s.MatMul(s.Transpose(s.input("x", [4, "n"])), "x"), 2.0), "Gemm"),
    (17, lambda s: projections(s, ["n", "t", 4]), "MatMul Add Split Tanh"),
    (11, lambda s: projections(s, ["n", 4]), "Gemm Split Tanh"),
    (18, lambda s: parts(s, (2, -1), (5, 99), (0, 2)), "Split Tanh Tanh Tanh"),
    (18, layer_norm, "LayerNormalization"),
    (23, layer_norm, "LayerNormalization"),
    (23, lambda s: s.Mul(s.weight(4), over_root(s, s.input("x", ["n", 4]))), "RMSNormalization"),
    (20, gelu, "Gelu"),
    (19, gelu, "Div Erf Add Mul Mul"),
    (14, lambda s: hard_swish(s, 0), "Mul HardSwish"),
    (14, lambda s: hard_swish(s, 1), "Mul HardSwish"),
    (11, lambda s: hard_swish(s, 1), "Mul HardSigmoid Mul"),
    (23, lambda s: attention(s, None, False), "Attention"),
    (23, lambda s: attention(s, -np.inf, True), "Where Attention"),
    (24, lambda s: attention(s, -100.0, False), "Where Attention"),
    (24, lambda s: attention(s, LOWEST, True), SPELLED_OUT + " IsNaN Where"),
    (23, lambda s: attention(s, -np.inf, False), SPELLED_OUT),
]


@pytest.mark.parametrize(("opset", "build", "left"), MERGED, ids=[case[2] for case in MERGED])
def test_what_is_merged(onnxsmith, opset, build, left):
    assert left_of(onnxsmith, model_of(build, opset)) == Counter(left.split())
