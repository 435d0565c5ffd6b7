"""Protobuf's JSON and text formats, against what Python's `onnx` reads and writes."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from written import convolutions, parse

each_extension = pytest.mark.parametrize("extension", ["json", "textproto"])


def awkward():
    limits = np.finfo(np.float32)
    floats = [limits.max, limits.min, limits.smallest_subnormal, -0.0, 0.1, np.inf, -np.inf, np.nan]
    model = parse("""g (bool c, seq(float[?,n]) s) => (float[8] y) {
        y = If (c) <then_branch = t () => (float[8] a) { a = Neg (f) },
                    else_branch = e () => (float[8] b) { b = LeakyRelu <alpha = 0.0> (f) }> }""")
    model.doc_string = 'größe "{" \\ \n # <'
    model.graph.initializer.extend(
        [
            helper.make_tensor("f", TensorProto.FLOAT, [8], floats),
            helper.make_tensor("d", TensorProto.DOUBLE, [3], [0.1, 1e308, float(limits.max)]),
            helper.make_tensor("i", TensorProto.INT64, [2], [2**63 - 1, -(2**63)]),
            helper.make_tensor("u", TensorProto.UINT64, [1], [2**64 - 1]),
            helper.make_tensor("r", TensorProto.UINT8, [256], bytes(range(256)), raw=True),
            helper.make_tensor("t", TensorProto.STRING, [2], [b"'}\"", "größe".encode()]),
        ]
    )
    return model


@each_extension
@pytest.mark.parametrize("make", [awkward, convolutions])
@pytest.mark.parametrize("reads", [True, False])
def test_no_bit_is_lost(onnxsmith, tmp_path, extension, make, reads):
    names = [f"m.{extension}", "m.onnx"][:: 1 if reads else -1]
    onnx.save(make(), tmp_path / names[0])
    assert onnxsmith.report("fix", names[0], "-o", names[1], "--no-verify")[0] == 0
    assert onnx.load(tmp_path / names[1]).SerializeToString() == make().SerializeToString()


@each_extension
def test_external_weights_lie_beside_the_text(onnxsmith, tmp_path, extension):
    path = tmp_path / f"m.{extension}"
    onnx.save(convolutions(), path, save_as_external_data=True, location="w", size_threshold=0)
    onnx.save(convolutions(), tmp_path / "m.onnx")
    assert onnxsmith.report("diff", path, "m.onnx")[1]["verdict"] == "identical"


@each_extension
def test_windows_line_ends_and_a_byte_order_mark(onnxsmith, tmp_path, extension):
    path = tmp_path / f"m.{extension}"
    onnx.save(convolutions(), path)
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert onnxsmith.report("check", path)[0] == 0


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("m.json", '{"ir_version": "8", "graph": {', "line 1"),
        ("m.json", '{"ir_version": "8", "grahp": {}}', "grahp"),
        ("m.json", '{"ir_version": "8"}', "no graph"),
        ("m.json", '{"hidden_size": 768}', "a JSON document"),
        ("m.json", '{"nodes": [{"op": "null"}]}', "onnxsmith import"),
        ("m.onnx", '{"ir_version": "8"}', "ends in .json"),
        ("m.pbtxt", 'node { op: "Const" }', "'node'"),
        ("m.txtpb", "ir_version: 8 graph {" + "node { attribute { g {" * 9999, "--max-nesting"),
    ],
    ids=range(8),
)
def test_a_fault_is_named(onnxsmith, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    code, report = onnxsmith.report("check", name)
    assert code == 2 and words in report["error"]["message"]
