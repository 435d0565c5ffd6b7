"""Which nodes get the warning that runtimes disagree on them."""

import numpy as np
import onnx
import pytest
from compare import difference
from onnx.reference import ReferenceEvaluator
from oracle import run_in_onnxruntime
from written import parse


def is_disputed(onnxsmith, model):
    return "disputed-node" in [found["code"] for found in onnxsmith.diagnostics(model)]


@pytest.mark.parametrize(
    "attributes, scales",
    [
        ('mode = "linear"', "1, 1.2"),
        ('mode = "cubic"', "1, 1.2"),
        ('mode = "nearest", nearest_mode = "floor"', "1, 1.2"),
        ('mode = "nearest"', "1, 1.05"),
        ('mode = "linear"', "1.2, 1"),
        ('mode = "linear"', "1, 1.5"),
    ],
)
def test_a_resize_is_disputed_where_onnx_runtime_only_copies(onnxsmith, attributes, scales):
    model = parse(
        f"""g () => (float[1,?] y) <float[1,4] x = {{1, 2, 3, 4}}, float[2] s = {{{scales}}}> {{
          y = Resize <{attributes}> (x, , s) }}""",
        19,
    )
    [in_onnxruntime] = run_in_onnxruntime(model, {})
    [by_the_standard] = ReferenceEvaluator(model).run(None, {})
    assert is_disputed(onnxsmith, model) != np.allclose(in_onnxruntime, by_the_standard)
    [simplified] = run_in_onnxruntime(onnxsmith.simplify(model), {})
    assert not difference(simplified, in_onnxruntime)


def test_an_invalid_conv_transpose_is_an_error_and_no_dispute(onnxsmith):
    model = parse(
        """g (float[1,1,3,3] x, float[1,1,2,2] w) => (float[1,1,?,?] y) {
          y = ConvTranspose <auto_pad = "SAME_UPPER", output_padding = [0]> (x, w) }"""
    )
    with pytest.raises(onnx.shape_inference.InferenceError, match="output_padding"):
        onnx.checker.check_model(model, full_check=True)
    assert any("`output_padding`" in error["message"] for error in onnxsmith.check(model))
    assert not is_disputed(onnxsmith, model)
