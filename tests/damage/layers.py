"""Random networks, of which each layer can be written rightly or with a known fault.

Every layer maps a float tensor of shape SHAPE to another. The same seed gives the same network,
whatever the share of faults.
"""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SHAPE = ["N", 3, 4, 5]
IR_VERSIONS = {11: 6, 12: 7, 13: 7, 15: 8, 17: 8, 18: 8, 19: 9, 21: 10}


def port(name, element=TensorProto.FLOAT, shape=SHAPE):
    return helper.make_tensor_value_info(name, element, shape)


class Network:
    def __init__(self, seed, fault_share):
        self.rng, self.fault_rng = np.random.default_rng(seed), np.random.default_rng([seed, 1])
        self.fault_share, self.numbers = fault_share, itertools.count()
        self.opset = int(self.rng.choice(list(IR_VERSIONS)))
        self.nodes, self.weights, self.depth = [], [], 0

    def either(self, right, *wrong):
        is_wrong = self.fault_rng.random() < self.fault_share
        return wrong[self.fault_rng.integers(len(wrong))] if is_wrong else right

    def is_since(self, opset):
        """Whether to write the form that came with an opset."""
        return self.either(self.opset >= opset, self.opset < opset)

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def node(self, op_type, *inputs, outputs=1, **attributes):
        names = [self.name("t") for _ in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, names, self.name("n"), **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, value, dtype):
        tensor = numpy_helper.from_array(np.asarray(value, dtype), self.name("c"))
        if self.fault_rng.random() < 0.3:
            return self.node("Constant", value=tensor)
        self.weights.append(tensor)
        return tensor.name

    def floats(self, value):
        return self.constant(value, self.either(np.float32, np.float64, np.float16))

    def ints(self, value):
        return self.constant(value, self.either(np.int64, np.int32, np.float32))

    def draw(self, *shape):
        """Numbers that every float type holds."""
        return self.rng.integers(1, 9, shape) * self.rng.choice([-1, 1], shape) / 8

    def with_axes(self, op_type, since, x, axes, **attributes):
        if self.is_since(since):
            return self.node(op_type, x, self.ints(axes), **attributes)
        return self.node(op_type, x, axes=self.either(axes, axes[0]), **attributes)

    def layers(self, x, count):
        seen = [x]
        for _ in range(count):
            choices = LAYERS + (CONTROL if self.depth < 2 else [])
            y = choices[self.rng.integers(len(choices))](self, seen[-1])
            if self.rng.random() < 0.3:
                y = self.node("Add", y, seen[self.rng.integers(len(seen))])
            seen.append(self.node("Tanh", y))
        return seen[-1]

    def subgraph(self, inputs, build):
        outer, self.nodes, self.depth = self.nodes, [], self.depth + 1
        outputs = build()
        graph = helper.make_graph(self.nodes, self.name("body"), inputs, outputs)
        self.nodes, self.depth = outer, self.depth - 1
        return graph


def random_model(seed, fault_share=0.0):
    net = Network(seed, fault_share)
    y = net.layers("x", 4)
    graph = helper.make_graph(net.nodes, "network", [port("x")], [port(y)], net.weights)
    imports = [helper.make_opsetid("", net.opset)]
    return helper.make_model(graph, opset_imports=imports, ir_version=IR_VERSIONS[net.opset])


def arithmetic(net, x):
    op_type = net.rng.choice(["Add", "Sub", "Mul", "Div", "Max", "Min"])
    whole = net.constant(2, net.either(np.float32, np.int64, np.int32))
    return net.node(op_type, net.node("Mul", whole, x), net.floats(net.draw(5)))


def leaky_relu(net, x):
    return net.node("LeakyRelu", x, alpha=net.either(2.0, 2, [2.0]))


def clip(net, x):
    if net.is_since(11):
        return net.node("Clip", x, net.either("", net.constant([], np.float32)), net.floats(0.5))
    return net.node("Clip", x, max=0.5)


def centre(net, x):
    op_type = net.rng.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"])
    axis = int(net.rng.integers(1, 4))
    since = 13 if op_type == "ReduceSum" else 18
    reduced = net.with_axes(op_type, since, x, [axis], keepdims=net.either(0, 0.0))
    return net.node("Sub", x, net.with_axes("Unsqueeze", 13, reduced, [axis]))


def shift(net, x):
    pads = [0, 0, 1, 0, 0, 0, 0, 0]
    if net.is_since(11):
        padded = net.node("Pad", x, net.ints(pads), net.floats(0.25))
    else:
        padded = net.node("Pad", x, pads=pads, value=0.25)
    if net.is_since(10):
        return net.node("Slice", padded, net.ints(net.either([0], 0)), net.ints([4]), net.ints([2]))
    return net.node("Slice", padded, starts=[0], ends=[4], axes=[2])


def swap_parts(net, x):
    if net.is_since(13):
        parts = net.node("Split", x, net.ints([2, 3]), outputs=2, axis=3)
    else:
        parts = net.node("Split", x, outputs=2, axis=3, split=[2, 3])
    return net.node("Concat", *reversed(parts), axis=3)


def below_the_top(net, x):
    if net.is_since(10):
        top, _ = net.node("TopK", x, net.ints(net.either([1], 1)), outputs=2, largest=0)
    else:
        top, _ = net.node("TopK", x, outputs=2, k=1, largest=0)
    return net.node("Sub", x, top)


def convolution(net, x):
    weights, bias = net.floats(net.draw(3, 3, 3, 3)), net.draw(3)
    bias = net.floats(net.either(bias, bias.reshape(1, 3, 1, 1)))
    padding = net.either(
        {"pads": [1] * 4}, {"pads": [1, 1]}, {"pads": [0] * 4, "auto_pad": "SAME_UPPER"}
    )
    return net.node("Conv", x, weights, bias, **padding)


def batch_normalization(net, x):
    parameters = [net.constant(abs(net.draw(3)), np.float32) for _ in range(4)]
    leftovers = net.either({}, {"spatial": 0}, {"is_test": 1, "consumed_inputs": [0, 0, 0, 1, 1]})
    return net.node("BatchNormalization", x, *parameters, **leftovers)


def prelu(net, x):
    return net.node("PRelu", x, net.floats(net.draw(3).reshape(net.either((3, 1, 1), 3))))


def where(net, x):
    mask = net.constant(net.draw(4, 5) > 0, net.either(bool, np.uint8, np.float32, np.int64))
    return net.node("Where", mask, x, net.floats(-1))


def through_a_matrix(net, x):
    target = net.node("Shape", x)
    rows = net.node("Reshape", x, net.ints([-1, 5]))
    product = net.node("MatMul", rows, net.floats(net.draw(5, 5)))
    to = net.either(TensorProto.INT64, TensorProto.INT32)
    return net.node("Reshape", product, net.node("Cast", target, to=to))


def dropout(net, x):
    if net.is_since(12):
        return net.node("Dropout", x, net.constant(0.5, np.float32))
    return net.node("Dropout", x, ratio=0.5)


def enlarge_and_pool(net, x):
    scales = net.floats([1, 1, 2, 2])
    empty = net.constant([], np.float32)
    inputs = net.either([empty, scales], ["", scales], [scales])
    large = net.node(
        "Resize", x, *inputs, mode="linear", coordinate_transformation_mode="asymmetric"
    )
    return net.node("AveragePool", large, kernel_shape=[2, 2], strides=[2, 2])


def branch(net, x):
    def build():
        inner = net.layers(x, 1)
        return [port(inner)]

    def keep():
        return [port(net.either(net.node("Identity", x), x))]

    positive = net.node("Greater", net.node("ReduceMean", x, keepdims=0), net.floats(0))
    to = net.either(TensorProto.BOOL, TensorProto.INT64, TensorProto.FLOAT)
    condition = net.node("Cast", positive, to=to)
    return net.node(
        "If", condition, then_branch=net.subgraph([], build), else_branch=net.subgraph([], keep)
    )


def loop(net, x):
    count, going, state = (net.name("v") for _ in range(3))
    inputs = [port(count, TensorProto.INT64, []), port(going, TensorProto.BOOL, []), port(state)]

    def build():
        return [port(net.node("Identity", going), TensorProto.BOOL, []), port(net.layers(state, 1))]

    start = net.constant(True, net.either(bool, np.int32))
    return net.node("Loop", net.ints(2), start, x, body=net.subgraph(inputs, build))


LAYERS = [
    arithmetic, leaky_relu, clip, centre, shift, swap_parts, below_the_top, convolution,
    batch_normalization, prelu, where, through_a_matrix, dropout, enlarge_and_pool,
]  # fmt: skip
CONTROL = [branch, loop]
