"""A verdict claims all that was shown, and no more."""

import numpy as np
import onnx
import pytest
from command import Refused
from compare import assert_none, difference
from oracle import run_in_onnxruntime

# No sum of magnitudes is negative. If one were, the Reshape would get four elements for three.
DEAD_END = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[3] x) => (float[3] y) <float zero = {0}, int64[1] three = {3}, int64[1] one = {1}> {
  norm = ReduceL1 <keepdims = 0> (x)
  is_negative = Less (norm, zero)
  chosen = If (is_negative) <
    then_branch = longer () => (float[?] long) {
      negated = Neg (x)
      same = Neg (negated)
      first = Slice (same, one, three)
      long = Concat <axis = 0> (first, first)
    },
    else_branch = plain () => (float[?] short) {
      short = Relu (x)
    }>
  y = Reshape (chosen, three)
}"""


def test_a_branch_after_which_the_original_fails_is_compared_where_it_ends(onnxsmith):
    model, inputs = onnx.parser.parse_model(DEAD_END), [np.array([1, -2, 3], np.float32)]
    result = onnxsmith.simplify(model, "--strict")
    assert "Neg" not in onnx.printer.to_text(result)
    assert_none([difference(*(run_in_onnxruntime(it, inputs) for it in (result, model)))])


@pytest.fixture
def split(tmp_path):
    """The flags that leave NonZero to the host, and have HardSwish rewritten."""
    profile = tmp_path / "chip.toml"
    refused = '[operators]\nrefused = ["HardSwish", "NonZero"]\n'
    profile.write_text('format = 1\nextends = "onnxruntime"\n' + refused)
    return "--split", "--target", profile


LOOP = """
<ir_version: 8, opset_import: ["" : 17]>
g (int64 trips, float[2] x) => (int64[1,?] y) {
  last = Loop (trips, "", x) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] next) {
    d = Identity (c)
    next = HardSwish (a)
  }>
  positive = Relu (last)
  y = NonZero (positive)
}"""


def test_a_split_is_verified_only_if_its_changed_subgraphs_run(onnxsmith, split):
    model, x = onnx.parser.parse_model(LOOP), np.array([1, -1], np.float32)
    assert onnxsmith.fix(model, *split, inputs=[np.array(2), x])
    with pytest.raises(Refused, match="ran on no input"):
        onnxsmith.fix(model, *split, inputs=[np.array(0), x])


ROOT_OF_A_NEGATIVE = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[2] x) => (int64[1,?] y, float[2] root) <float minus_one = {-1}> {
  magnitude = Abs (x)
  negative = Sub (minus_one, magnitude)
  root = Sqrt (negative)
  y = NonZero (magnitude)
}"""


def test_a_split_is_not_verified_if_an_output_is_never_a_number(onnxsmith, split):
    _, report = onnxsmith.fix_with_report(onnx.parser.parse_model(ROOT_OF_A_NEGATIVE), *split)
    assert len(report["parts"]) == 2
    assert report["verification"]["status"] == "not-verified"
