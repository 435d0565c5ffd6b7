"""Each limit names its flag as it refuses, and the flag lifts it."""

import io
import json
import zipfile

import numpy as np
import onnx
import pytest
from archives import Program
from onnx import helper, numpy_helper
from written import parse

HEADER = '<ir_version: 8, opset_import: ["" : 17, "acme" : 1]>\n'
COUNTED = """g (float[1] x) => (float[1] y) <int64 n = {40}, bool t = {1}> {
    y = Loop (n, t, x) <body = b (int64 i, bool c, float[1] s) => (bool d, float[1] r) {
        d = Identity (c) r = Add (s, x) }> }"""


def nested(levels):
    inner = "y0 = Neg (x)"
    for level in range(levels):
        inner = f"""y{level + 1} = If (c) <then_branch = t () => (float y{level}) {{ {inner} }},
            else_branch = e () => (float e{level}) {{ e{level} = Abs (x) }}>"""
    return f"{HEADER} g (bool c, float x) => (float y{levels}) {{ {inner} }}"


def calls():
    function = '<domain: "acme", opset_import: ["" : 17]> F (p) => (r) { q = Neg (p) r = Abs (q) }'
    return f"{HEADER} g (float x) => (float y) {{ t = acme.F (x) y = acme.F (t) }} {function}"


def tiled():
    return HEADER + "g (float[8] x) => (float[8000] y) <int64[1] n = {1000}> { y = Tile (x, n) }"


def recurrent():
    return f"""{HEADER} g (float[20,1,1] x) => (float[20,1,1,1] y) <float[1,1,1] w = {{0.5}}> {{
        y = RNN <hidden_size = 1> (x, w, w) }}"""


def sparse():
    model = parse("g (float x) => (float[9000] y) { y = Add (x, w) }")
    parts = numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [9000]))
    return model.SerializeToString()


def packed():
    program, buffer = Program(x=[3]), io.BytesIO()
    text = program.json(program.call("aten.neg.default", [3], self="x"))
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("m/models/model.json", text + " " * (65 << 20))
        archive.writestr("m/data/weights/model_weights_config.json", '{"config": {}}')
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("flag", "low", "high", "make", "command"),
    [
        ("nesting", 64, 256, lambda: nested(250), "fix m.onnxtxt --dry-run --opset 13"),
        ("tensor-bytes", "16K", "32K", tiled, "run m.onnxtxt"),
        ("inlined-nodes", 1, 9, calls, "check m.onnxtxt"),
        ("loop-passes", 39, 40, lambda: HEADER + COUNTED, "run m.onnxtxt"),
        (
            "unrolled-nodes",
            40,
            400,
            lambda: HEADER + COUNTED,
            "fix m.onnxtxt --dry-run --target horizon-x3",
        ),
        ("unrolled-steps", 19, 20, recurrent, "fix m.onnxtxt --dry-run --target plain.toml"),
        ("sparse-elements", "1K", "8K", sparse, "run m.onnx"),
        ("inflation", 200, 2000, packed, "import m.pt2 --dry-run"),
    ],
)
def test_a_limit(onnxsmith, tmp_path, monkeypatch, flag, low, high, make, command):
    words, contents = command.split(), make()
    (tmp_path / words[1]).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    refused = 'refused = ["RNN", "GRU", "LSTM", "Loop", "Scan"]'
    profile = f'format = 1\n[operators]\nall_of = ["ai.onnx"]\n{refused}'
    (tmp_path / "plain.toml").write_text(profile)
    code, report = onnxsmith.report(*words, f"--max-{flag}", low)
    assert code != 0 and f"(--max-{flag})" in json.dumps(report)
    monkeypatch.setenv(f"ONNXSMITH_MAX_{flag.upper().replace('-', '_')}", str(low))
    assert onnxsmith.report(*words) == (code, report)
    code, report = onnxsmith.report(f"--max-{flag}", high, *words)
    assert code == 0, report


def test_an_array_that_unpacks_beyond_the_limit(onnxsmith, tmp_path):
    onnx.save(parse("g (float[9000] x) => (float[9000] y) { y = Neg (x) }"), tmp_path / "m.onnx")
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros(9000, np.float32))
    code, report = onnxsmith.report("run", "m.onnx", "--inputs", "x.npz", "--max-tensor-bytes=9K")
    assert code == 2 and "unpacks" in report["error"]["message"]
