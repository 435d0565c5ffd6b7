"""A list that stands for a tensor gets the model's element type, but never other values."""

import numpy as np
import onnx
import onnxsmith
import pytest


def passed_through(element, values):
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21]>
        g ({element}[N] x) => ({element}[N] y) {{ y = Identity (x) }}"""
    )
    return onnxsmith.InferenceSession(model).run(None, {"x": values})[0]


@pytest.mark.parametrize(
    ("element", "values"),
    [
        ("uint8", [0, np.int64(255)]),
        ("int4", [-8, 7]),
        ("uint64", [2**64 - 1]),
        ("int32", []),
        ("float", [1, 0.5]),
        ("bfloat16", [1, 0.5]),
        ("bool", [True, False]),
    ],
)
def test_values_that_fit_are_kept(element, values):
    assert passed_through(element, values).tolist() == values


@pytest.mark.parametrize(
    ("element", "values", "error"),
    [
        ("uint8", [1, np.int64(300)], onnxsmith.UsageError),
        ("uint64", [np.int64(-1), 1], onnxsmith.UsageError),
        ("int4", [100], onnxsmith.UsageError),
        ("int4", [1.5], TypeError),
        ("float", [np.complex64(1j)], TypeError),
    ],
)
def test_values_that_do_not_fit_are_refused(element, values, error):
    with pytest.raises(error, match="the input 'x'"):
        passed_through(element, values)
