"""The generated PyTorch modules as their users meet them."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import test_control_flow as control_flow
from command import BINARY, Refused
from compare import assert_none, difference
from compiled import InTorch, call, torch_python
from networks import NETWORKS
from oracle import run_in_onnxruntime
from sketch import Sketch, random_inputs
from test_compile_c import AWKWARD_NAMES, with_awkward_names
from test_random_graphs import random_model

pytestmark = pytest.mark.torch


def assert_matches(onnxsmith, model, feeds, rtol=1e-4):
    """One module serves all the inputs."""
    folder, _ = onnxsmith.compile(model, "--to", "torch", "--no-verify")
    for inputs in feeds:
        inputs = (
            [inputs[it.name] for it in model.graph.input] if isinstance(inputs, dict) else inputs
        )
        actual, expected = InTorch.run_folder(folder, inputs), run_in_onnxruntime(model, inputs)
        assert_none([difference(actual, expected, rtol, rtol / 10)])
    return folder


def assert_is_clean(folder):
    rules = ["--isolated", "--line-length=100", "--select=E,F,I,W"]
    done = subprocess.run(
        [sys.executable, "-m", "ruff", "check", *rules, folder], capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("network", NETWORKS)
def test_networks(onnxsmith, network, seed):
    model = network(seed)
    assert_is_clean(assert_matches(onnxsmith, model, [random_inputs(model)]))


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_keep_their_dynamic_axes(onnxsmith, seed):
    model = random_model(np.random.default_rng(seed))
    feeds = [
        random_inputs(model, seed, batch=batch, length=length) | {"flag": np.array(flag)}
        for batch, length, flag in [(1, 5, True), (3, 2, False), (2, 1, True)]
    ]
    assert_matches(onnxsmith, model, feeds, rtol=2e-4)


@pytest.mark.parametrize("name", control_flow.CASES)
def test_control_flow(onnxsmith, name):
    model, feeds = control_flow.model_of(name), control_flow.CASES[name][2]
    assert_is_clean(assert_matches(onnxsmith, model, feeds))


def test_names_stay_names(onnxsmith):
    python_words = [
        "self",
        "torch",
        "class",
        "device",
        "x",
        "x_2",
        "F",
        "_gelu",
        '"""',
        "`0`",
        "forward",
    ]
    model = with_awkward_names([*AWKWARD_NAMES, *python_words])
    for weight, name in zip(model.graph.initializer, ["training", "to", "lambda"], strict=False):
        for node in model.graph.node:
            node.input[:] = [name if it == weight.name else it for it in node.input]
        weight.name = name
    assert_matches(onnxsmith, model, [random_inputs(model)])


def test_the_command_verifies_a_random_module(onnxsmith):
    s = Sketch()
    x = s.input("x", ["n", 3])
    model = s.model(
        s.Add(s.RandomNormalLike(x), s.Mul(x, s.RandomUniformLike(x, low=2.0, high=3.0)))
    )
    _, report = onnxsmith.compile(model, "--to", "torch", "--strict", "--python", torch_python())
    assert report["code_verification"]["status"] == "verified"
    with pytest.raises(Refused, match="cannot run PyTorch"):
        onnxsmith.compile(model, "--to", "torch", "--strict", "--python", sys.executable)


def test_random_numbers_have_their_distribution(onnxsmith):
    s = Sketch()
    normal = s.RandomNormal(shape=[20000], mean=3.0, scale=0.5)
    model = s.model(normal, s.RandomUniform(shape=[20000], low=-4.0, high=2.0))
    normal, uniform = InTorch(onnxsmith).run(model, [])
    found = [normal.mean(), normal.std(), uniform.min(), uniform.max()]
    np.testing.assert_allclose(found, [3, 0.5, -4, 2], atol=0.03)


def test_all_obstacles_are_listed_at_once(onnxsmith):
    s = Sketch(20)
    text = s.Cast(s.input("x", [4]), to=onnx.TensorProto.STRING)
    model = s.model(s.RegexFullMatch(text, pattern="1"))
    model.graph.node[0].name, model.graph.node[1].name = "speller", "matcher"
    with pytest.raises(Refused, match=r"(?s)speller.*matcher"):
        onnxsmith.compile(model, "--to", "torch")


ON_ANOTHER_DEVICE = """
import json, runpy, sys, torch
model = runpy.run_path(sys.argv[1] + "/model.py")["Model"]().to("meta")
print(json.dumps([it.device.type for it in model(torch.empty(5, 3, device="meta"))]))
"""


def test_tensors_follow_the_device(onnxsmith):
    s = Sketch()
    x = s.MatMul(s.input("x", ["n", 3]), s.weight(3, 2))
    count = s.Gather(s.Shape(x), 0)
    made = s.Range(0, count, 1), s.ConstantOfShape(s.Shape(x)), s.Shape(x), s.RandomNormalLike(x)
    folder, _ = onnxsmith.compile(
        s.model(*made, s.Gather(x, [1, 0])), "--to", "torch", "--no-verify"
    )
    assert InTorch.script(ON_ANOTHER_DEVICE, folder) == ["meta"] * 5


EXPORT_RESNET = """
import json, runpy, sys, torch, torchvision
torch.manual_seed(0)
original, x = torchvision.models.resnet18(), torch.randn(2, 3, 64, 64, requires_grad=True)
original(x)  # for statistics other than 0 and 1
original.eval()
if sys.argv[1].endswith(".pt2"):
    torch.export.save(torch.export.export(original, (x.detach(),)), sys.argv[1])
    sys.exit(print("null"))
def gradients(model):
    names, parameters = zip(("x", x), *model.named_parameters())
    found = torch.autograd.grad(model(x).square().sum(), parameters)
    return {name.replace(".", "_"): it for name, it in zip(names, found)}
expected, actual = gradients(original), gradients(runpy.run_path(sys.argv[1])["Model"]())
assert expected.keys() == actual.keys(), expected.keys() ^ actual.keys()
errors = [(actual[name] - it).abs().max() / it.abs().max() for name, it in expected.items()]
print(json.dumps(list(map(float, errors))))
"""


def test_an_imported_resnet_has_the_gradients_of_the_original(tmp_path):
    InTorch.script(EXPORT_RESNET, tmp_path / "model.pt2")
    call(BINARY, "import", tmp_path / "model.pt2", "--no-verify", "-o", tmp_path / "model.onnx")
    call(BINARY, "compile", tmp_path / "model.onnx", "--to", "torch", "--no-verify", "-o", tmp_path)
    errors = InTorch.script(EXPORT_RESNET, tmp_path / "model.py")
    assert len(errors) == 63
    assert max(errors) < 1e-4


PARAMETERS = """
import json, runpy, sys, torch
model = runpy.run_path(sys.argv[1] + "/model.py")["Model"]()
model(torch.ones(2, 3)).sum().backward()
print(json.dumps({name: it.grad.tolist() for name, it in model.named_parameters()}))
"""


def test_weights_stay_parameters_whatever_their_values(onnxsmith):
    s = Sketch(11)
    zeros, other_zeros, ones = (s.constant([it] * 3) for it in (0.0, 0.0, 1.0))
    y = s.Add(s.Mul(s.Add(s.input("x", ["n", 3]), zeros), s.Neg(ones)), other_zeros)
    folder, _ = onnxsmith.compile(s.model(y), "--to", "torch", "--no-verify")
    expected = {zeros: [-2] * 3, other_zeros: [2] * 3, ones: [-2] * 3}
    assert InTorch.script(PARAMETERS, folder) == expected


CORNERS = {
    "a loop that does nothing": """g (float[2] x) => (float[2] y) <int64 n = {2}> {
        y = Loop (n, "", x) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t) {
            d = Identity (c) t = Identity (s) }> }""",
    "constants of one name": """g (bool flag, float[2] x) => (float[2] y) {
        y = If (flag) <
            then_branch = a () => (float[2] p) <float[2] w = {1, 2}> { p = Mul (x, w) },
            else_branch = b () => (float[2] q) <int64[2] w = {1, 0}> { q = Gather (x, w) }> }""",
    "a float exponent of doubles": """g (double[9] x) => (double[9] y) <float e = {2.1}> {
        a = Abs (x) y = Pow (a, e) }""",
    "sizes that wrap": """g (float[n] x) => (int64[1] y) <int64[1] most = {9223372036854775807}> {
        s = Shape (x) y = Add (s, most) }""",
}


@pytest.mark.parametrize("name", CORNERS)
def test_corners(onnxsmith, name):
    model = control_flow.parse(CORNERS[name])
    assert_matches(onnxsmith, model, [random_inputs(model, seed, n=3) for seed in range(4)], 1e-9)


def test_a_chaotic_loop_is_neither_verified_nor_called_wrong(onnxsmith):
    model = control_flow.parse("""g (float[64] x) => (float[64] y)
        <int64 n = {80}, float r = {3.3}> {
        y = Loop (n, "", x) <body = b (int64 i, bool c, float[64] s) => (bool d, float[64] t) {
            d = Identity (c) u = Sin (s) t = Mul (u, r) }> }""")
    _, report = onnxsmith.compile(model, "--to", "torch", "--python", torch_python())
    assert report["code_verification"]["status"] == "not-verified"
