"""`simplify` on seeded random graphs and on known traps, judged by ONNX Runtime."""

import os
import random
from collections import Counter

import numpy as np
import pytest
import written
from onnx import TensorProto, helper, numpy_helper
from oracle import assert_equivalent, run_in_onnxruntime
from sketch import Sketch

SEEDS = 4 * int(os.environ.get("ONNXSMITH_TEST_CASES", "12"))


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


def parse(text, opset=13):
    return written.parse(f"g {text}", opset)


def samples(shapes, seed=0):
    return [[np.random.default_rng(seed).normal(size=shape).astype(np.float32)] for shape in shapes]


class Clutter:
    """A graph of what exporters leave behind. A size is a number, or the name of a dynamic axis."""

    def __init__(self, seed):
        self.choose = random.Random(seed)
        self.sketch = Sketch()
        self.node, self.constant = self.sketch.node, self.sketch.constant
        self.shapes = {"x": ["n", self.choose.choice([1, 2]), "m", 3]}
        self.last = "x"

    def size(self, x, axis):
        scalar = self.node("Gather", self.node("Shape", x), self.constant(axis))
        return self.node("Unsqueeze", scalar, self.constant([0]))

    def sizes(self, shape):
        """The shape as a computed list, each dynamic size read from any tensor that has it."""

        def part(size):
            if isinstance(size, int):
                return self.constant([size])
            x = self.choose.choice([name for name, own in self.shapes.items() if size in own])
            return self.size(x, self.shapes[x].index(size))

        return self.node("Concat", *map(part, shape), axis=0)

    def transpose(self, x, shape):
        order = self.choose.sample(range(len(shape)), len(shape))
        return self.node("Transpose", x, perm=order), [shape[axis] for axis in order]

    def there_and_back(self, x, shape):
        y, turned = self.transpose(x, shape)
        order = list(self.sketch.nodes[-1].attribute[0].ints)
        self.shapes[y] = turned
        for _ in range(self.choose.randint(1, 3)):
            y, turned = self.choose.choice([self.unary, self.binary, self.pad, self.mean])(
                y, turned
            )
            self.shapes[y] = turned
        back = [order.index(axis) for axis in range(len(order))]
        return self.node("Transpose", y, perm=back), [turned[axis] for axis in back]

    def reshape(self, x, shape):
        target = self.choose.sample(shape, len(shape))
        return self.node("Reshape", x, self.sizes(target)), target

    def unsqueeze(self, x, shape):
        if 1 in shape and (len(shape) > 4 or self.choose.random() < 0.5) and len(shape) > 2:
            axis = shape.index(1)
            return self.node("Squeeze", x, self.constant([axis])), shape[:axis] + shape[axis + 1 :]
        axis = self.choose.randint(0, len(shape))
        return self.node("Unsqueeze", x, self.constant([axis])), [*shape[:axis], 1, *shape[axis:]]

    def expand(self, x, shape):
        target = [self.choose.choice([1, 2, "n"]) if size == 1 else size for size in shape]
        return self.node("Expand", x, self.sizes(target)), target

    def unary(self, x, shape):
        return self.node(
            self.choose.choice(["Neg", "Relu", "Tanh", "Identity", "Dropout"]), x
        ), shape

    def binary(self, x, shape):
        number = self.choose.choice([0.0, -0.0, 1.0, 0.5])
        filling = numpy_helper.from_array(np.array([number], np.float32))
        kept = [size if isinstance(size, int) else 1 for size in shape[self.choose.randrange(2) :]]
        other = self.choose.choice(
            [
                lambda: self.constant(number),
                lambda: self.constant(np.arange(np.prod(kept)).reshape(kept) / 8),
                lambda: self.node("ConstantOfShape", self.sizes(shape), value=filling),
                lambda: self.choose.choice([y for y, own in self.shapes.items() if own == shape]),
            ]
        )()
        operands = self.choose.sample([x, other], 2)
        return self.node(self.choose.choice(["Add", "Sub", "Mul", "Max"]), *operands), shape

    def cast(self, x, shape):
        to = self.choose.choice([TensorProto.DOUBLE, TensorProto.FLOAT, TensorProto.BOOL])
        return self.node("Cast", self.node("Cast", x, to=to), to=TensorProto.FLOAT), shape

    def cut_and_join(self, x, shape):
        axis = self.choose.randrange(len(shape))
        end = self.size(x, axis)
        middle = self.choose.choice([self.constant([1]), self.node("Sub", end, self.constant([1]))])
        bounds = [(self.constant([0]), middle), (middle, end), (end, end)]
        parts = [self.node("Slice", x, *pair, self.constant([axis])) for pair in bounds]
        turned = self.node("Concat", parts[1], parts[2], axis=axis)
        return self.node("Concat", turned, parts[0], axis=axis), shape

    def pad(self, x, shape):
        sides = [[self.choose.randrange(2) * (size in (2, 3)) for size in shape] for _ in range(2)]
        padded = [size + a + b if a + b else size for size, a, b in zip(shape, *sides, strict=True)]
        return self.node("Pad", x, self.constant(sides[0] + sides[1])), padded

    def mean(self, x, shape):
        axis = self.choose.randrange(len(shape))
        return self.node("Sub", x, self.node("ReduceMean", x, axes=[axis])), shape

    def model(self):
        kinds = [self.transpose, self.there_and_back, self.reshape, self.unsqueeze, self.expand]
        kinds += [self.unary, self.binary, self.cast, self.cut_and_join, self.pad, self.mean]
        for _ in range(12):
            self.last, shape = self.choose.choice(kinds)(self.last, self.shapes[self.last])
            self.shapes[self.last] = shape
        returned = dict.fromkeys([self.choose.choice(list(self.shapes)[1:]), self.last])
        ports = [
            helper.make_tensor_value_info(y, TensorProto.FLOAT, self.shapes[y])
            for y in ["x", *returned]
        ]
        graph = helper.make_graph(self.sketch.nodes, "g", ports[:1], ports[1:], self.sketch.weights)
        opset = helper.make_opsetid("", self.choose.choice([13, 15, 17]))
        return helper.make_model(graph, opset_imports=[opset], ir_version=8)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_graph_computes_the_same_with_fewer_nodes(onnxsmith, seed):
    clutter = Clutter(seed)
    model = clutter.model()
    result = onnxsmith.simplify(model)
    assert len(result.graph.node) < len(model.graph.node)
    assert [port.name for port in result.graph.output] == [port.name for port in model.graph.output]
    assert onnxsmith.simplify(model) == result
    shapes = [(n, clutter.shapes["x"][1], m, 3) for n, m in [(1, 1), (2, 5), (3, 2)]]
    assert_equivalent(result, model, samples(shapes, seed))


@pytest.mark.parametrize(
    "body",
    [
        "t = Add (x, zero) y = Reciprocal (t)",
        "y = Mul (x, zero)",
        "y = Sub (x, x)",
        "t = Cast <to = 10> (x) y = Cast <to = 1> (t)",
        "t = Cast <to = 6> (x) y = Cast <to = 1> (t)",
        "t = Mul (x, ones) y = ReduceSum <keepdims = 0> (t, first)",
        "a = RandomUniformLike (x) b = RandomUniformLike (x) y = Sub (a, b)",
        """q = QuantizeLinear (x, one)
           a = DequantizeLinear (q, one) b = DequantizeLinear (q, one) y = Mul (a, b)""",
        "big = ConstantOfShape (many) s = Add (big, x) y = ReduceSum <keepdims = 0> (s, first)",
    ],
)
def test_what_only_looks_idle_stays(onnxsmith, body):
    weights = "float zero = {0}, float one = {1}, float[2,2] ones = {1, 1, 1, 1}"
    weights += ", int64[1] first = {0}, int64[2] many = {100000, 2}"
    model = parse(f"(float[2] x) => (float[2] y) <{weights}> {{ {body} }}")

    assert operators(onnxsmith.simplify(model)) == operators(model)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (
            """(float[n,h,w,2] x) => (float[n,h,w,2] y)
              <float[2,2,1,1] k = {1, 2, 3, 4}, float[2] b = {1, 2}> {
              a = Transpose <perm = [0,3,1,2]> (x) c = Conv (a, k)
              d = Transpose <perm = [0,2,3,1]> (c)
              e = Max (d, b) s = Sigmoid (e) f = Mul (e, s)
              g = Transpose <perm = [0,3,1,2]> (f) i = Conv (g, k)
              j = Transpose <perm = [0,2,3,1]> (i)
              y = Sub (j, f) }""",
            {"Transpose": 2, "Conv": 2, "Max": 1, "Sigmoid": 1, "Mul": 1, "Sub": 1},
        ),
        (
            """(float[n,m,6] x) => (float[n,m,2,3] y)
              <int64[1] i = {0}, int64[1] j = {2}, int64[2] t = {2, 3}> {
              s = Shape (x) lead = Slice (s, i, j) all = Concat <axis = 0> (lead, t)
              y = Reshape (x, all) }""",
            {"Reshape": 1},
        ),
        (
            """(float[2] x) => (float[2] y) <float[2] v = {1, 2}, float[2] w = {1, 2}> {
              a = Max (x, v) b = Max (x, w) c = Mul (a, b) y = Identity (c) }""",
            {"Max": 1, "Mul": 1},
        ),
    ],
    ids=["tensorflow", "shape", "repeats"],
)
def test_what_is_left(onnxsmith, text, left):
    assert operators(onnxsmith.simplify(parse(text))) == left


def test_a_subgraph_is_simplified_and_a_hidden_name_is_not_mistaken(onnxsmith):
    model = parse(
        """(float[2] x, int64 n) => (float[2] y) {
          copy = Identity (x)
          y = Loop (n, "", x) <body = b (int64 i, bool c, float[2] x) => (bool d, float[2] next) {
            d = Identity (c) once = Neg (x) twice = Neg (once) next = Add (twice, copy) }> }"""
    )
    result = onnxsmith.simplify(model)
    (loop,) = result.graph.node
    assert sorted(node.op_type for node in loop.attribute[0].g.node) == ["Add", "Identity"]
    (y,) = run_in_onnxruntime(result, [np.array([1, 2], np.float32), np.array(3)])
    assert y.tolist() == [4, 8]


def test_a_model_that_takes_only_long_inputs_is_verified(onnxsmith):
    model = parse(
        """(float[1,1,t] x) => (float[1,1,?] y) {
          copy = Identity (x) y = MaxPool <kernel_shape = [2000]> (copy) }"""
    )
    assert operators(onnxsmith.simplify(model, "--strict")) == {"MaxPool": 1}


@pytest.mark.parametrize(
    "body",
    [
        # A computed 0 copies the axis.
        """s = Shape (x) n = Gather (s, zero) half = Div (n, two) t = Concat <axis = 0> (half, last)
           r = Reshape (x, t) u = Shape (r) y = Cast <to = 1> (u)""",
        # A -1 has no meaning beside an empty axis.
        """rest = Slice (x, one, end) a = Unsqueeze (rest, two) b = Concat <axis = 2> (a, a)
           f = Flatten (b) c = Unsqueeze (f, one) u = Shape (c) y = Cast <to = 1> (u)""",
        # The scale stretches a row of one element.
        """m = ReduceMean <axes = [-1]> (x) d = Sub (x, m) q = Mul (d, d)
           v = ReduceMean <axes = [-1]> (q) p = Add (v, tiny) r = Sqrt (p) n = Div (d, r)
           g = Mul (n, scale) y = ReduceSum <keepdims = 0> (g, zero)""",
    ],
    ids=["zero", "empty", "row"],
)
def test_a_size_of_one_is_not_overlooked(onnxsmith, body):
    weights = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] last = {-1}"
    weights += ", int64[1] end = {99}, float tiny = {0.01}, float[2] scale = {2, 3}"
    model = parse(f"(float[n,k] x) => (float[?] y) <{weights}> {{ {body} }}", 17)
    assert_equivalent(onnxsmith.simplify(model), model, samples([(1, 1), (1, 2), (4, 2)]))


@pytest.mark.parametrize(
    "node",
    [
        "Slice (w, last, end, last, last)",
        'MaxPool <kernel_shape = [2], strides = [2], auto_pad = "VALID", ceil_mode = 1> (w)',
        'MaxPool <kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER"> (w)',
        'Conv <strides = [5], auto_pad = "SAME_UPPER"> (w, k)',
        'ConvTranspose <strides = [3], auto_pad = "SAME_UPPER"> (w, k)',
        "Cast <to = 6> (w)",
    ],
)
def test_what_runtimes_disagree_on_is_reported_and_not_folded(onnxsmith, node):
    weights = "float[1,1,5] w = {1, 2, 3, 4, 1e20}, float[1,1,1] k = {2}, int64[1] last = {-1}"
    weights += ", int64[1] end = {9223372036854775807}"
    model = parse(
        f"""(float[1] x) => (float[1,1,?] y, int64[3] s) <{weights}> {{
          t = {node} f = Cast <to = 1> (t) y = Add (f, x) s = Shape (t) }}"""
    )
    assert "disputed-node" in [found["code"] for found in onnxsmith.diagnostics(model)]
    assert_equivalent(onnxsmith.simplify(model), model, samples([(1,)]))
