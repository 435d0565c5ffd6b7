"""The generated C as its users meet it: whole networks, compilers, linking and bad input."""

import shutil

import numpy as np
import onnx
import pytest
import test_quantized_models as quantized
from command import REPOSITORY, Refused
from compare import assert_none, difference
from compiled import SANITIZERS, STRICT, Broken, InC, call
from networks import NETWORKS, image_network
from onnxruntime import quantization
from oracle import run_in_onnxruntime
from sketch import Sketch, random_inputs

BUILDS = {
    "loops": ("-O0", ["cc", "-O1", *SANITIZERS]),
    "fused": ("-O1", ["cc", "-O2"]),
    "vectors": ("-O2", ["cc", "-O1", *SANITIZERS]),
    "native": ("-O2", ["cc", "-O2", "-march=native"]),
    "plain": ("-O2", ["cc", "-O2", "-DOX_PLAIN", "-pedantic"]),
    "clang": ("-O2", ["clang", "-O2", "-march=native"]),
}
AWKWARD_NAMES = [
    "*/ int",
    '"\n#error',
    "int",
    "??/",
    "x\\",
    "{body}",
    "@_OK $_run",
    "é",
    "a.b",
    "a_b",
]


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def assert_matches(runner, model, rtol=1e-4, atol=1e-5):
    inputs = list(random_inputs(model).values())
    expected = run_in_onnxruntime(model, inputs)
    assert_none([difference(runner.run(model, inputs, expected), expected, rtol, atol)])


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("network", NETWORKS)
def test_networks(onnxsmith, network, build):
    level, compiler = BUILDS[build]
    need(compiler[0])
    first = 2 * list(BUILDS).index(build)
    for seed in first, first + 1:
        assert_matches(InC(onnxsmith, level, compiler=compiler), network(seed))


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_quantized_networks(onnxsmith, tmp_path, form, level):
    model, path = (
        quantized.float_model(quantized.CLASSIFIER, quantized.WEIGHTS),
        tmp_path / "q.onnx",
    )
    x = np.random.default_rng(1).normal(size=(2, 3, 12, 12)).astype(np.float32)
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
    else:
        data, kind = quantized.Calibration(x), quantization.QuantFormat[form]
        quantization.quantize_static(model, path, data, kind, per_channel=True, reduce_range=True)
    expected = run_in_onnxruntime(onnx.load(path), [x])
    runner = InC(onnxsmith, level, "--input-shape", "x=2x3x12x12", compiler=["cc", *SANITIZERS])
    assert_none([difference(runner.run(onnx.load(path), [x], expected), expected, atol=1.01 / 255)])


def test_the_xor_model_runs_as_it_was_exported(onnxsmith):
    model = onnx.parser.parse_model((REPOSITORY / "examples/xor.onnxtxt").read_text())
    for a, b in np.ndindex(2, 2):
        expected = [np.float32([[a ^ b]])]
        assert InC(onnxsmith).run(model, [np.float32([[a, b]])], expected) == expected


def test_the_command_verifies_the_code(onnxsmith, monkeypatch):
    _, report = onnxsmith.compile(image_network(0), "--strict")
    assert report["code_verification"]["status"] == "verified"
    s = Sketch()
    model = s.model(s.Sin(s.input("x", [4])))
    monkeypatch.setenv("CFLAGS", "-include math.h -Dsinf=cosf -w")
    with pytest.raises(Refused, match="results-differ"):
        onnxsmith.compile(model)
    assert not (onnxsmith.scratch / "compiled").exists()


def test_without_a_compiler_the_code_is_written_and_not_called_verified(onnxsmith, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    folder, report = onnxsmith.compile(image_network(0))
    assert report["code_verification"]["status"] == "not-verified"
    assert (folder / "model.c").exists()
    with pytest.raises(Refused, match="no-such-compiler"):
        onnxsmith.compile(image_network(0), "--strict")


def test_two_models_link_together_without_a_heap_or_mutable_globals(onnxsmith, tmp_path):
    for name, seed in ("first", 0), ("second", 1):
        folder, _ = onnxsmith.compile(image_network(seed), "--name", name, "--embed", "--no-verify")
        shutil.move(folder, tmp_path / name)
        call(
            "cc",
            *STRICT,
            "-O1",
            "-fno-pie",
            "-c",
            tmp_path / name / "model.c",
            "-o",
            tmp_path / f"{name}.o",
        )
        symbols = [line.split()[-2:] for line in call("nm", tmp_path / f"{name}.o").splitlines()]
        assert {it for kind, it in symbols if kind == "T"} == {f"{name}_run", f"{name}_explain"}
        assert not [it for kind, it in symbols if kind in "bBdDC" or "alloc" in it]
    (tmp_path / "both.c").write_text(
        '#include "first/model.h"\n#include "second/model.h"\n'
        "int main(void) { return *first_explain(FIRST_OK) != *second_explain(SECOND_OK); }\n"
    )
    objects = [tmp_path / it for it in ("both.c", "first.o", "second.o")]
    call("cc", *STRICT, "-no-pie", *objects, "-lm", "-o", tmp_path / "both")
    call(tmp_path / "both")


def test_embedded_weights(onnxsmith):
    assert_matches(InC(onnxsmith, "--embed"), image_network(3))


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"])
def test_a_network_builds_for_a_microcontroller(onnxsmith, core):
    need("arm-none-eabi-gcc")
    folder, _ = onnxsmith.compile(image_network(0), "--embed", "--no-verify")
    flags = [*STRICT, "-Os", "-mthumb", *f"-mcpu={core}".split(), "-nostartfiles", "-emodel_run"]
    call("arm-none-eabi-gcc", *flags, folder / "model.c", "-lm", "-o", folder / "model.elf")
    assert "alloc" not in call("arm-none-eabi-nm", folder / "model.elf")


def test_the_code_checks_its_weights(onnxsmith):
    other = (onnxsmith.compile(image_network(1), "--no-verify")[0] / "model.weights").read_bytes()
    assert_matches(InC(onnxsmith), image_network(0))
    folder = onnxsmith.scratch / "compiled"
    own = (folder / "model.weights").read_bytes()
    files = [folder / it for it in ("model.weights", "input_0", "output_0", "output_1")]
    damages = {
        "not weights": b"x" + own[1:],
        "another version": own[:8] + b"\x02" + own[9:],
        "other code": other[:64] + own[64:],
        "damaged": own[:-9] + bytes([own[-9] ^ 1]) + own[-8:],
        "must have": own[:-1],
    }
    for words, damaged in damages.items():
        files[0].write_bytes(damaged)
        with pytest.raises(Broken, match=words):
            call(folder / "app", *files)


def test_an_index_out_of_range_is_an_error(onnxsmith):
    s = Sketch()
    model = s.model(s.Gather(s.weight(3, 2), s.input("i", [1], 7)))
    with pytest.raises(Broken, match="out of range"):
        InC(onnxsmith).run(model, [np.array([3])], [np.zeros((1, 2), np.float32)])


def with_awkward_names(names):
    s = Sketch()
    total = s.weight(9)
    for name in names:
        total = s.Add(s.Sin(s.input(name, [9])), s.Mul(total, s.weight(9, seed=name)))
        s.nodes[-1].name = s.nodes[-2].input[1] = s.weights[-1].name = f"{name}.0.{name}"
    s.nodes[-1].output[0] = "".join(names)
    return s.model("".join(names))


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["--embed"]])
def test_names_stay_names(onnxsmith, flags):
    assert_matches(InC(onnxsmith, *flags), with_awkward_names(AWKWARD_NAMES))


def test_all_obstacles_are_listed_at_once(onnxsmith):
    s = Sketch()
    x = s.input("x", [4])
    outputs = s.NonZero(x), s.RandomNormalLike(x), s.Cast(x, to=onnx.TensorProto.STRING)
    for node, name in zip(s.nodes, ["finder", "noise", "speller"], strict=True):
        node.name = name
    with pytest.raises(Refused, match=r"(?s)finder.*noise.*speller"):
        onnxsmith.compile(s.model(*outputs))


def test_a_dynamic_axis_needs_a_size(onnxsmith):
    s = Sketch()
    with pytest.raises(Refused, match="--input-shape"):
        onnxsmith.compile(s.model(s.Relu(s.input("x", ["batch", 4]))))


def test_verification_allows_a_quantised_tie_and_no_other_rounding(onnxsmith, monkeypatch):
    s = Sketch()
    y = s.Conv(s.input("x", [1, 16, 40, 40]), s.weight(32, 16, 3, 3))
    scale, zero = np.float32(0.03), np.int8(0)
    model = s.model(s.DequantizeLinear(s.QuantizeLinear(y, scale, zero), scale, zero))
    _, report = onnxsmith.compile(model, "--strict")
    assert report["code_verification"]["status"].startswith("verified")
    biased = onnxsmith.scratch / "biased-cc"
    biased.write_text('sed -i "s|= x / step;|= x / step - 0.2f;|" "$2" && exec cc "$@"')
    monkeypatch.setenv("CC", f"sh {biased}")
    monkeypatch.setenv("CFLAGS", "-O1")
    with pytest.raises(Refused, match="results-differ"):
        onnxsmith.compile(model)
