"""`diff` of two models. Where they part is known from how each pair was made."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from written import changed, convolutions, parse, renamed, tensors_of


@pytest.fixture
def diff(onnxsmith, tmp_path):
    def run(a, b, *flags):
        onnx.save(a, tmp_path / "a.onnx")
        onnx.save(b, tmp_path / "b.onnx")
        code, report = onnxsmith.report("diff", "a.onnx", "b.onnx", *flags)
        assert code == (0 if report["verdict"] in ("identical", "same") else 1)
        return report

    return run


def first(report):
    return report["first_difference"]["a"], report["first_difference"]["b"]


def test_other_names_change_nothing(diff):
    report = diff(convolutions(), renamed(convolutions()))
    assert (report["verdict"], report["weights"]) == ("identical", [])
    assert [(it["a"]["name"], it["b"]["name"]) for it in report["inputs"]] == [("x", "t_x")]


@pytest.mark.parametrize("layer", range(3))
@pytest.mark.parametrize(("step", "verdict"), [(0.5, "differs"), (1e-5, "same")])
@pytest.mark.parametrize("prefix", ["", "t_"])
def test_a_changed_weight_and_its_first_tensor(diff, layer, step, verdict, prefix):
    other = changed(convolutions(), f"w{layer}", step)
    report = diff(convolutions(), renamed(other, prefix))
    [weight] = report["weights"]
    assert (weight["a"], weight["b"]) == (f"w{layer}", f"{prefix}w{layer}")
    assert weight["changed_elements"] == 1
    assert weight["largest_change"] == pytest.approx(step, rel=0.01)
    assert (report["verdict"], first(report)) == (verdict, (f"c{layer}", f"{prefix}c{layer}"))


def test_the_figures_are_those_of_onnxruntime(diff, tmp_path):
    x = np.random.default_rng(1).standard_normal((1, 4, 6, 5), np.float32)
    np.savez(tmp_path / "in.npz", x=x)
    models = convolutions(), changed(convolutions(), "w1", 0.5)
    report = diff(*models, "--inputs", "in.npz")
    a, b = (tensors_of(model, {"x": x}) for model in models)
    share = {name: np.abs(a[name] - b[name]).max() / np.abs(a[name]).max() for name in a}
    cosine = np.vdot(a["c1"], b["c1"]) / np.linalg.norm(a["c1"]) / np.linalg.norm(b["c1"])
    assert report["largest_difference"] == pytest.approx(share["y"], rel=1e-3)
    assert report["first_difference"]["difference"] == pytest.approx(share["c1"], rel=1e-3)
    assert report["first_difference"]["cosine"] == pytest.approx(cosine, abs=1e-5)


def folded(model):
    """Each Conv takes in its BatchNormalization, and keeps its name with the new meaning."""
    weights = {it.name: numpy_helper.to_array(it) for it in model.graph.initializer}
    for norm in [node for node in model.graph.node if node.op_type == "BatchNormalization"]:
        [conv] = [node for node in model.graph.node if node.output[0] == norm.input[0]]
        scale, bias, mean, variance = (weights.pop(name) for name in norm.input[1:])
        factor = scale / np.sqrt(variance + np.float32(1e-5))
        weights[conv.input[1]] = weights[conv.input[1]] * factor[:, None, None, None]
        weights[norm.input[2]] = bias - mean * factor
        conv.input.append(norm.input[2])
        for node in model.graph.node:
            node.input[:] = [conv.output[0] if it == norm.output[0] else it for it in node.input]
        model.graph.node.remove(norm)
    del model.graph.initializer[:]
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def test_a_valid_rewrite_is_the_same(diff):
    report = diff(convolutions(), folded(convolutions()))
    assert (report["verdict"], report["first_difference"]) == ("same", None)
    assert report["operators"] == [{"name": "BatchNormalization", "a": 3, "b": 0}]


@pytest.mark.parametrize("layer", range(3))
@pytest.mark.parametrize("prefix", ["", "t_"])
def test_a_name_that_changed_its_meaning_is_no_first_difference(diff, layer, prefix):
    other = renamed(changed(folded(convolutions()), f"w{layer}", 0.5), prefix)
    assert first(diff(convolutions(), other)) == (f"n{layer}", f"{prefix}c{layer}")


def test_amplified_rounding_is_told_from_a_wrong_step(diff):
    text = """g (float[64] x) => (float[64] y) <float k = {{{}}}, float big = {{1e5}}> {{
        near = Mul (x, k) far = Mul (near, big) y = Sin (far) }}"""
    report = diff(parse(text.format(1)), parse(text.format(1.000001)))
    assert (report["verdict"], first(report)) == ("differs", ("near", "near"))
    assert report["first_difference"]["within_tolerance"]


def test_half_precision_is_no_wrong_step(diff):
    a = parse("g (float[64] x) => (float[64] y) { y = Abs (x) }")
    b = parse("""g (float[64] x) => (float[64] y) {
        half = Cast <to = 10> (x) size = Abs (half) y = Cast <to = 1> (size) }""")
    report = diff(a, b, "--tolerance", "1e-3")
    assert report["verdict"] == "same"
    report = diff(a, b)
    assert (report["verdict"], first(report)) == ("differs", ("x", "half"))
    assert report["first_difference"]["within_tolerance"]


def test_random_nodes_draw_the_same_under_other_names(diff):
    text = """g (float[8] x) => (float[8] y) {{
        noise = RandomNormalLike (x) sum = Add ({}) y = {} (sum) }}"""
    a = parse(text.format("x, noise", "Relu"))
    assert diff(a, renamed(parse(text.format("noise, x", "Relu"))))["verdict"] == "same"
    assert first(diff(a, renamed(parse(text.format("x, noise", "Abs"))))) == ("y", "t_y")


def test_two_draws_are_not_one(diff):
    text = """g (float[8] x) => (float[8] y) {{
        p = RandomNormalLike (x) q = RandomNormalLike (x) y = Sub (p, {}) }}"""
    assert diff(parse(text.format("q")), parse(text.format("p")))["verdict"] == "not-compared"


def test_the_same_node_at_an_opset_with_another_meaning(diff):
    text = "g (float[2,3,4] x) => (float[2,3,4] y) { s = Softmax <axis = 1> (x) y = Neg (s) }"
    report = diff(parse(text, 11), parse(text, 13))
    assert first(report) == ("s", "s")
    assert report["opsets"] == [{"name": "ai.onnx", "a": 11, "b": 13}]


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        ("g (float[1,3] x) => (float[1,3] y) { n = Neg (x) y = Abs (n) }", "same"),
        ("g (float[N,4] x) => (float[N,4] y) { y = Abs (x) }", "differs"),
        ("g (double[N,3] x) => (double[N,3] y) { y = Abs (x) }", "differs"),
        ("g (float[N,3] x, float z) => (float[N,3] y) { y = Abs (x) }", "differs"),
        ("g (float[N,3] x) => (float[N,3] y, float[N,3] z) { y = Abs (x) z = Neg (x) }", "differs"),
    ],
)
def test_interfaces(diff, other, verdict):
    report = diff(parse("g (float[N,3] x) => (float[N,3] y) { y = Abs (x) }"), parse(other))
    assert report["verdict"] == verdict
    assert report["inputs"] or report["outputs"]


def test_a_baked_batch_differs(diff):
    text = """g (float[N,2,3] x) => (float[N,6] y) <int64[2] to = {{{}, 6}}> {{
        y = Reshape (x, to) }}"""
    assert diff(parse(text.format(-1)), parse(text.format(0)))["verdict"] == "same"
    assert "B fails" in diff(parse(text.format(-1)), parse(text.format(1)))["reason"]


def test_a_changed_row_that_no_input_reads_is_not_the_same(diff, tmp_path):
    model = parse("g (int64[1] ids) => (float[1,2] y) { y = Gather (table, ids) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((9000, 2), "f"), "table"))
    other = changed(model, "table", 1)
    assert diff(model, other)["verdict"] == "not-compared"
    np.savez(tmp_path / "in.npz", ids=np.array([0]))
    assert diff(model, other, "--inputs", "in.npz")["verdict"] == "differs"


@pytest.mark.parametrize(
    ("rare", "verdict"), [("Mul (x, two)", "same"), ("Mul (x, x)", "not-compared")]
)
def test_a_branch_that_no_input_takes(diff, rare, verdict):
    text = """g (float x) => (float y) <float far = {{1e6}}, float two = {{2}}> {{
        is_far = Greater (x, far)
        y = If (is_far) <then_branch = t () => (float a) {{ a = {} }},
                         else_branch = e () => (float b) {{ b = Neg (x) }}> }}"""
    assert diff(parse(text.format("Add (x, x)")), parse(text.format(rare)))["verdict"] == verdict


@pytest.mark.parametrize(
    ("before", "gain", "verdict"),
    [("Add (x, x)", 1, "same"), ("Add (x, x)", 2, "not-compared"), ("Neg (x)", 1, "not-compared")],
)
def test_an_unknown_operator(diff, before, gain, verdict):
    text = """g (float[4] x) => (float[4] y) <float two = {{2}}> {{
        t = {} y = acme.Magic <gain = {}> (t) }}"""
    a, b = parse(text.format("Mul (x, two)", 1)), parse(text.format(before, gain))
    assert diff(a, b)["verdict"] == verdict


def test_functions_are_compared_by_their_nodes(diff):
    text = """g (float[4] x) => (float[4] y) {{ y = acme.F (x) }}
        <domain: "acme", opset_import: ["" : 17]> F (p) => (q) {{ q = {} (p) }}"""
    assert diff(parse(text.format("Abs")), parse(text.format("Neg")))["verdict"] == "differs"


def test_an_invalid_model_is_not_compared(diff):
    text = "g (float[4] x) => (float[4] y) {{ y = Add (x, {}) }}"
    report = diff(parse(text.format("x")), parse(text.format("nothing")))
    assert report["verdict"] == "not-compared"
    assert report["reason"].startswith("B is invalid")


def test_a_long_chain(diff):
    def chain(odd):
        model = parse("g (float[2] v0) => (float[2] v5000) {}")
        for index in range(5000):
            operator = odd if index == 3000 else "Neg"
            model.graph.node.append(helper.make_node(operator, [f"v{index}"], [f"v{index + 1}"]))
        return model

    assert first(diff(chain("Neg"), renamed(chain("Exp")))) == ("v3001", "t_v3001")


def test_a_changed_row_is_followed_past_a_cast(diff):
    model = parse("""g (int64[1] ids) => (float[1,2] y) {
        wide = Cast <to = 1> (table) y = Gather (wide, ids) }""")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((9000, 2), "e"), "table"))
    assert diff(model, changed(model, "table", 1))["verdict"] == "not-compared"


@pytest.mark.parametrize(
    ("body", "values", "verdict"),
    [
        ("k = Constant <value_int = {}> () y = Equal (i, k)", (50256, 50257), "not-compared"),
        ("k = Constant <value_ints = [{}]> () y = Slice (x, a, k)", (900, 800), "not-compared"),
        ("k = Constant <value_ints = [{}]> () y = Slice (x, a, k)", (2**31, 2**62), "same"),
        ("y = ThresholdedRelu <alpha = {}> (x)", (-1e6, -2e6), "not-compared"),
        ("y = Softmax <axis = {}> (x)", (1, -1), "same"),
        ("y = Elu {} (x)", ("<alpha = 1.0>", ""), "same"),
        ("y = acme.F:{} (x)", ("p", "q"), "not-compared"),
    ],
)
def test_a_change_that_no_input_meets_is_not_the_same(diff, body, values, verdict):
    head = "g (float[N,3] x, int64[2] i) => (y) <int64[1] a = {0}> "
    report = diff(*(parse(f"{head} {{ {body.format(it)} }}") for it in values))
    assert report["verdict"] == verdict, report["reason"]


def test_changed_attributes_are_listed(diff):
    text = "g (float[9] x) => (float[9] y) {{ y = HardSigmoid <alpha = {}, beta = 0.5> (x) }}"
    report = diff(parse(text.format(0.25)), renamed(parse(text.format(0.5))))
    assert ([it["names"] for it in report["attributes"]], first(report)) == (
        [["alpha"]],
        ("y", "t_y"),
    )


def test_a_dropout_that_trains_draws_the_same_under_other_names(diff):
    text = """g (float[64] x) => (float[64] y) <float half = {{0.5}}, bool trains = {{1}}> {{
        kept = Dropout (x, half, trains) y = Add ({}) }}"""
    a, b = parse(text.format("x, kept")), renamed(parse(text.format("kept, x")))
    assert diff(a, b)["verdict"] == "same"
