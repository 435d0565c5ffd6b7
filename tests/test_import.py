"""`import` as a command: its flags, its messages and damaged files.

`scripts/importing` compares the operators with the real frameworks.
"""

import json
import os
import pickle
import random
import subprocess

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from archives import Program, meta, params, saved, zipped
from command import BINARY, HANG_SECONDS

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3) / 4
VECTOR = np.float32([1, -2, 0.5])
LEAKY = """<domain: "own", opset_import: ["" : 13]>
leaky <slope> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, contents):
    with open(name, "wb") as file:
        file.write(contents.encode() if isinstance(contents, str) else contents)
    return name


def call(*words, code=0):
    done = subprocess.run([BINARY, *words], capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == code, done.stderr
    if done.returncode != 0:
        assert not os.path.exists("out.onnx")
    return done.stdout + done.stderr


def imported(archive, *flags, code=0):
    return call("import", write("model.pt2", archive), "-o", "out.onnx", *flags, code=code)


def run(**inputs):
    onnx.checker.check_model("out.onnx", full_check=True)
    return onnxruntime.InferenceSession("out.onnx").run(None, inputs)


def product(rows=2):
    program = Program(matrix=[rows, 3], vector=[3])
    return program.archive(program.call("aten.mv.default", [rows], self="matrix", vec="vector"))


def with_weight(*weight, **how):
    program = Program(x=[2, 3])
    name = program.weight("w", *weight, **how)
    return program.archive(program.call("aten.add.Tensor", [2, 3], self="x", other=name))


def test_flags_name_the_ports_and_axes():
    flags = "--opset 9 --input-names a --output-names matrix --dynamic-axis a:0=rows"
    imported(product("s0"), *flags.split())
    model = onnx.load("out.onnx")
    ports = [*model.graph.input, *model.graph.output]
    assert [it.name for it in ports] == ["a", "vector", "matrix"]
    assert [it.type.tensor_type.shape.dim[0].dim_param for it in ports] == ["rows", "", "rows"]
    assert model.opset_import[0].version == 9
    np.testing.assert_allclose(run(a=MATRIX, vector=VECTOR)[0], MATRIX @ VECTOR)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--output-names a,b", "2 output names are given, and the model has 1"),
        ("--output-names vector", "distinct names"),
        ("--dynamic-axis matrix:0=rows", "dynamic_shapes"),
        ("--dynamic-axis tensor:0=rows", "has no input tensor"),
        ("--opset 3", "opsets 7 to"),
    ],
)
def test_a_wrong_flag_is_explained(flags, words):
    assert words in imported(product(), *flags.split(), code=2)


def test_the_archive_is_not_overwritten():
    assert "would be lost" in call("import", write("m.pt2", product()), "-o", "m.pt2", code=2)


def test_it_says_whether_the_framework_was_asked():
    np.savez("in.npz", matrix=MATRIX, vector=VECTOR)
    np.savez("right.npz", MATRIX @ VECTOR)
    np.savez("wrong.npz", output_0=MATRIX @ VECTOR + 0.01)
    flags = ["--inputs", "in.npz", "--expected"]
    assert "output_0 is not the expected one" in imported(product(), *flags, "wrong.npz", code=1)
    assert "need the inputs" in imported(product(), "--expected", "right.npz", code=2)
    assert "agrees with the expected outputs" in imported(product(), *flags, "right.npz")
    assert "not compared with the framework" in imported(product())


def test_all_that_is_missing_is_listed_with_source_lines():
    program = Program(x=[3, 3])
    first = program.call("aten.matrix_exp.default", [3, 3], self="x")
    second = program.call("own.leaky.default", [3, 3], x=first, slope=0.5)
    third = program.call("aten.relu.default", [3, 3], self=second, from_the_future=1)
    said = imported(program.archive(third), code=1)
    for words in [
        "no import for the operator aten::matrix_exp",
        "net.py:10: y = step10(x) (in body.0)",
        "own::leaky is a custom operator",
        "leaky <slope> (x) => (y)",
        "`from_the_future` is not supported",
    ]:
        assert words in said


def test_a_result_must_have_the_recorded_shape():
    program = Program(x=[3])
    archive = program.archive(program.call("aten.relu.default", [4], self="x"))
    assert "PyTorch recorded float[4]" in imported(archive, code=1)


def test_a_later_diagnostic_points_into_the_source():
    program = Program(x=[3])
    imported(program.archive(program.call("aten.hardswish.default", [3], self="x")))
    os.rename("out.onnx", "model.onnx")
    assert "from net.py:10: y = step10(x)" in call("check", "model.onnx", "--opset=11", code=1)


def test_a_definition_serves_import_and_fix():
    program = Program(x=[3])
    archive = program.archive(program.call("own.leaky.default", [3], x="x", slope=2))
    imported(archive, "--define", write("leaky.onnxtxt", LEAKY))
    np.testing.assert_array_equal(run(x=VECTOR)[0], [1, -4, 0.5])
    model = """<ir_version: 8, opset_import: ["" : 11, "own" : 1]>
    g (float[3] x) => (float[3] y) { y = own.leaky <slope = 0.5> (x) }"""
    call("fix", write("m.onnxtxt", model), "-o", "out.onnx", "--define", "leaky.onnxtxt")
    np.testing.assert_array_equal(run(x=VECTOR)[0], [1, -1, 0.5])
    assert [it.domain for it in onnx.load("out.onnx").opset_import] == [""]


@pytest.mark.parametrize(
    ("text", "words", "code"),
    [
        (LEAKY.replace("y = L", "y = = L"), "line 2", 2),
        (LEAKY.replace("(x) }", "(z) }"), 'does not define "z"', 2),
        ("", "no function", 2),
        (LEAKY.replace("<slope> ", "").replace("@slope", "0.1"), "the argument `slope`", 1),
    ],
)
def test_a_wrong_definition_is_explained(text, words, code):
    program = Program(x=[3])
    archive = program.archive(program.call("own.leaky.default", [3], x="x", slope=2))
    assert words in imported(archive, "--define", write("leaky.onnxtxt", text), code=code)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ('y = ATen <operator = "cumsum", dim = 1> (x)', MATRIX.cumsum(1)),
        ('y = ATen <operator = "alias"> (x)', MATRIX),
        (
            """one = Constant <value = int64[1] {1}> ()
            t = org.pytorch.aten.ATen <operator = "flip"> (x, one)
            y = org.pytorch.aten.ATen <operator = "add", overload_name = "Tensor"> (t, x)""",
            MATRIX[:, ::-1] + MATRIX,
        ),
        (
            """yes = Constant <value = bool {1}> ()
            y = If (yes) <
                then_branch = a () => (float[2,3] r) { r = ATen <operator = "square"> (x) },
                else_branch = b () => (float[2,3] s) { s = Neg (x) }>""",
            MATRIX**2,
        ),
    ],
)
def test_fix_replaces_aten_nodes(nodes, expected):
    header = '<ir_version: 6, opset_import: ["" : 11, "org.pytorch.aten" : 1]>'
    model = onnx.parser.parse_model(f"{header} g (float[2,3] x) => (float[2,3] y) {{ {nodes} }}")
    call("fix", write("m.onnx", model.SerializeToString()), "-o", "out.onnx", "--strict")
    np.testing.assert_allclose(run(x=MATRIX)[0], expected)


def test_a_condition_on_sizes_is_reported_if_it_can_fail():
    def said(*guards, **ranges):
        program = Program(x=["s0"])
        program.top |= {"guards_code": guards, "range_constraints": ranges}
        return imported(program.archive(program.call("aten.relu.default", ["s0"], self="x")))

    assert "limited-sizes" not in said("L['x'].size()[0] // 2 != 1", s0={"min_val": 2})
    assert "limited-sizes" not in said(s0={"min_val": 2, "max_val": float("inf")})
    assert "it needs x.shape[0] % 3 == 0" in said("L['x'].size()[0] % 3 == 0")
    assert "it needs x.shape[0] <= 100" in said(s0={"min_val": 2, "max_val": 100})


def test_a_write_to_an_input_is_reported():
    program = Program(x=[3])
    program.call("aten.neg_.default", [3], self="x")
    assert "state-not-kept" in imported(program.archive("x"))
    np.testing.assert_array_equal(run(x=VECTOR)[0], -VECTOR)


def test_a_write_that_cannot_be_followed_is_refused():
    program = Program(x=[3])
    view = program.call("aten.real.default", [3], self="x")
    program.call("aten.neg_.default", [3], self=view)
    assert "cannot be followed" in imported(program.archive("x"), code=1)


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickled_tensor_is_read(protocol):
    imported(with_weight(saved(np.asfortranarray(MATRIX), protocol), meta([2, 3]), pickled=True))
    np.testing.assert_array_equal(run(x=MATRIX)[0], 2 * MATRIX)


def test_a_pickle_is_not_executed():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    weight = zipped({"data.pkl": pickle.dumps(Trap(), 2)})
    assert "mkdir" in imported(with_weight(weight, meta([2, 3]), pickled=True), code=2)
    assert not os.path.exists("sprung")


def newer(major, minor):
    program = Program(x=[3])
    program.top["schema_version"] = {"major": major, "minor": minor}
    return program.archive(program.call("aten.relu.default", [3], self={"as_novelty": 1}))


MISTAKES = {
    "torch.export.save(program": zipped({"data.pkl": "", "version": "3"}),
    "TorchScript": zipped({"data.pkl": "", "constants.pkl": "", "code/a.py": ""}),
    "pickled checkpoint": pickle.dumps({}, 2),
    "schema 9.0, which is newer": newer(9, 0),
    "schema 8.99, which is newer": newer(8, 99),
    "truncated": product()[:-40],
    "empty": b"",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "ONNX model already": onnx.helper.make_model(onnx.GraphProto()).SerializeToString(),
    'weight "w": it reaches past': with_weight(MATRIX, meta([2, 3], offset=1)),
    'weight "w": it has a negative': with_weight(MATRIX, meta([2, 3], strides=[3, -1])),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_another_file_is_called_what_it_is(words):
    said = imported(MISTAKES[words], code=2)
    assert words in said and "model.pt2" in said


def test_odd_arguments_cause_no_crash():
    calls = [
        ("aten.max_pool2d.default", {"kernel_size": [2, 2], "stride": [1], "padding": [0]}),
        ("aten.constant_pad_nd.default", {"pad": [1, 1]}),
        ("aten.diagonal.default", {"offset": 0, "dim1": 1, "dim2": 2}),
        ("aten.split.Tensor", {"split_size": 2, "dim": 1}),
        ("aten.unfold.default", {"dimension": 1, "size": 2, "step": 1}),
        ("aten.movedim.intlist", {"source": [0], "destination": [1]}),
        ("aten.repeat.default", {"repeats": [1, 1, 1]}),
        ("aten.im2col.default", dict.fromkeys(["kernel_size", "dilation", "padding", "stride"], 1)),
        ("aten.as_strided.default", {"size": [2], "stride": [1]}),
        ("aten.stft.default", {"n_fft": 2, "win_length": 2}),
        ("aten.upsample_nearest1d.default", {"output_size": [4]}),
        ("aten.roll.default", {"shifts": [1], "dims": [0]}),
    ]
    odd, draw = [0, -1, -7, 2**31, 2**63 - 1, -(2**63)], random.Random(0)
    for target, arguments in calls * 8:
        program = Program(x=draw.choice([[], [4], [1, 4, 4], [1, "s0", 4]]))
        value = draw.choice([draw.choice(odd), draw.choices(odd, k=draw.randrange(4)), "x"])
        arguments = {"self": "x", **arguments, draw.choice(list(arguments)): value}
        imported(program.archive(program.call(target, [7, 7], **arguments)), "--dry-run", code=1)


def face(op="BatchNorm", **attributes):
    variables = ["data", "bn_gamma", "bn_beta", "bn_moving_mean", "bn_moving_var"]
    nodes = [{"op": "null", "name": name, "inputs": []} for name in variables]
    nodes += [{"op": op, "name": "bn", "attr": attributes, "inputs": [[it, 0] for it in range(5)]}]
    write("m-0007.params", params(dict.fromkeys(variables[1:], np.abs(VECTOR))))
    return write("m-symbol.json", json.dumps({"nodes": nodes, "heads": [[5, 0]]}))


@pytest.mark.parametrize(("attributes", "scale"), [({}, 1), ({"fix_gamma": "False"}, abs(VECTOR))])
def test_mxnet_fixes_gamma_unless_told_otherwise(attributes, scale):
    call("import", face(**attributes), "--input-shape", "batch,3", "-o", "out.onnx")
    expected = (MATRIX - abs(VECTOR)) / np.sqrt(abs(VECTOR) + 1e-3) * scale + abs(VECTOR)
    np.testing.assert_allclose(run(data=MATRIX)[0], expected, rtol=1e-5)


def test_mxnet_mistakes_are_explained():
    def said(symbol, code, *flags):
        return call("import", symbol, "-o", "out.onnx", *flags, code=code)

    shape = "--input-shape=data=2x3"
    assert "--input-shape data=" in said(face(), 2)
    assert "operator Correlation" in said(face("Correlation"), 1, shape)
    assert "`novelty` is not supported" in said(face(novelty="1"), 1, shape)
    assert "would be lost" in call("import", face(), shape, "-o", "m-0007.params", code=2)
    assert "name the -symbol.json" in said("m-0007.params", 2)
    for contents, words in (params({"a": VECTOR})[:-3], "truncated"), (params({}), "bn_gamma"):
        assert words in said(face(), 2, shape, "--params", write("other.params", contents))


def test_ops_tells_what_an_aten_operator_becomes():
    said = call("ops", "aten::mv")
    assert "aten::mv(Tensor self, Tensor vec) -> Tensor" in said
    assert "becomes MatMul, from opset 7 on" in said
    assert "no import for it" in call("ops", "aten::linalg_svd")
    assert "not an operator of ATen" in call("ops", "aten::leaky_scale", code=2)
