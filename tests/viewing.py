"""Models for the viewer's tests, and the data of a page."""

import json
import re

import onnx
from onnx import helper

HOSTILE = [
    "</script><script>document.title = 'run'</script>",
    "<img src=x onerror=\"document.title = 'run'\">",
    "]]><!--",
    "/* data */ &amp; \x01 \u202e",
]


def port(name):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 3])


def model_of(nodes, inputs=("x",), outputs=("y",), weights=()):
    graph = helper.make_graph(nodes, "g", [*map(port, inputs)], [*map(port, outputs)], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def chain(names):
    """A Relu of each name, from x to y."""
    tensors = ["x", *(f"t{index}" for index in range(1, len(names))), "y"]
    steps = zip(names, tensors, tensors[1:], strict=False)
    return model_of([helper.make_node("Relu", [a], [b], name) for name, a, b in steps])


def hostile_model():
    """Each name is that of a module, a node, an operator, an attribute, a tensor and an axis."""
    nodes = [
        helper.make_node(name, [name], [f"{name}{index}"], f"{name}/{index}", **{name: name})
        for name in HOSTILE
        for index in range(2)
    ]
    model = model_of(nodes, HOSTILE, [node.output[0] for node in nodes])
    for name, given in zip(HOSTILE, model.graph.input, strict=True):
        given.type.tensor_type.shape.dim[0].dim_param = name
    return model


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])
