"""Models as ONNX Runtime's quantizers write them, which onnxsmith must run and convert."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from oracle import run_in_onnxruntime
from test_microsoft_quantized import converted
from written import parse

# An average of an even number of steps is often a tie, which the order of the sum would decide.
CLASSIFIER = """
g (float[n, 3, 12, 12] x) => (float[n, 10] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
    b = LeakyRelu <alpha = 0.1> (a)
    c = Conv <group = 8, pads = [1, 1, 1, 1]> (b, w2)
    d = Sigmoid (c)
    e = Mul (c, d)
    f = Add (e, b)
    g = AveragePool <kernel_shape = [3, 3], strides = [4, 4]> (f)
    h = MaxPool <kernel_shape = [3, 3], strides = [4, 4]> (b)
    i = Concat <axis = 1> (g, h)
    j = GlobalAveragePool (i)
    k = Flatten (j)
    l = Gemm <transB = 1> (k, w3, b3)
    m = MatMul (l, w4)
    y = Softmax (m)
}"""
WEIGHTS = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (32, 16), "b3": (32,)}
WEIGHTS |= {"w4": (32, 10)}


def float_model(text, weights):
    model = parse(text, ir_version=10)
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        values = random.normal(0, 0.3, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return onnx.shape_inference.infer_shapes(model)


def sample(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


def assert_runs_and_converts(onnxsmith, path, x, operators, step):
    """A result may be a `step` off, where an inner one lay near a tie and was rounded otherwise."""
    model = onnx.load(path)
    assert operators <= {node.op_type for node in model.graph.node}
    (expected,) = run_in_onnxruntime(model, [x])
    results = [onnxsmith.run(model, [x])[0]]
    for opset in 11, 13, 21:
        results += run_in_onnxruntime(converted(onnxsmith, model, opset), [x])
    for actual in results:
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=step)
        assert np.isclose(actual, expected, 1e-4, 1e-6).mean() > 0.7


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations", "operators"),
    [
        (QuantFormat.QOperator, QuantType.QUInt8, {"QLinearAdd", "QGemm", "QLinearSoftmax"}),
        (QuantFormat.QOperator, QuantType.QInt8, {"QLinearConv", "QLinearMatMul"}),
        (QuantFormat.QDQ, QuantType.QInt8, {"QuantizeLinear", "DequantizeLinear"}),
    ],
)
def test_static_quantization(onnxsmith, tmp_path, form, activations, operators, per_channel):
    x, path = sample(4, 3, 12, 12), tmp_path / "static.onnx"
    quantization.quantize_static(
        float_model(CLASSIFIER, WEIGHTS),
        path,
        Calibration(x),
        form,
        activation_type=activations,
        per_channel=per_channel,
        reduce_range=True,
    )
    assert_runs_and_converts(onnxsmith, path, x, operators, step=1.01 / 255)


def test_dynamic_quantization(onnxsmith, tmp_path):
    x, path = sample(4, 3, 12, 12), tmp_path / "dynamic.onnx"
    model = float_model(CLASSIFIER, WEIGHTS)
    quantization.quantize_dynamic(model, path, weight_type=QuantType.QUInt8)
    assert_runs_and_converts(onnxsmith, path, x, {"ConvInteger", "MatMulInteger"}, step=1e-3)


def test_dynamic_quantization_of_an_lstm(onnxsmith, tmp_path):
    text = "g (float[5, n, 6] x) => (float[5, 1, n, 8] y) { y = LSTM <hidden_size = 8> (x, w, r) }"
    x, path = sample(5, 2, 6), tmp_path / "lstm.onnx"
    model = float_model(text, {"w": (1, 32, 6), "r": (1, 32, 8)})
    quantization.quantize_dynamic(model, path, reduce_range=True)
    assert_runs_and_converts(onnxsmith, path, x, {"DynamicQuantizeLSTM"}, step=1e-3)
