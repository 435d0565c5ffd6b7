"""`check`, `fix` and the other jobs, from Python."""

import json
import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnxsmith
import pytest
import samples
from command import BINARY
from compare import difference
from manual import python_examples
from oracle import run_in_onnxruntime

X = np.float32([[-4, 0.5, 4]])


@pytest.fixture(params=["proto", "bytes", "str", "path", "model"])
def form(request, tmp_path):
    def given(proto):
        path = tmp_path / "given.onnx"
        onnx.save(proto, path)
        forms = {"proto": proto, "bytes": path.read_bytes(), "str": str(path), "path": path}
        return forms.get(request.param) or onnxsmith.Model(path)

    return given


def as_proto(model):
    return model if isinstance(model, onnx.ModelProto) else model.to_proto()


def test_every_job_takes_every_form(form, tmp_path):
    given = form(samples.gate())
    results = [
        onnxsmith.check(given),
        onnxsmith.fix(given, opset=11),
        onnxsmith.convert(given, opset=9),
        onnxsmith.simplify(given),
        onnxsmith.infer(given),
        onnxsmith.compile(given, tmp_path / "c", input_shapes={"x": [1, 3]}),
    ]
    expected = run_in_onnxruntime(samples.gate(), [X])
    kind = onnx.ModelProto if isinstance(given, onnx.ModelProto) else onnxsmith.Model
    for result, opset in zip(results, [14, 11, 9, 14, 14, 14], strict=True):
        assert result.ok and result and isinstance(result.model, kind)
        proto = as_proto(result.model)
        onnx.checker.check_model(proto, full_check=True)
        assert proto.opset_import[0].version == opset
        assert not difference(run_in_onnxruntime(proto, [X]), expected)
    assert (tmp_path / "c/model.c").is_file()
    assert results[-1].report.code_verification.status == "verified"
    assert (results[-2].report.values, results[-2].report.known) == (1, 1)


def test_a_report_has_the_fields_and_the_words_of_the_command(tmp_path):
    face, output = samples.EXAMPLES / "face.onnxtxt", tmp_path / "face.onnx"
    report = onnxsmith.fix(face, output, target="horizon-x3").report
    written = output.read_bytes()
    command = [BINARY, "fix", face, "-o", output, "--target", "horizon-x3"]
    assert subprocess.run(command, capture_output=True, text=True).stderr == f"{report}\n"
    fields = json.loads(subprocess.check_output([*command, "--format", "json"]))
    assert fields == {"ok": True, **report.to_dict()}
    assert written == output.read_bytes()
    first = report.diagnostics[0]
    assert (first.code, first.node.name, first.fix.kind) == ("batchnorm-spatial", "bn0", "assumed")
    assert (report.before.opset, report.after.opset) == (13, 11)
    assert report.verification.status == "verified"
    assert str(output) in report.next_command


def test_errors_in_a_model_are_no_failure_of_check():
    result = onnxsmith.check(samples.gate(), opset=11)
    assert not result and not result.ok
    assert result.report.errors[0].message == "opset 11 has no HardSwish"


def test_a_refusal_carries_its_diagnostics_also_through_a_pickle(tmp_path):
    with pytest.raises(onnxsmith.RefusedError, match=r"error\[cycle\]") as caught:
        onnxsmith.fix(samples.cycle(), tmp_path / "fixed.onnx")
    again = pickle.loads(pickle.dumps(caught.value))
    assert [found.code for found in again.diagnostics] == ["cycle"]
    assert str(again) == str(caught.value)
    assert not list(tmp_path.iterdir())


def test_a_notebook_shows_names_as_text():
    result = onnxsmith.check(samples.cycle())
    page = result._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page and "color:" in page
    assert "\x1b" not in page + repr(result)


def test_shapes_and_precision():
    fixed = onnxsmith.fix(samples.gate(), input_shapes={"x": np.array([5, 3])}).model
    assert [it.dim_value for it in fixed.graph.output[0].type.tensor_type.shape.dim] == [5, 3]
    named = onnxsmith.fix(fixed, input_shapes={None: ["max_len", 3]}).model
    assert named.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "max_len"
    half = onnxsmith.convert(samples.gate(), dtype=np.float16, convert_io=True).model
    assert half.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16


def test_given_inputs_are_verified_on():
    report = onnxsmith.fix(samples.gate(), opset=11, inputs={"x": [[1, 2, 3]]}).report
    assert (report.verification.input_sets, report.verification.inputs_generated) == (1, False)


def test_what_is_not_verified_warns_or_raises():
    never = samples.parsed("""g (float[2] x) => (float[2] y) {
        zero = Sub (x, x)  nan = Div (zero, zero)  y = HardSwish (nan) }""")
    with pytest.warns(onnxsmith.ReportWarning, match="not verified") as warned:
        assert not onnxsmith.fix(never, opset=11).ok
    assert warned[0].filename == __file__
    with pytest.raises(onnxsmith.RefusedError, match="not verified"):
        onnxsmith.fix(never, opset=11, strict=True)
    assert onnxsmith.fix(never, opset=11, verify=False).ok


def test_simplify_stands_in_for_onnxsim(form):
    model, ok = onnxsmith.simplify(form(samples.dense()), 3, overwrite_input_shapes={"x": [4, 2]})
    assert ok is True and [node.op_type for node in model.graph.node] == ["Gemm", "ArgMax"]
    x = np.float32(np.arange(8).reshape(4, 2))
    assert not difference(run_in_onnxruntime(model, [x]), run_in_onnxruntime(samples.dense(), [x]))


@pytest.mark.parametrize(
    "skipping",
    [{"perform_optimization": False}, {"skipped_optimizers": ["fuse_matmul_add_bias_into_gemm"]}],
)
def test_simplify_leaves_out_what_onnxsim_would(skipping):
    model = onnxsmith.simplify(samples.dense(), **skipping)[0]
    assert [node.op_type for node in model.graph.node] == ["MatMul", "Add", "ArgMax"]


def test_simplify_says_what_it_assumed():
    with pytest.warns(onnxsmith.ReportWarning, match="fixed by assuming"):
        onnxsmith.simplify(samples.EXAMPLES / "face.onnxtxt")


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda m: onnxsmith.check("absent.onnx"), OSError, "absent.onnx"),
        (lambda m: onnxsmith.check(b"<html>no</html>"), onnxsmith.FileError, "an HTML page"),
        (lambda m: onnxsmith.check(m.graph), onnxsmith.FileError, "GraphProto"),
        (lambda m: onnxsmith.check(7), TypeError, "a path, bytes"),
        (lambda m: onnxsmith.check(m, target="tvn"), ValueError, "tvm"),
        (lambda m: onnxsmith.check(m, opset="11"), TypeError, "opset"),
        (lambda m: onnxsmith.fix(m, opset=99), ValueError, "opsets 7 to"),
        (lambda m: onnxsmith.fix(m, dtype="int8"), ValueError, "fp16"),
        (lambda m: onnxsmith.fix(m, input_shapes={"z": [1]}), ValueError, "it takes x"),
        (lambda m: onnxsmith.fix(m, input_shapes={"x": 3}), TypeError, "a list of integers"),
        (lambda m: onnxsmith.fix(m, input_shapes=[1, 3]), TypeError, "by name"),
        (lambda m: onnxsmith.fix(m, inputs={"x": X[0]}), ValueError, "wrong shape"),
        (lambda m: onnxsmith.fix(m, verify=False, strict=True), ValueError, "`verify` is off"),
        (lambda m: onnxsmith.fix(m, "absent/out.onnx"), OSError, "absent/out.onnx"),
        (lambda m: onnxsmith.convert(m), ValueError, "opset"),
        (lambda m: onnxsmith.compile(m, "out", to="rust"), ValueError, "torch"),
        (lambda m: onnxsmith.simplify(m, "out.onnx"), TypeError, "output="),
        (lambda m: onnxsmith.simplify(m, skipped_optimizers=["x"]), ValueError, "ignore"),
        (lambda m: onnxsmith._native.panic_on_purpose(), onnxsmith.InternalError, r"bug.*\.rs:"),
    ],
)
def test_mistakes_raise_ordinary_exceptions(call, kind, words, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(kind, match=words):
        call(samples.gate())
    assert capfd.readouterr().err == ""


def test_the_package_is_the_command_too():
    def call(*words):
        command = [sys.executable, "-m", "onnxsmith", *words]
        return subprocess.run(command, capture_output=True, text=True)

    assert call("--version").stdout == f"onnxsmith {onnxsmith.__version__}\n"
    assert call("check", samples.EXAMPLES / "face.onnxtxt").returncode == 1
    assert call("check", "absent.onnx").returncode == 2


def test_without_torch_the_error_says_what_to_install():
    script = "import sys; sys.modules['torch'] = None; import onnxsmith; onnxsmith.torch"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'needs torch: pip install "onnxsmith[torch]"' in done.stderr


def test_simplify_drops_unused_outputs_and_keeps_the_inputs():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 14]>
        two (float[1,3] x, float[1,3] other, float[3] w) => (float[1,3] y, float[1,3] z)
        <float[3] w = {1, 2, 3}> {
            y = Mul (x, w)
            z = Add (y, other)
        }""")
    simplified, ok = onnxsmith.simplify(model, unused_output=["z"])
    assert ok and [node.op_type for node in simplified.graph.node] == ["Mul"]
    assert not difference(run_in_onnxruntime(simplified, [X, X]), [X * np.float32([1, 2, 3])])
    for unused in (["y", "z"], ["x"]):
        with pytest.raises(onnxsmith.UsageError, match="some of"):
            onnxsmith.simplify(model, unused_output=unused)


def test_the_examples_of_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(samples.EXAMPLES)
    exec(python_examples()[0], names := {})
    assert np.isfinite(names["embedding"]).all()
