"""`onnxsmith.torch`. It runs in the environment with PyTorch, and uses a GPU if there is one."""

import copy
import io
import pickle

import numpy as np
import onnx
import onnxruntime
import onnxsmith
import pytest
import samples
from compare import assert_none, difference
from manual import python_examples
from networks import NETWORKS
from oracle import run_in_onnxruntime
from sketch import random_inputs

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("error::onnxsmith.ReportWarning")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class MatrixVector(nn.Module):
    def forward(self, matrix, vector):
        return torch.mv(torch.sigmoid(matrix), torch.sigmoid(vector))


def classifier():
    return nn.Sequential(
        nn.Conv2d(3, 64, 3),
        nn.BatchNorm2d(64),
        nn.Hardswish(),
        nn.Conv2d(64, 32, 3),
        nn.Dropout(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 4),
    )


def arrays(tensors):
    tensors = tensors if isinstance(tensors, tuple | list) else [tensors]
    return [tensor.detach().cpu().numpy() for tensor in tensors]


def assert_computes(proto, module, *inputs):
    expected = copy.deepcopy(module).cpu().eval()(*(it.cpu() for it in inputs))
    assert_none([difference(run_in_onnxruntime(proto, arrays(inputs)), arrays(expected), 1e-4)])


def sizes(port):
    return [axis.dim_param or axis.dim_value for axis in port.type.tensor_type.shape.dim]


def test_mv_is_exported_at_opset_11_and_run_node_by_node(tmp_path, capsys):
    net, matrix, vector = MatrixVector(), torch.randn(2, 3), torch.randn(3)
    names = {"input_names": ["matrix", "vector"], "output_names": ["output"]}
    done = onnxsmith.torch.export(
        net, (matrix, vector), tmp_path / "net.onnx", opset_version=11, **names
    )
    proto = onnx.load(tmp_path / "net.onnx")
    onnx.checker.check_model(proto, full_check=True)
    assert done.ok and done.report.verification.difference_from_expected < 1e-6
    assert (proto.opset_import[0].version, proto.graph.output[0].name) == (11, "output")
    assert_computes(proto, net, matrix, vector)

    result = onnxsmith.torch.OnnxTorchRuntime(proto).run(matrix, vector, verbose=True)
    torch.testing.assert_close(result, net(matrix, vector))
    shown = capsys.readouterr().out
    assert "= Sigmoid (matrix)" in shown and "= MatMul (" in shown
    assert f"output: float32[2] from {result.min():.6g} to {result.max():.6g}" in shown


def test_a_file_is_tuned_and_exported_again(tmp_path, device):
    axes = {"input_names": ["image"], "dynamic_axes": {"image": {0: "batch"}}}
    onnxsmith.torch.export(classifier(), torch.randn(1, 3, 8, 8), tmp_path / "a.onnx", **axes)
    module = onnxsmith.torch.load(tmp_path / "a.onnx").to(device).train()
    images, labels = torch.randn(8, 3, 8, 8, device=device), torch.arange(8, device=device) % 4
    optimizer, losses = torch.optim.Adam(module.parameters(), 1e-2), []
    for _ in range(20):
        optimizer.zero_grad()
        losses.append(nn.functional.cross_entropy(module(images), labels))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    assert all(it.grad is not None for it in module.parameters())
    assert onnxsmith.torch.export(module, images[:1], tmp_path / "b.onnx", opset_version=11, **axes)
    assert module.training
    assert_computes(onnx.load(tmp_path / "b.onnx"), module, images)


def test_axes_are_dynamic_although_the_example_has_one_item():
    module = Function(lambda ids, mask, other: ((ids * mask).cumsum(1), other.flatten(1)))
    ones = torch.ones(1, 5, dtype=torch.int64)
    axes = {0: "batch", -1: "length"}
    proto = onnxsmith.torch.export(
        module,
        (ones, ones, torch.zeros(1, 2, 2)),
        input_names=["ids", "mask", "other"],
        output_names=["sums"],
        dynamic_axes={"ids": axes, "mask": axes, "other": {0: "batch"}, "sums": [0, 1]},
        do_constant_folding=True,
        export_params=True,
    ).model.to_proto()
    assert [sizes(it) for it in proto.graph.output] == [["batch", "length"], ["batch", 4]]
    ids = torch.randint(9, (3, 7))
    assert_computes(proto, module, ids, ids % 2, torch.randn(3, 2, 2))


def test_keywords_nested_arguments_and_open_files():
    class Nested(nn.Module):
        def forward(self, pair, scale=1, absent=None, *, bias):
            return {"sum": pair[0] * scale - pair[1] + bias, "nothing": None}

    x, y, bias = torch.randn(3, 4)
    file = io.BytesIO()
    onnxsmith.torch.export(Nested(), ([x, y], {"bias": bias, "scale": 3}), f=file)
    (actual,) = run_in_onnxruntime(onnx.load_from_string(file.getvalue()), arrays([x, y, bias]))
    assert not difference(actual, (x * 3 - y + bias).numpy())


def test_a_target_is_met(tmp_path):
    image = torch.randn(1, 3, 8, 8)
    done = onnxsmith.torch.export(classifier(), image, tmp_path / "m.onnx", target="horizon-x3")
    assert done.report.after.opset == 11 and "hb_mapper" in done.report.next_command
    assert onnxsmith.check(tmp_path / "m.onnx", target="horizon-x3")


@torch.library.custom_op("own::leaky_scale", mutates_args=())
def leaky_scale(x: torch.Tensor, scale: float) -> torch.Tensor:
    return torch.from_numpy(np.where(x.numpy() > 0, x.numpy(), x.numpy() * scale))


leaky_scale.register_fake(lambda x, scale: torch.empty_like(x))


@pytest.mark.parametrize("key", ["own::leaky_scale", torch.ops.own.leaky_scale, leaky_scale])
def test_a_custom_operator_is_a_function_of_others(key):
    module, x = Function(lambda x: leaky_scale(x + 1, 0.25).sum(1)), torch.randn(2, 9)
    done = onnxsmith.torch.export(module, x, custom_operators={key: nn.functional.leaky_relu})
    assert_computes(done.model.to_proto(), module, 3 * x)


def test_a_missing_or_wrong_definition_is_refused(tmp_path):
    module, path = Function(lambda x: leaky_scale(x - 0.5, 0.25)), tmp_path / "m.onnx"
    with pytest.raises(onnxsmith.RefusedError, match="own::leaky_scale"):
        onnxsmith.torch.export(module, torch.randn(9), path)
    # It is right on the example, and on nothing else.
    wrong = {"own::leaky_scale": lambda x, scale: x * scale}
    with pytest.raises(onnxsmith.RefusedError, match="unexpected-output"):
        onnxsmith.torch.export(module, torch.zeros(9), path, custom_operators=wrong)
    assert not path.exists()


def test_a_trace_that_fails_at_the_example_s_own_size_is_refused():
    module = Function(lambda x: x * 2 if x.shape[0] == 1 else x)
    with pytest.raises(onnxsmith.RefusedError, match="unexpected-output"):
        onnxsmith.torch.export(module, torch.ones(1, 3), input_names=["x"], dynamic_axes={"x": [0]})


def test_a_random_module_is_not_called_verified(device):
    module, state = Function(lambda x: x + torch.rand_like(x)), torch.get_rng_state()
    with pytest.warns(onnxsmith.ReportWarning, match="not verified.*random"):
        assert not onnxsmith.torch.export(module, torch.ones(3, device=device))
    assert torch.equal(state, torch.get_rng_state())


def test_the_module_keeps_its_state():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x):
            return x.mul_(self.calls.add_(1))

    module, x = Counting(), torch.ones(2)
    with pytest.warns(onnxsmith.ReportWarning, match="state-not-kept"):
        assert onnxsmith.torch.export(module, x, input_names=["x"], dynamic_axes={"x": [0]})
    assert (module.calls.item(), x.tolist()) == (0, [1, 1])


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"dynamic_axes": {"z": [0]}}, ValueError, r"has \['z'\]"),
        ({"dynamic_axes": {"m": [2]}}, ValueError, "no axis 2"),
        ({"dynamic_axes": {"m": {0: "n"}, "v": {0: "n"}}}, ValueError, "is 2 and also 3"),
        ({"output_names": ["a", "b"]}, ValueError, "2 output names"),
        ({"custom_operators": {"own::absent": abs}}, ValueError, "no operator"),
        ({"export_params": False}, ValueError, "export_params"),
        ({"opset": 11}, TypeError, "opset"),
    ],
)
def test_a_wrong_export_says_why(options, kind, words):
    example = torch.randn(2, 3), torch.randn(3)
    with pytest.raises(kind, match=words):
        onnxsmith.torch.export(MatrixVector(), example, input_names=["m", "v"], **options)


@pytest.mark.parametrize("network", NETWORKS)
def test_networks_run_as_in_onnxruntime(network, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model = network(1)
    inputs = random_inputs(model)
    tensors = [torch.from_numpy(inputs[it.name]).to(device) for it in model.graph.input]
    runtime, expected = onnxsmith.torch.OnnxTorchRuntime(model), run_in_onnxruntime(model, inputs)
    for verbose in (False, True):
        assert_none([difference(arrays(runtime.run(*tensors, verbose=verbose)), expected, 1e-4)])


def test_subgraphs_are_shown_and_carry_gradients(capsys, device):
    x = torch.randn(3, 3, device=device, requires_grad=True)
    runtime = onnxsmith.torch.OnnxTorchRuntime(samples.counting())
    y = runtime.run(torch.tensor(2, device=device), x, verbose=True)
    expected = (x @ x).tanh().matrix_power(2).tanh()
    torch.testing.assert_close(*(torch.autograd.grad(it.sum(), x) for it in (y, expected)))
    assert (
        capsys.readouterr().out.count("\n    b = Tanh (square)\n      b: float32[3, 3] from") == 2
    )
    runtime.run(torch.tensor(2, device=device), x)
    assert capsys.readouterr().out == ""


def test_several_outputs_are_a_tuple_without_gradients():
    y, best = onnxsmith.torch.OnnxTorchRuntime(samples.dense()).run(torch.tensor([[1.0, -2]]))
    assert (y.numpy().tolist(), best.tolist()) == ([[10.5, -9, 20]], [2])


@pytest.mark.parametrize(
    ("inputs", "kind", "words"),
    [
        ((), ValueError, r"takes 'x': tensor\(float\) \['n', 2\]"),
        ((torch.ones(2, 3),), ValueError, r"\['n', 2\], not torch.float32 \[2, 3\]"),
        ((torch.ones(2, 2).int(),), ValueError, "not torch.int32"),
        ((np.ones((2, 2), "f"),), TypeError, "not ndarray"),
        ((torch.ones(2, 2).double(),), onnxsmith.ReportWarning, "narrowed"),
    ],
)
def test_a_wrong_input_says_what_was_expected(inputs, kind, words):
    with pytest.raises(kind, match=words):
        onnxsmith.torch.OnnxTorchRuntime(samples.dense()).run(*inputs)


def test_random_and_bfloat16_models_are_verified():
    model = samples.parsed("""g (bfloat16[4,3] x) => (bfloat16[4,3] y, float[4,3] z, int32[4,2] c)
            <bfloat16[3] w = {16256, 16384, 16448}> {
        y = Mul (x, w)
        wide = Cast <to = 1> (y)
        noise = RandomNormalLike (wide)
        z = Add (wide, noise)
        c = Multinomial <sample_size = 2> (wide)
    }""")
    state = torch.get_rng_state()
    module = onnxsmith.torch.load(model, strict=True)
    assert torch.equal(state, torch.get_rng_state())
    assert module(torch.ones(4, 3, dtype=torch.bfloat16))[0][0].tolist() == [1, 2, 3]


def test_a_wrong_module_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "tanh", torch.sin)
    monkeypatch.setattr(torch.Tensor, "tanh", torch.sin)
    with pytest.raises(onnxsmith.RefusedError, match="results-differ"):
        onnxsmith.torch.load(samples.parsed("g (float[4] x) => (float[4] y) { y = Tanh (x) }"))


def test_a_loaded_module_is_copied_and_pickled():
    module, x = onnxsmith.torch.load(samples.dense()), torch.randn(4, 2)
    expected = module(x)[0]
    copies = [copy.deepcopy(module), pickle.loads(pickle.dumps(module))]
    for parameter in module.parameters():
        parameter.data.zero_()
    for other in copies:
        torch.testing.assert_close(other(x)[0], expected)


def test_a_session_takes_tensors():
    x = torch.randn(2, 4).T
    expected = onnxruntime.InferenceSession(samples.dense().SerializeToString())
    actual = onnxsmith.InferenceSession(samples.dense()).run(None, {"x": x})
    assert not difference(actual, expected.run(None, {"x": x.numpy()}))


def test_dynamic_shapes_are_tried_at_other_sizes():
    shapes = (({0: torch.export.Dim("batch")},),)
    assert onnxsmith.torch.export(Function(torch.relu), torch.ones(3, 2), dynamic_shapes=shapes)
    squeezing = Function(lambda x: x.squeeze().softmax(0))
    with pytest.raises(onnxsmith.RefusedError, match="a trace records one path"):
        onnxsmith.torch.export(squeezing, torch.ones(3, 2), dynamic_shapes=shapes)


def test_a_result_is_no_view_of_a_weight():
    model = samples.parsed("""g (float[2] x) => (float[2] y, float[1,2] z)
        <float[2] w = {1, 2}, int64[1] first = {0}> { y = Add (x, w) z = Unsqueeze (w, first) }""")
    runtime = onnxsmith.torch.OnnxTorchRuntime(model)
    runtime.run(torch.zeros(2))[1].zero_()
    assert runtime.run(torch.zeros(2))[0].tolist() == [1, 2]


def test_the_example_of_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(python_examples()[1], names := {"__name__": __name__})
    torch.testing.assert_close(names["result"], names["Net"]()(names["matrix"], names["vector"]))
