"""What `scripts/fuzz` has found, and that its frame for a pickle reaches the parser."""

import numpy as np
import onnx
from archives import saved, zipped
from command import REPOSITORY
from oracle import run_in_onnxruntime
from written import parse


def test_the_frame_imports_a_sound_pickle(onnxsmith, tmp_path):
    frame, weight = REPOSITORY / ".fuzz/src", np.arange(6, dtype=np.float32).reshape(2, 3)
    files = {
        "models/model.json": (frame / "program.json").read_text(),
        "data/weights/model_weights_config.json": (frame / "weights.json").read_text(),
        "data/weights/w": saved(weight),
    }
    (tmp_path / "m.pt2").write_bytes(zipped(files))
    assert onnxsmith.report("import", "m.pt2", "-o", "m.onnx")[0] == 0
    np.testing.assert_array_equal(run_in_onnxruntime(onnx.load(tmp_path / "m.onnx"), []), [weight])


def test_a_fusion_that_avoids_an_overflow_is_not_handed_back(onnxsmith, tmp_path):
    """The product overflows before it is divided, and HardSwish would not."""
    model = parse("""g (float[64] image) => (float[64] y)
        <float large = {1e38}, float zero = {0}, float three = {3}, float six = {6}> {
        x = Mul (image, large) shifted = Add (x, three) gate = Clip (shifted, zero, six)
        product = Mul (x, gate) y = Div (product, six) }""")
    onnx.save(model, tmp_path / "m.onnx")
    code, report = onnxsmith.report("simplify", "m.onnx", "-o", "out.onnx")
    assert (code, report["diagnostics"][-1]["code"]) == (1, "results-differ")
