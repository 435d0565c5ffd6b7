"""Writes a model node by node."""

import functools
import itertools
import zlib

import numpy as np
import onnx
from models import model_of
from onnx import helper, numpy_helper

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


class Sketch:
    """`sketch.Add(x, 1.0)` adds a node. Operands that are not names become weights."""

    def __init__(self, opset=17, outer=None):
        self.opset, self.nodes, self.inputs = opset, [], []
        self.weights = outer.weights if outer else []
        self.numbers = outer.numbers if outer else itertools.count()

    def input(self, name, shape, code=FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def weight(self, *shape, seed=""):
        """The same numbers for the same shape and seed, in whichever model."""
        random = np.random.default_rng(zlib.crc32(f"{shape}{seed}".encode()))
        return self.constant(random.normal(size=shape) / np.sqrt(max(shape)))

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"c{next(self.numbers)}"))
        return self.weights[-1].name

    def node(self, op_type, *operands, outputs=1, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        names = [f"{op_type.lower()}{next(self.numbers)}" for _ in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def __getattr__(self, op_type):
        return functools.partial(self.node, op_type)

    def with_axes(self, op_type, x, axes, **attributes):
        """Squeeze, Unsqueeze or a reduction, in the form of the sketch's opset."""
        if self.opset >= (13 if op_type in ("Squeeze", "Unsqueeze", "ReduceSum") else 18):
            return self.node(op_type, x, axes, **attributes)
        return self.node(op_type, x, axes=axes, **attributes)

    def subgraph(self, *outputs):
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, f"body{next(self.numbers)}", self.inputs, ports)

    def model(self, *outputs):
        """With every shape that ONNX can infer declared, as exporters leave a model."""
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        model = model_of(self.nodes, self.inputs, ports, self.weights, self.opset)
        return onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)


def random_inputs(model, seed=0, **sizes):
    """Integers are 0 or 1, which suits masks and indices alike."""
    random = np.random.default_rng(seed)

    def draw(tensor):
        shape = [
            sizes[axis.dim_param] if axis.dim_param else axis.dim_value for axis in tensor.shape.dim
        ]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = random.normal(size=shape) if dtype.kind == "f" else random.integers(0, 2, shape)
        return np.asarray(values, dtype)

    return {port.name: draw(port.type.tensor_type) for port in model.graph.input}


def codes(report):
    return [found["code"] for found in report["diagnostics"]]
