"""A warning at a node hides nothing else that is wrong with it."""

import numpy as np
import onnx
from compare import assert_none, difference
from oracle import run_in_onnxruntime


def parse(text, opset):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]>' + text)


# The slope fits the channels, and may fit the width.
DOUBTFUL_PRELU = """
g (float[1,2,h,w] x) => (float[1,2,h,w] y) <float[2] slope = {0.1, 0.2}> {
  y = PRelu (x, slope)
}"""
IMAGE = np.arange(-6, 6, dtype=np.float32).reshape(1, 2, 3, 2)


def test_an_invalid_node_is_reported_beside_a_warning(onnxsmith):
    model = parse("g (float[n,3] a, float[n,4] b) => (float[n,3] y) { y = Add (a, b) }", 13)
    errors = onnxsmith.check(model, "--target", "tract")
    assert [error["code"] for error in errors] == ["operand-mismatch"]


def test_a_node_with_a_warning_is_converted(onnxsmith):
    model = parse(DOUBTFUL_PRELU, 9)
    result = onnxsmith.fix(model, "--opset", 16, inputs=[IMAGE])
    assert result.opset_import[0].version == 16
    assert_none([difference(*(run_in_onnxruntime(it, [IMAGE]) for it in (result, model)))])
    assert [found["code"] for found in onnxsmith.diagnostics(result)] == ["prelu-channel-slope"]


def test_a_node_with_a_warning_is_lowered(onnxsmith, tmp_path):
    profile = tmp_path / "chip.toml"
    profile.write_text('format = 1\nextends = "onnxruntime"\n[operators]\nrefused = ["PRelu"]\n')
    model = parse(DOUBTFUL_PRELU, 16)
    result = onnxsmith.fix(model, "--target", profile, inputs=[IMAGE])
    assert "PRelu" not in {node.op_type for node in result.graph.node}
    assert_none([difference(*(run_in_onnxruntime(it, [IMAGE]) for it in (result, model)))])
