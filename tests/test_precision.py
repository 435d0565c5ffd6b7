"""`--dtype`, judged by ONNX Runtime, and by NumPy's float16 for what that computes more widely."""

import numpy as np
import onnx
import onnxruntime
import pytest
from compare import assert_none, difference
from onnx.reference import ReferenceEvaluator
from oracle import run_in_onnxruntime
from sketch import FLOAT, INT64, Sketch, codes, random_inputs

HALF, BOOL = onnx.TensorProto.FLOAT16, onnx.TensorProto.BOOL


def network():
    s = Sketch()
    x = s.Relu(s.Conv(s.input("x", ["n", 3, 6, 6]), s.weight(4, 3, 3, 3), s.weight(4)))
    x = s.BatchNormalization(x, s.weight(4), s.weight(4), s.weight(4), np.ones(4))
    x = s.Flatten(s.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="linear"))
    return s.model(s.Softmax(s.Gemm(x, s.weight(256, 5))))


def masked():
    """A row may be masked entirely."""
    s = Sketch()
    x, mask = s.input("x", [8, 2]), s.input("mask", [8, 2], INT64)
    bias = s.Mul(s.Cast(mask, to=FLOAT), float(np.finfo(np.float32).min))
    weights = s.Softmax(s.Add(s.MatMul(x, s.weight(2, 2)), bias))
    return s.model(s.MatMul(weights, s.weight(2, 3)))


def normalised():
    """The squares overflow, and one row has no variance."""
    s = Sketch()
    x = s.Mul(s.MatMul(s.input("x", [2, 8]), s.weight(8, 8)), [[40.0], [0.0]])
    centred = s.Sub(x, s.ReduceMean(x, axes=[-1]))
    deviation = s.Sqrt(s.Add(s.ReduceMean(s.Pow(centred, 2.0), axes=[-1]), 1e-12))
    return s.model(s.MatMul(s.Div(centred, deviation), s.weight(8, 3)))


def overflowing():
    """No weight is out of range, but their product is."""
    s = Sketch()
    large = s.Mul(s.Mul(s.MatMul(s.input("x", [2, 4]), s.weight(4, 4)), 1000.0), 1000.0)
    return s.model(s.MatMul(s.Div(s.Div(large, 1000.0), 1000.0), s.weight(4, 2)))


def extreme_weights():
    s = Sketch()
    x = s.MatMul(s.input("x", [2, 4]), s.weight(4, 4))
    return s.model(s.Mul(s.Mul(x, 1e-9), 1e9), s.Clip(x, -1e30, 0.5))


def positions():
    s = Sketch()
    x = s.MatMul(s.input("x", [3001, 2]), s.weight(2, 2))
    length = s.Cast(s.Gather(s.Shape(x), 0), to=FLOAT)
    angles = s.Unsqueeze(s.Mul(s.Range(0.0, length, 1.0), 0.7), [1])
    return s.model(s.Add(x, s.Sin(angles)), s.Cast(length, to=INT64))


def control_flow():
    s = Sketch()
    shared = s.weight(3, 3)
    x = s.MatMul(s.input("x", [2, 3]), shared)
    body, then, otherwise = Sketch(outer=s), Sketch(outer=s), Sketch(outer=s)
    body.input("pass", [], INT64)
    goes_on, state = body.input("goes_on", [], BOOL), body.input("state", [2, 3])
    state = body.Tanh(body.Add(body.MatMul(state, shared), x))
    y = s.Loop(3, True, x, body=body.subgraph(body.Identity(goes_on), state))
    branches = {
        "then_branch": then.subgraph(then.Mul(y, x)),
        "else_branch": otherwise.subgraph(otherwise.Add(x, otherwise.Constant(value_float=2.0))),
    }
    return s.model(s.Add(s.If(s.input("flag", [], BOOL), **branches), x))


def containers():
    s = Sketch()
    x = s.MatMul(s.input("x", [2, 3]), s.weight(3, 3))
    both = s.ConcatFromSequence(s.SequenceConstruct(x, s.Relu(x)), axis=0)
    return s.model(s.Add(both, s.ConstantOfShape([4, 3])), x)


MODELS = [
    network,
    masked,
    normalised,
    overflowing,
    extreme_weights,
    positions,
    control_flow,
    containers,
]


def types_of(ports):
    return [port.type.tensor_type.elem_type for port in ports]


@pytest.mark.parametrize("build", MODELS)
def test_half_precision_stays_near_and_widens_again(onnxsmith, build):
    model = build()
    half, report = onnxsmith.fix_with_report(model, "--dtype=fp16", "--strict")
    assert half, report
    assert report["verification"]["status"] == "approximate"
    assert 0 < report["verification"]["largest_difference"] < 0.1
    assert HALF in {weight.data_type for weight in half.graph.initializer}
    assert list(half.graph.input) == list(model.graph.input)
    assert [port.name for port in half.graph.output] == [port.name for port in model.graph.output]
    wide, _ = onnxsmith.fix_with_report(half, "--dtype=fp32", "--strict")
    assert "float16" not in onnx.printer.to_text(wide).replace("_float16", "")
    for result in half, wide:
        onnx.checker.check_model(result, full_check=True)
        onnxruntime.InferenceSession(result.SerializeToString())
    for seed in range(3):
        inputs = random_inputs(model, seed, n=2)
        expected = run_in_onnxruntime(model, inputs)
        results = [run_in_onnxruntime(result, inputs) for result in (half, wide)]
        results.append(ReferenceEvaluator(half).run(None, inputs))
        assert_none(difference(actual, expected, 1e-2) for actual in results)


def test_a_plain_model_gets_a_cast_at_each_end_or_none(onnxsmith):
    for flags, casts, code in ([], 2, FLOAT), (["--convert-io"], 0, HALF):
        half = onnxsmith.fix(network(), "--dtype=fp16", *flags)
        assert [node.op_type for node in half.graph.node].count("Cast") == casts
        assert types_of([*half.graph.input, *half.graph.output]) == [code, code]
    for flags, casts, code in ([], 2, HALF), (["--convert-io"], 0, FLOAT):
        wide, _ = onnxsmith.fix_with_report(half, "--dtype=fp32", "--strict", *flags)
        assert [node.op_type for node in wide.graph.node].count("Cast") == casts
        assert run_in_onnxruntime(wide, random_inputs(wide, n=1))[0].shape == (1, 5)
        assert types_of([*wide.graph.input, *wide.graph.output]) == [code, code]


def test_a_mask_is_safe_without_measuring(onnxsmith):
    half = onnxsmith.fix(masked(), "--dtype=fp16")
    inputs = random_inputs(half) | {"mask": np.ones((8, 2), np.int64)}
    assert np.isfinite(ReferenceEvaluator(half).run(None, inputs)[0]).all()


def test_a_result_that_is_nonsense_is_refused(onnxsmith):
    s = Sketch()
    cancelled = s.Sub(s.Add(s.Sigmoid(s.input("x", [8])), 8000.0), 8000.0)
    result, report = onnxsmith.fix_with_report(s.model(cancelled), "--dtype=fp16")
    assert result is None
    assert codes(report) == ["precision-lost"]


def test_an_output_that_overflows_is_refused(onnxsmith):
    s = Sketch()
    model = s.model(s.Mul(s.input("x", [8]), 1e6))
    assert onnxsmith.fix_with_report(model, "--dtype=fp16")[0]
    result, report = onnxsmith.fix_with_report(model, "--dtype=fp16", "--convert-io")
    assert result is None
    assert "precision-lost" in codes(report)
