"""Attention, recurrent layers and Einsum: bad input, and what the random cases cannot draw."""

import numpy as np
import onnx
import onnxruntime
import pytest
from cases.draw import Draw
from command import Refused
from compare import assert_none, difference
from models import batch
from oracle import run_in_onnxruntime

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def reseeded():
    """A test's numbers must not depend on which tests its process has run before."""
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def floats(*shape):
    return RANDOM.normal(0, 0.5, shape).astype(np.float32)


def single(op_type, opset, *operands, **attributes):
    model, inputs = batch([Draw(op_type, opset, 0).case(*operands, **attributes)])
    return onnx.shape_inference.infer_shapes(model), inputs


RNN = [floats(2, 1, 3), floats(1, 4, 3), floats(1, 4, 4)]
HEADS = [floats(1, 2, 3, 4)] * 3
TOKENS = [floats(1, 3, 4)] * 3
LINEAR = {"q_num_heads": 2, "kv_num_heads": 2, "outputs": 2}
BAD = [
    ("Einsum", [floats(2, 3)], {"equation": "ii"}, "one label"),
    ("Einsum", [floats(2, 3)] * 2, {"equation": "ij,jk"}, "one label"),
    ("Einsum", [floats(2, 3)], {"equation": "ijk"}, "does not fit"),
    ("Einsum", [floats(2, 3)], {"equation": "ij->k"}, "no operand has"),
    ("Einsum", [floats(2, 3)], {"equation": "ij->ii"}, "repeats"),
    ("Einsum", [floats(2, 3)], {"equation": "...i..."}, "no letter"),
    ("Einsum", [floats(2, 3)], {"equation": "i,j"}, "2 terms"),
    ("Det", [floats(2, 3)], {}, "square"),
    ("Det", [floats(2)], {}, "square"),
    ("GroupedMatMul", [floats(1, 2), floats(2, 2, 2), np.array([[-1]])], {}, "no group -1"),
    ("RNN", [*RNN, None, np.int32([3])], {}, "the length 3"),
    ("RNN", [*RNN, None, np.int32([-1])], {}, "the length -1"),
    ("RNN", RNN, {"hidden_size": 2**62}, "hidden_size"),
    ("RNN", RNN, {"direction": "bidirectional"}, "must have the shape"),
    ("RNN", RNN, {"activations": ["Mystery"]}, "activation"),
    ("RNN", RNN, {"clip": -1.0}, "negative"),
    ("LSTM", RNN, {}, "must have the shape"),
    ("Attention", TOKENS, {}, "number of heads"),
    ("Attention", TOKENS, {"q_num_heads": 3, "kv_num_heads": 3}, "does not split"),
    ("Attention", [floats(1, 3, 3, 4), *HEADS[1:]], {}, "do not fit"),
    ("Attention", [*HEADS, floats(3, 4)], {}, "does not stretch"),
    ("Attention", [*HEADS, None, HEADS[0]], {}, "go together"),
    ("Attention", HEADS, {"left_window_size": -2}, "cannot be -2"),
    ("RotaryEmbedding", [HEADS[0], floats(1, 3, 1), floats(1, 3, 1)], {}, "must have the shape"),
    ("RotaryEmbedding", [HEADS[0], *[floats(5, 2)] * 2, np.array([[0, 1, 5]])], {}, "range"),
    ("LinearAttention", TOKENS, LINEAR, "needs `decay`"),
    ("CausalConvWithState", [TOKENS[0], floats(3, 1, 0)], {"outputs": 2}, "empty"),
    (
        "CausalConvWithState",
        [TOKENS[0], floats(3, 1, 9)],
        {"outputs": 2, "dilation": 2**29},
        "large",
    ),
]


@pytest.mark.parametrize(("op_type", "operands", "attributes", "message"), BAD)
def test_bad_input_is_refused(onnxsmith, op_type, operands, attributes, message):
    model, inputs = batch([Draw(op_type, 29, 0).case(*operands, **attributes)])
    with pytest.raises(Refused, match=message):
        onnxsmith.run(model, inputs)


@pytest.mark.parametrize(("opset", "target", "seen"), [(23, 24, 3), (24, 23, 1)])
def test_a_mask_of_one_key_keeps_its_meaning(onnxsmith, opset, target, seen):
    """Opset 23 stretches it over all keys, and 24 hides all but the first."""
    query, key, value = (floats(1, 2, 3, 4) for _ in range(3))
    model, inputs = single("Attention", opset, query, key, value, np.ones([3, 1], bool))
    unmasked = single("Attention", 23, query, key[:, :, :seen].copy(), value[:, :, :seen].copy())
    [expected] = run_in_onnxruntime(*unmasked)
    converted = onnxsmith.fix(model, "--opset", target)
    results = onnxsmith.run(model, inputs) + run_in_onnxruntime(converted, inputs)
    assert_none(difference(y, expected) for y in results)


def test_attention_to_no_keys_is_zero(onnxsmith):
    model, inputs = single("Attention", 23, HEADS[0], floats(1, 2, 0, 4), floats(1, 2, 0, 5))
    assert not difference(onnxsmith.run(model, inputs)[0], np.zeros([1, 2, 3, 5], np.float32))


BLOCK = """
<ir_version: 8, opset_import: ["": 17]>
block (float[batch, tokens, 8] x) => (float[batch, tokens, 8] y)
<float half = {0.5}, float one = {1}, float root = {1.4142135}, float slope = {1.702}>
{
    keys = Transpose <perm = [0, 2, 1]> (x)
    products = MatMul(x, keys)
    scores = Mul(products, half)
    weights = Softmax(scores)
    mixed = MatMul(weights, x)
    sum = Add(mixed, x)
    normal = LayerNormalization(sum, gamma, beta)
    projected = MatMul(normal, matrix)
    biased = Add(projected, bias)
    argument = Div(biased, root)
    curve = Erf(argument)
    shifted = Add(curve, one)
    doubled = Mul(biased, shifted)
    gelu = Mul(doubled, half)
    steep = Mul(gelu, slope)
    gate = Sigmoid(steep)
    y = Mul(gelu, gate)
}
"""


def test_what_the_optimizer_fused_is_spelled_out_again(onnxsmith, tmp_path):
    model = onnx.parser.parse_model(BLOCK)
    for name, shape in {"gamma": [8], "beta": [8], "matrix": [8, 8], "bias": [8]}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(floats(*shape), name))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    fused, inputs = onnx.load(options.optimized_model_filepath), [floats(2, 5, 8)]
    assert sum(node.domain == "com.microsoft" for node in fused.graph.node) >= 3
    assert not onnxsmith.check(fused)

    result = onnxsmith.fix(fused, "--opset", 11, inputs=inputs)
    assert [entry.domain for entry in result.opset_import] == [""]
    onnx.checker.check_model(result, full_check=True)
    [expected] = run_in_onnxruntime(model, inputs)
    results = onnxsmith.run(fused, inputs) + run_in_onnxruntime(result, inputs)
    assert_none(difference(y, expected) for y in results)
