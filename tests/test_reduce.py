"""`reduce`, with `grep` in the part of a tool that fails on some operators."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from command import BINARY
from onnx import helper, numpy_helper
from oracle import run_in_onnxruntime
from written import convolutions, parse

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the commands are for a POSIX shell")


def failing_on(*words, action="exit 3"):
    """A command that does something if the model's file has all the words."""
    found = " && ".join(f'grep -q {word} "$0"' for word in words)
    return ["--", "sh", "-c", f"if {found}; then {action}; fi", "{}"]


@pytest.fixture
def reduce(onnxsmith, tmp_path):
    def run(model, *words):
        if model:
            onnx.save(model, tmp_path / "m.onnx")
        code, report = onnxsmith.report("reduce", "m.onnx", "-o", "out.onnx", *words)
        assert (tmp_path / "out.onnx").exists() == (code == 0)
        return (code if code else onnx.load(tmp_path / "out.onnx")), report

    return run


def operators(model):
    return [node.op_type for node in model.graph.node]


def branches(length, count=1, **odd):
    """Chains of Neg that are summed, with other operators at some of their places."""
    places = {place: operator for operator, place in odd.items()}
    model = parse("g (float[N,3] x) => (float[N,3] y) {}")
    for place in range(length * count):
        source = f"v{place - 1}" if place % length else "x"
        model.graph.node.append(helper.make_node(places.get(place, "Neg"), [source], [f"v{place}"]))
    ends = [f"v{(branch + 1) * length - 1}" for branch in range(count)]
    model.graph.node.append(helper.make_node("Sum", ends, ["y"]))
    return model


@pytest.mark.parametrize("place", [0, 77, 499])
def test_one_node_takes_a_bisection(reduce, place):
    result, report = reduce(branches(100, 5, Erf=place), *failing_on("Erf"))
    onnx.checker.check_model(result, full_check=True)
    assert operators(result) == ["Erf"]
    assert report["tries"] <= 2 + np.ceil(np.log2(501))


@pytest.mark.parametrize(("first", "second"), [(40, 41), (3, 90), (50, 450)])
def test_two_nodes(reduce, first, second):
    result, report = reduce(branches(100, 5, Erf=first, Cosh=second), *failing_on("Erf", "Cosh"))
    onnx.checker.check_model(result, full_check=True)
    assert operators(result) == ["Erf", "Cosh"]
    assert report["tries"] < 30


def test_nodes_that_must_stay_connected(reduce):
    has_one_input = f'[ $({BINARY} inspect "$0" | grep -c "float\\[") = 2 ] && exit 3; exit 0'
    command = failing_on("Erf", "Cosh", action=has_one_input)
    result, report = reduce(branches(200, Erf=10, Cosh=180), *command)
    assert operators(result) == ["Erf", "Cosh"]
    assert result.graph.node[1].input == result.graph.node[0].output
    assert report["tries"] < 60


def test_an_invalid_model(reduce):
    model = parse("""g (float[2,3] x, int64[2,3] i) => (float[2,3] y) {
        a = Neg (x) b = Abs (i) wrong = Add (a, b) c = Exp (wrong) y = Add (c, nothing) }""")
    result, _ = reduce(model, "--match", r"error\[mixed-types", "--", BINARY, "check", "{}")
    assert [list(node.output) for node in result.graph.node] == [["wrong"]]
    result, _ = reduce(model, "--match", "defines the tensor nothing", "--", BINARY, "check", "{}")
    assert operators(result) == ["Add"]


def test_branches_and_functions_are_opened(reduce):
    model = parse("""g (float[3] x, bool c) => (float[3] y) { n = Neg (x)
        y = If (c) <then_branch = t () => (float[3] p) { a = Abs (n) p = acme.F (a) },
                    else_branch = e () => (float[3] q) { q = Neg (n) }> }
        <domain: "acme", opset_import: ["" : 17]> F (p) => (r) { q = Erf (p) r = Neg (q) }""")
    result, _ = reduce(model, *failing_on("Erf"))
    onnx.checker.check_model(result, full_check=True)
    assert (operators(result), len(result.functions)) == (["Erf"], 0)


def test_another_ending_is_another_failure(reduce):
    script = 'grep -q Erf "$0" && kill -SEGV $$; grep -q Cosh "$0" && exit 1; exit 0'
    result, _ = reduce(branches(20, Cosh=2, Erf=15), "--", "sh", "-c", script, "{}")
    assert operators(result) == ["Erf"]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_a_hang_is_a_failure_and_leaves_no_process(reduce, tmp_path):
    command = failing_on("Erf", action="sleep 100 & echo $! >> pids; wait")
    result, _ = reduce(branches(2, Erf=1), "--timeout", "0.5", *command)
    assert operators(result) == ["Erf"]
    assert not any(map(is_running, (tmp_path / "pids").read_text().split()))


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (failing_on("Erf"), 1, "must fail on the whole model"),
        (["--match", "oops", *failing_on("Neg")], 1, "--match finds nothing"),
        (["--", "false"], 2, "needs a {}"),
        (["--", "no-such-program", "{}"], 2, "cannot run no-such-program"),
    ],
)
def test_a_command_that_is_no_use(reduce, words, code, cause):
    result, report = reduce(branches(4), *words)
    assert result == code
    assert cause in report["error"]["message"]


def test_the_model_is_not_overwritten(onnxsmith, tmp_path):
    onnx.save(branches(4), tmp_path / "m.onnx")
    (tmp_path / "link.onnx").symlink_to("m.onnx")
    assert onnxsmith.report("reduce", "m.onnx", "-o", "link.onnx", *failing_on("Neg"))[0] == 2
    assert onnx.load(tmp_path / "m.onnx") == branches(4)


@pytest.mark.parametrize(
    ("name", "strips"), [("SIGINT", False), ("SIGTERM", True), ("SIGKILL", False)]
)
def test_an_interrupted_search_keeps_the_smallest_so_far(tmp_path, name, strips):
    onnx.save(branches(63, Erf=0), tmp_path / "m.onnx")
    stall = """echo >> tries
        if [ $(wc -l < tries) = 4 ]; then echo $$ > new; mv new pid; exec sleep 5; fi"""
    words = ["--strip"] * strips + failing_on("Erf", action=f"{stall}; exit 3")
    command = [BINARY, "--format", "json", "reduce", "m.onnx", "-o", "out.onnx", *words]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as search:
        while search.poll() is None and not (tmp_path / "pid").exists():
            time.sleep(0.01)
        search.send_signal(getattr(signal, name))
        output = search.communicate()[0]
    [kept] = tmp_path.glob("out.*")
    assert kept.name == ("out.unstripped.onnx" if strips else "out.onnx")
    assert operators(onnx.load(kept)) == ["Erf"] + 15 * ["Neg"]
    if name != "SIGKILL":
        assert search.returncode == 128 + getattr(signal, name)
        assert json.loads(output)["output"] == kept.name
        assert not is_running((tmp_path / "pid").read_text().strip())


@pytest.mark.parametrize(("word", "files"), [("Conv", 1), ("location", 2)])
def test_external_weights_leave_no_stale_files(reduce, tmp_path, word, files):
    path = tmp_path / "m.onnx"
    onnx.save(convolutions(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    result, _ = reduce(None, *failing_on("Conv", word))
    onnx.checker.check_model(result, full_check=True)
    assert (operators(result), len(list(tmp_path.glob("out.*")))) == (["Conv"], files)


WEIGHT = np.frombuffer(b"wEiGhTs!" * 8, np.float32).reshape(4, 4)


def confidential():
    model = parse("""secret (float[secret_size,4] secret_x) => (float[?,2] secret_y)
        <int64[2] secret_shape = {-1, 2}> {
        secret_a = MatMul (secret_x, secret_w) secret_k = Constant <value_float = 1234.5> ()
        secret_b = Mul (secret_a, secret_k) secret_y = Reshape (secret_b, secret_shape) }""")
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(WEIGHT, "secret_w"))
    model.producer_name = model.domain = "secret"
    graph.input[0].type.denotation = graph.input[0].type.tensor_type.shape.dim[1].denotation = (
        "secret"
    )
    for part in [model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output]:
        part.doc_string = "secret"
        part.metadata_props.add(key="secret", value="secret.py:12")
    for node in graph.node:
        node.name = f"{node.output[0]}_node"
        for attribute in node.attribute:
            attribute.doc_string = "secret"
    return model


@pytest.mark.parametrize(
    ("needed", "report_says"),
    [([], None), (["wEiGhTs"], "the weight"), (["secret_a"], "the names")],
)
def test_stripping(reduce, tmp_path, needed, report_says):
    command = failing_on("MatMul", "Constant", "Reshape", *needed)
    result, report = reduce(confidential(), "--strip", *command)
    onnx.checker.check_model(result, full_check=True)
    run_in_onnxruntime(result, [np.ones((3, 4), np.float32) for _ in result.graph.input])
    content = (tmp_path / "out.onnx").read_bytes()
    assert (b"secret" in content) == (needed == ["secret_a"])
    assert (b"wEiGhTs" in content) == (needed == ["wEiGhTs"])
    assert np.float32(1234.5).tobytes() not in content and b"secret.py" not in content
    *left, shapes = report["not_stripped"]
    assert "[-1,2]" in shapes
    assert [it.startswith(report_says) for it in left] == [True] * len(needed)
    assert [path.name for path in tmp_path.glob("out.*")] == ["out.onnx"]


def test_stripping_admits_what_it_cannot_hide(reduce):
    code, report = reduce(confidential(), "--strip", *failing_on("secret.py"))
    assert code == 1 and "so far is out.unstripped.onnx" in report["error"]["message"]
    custom = parse('g (float[2] x) => (float[2] y) { y = acme.Magic <key = "secret"> (x) }')
    assert "acme.Magic" in reduce(custom, "--strip", *failing_on("Magic"))[1]["not_stripped"][0]


def test_stripping_replaces_a_list_of_floats(reduce, tmp_path):
    model = parse("g (float[1,1,2,2] x) => (y) { y = ImageScaler <bias = [1234.5]> (x) }", 7)
    reduce(model, "--strip", *failing_on("ImageScaler"))
    assert np.float32(1234.5).tobytes() not in (tmp_path / "out.onnx").read_bytes()
