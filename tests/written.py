"""Models from text, and small ones for the commands that compare and cut them."""

import re

import numpy as np
import onnx
from models import copy_of, with_outputs
from onnx import numpy_helper
from oracle import run_in_onnxruntime

DOMAINS = ("acme", "local", "com.microsoft")


def parse(graph, opset=17, ir_version=8):
    """It imports those of the other domains that the text names."""
    others = [it for it in DOMAINS if re.search(rf'{re.escape(it)}[."]', graph)]
    imports = "".join(f', "{domain}" : 1' for domain in others)
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}{imports}]>'
    return onnx.parser.parse_model(header + graph)


def convolutions():
    """Three layers of Conv `c`, BatchNormalization `n` and Relu `r`. The first is added last."""
    layers = "".join(
        f"""c{i} = Conv <pads = [1, 1, 1, 1]> ({source}, w{i})
            n{i} = BatchNormalization (c{i}, scale{i}, bias{i}, mean{i}, variance{i})
            r{i} = Relu (n{i}) """
        for i, source in enumerate(["x", "r0", "r1"])
    )
    model = parse(f"g (float[N,4,6,5] x) => (float[N,4,6,5] y) {{ {layers} y = Add (r2, r0) }}")
    random = np.random.default_rng(0)
    for i in range(3):
        weights = {f"w{i}": random.normal(0, 0.2, (4, 4, 3, 3))}
        for name in ("scale", "bias", "mean", "variance"):
            weights[f"{name}{i}"] = random.uniform(0.5, 1.5, 4)
        for name, values in weights.items():
            model.graph.initializer.append(numpy_helper.from_array(values.astype("f"), name))
    return model


def changed(model, name, step):
    """The model with a step added to the first element of a weight."""
    model = copy_of(model)
    [weight] = [it for it in model.graph.initializer if it.name == name]
    values = numpy_helper.to_array(weight).copy()
    values.flat[0] += step
    weight.CopyFrom(numpy_helper.from_array(values, name))
    return model


def renamed(model, prefix="t_"):
    return onnx.compose.add_prefix(model, prefix) if prefix else model


def tensors_of(model, feeds):
    """What ONNX Runtime computes for each node."""
    names = [name for node in model.graph.node for name in node.output]
    return dict(zip(names, run_in_onnxruntime(with_outputs(model, names), feeds), strict=True))
