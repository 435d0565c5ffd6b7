"""`extract`: each part must pass ONNX's checker, and give the whole's tensors in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from oracle import run_in_onnxruntime
from written import convolutions, parse, tensors_of

X = np.random.default_rng(1).standard_normal((2, 4, 6, 5), np.float32)


@pytest.fixture
def extract(onnxsmith, tmp_path):
    def run(model, flags):
        if model:
            onnx.save(model, tmp_path / "m.onnx")
        code, report = onnxsmith.report("extract", "m.onnx", "-o", "part.onnx", *flags.split())
        assert (tmp_path / "part.onnx").exists() == (code == 0)
        return (report["error"]["message"] if code else onnx.load(tmp_path / "part.onnx")), report

    return run


def names(ports):
    return [port.name for port in ports]


def check(part, whole, feeds):
    onnx.checker.check_model(part, full_check=True)
    tensors = feeds | tensors_of(whole, feeds)
    for port, actual in zip(part.graph.output, run_in_onnxruntime(part, tensors), strict=True):
        np.testing.assert_array_equal(actual, tensors[port.name])


@pytest.mark.parametrize(
    ("flags", "inputs", "outputs", "nodes", "weights"),
    [
        ("", ["x"], ["y"], 10, 15),
        ("--to n0", ["x"], ["n0"], 2, 5),
        ("--from r0", ["r0"], ["y"], 7, 10),
        ("--from r2 r0", ["r2", "r0"], ["y"], 1, 0),
        ("--from c1 --to r1 --to n1", ["c1"], ["r1", "n1"], 2, 4),
        ("--from n0 --to n0", ["n0"], ["n0"], 0, 0),
    ],
)
def test_a_part(extract, flags, inputs, outputs, nodes, weights):
    part, _ = extract(convolutions(), flags)
    check(part, convolutions(), {"x": X})
    graph = part.graph
    assert (names(graph.input), names(graph.output)) == (inputs, outputs)
    assert (len(graph.node), len(graph.initializer)) == (nodes, weights)
    given = {name for node in graph.node for name in node.output}
    assert set(names(graph.value_info)) == given - set(outputs)
    for port in [*graph.input, *graph.output, *graph.value_info]:
        assert onnx.helper.printable_type(port.type) == "FLOAT, Nx4x6x5"


def test_a_weight_becomes_an_input(extract):
    part, _ = extract(convolutions(), "--from x w0 --to c0")
    onnx.checker.check_model(part, full_check=True)
    assert (names(part.graph.input), len(part.graph.initializer)) == (["x", "w0"], 0)


def test_a_cut_that_does_not_suffice(extract):
    message, _ = extract(convolutions(), "--from r1")
    assert message == "the part needs further inputs: r0, or else the model's own x"


def test_a_misspelt_name(extract):
    message, _ = extract(convolutions(), "--to varianec1")
    assert "the nearest are variance1," in message


def test_one_output_of_a_node_that_is_needed_for_another(extract):
    whole = parse("""g (float[2,4,6,5] x) => (float[1,4,6,5] y) {
        p, q = Split (x) y = Sub (p, q) }""")
    part, _ = extract(whole, "--from x p")
    check(part, whole, {"x": X})
    [y] = run_in_onnxruntime(part, {"x": X, "p": np.zeros_like(X[:1])})
    np.testing.assert_array_equal(y, -X[1:])


def test_fixed_shapes_need_no_input(extract):
    whole = parse("""g (float[2,4,6,5] x) => (float[2,4,6,5] y) {
        size = Shape (x) flat = Flatten (x) y = Reshape (flat, size) }""")
    part, _ = extract(whole, "--from flat")
    check(part, whole, {"x": X})


def test_a_constant_that_becomes_an_input_is_not_folded(extract):
    whole = parse("""g (float[2,4,6,5] x) => (int64[4] y) <int64 k = {1}> {
        size = Shape (x) y = Add (size, k) }""")
    part, _ = extract(whole, "--from k")
    assert run_in_onnxruntime(part, [np.array(10)])[0].tolist() == [12, 14, 16, 15]


BRANCHES = """g (float[N,4,6,5] x, bool c) => (float[N,4,6,5] y) {
    a = acme.Outer (x) b = acme.Other (x) first = Relu (a)
    chosen = If (c) <then_branch = t () => (float[] p) { p = Add (first, b) },
                     else_branch = e () => (float[] q) { q = ReduceSum <keepdims = 0> (first) }>
    y = Add (chosen, x) }
    <domain: "acme", opset_import: ["" : 17, "acme" : 1]> Outer (p) => (q) { q = acme.Inner (p) }
    <domain: "acme", opset_import: ["" : 17]> Inner (p) => (q) { q = Neg (p) }
    <domain: "acme", opset_import: ["" : 17]> Other (p) => (q) { q = Abs (p) }"""


def test_only_the_functions_in_use_stay(extract):
    part, _ = extract(parse(BRANCHES), "--to first")
    check(part, parse(BRANCHES), {"x": X, "c": np.array(True)})
    assert names(part.functions) == ["Outer", "Inner"]


def test_what_a_subgraph_captures_is_needed(extract):
    whole = parse(BRANCHES)
    assert "further inputs: b," in extract(whole, "--from c first --to chosen")[0]
    assert "in a subgraph" in extract(whole, "--to p")[0]
    part, report = extract(whole, "--from c first b --to chosen")
    assert len(part.graph.node) == 1
    onnx.checker.check_model(part)
    assert "taken from a run" in report["warnings"][0]


def test_external_weights(extract, tmp_path):
    onnx.save(
        convolutions(),
        tmp_path / "m.onnx",
        save_as_external_data=True,
        location="w.bin",
        size_threshold=0,
    )
    part, _ = extract(None, "--from r0 --to r1")
    check(part, convolutions(), {"x": X})
    (tmp_path / "w.bin").unlink()
    part, report = extract(None, "--to c0")
    onnx.checker.check_model(part, full_check=True)
    assert names(part.graph.input) == ["x", "w0"]
    assert "w.bin" in report["warnings"][0]


def test_a_broken_model(extract):
    whole = parse("""g (float[2] x) => (float[2] y) <float[2] magic> {
        late = Neg (early) early = Abs (x) magic = acme.Magic (late) after = Exp (magic)
        lost = Add (after, nothing) one = Add (lost, two) two = Neg (one) y = Neg (two) }""")
    part, _ = extract(whole, "--from magic --to after")
    onnx.checker.check_model(part, full_check=True)
    assert len(extract(whole, "--to late")[0].graph.node) == 2
    assert len(extract(whole, "")[0].graph.node) == 8
    assert "rank of lost is not known" in extract(whole, "--from lost")[1]["warnings"][0]


def test_the_model_is_not_overwritten(onnxsmith, tmp_path):
    onnx.save(convolutions(), tmp_path / "m.onnx")
    assert onnxsmith.report("extract", "m.onnx", "--to", "c0", "-o", "./m.onnx")[0] == 2
    assert onnx.load(tmp_path / "m.onnx") == convolutions()


@pytest.mark.parametrize(("listed", "flags"), [("", "--from x s"), (", int64[2] s", "")])
def test_nothing_is_declared_that_an_input_can_change(extract, listed, flags):
    model = parse(f"""g (float[12] x{listed}) => (int64[2] y) <int64[2] s = {{3, 4}}> {{
        r = Reshape (x, s) y = Shape (r) }}""")
    session = onnxruntime.InferenceSession(extract(model, flags)[0].SerializeToString())
    (y,) = session.run(None, {"x": np.zeros(12, np.float32), "s": np.int64([6, 2])})
    assert y.tolist() == [6, 2]
