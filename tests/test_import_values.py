"""Imports that once computed something else. Tables of values are PyTorch's and MXNet's."""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest
from archives import Program, meta, params
from command import BINARY

BYTE, COMPLEX, BOOL = 1, 10, 12


@pytest.fixture
def imported(tmp_path):
    def imported(files, *flags, **inputs):
        """The first of the files is the model."""
        for name, contents in files.items():
            (tmp_path / name).write_bytes(contents)
        words = [BINARY, "import", next(iter(files)), "-o", "out.onnx", *flags]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, inputs)

    return imported


def retyped(program, name, code):
    program.values[name]["dtype"] = code
    return name


@pytest.mark.parametrize(
    ("operator", "rows"),
    [
        ("upsample_bilinear2d", [[0, 102, 255], [0, 0, 0]]),
        ("upsample_bicubic2d", [[0, 108, 255], [0, 0, 0]]),
        ("_upsample_bicubic2d_aa", [[0, 95, 255], [0, 0, 0]]),
    ],
)
def test_resized_bytes_are_rounded_and_saturated(imported, operator, rows):
    program = Program(x=[1, 1, 2, 3])
    how = {"output_size": [3, 5], "align_corners": {"as_bool": False}}
    y = program.call(f"aten.{operator}.default", [1, 1, 3, 5], self="x", **how)
    retyped(program, "x", BYTE)
    x = np.uint8([[[[0, 255, 255], [0, 0, 255]]]])
    [found] = imported({"m.pt2": program.archive(retyped(program, y, BYTE))}, x=x)
    # The middle row falls on halves, where the runtime's last bit decides.
    np.testing.assert_array_equal(found[0, 0, ::2, :3], rows)


def test_integers_among_complex_numbers_are_real(imported):
    program = Program(x=[1, 2], whole=[1])
    program.values["whole"] = meta([1], "int64")
    z = retyped(program, program.call("aten.view_as_complex.default", [1], self="x"), COMPLEX)
    both = {"as_tensors": [{"name": z}, {"name": "whole"}]}
    joined = retyped(program, program.call("aten.cat.default", [2], tensors=both), COMPLEX)
    archive = program.archive(program.call("aten.view_as_real.default", [2, 2], self=joined))
    [found] = imported({"m.pt2": archive}, x=np.float32([[1, 2]]), whole=np.int64([3]))
    np.testing.assert_array_equal(found, [[1, 2], [3, 0]])


def test_the_kernel_of_attention_adds_a_mask_of_booleans(imported):
    program = Program(q=[1, 1], k=[2, 1], mask=[1, 2])
    operands = {"query": "q", "key": "k", "value": "k", "attn_mask": retyped(program, "mask", BOOL)}
    y = program.call("aten._scaled_dot_product_attention_math.default", [1, 1], **operands)
    inputs = {"q": np.float32([[0]]), "k": np.float32([[1], [0]]), "mask": np.bool_([[1, 0]])}
    [found] = imported({"m.pt2": program.archive(y)}, **inputs)
    np.testing.assert_allclose(found, [[np.e / (np.e + 1)]], rtol=1e-6)


def test_an_infinite_side_gives_an_infinite_hypotenuse(imported):
    program = Program(a=[4], b=[4])
    archive = program.archive(program.call("aten.hypot.default", [4], self="a", other="b"))
    a, b = np.float32([np.inf, np.nan, 0, 3]), np.float32([np.nan, -np.inf, 0, 4])
    np.testing.assert_allclose(imported({"m.pt2": archive}, a=a, b=b)[0], np.hypot(a, b))


def test_a_definition_overwrites_only_what_its_operator_does(imported):
    program = Program(x=[2], noise=[2])
    y = program.call("aten.rrelu_with_noise.default", [2], self="x", noise="noise")
    definition = b"""<domain: "aten", opset_import: ["" : 18]>
    rrelu_with_noise (x, noise) => (y) { y = Relu (x) }"""
    files, x = {"m.pt2": program.archive(y, "x"), "d.onnxtxt": definition}, np.float32([-1, 2])
    found = imported(files, "--define", "d.onnxtxt", x=x, noise=x)
    np.testing.assert_array_equal(found, [[0, 2], x])


def test_weights_in_one_storage_keep_their_own_elements(imported):
    program, storage = Program(x=[2, 2]), np.arange(6, dtype=np.float32)
    layouts = {"a": ([2, 1], 0), "tied": ([2, 1], 0), "b": ([2, 1], 2), "turned": ([1, 2], 1)}
    for name, (strides, offset) in layouts.items():
        program.weight(name, storage, meta([2, 2], strides=strides, offset=offset))
        program.weights[name]["path_name"] = "a"
    sums = [program.call("aten.add.Tensor", [2, 2], self="x", other=it) for it in layouts]
    found = imported({"m.pt2": program.archive(*sums)}, x=np.zeros((2, 2), np.float32))
    rows = [[0, 1, 2, 3], [0, 1, 2, 3], [2, 3, 4, 5], [1, 3, 2, 4]]
    np.testing.assert_array_equal(np.reshape(found, (4, 4)), rows)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("max", [[0, 0, 0], [0, -9, 0], [0, 0, 0]]),
        ("avg", [[-4, -6, -2], [-6, -9, -3], [-2, -3, -1]]),
    ],
)
def test_the_first_pooling_of_mxnet_pads_with_zeros(imported, kind, expected):
    window = {"kernel": "(3, 3)", "stride": "(2, 2)", "pad": "(1, 1)", "pooling_convention": "full"}
    pooling = {"op": "Pooling_v1", "name": "p", "attr": {"pool_type": kind, **window}}
    nodes = [{"op": "null", "name": "data"}, {**pooling, "inputs": [[0, 0]]}]
    symbol = json.dumps({"nodes": nodes, "heads": [[1, 0]]}).encode()
    files = {"m-symbol.json": symbol, "m-0000.params": params({})}
    [found] = imported(files, "--input-shape=1x1x4x4", data=np.full((1, 1, 4, 4), -9, np.float32))
    np.testing.assert_allclose(found[0, 0], expected, rtol=1e-6)


def test_an_aten_node_may_have_any_name(tmp_path):
    (tmp_path / "m.onnxtxt").write_bytes(
        """<ir_version: 6, opset_import: ["" : 11]>
        g (float[2] x) => (float[2] y) { y = ATen <operator = "a::éé"> (x) }""".encode()
    )
    done = subprocess.run([BINARY, "check", tmp_path / "m.onnxtxt"], capture_output=True)
    assert done.returncode == 1 and b"fit no signature" in done.stdout + done.stderr


def test_a_custom_operator_that_works_in_place_is_not_dropped(imported):
    program = Program(x=[2])
    y = program.call("aten.neg.default", [2], self="x")
    program.call("own.double_.default", [2], x=y)
    program.nodes[-1]["outputs"] = []
    definition = b'<domain: "own", opset_import: ["" : 18]> double_ (x) => (y) { y = Add (x, x) }'
    with pytest.raises(AssertionError, match="can only work in place"):
        imported({"m.pt2": program.archive(y), "d.onnxtxt": definition}, "--define", "d.onnxtxt")
