"""`diff`, from Python."""

import dataclasses
import json

import numpy as np
import onnx
import onnxsmith
import pytest

X = np.float32([[1, -2, 3]])


def scaled(factor, last="Neg", axis="N"):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 14]>
        scaled (float[{axis},3] x) => (float[{axis},3] y) <float[3] w = {{1, 2, {factor}}}> {{
            a = Relu (x)
            b = Mul (a, w)
            y = {last} (b)
        }}""")


def fields(report):
    found = dataclasses.asdict(report)
    del found["_findings"]
    return json.loads(json.dumps(found))


def test_a_changed_weight_is_named_with_the_tensor_that_it_affects():
    second = scaled(4)
    result = onnxsmith.diff(scaled(3).SerializeToString(), second, inputs={"x": X})
    assert not result and result.model is second
    (weight,) = result.report.weights
    assert (weight.a, weight.changed_elements, weight.largest_change) == ("w", 1, 1)
    assert result.report.first_difference.a == "b"
    assert "first difference: b" in str(result)
    assert onnxsmith.diff(scaled(3), second, inputs={"x": X}, tolerance=0.5)
    assert onnxsmith.diff(scaled(3), onnxsmith.convert(scaled(3), opset=9).model)


def test_the_report_has_every_field_of_the_json():
    report = onnxsmith.diff(scaled(3), scaled(4, "Abs", "M"), input_shapes={"x": [2, 3]}).report
    assert report.inputs[0].b.shape == ("M", 3) and report.operators and report.first_difference
    assert fields(report) == report.to_dict()


def test_a_dump_is_given_as_arrays_or_as_a_file(tmp_path):
    dump = {"x": X, "a": np.float32([[1, 0, 3]]), "y": np.float16([[-1, 0, -12]]), "extra": X}
    np.savez(tmp_path / "dump.npz", **dump)
    for given in (dump, tmp_path / "dump.npz", np.load(tmp_path / "dump.npz")):
        assert onnxsmith.diff(scaled(4), against=given)
        report = onnxsmith.diff(scaled(3), against=given).report
        assert [(it.name, it.agrees) for it in report.layers] == [("a", True), ("y", False)]
        assert (report.first_difference, report.unmatched) == ("y", ("extra",))
        assert fields(report) == report.to_dict()


@pytest.mark.parametrize(
    ("keywords", "kind", "message"),
    [
        ({}, onnxsmith.UsageError, "either a second model or"),
        ({"b": scaled(3), "against": {}}, onnxsmith.UsageError, "either a second model or"),
        ({"b": scaled(3), "tolerance": -1}, onnxsmith.UsageError, "tolerance -1"),
        ({"b": scaled(3), "inputs": {"z": X}}, onnxsmith.UsageError, "z"),
        ({"against": "missing.npz"}, onnxsmith.FileError, "missing.npz"),
        ({"against": [X]}, TypeError, "by name"),
    ],
)
def test_a_wrong_call_says_what_is_expected(keywords, kind, message):
    with pytest.raises(kind, match=message):
        onnxsmith.diff(scaled(3), **keywords)
