"""What `view` and `fix --report` put into a page or a picture, seen without a browser."""

import json
import os
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from damage.fields import mutate
from damage.layers import random_model
from damage.structure import DAMAGES, EXCLUSIVE
from onnx import helper, numpy_helper
from viewing import HOSTILE, chain, data_of, hostile_model, model_of
from written import parse

SEEDS = int(os.environ.get("ONNXSMITH_TEST_SEEDS", "20"))


def side_of(onnxsmith, model, *flags):
    return data_of(onnxsmith.view(model, *flags))["sides"][0]


def outline(side, index=-1):
    """A cell's title, or a group's with the outlines of its children."""
    item = side["items"][index]
    if "group" not in item:
        return item["title"]
    children = [outline(side, child) for child in item["group"]["children"]]
    return children if index == -1 else {item["title"]: children}


def texts_of(picture):
    texts = ElementTree.parse(picture).iter("{http://www.w3.org/2000/svg}text")
    return [text.text for text in texts]


def tones_of(side):
    paints = zip(side["items"], side["colourings"][0]["paints"], strict=True)
    return {item["title"]: paint.get("tone") for item, paint in paints if item["kind"] == "node"}


@pytest.mark.parametrize(
    ("key", "values"),
    [
        (None, ["/block.0/a/Relu", "/block.0/Relu", "/head/Relu"]),
        ("onnxsmith.module", ["block.0.a", "block.0", "head"]),
        (
            "namespace",
            [
                ": m.Net/block.0: m.Block/block.0.a: nn.ReLU/relu: aten.relu.default",
                ": m.Net/block.0: m.Block/relu_1: aten.relu.default",
                ": m.Net/head: nn.ReLU/relu_2: aten.relu.default",
            ],
        ),
    ],
)
def test_nodes_fold_by_module(onnxsmith, key, values):
    model = chain(["", "", ""] if key else values)
    for node, value in zip(model.graph.node, values if key else [], strict=False):
        node.metadata_props.add(key=key, value=value)
    assert outline(side_of(onnxsmith, model)) == ["x", {"block.0": ["Relu"] * 2}, "Relu", "y"]


def test_a_module_is_cut_only_where_another_lies_between_its_nodes(onnxsmith):
    model = chain(["/a/1", "unscoped", "/a/2", "/b/1", "/b/2", "/a/3", "/a/4"])
    groups = [{"a": ["Relu"] * 3}, {"b": ["Relu"] * 2}, {"a": ["Relu"] * 2}]
    assert outline(side_of(onnxsmith, model)) == ["x", *groups, "y"]


def test_subgraphs_fold_with_their_node(onnxsmith):
    model = parse("""g (bool c, float[2] x) => (float[2] y) { y = If (c) <
        then_branch = t () => (float[2] a) { a = Abs (x) },
        else_branch = e () => (float[2] b) { b = Neg (x) }> }""")
    branches = [{"then_branch": ["Abs"]}, {"else_branch": ["Neg"]}]
    assert outline(side_of(onnxsmith, model)) == ["c", "x", {"If": [*branches, "If"]}, "y"]


def fan(count):
    nodes = [helper.make_node("Neg", ["x"], [f"t{index}"]) for index in range(count)]
    tensors = [node.output[0] for node in nodes]
    return model_of([*nodes, helper.make_node("Sum", tensors, ["y"])], outputs=["y", *tensors])


@pytest.mark.parametrize("model", [chain([""] * 3001), fan(3000)], ids=["chain", "fan"])
def test_no_group_is_large_and_each_node_is_in_one(onnxsmith, model):
    items = side_of(onnxsmith, model)["items"]
    groups = [item["group"]["children"] for item in items if "group" in item]
    assert max(map(len, groups)) <= 64
    assert sorted(child for group in groups for child in group) == list(range(len(items) - 1))
    assert sum(item["kind"] == "node" for item in items) == 3001


def test_weights_are_told_by_statistics_wherever_they_are_kept(onnxsmith):
    secret = np.array([1, 7771, 7772, 7773, 0, 0, 7774, 7775, 9000], np.float32)
    tensor = numpy_helper.from_array(secret, "w")
    nodes = [
        helper.make_node("Constant", [], ["c"], value=tensor),
        helper.make_node("Constant", [], ["list"], value_floats=secret.tolist()),
        helper.make_node("Constant", [], ["few"], value_ints=[31, 32, 33]),
        # It is invalid, so a finding quotes it.
        helper.make_node(
            "Sum",
            ["x", "w", "c", "list", "few"],
            ["y"],
            tensor=tensor,
            ints=secret.astype(int).tolist(),
            blob=b"7771" * 30,
        ),
    ]
    model = model_of(nodes, weights=[tensor])
    page, picture = onnxsmith.view(model), onnxsmith.view(model, name="model.svg")
    assert data_of(page)["findings"]
    assert "777" not in json.dumps(data_of(page)) + picture.read_text()
    facts = {it["name"]: dict(it.get("facts", [])) for it in data_of(page)["sides"][0]["tensors"]}
    assert facts["few"] == {"value": "[31, 32, 33]"}
    assert facts["w"] == facts["c"] == facts["list"]
    expected = {"min": 0, "max": 9000, "mean": secret.mean(), "deviation": secret.std()}
    assert {key: float(facts["w"][key]) for key in expected} == pytest.approx(expected, rel=1e-3)
    assert facts["w"]["zeros"] == "22.22%"


def test_statistics_span_a_large_weight_and_count_what_is_not_finite(onnxsmith):
    weight = np.ones(200_000, np.float16)
    weight[[0, 100_000, -1]] = [np.nan, -2, 5]
    model = chain(["relu"])
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    [facts] = [dict(it["facts"]) for it in side_of(onnxsmith, model)["tensors"] if "weight" in it]
    assert (facts["min"], facts["max"], facts["NaN or infinite"]) == ("-2", "5", "1")


def test_a_target_colours_each_node(onnxsmith):
    profile = onnxsmith.scratch / "chip.toml"
    profile.write_text('format = 1\n[operators]\nnative = ["Relu"]\nfallback = ["Tanh"]\n')
    model = parse("g (float[2] x) => (float[2] y) { a = Relu (x) b = Tanh (a) y = Asin (b) }")
    tones = tones_of(side_of(onnxsmith, model, "--target", profile))
    assert tones == {"Relu": "green", "Tanh": "amber", "Asin": "red"}
    texts = texts_of(onnxsmith.view(model, "--target", profile, name="model.svg"))
    assert {"CPU", "refused", "1 accelerator", "float[2]"} <= set(texts)


def test_a_fused_step_is_timed_at_its_first_node(onnxsmith):
    model = parse("""g (float[2,2] x) => (float[2,2] y) {
        a = Softmax (x) b = MatMul (a, x) y = Relu (b) }""")
    steps = [
        {"operators": "Softmax", "output": "a", "ms": 0.2},
        {"operators": "MatMul+Relu", "output": "y", "ms": 9.8},
    ]
    profile = onnxsmith.scratch / "profile.json"
    profile.write_text(json.dumps({"steps": steps}))
    tones = tones_of(side_of(onnxsmith, model, "--profile", profile))
    assert tones == {"Softmax": "heat-2", "MatMul": "heat-4", "Relu": None}


def test_input_shapes_reach_the_edges(onnxsmith):
    model = parse("g (float[N,3] x) => (float[3,N] y) { y = Transpose (x) }")
    assert "3×N" in texts_of(onnxsmith.view(model, name="model.svg"))  # noqa: RUF001
    assert "3×7" in texts_of(onnxsmith.view(model, "--input-shape", "7x3", name="model.svg"))  # noqa: RUF001


def test_hostile_names_stay_text_in_a_picture(onnxsmith):
    picture = onnxsmith.view(hostile_model(), name="model.svg")
    tags = {element.tag.split("}")[1] for element in ElementTree.parse(picture).iter()}
    assert tags == {"svg", "title", "style", "g", "rect", "path", "circle", "text"}
    assert HOSTILE[2] in texts_of(picture)
    assert "var(" not in picture.read_text()


def without_opset():
    model = chain(["a", "b"])
    del model.opset_import[:]
    return model


def without_its_weights_file():
    weight = onnx.TensorProto(name="w", data_type=1, dims=[2, 3], data_location="EXTERNAL")
    weight.external_data.add(key="location", value="gone.data")
    return model_of([helper.make_node("Add", ["x", "w"], ["y"])], weights=[weight])


def deeply_nested():
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", [], [])
    for _ in range(25):
        node = helper.make_node("If", ["x"], ["y"], "/".join("abcdefghijklmnop"), then_branch=graph)
        graph = helper.make_graph([node], "g", [], [helper.make_empty_tensor_value_info("y")])
    return model_of(graph.node)


def sketch(body):
    return parse(f"g (float[2] x) => (float[2] y) {{ {body} }}")


BROKEN = {
    "cycle": (sketch("a = Add (x, y) y = Neg (a)"), 2),
    "self-loop": (sketch("y = Add (x, y)"), 1),
    "undefined": (sketch("y = Add (x, nowhere)"), 1),
    "duplicates": (sketch("[n] y = Abs (x) [n] y = Neg (y) [n] y = Abs (y)"), 3),
    "unknown": (sketch("a = Frobnicate (x) y = acme.Twist (a)"), 2),
    "no-nodes": (model_of([], [], []), 0),
    "no-opset": (without_opset(), 2),
    "no-weights": (without_its_weights_file(), 1),
    "not-utf8": (chain(["/@@/a", "/@@/b"]).SerializeToString().replace(b"@@", b"\xff\xfe"), 2),
    "nested": (deeply_nested(), 26),
}


@pytest.mark.parametrize(("model", "nodes"), BROKEN.values(), ids=BROKEN)
def test_a_broken_model_is_drawn_whole(onnxsmith, model, nodes):
    page = data_of(onnxsmith.view(model))
    assert sum(item["kind"] == "node" for item in page["sides"][0]["items"]) == nodes
    assert page["findings"]
    assert all(place["cells"][0] for found in page["findings"] for place in found["places"])
    assert texts_of(onnxsmith.view(model, name="model.svg"))
    assert sum(onnxsmith.inspect(model)["operators"].values()) == nodes


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_damaged_model_is_drawn(onnxsmith, seed):
    rng, model = np.random.default_rng(seed), random_model(seed, fault_share=0.3)
    for damage in rng.choice(DAMAGES + EXCLUSIVE, 3):
        damage(model, rng)
    report = onnxsmith.scratch / "report.html"
    fixed, _ = onnxsmith.fix_with_report(model, "--no-verify", "--report", report)
    assert report.exists() == (fixed is not None)
    for _ in range(4):
        mutate(model, rng)
        if not model.HasField("graph"):
            return
        assert data_of(onnxsmith.view(model, "--target", "horizon-x3"))["sides"]
        assert texts_of(onnxsmith.view(model, name="model.svg"))
        onnxsmith.inspect(model)


def test_a_report_names_the_nodes_of_a_simplification_on_both_sides(onnxsmith):
    model = parse("""g (float[2,2] x) => (float[2,2] y)
        <float[2,2] w = {1, 2, 3, 4}, float[2] b = {5, 6}> {
        a = Tanh (x) p = MatMul (a, w) s = Add (p, b) y = Softmax (s) }""")
    onnxsmith.simplify(model, "--report", onnxsmith.scratch / "report.html")
    page = data_of(onnxsmith.scratch / "report.html")
    [change] = page["findings"]
    cells = zip(page["sides"], change["places"][0]["cells"], strict=True)
    titles = [{side["items"][cell]["title"] for cell in chosen} for side, chosen in cells]
    assert (change["code"], titles) == ("gemm", [{"MatMul", "Add"}, {"Gemm"}])
    assert tones_of(page["sides"][1]) == {"Tanh": None, "Gemm": "green", "Softmax": None}
