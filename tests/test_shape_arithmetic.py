"""Random chains from Shape to an operator that takes a shape, as exporters write them."""

import random

import numpy as np
import onnx
import pytest
from compare import assert_none, difference
from models import declared, model_of
from onnx import helper
from oracle import run_in_onnxruntime
from shapes import inferred_shapes, shape_mismatch
from sketch import Sketch
from written import parse

OPSET, CHAINS = 18, 70
SHAPE = ["batch", 3, "height", "width"]
END = np.iinfo(np.int64).max


class Chains(random.Random):
    """Builds nodes that are valid for any sizes from 1 up. Lists of integers have one element."""

    def __init__(self, seed):
        super().__init__(seed)
        self.sketch = Sketch(OPSET)
        self.add, self.constant = self.sketch.node, self.sketch.constant

    def join(self, *parts):
        return self.add("Concat", *parts, axis=0)

    def size(self, axis=None):
        axis, form = self.randrange(4) if axis is None else axis, self.randrange(4)
        if form == 0:
            return self.add("Shape", "x", start=axis, end=axis + 1)
        shape = self.add("Shape", "x")
        if form == 1:
            return self.add("Slice", shape, [axis - 4], [axis + 1])
        if form == 2:
            return self.add("Unsqueeze", self.add("Gather", shape, axis - 4), [0])
        narrow = self.add("Cast", shape, to=onnx.TensorProto.INT32)
        return self.add("Cast", self.add("Gather", narrow, [axis]), to=onnx.TensorProto.INT64)

    def natural(self, depth=2):
        """An integer that is not negative."""
        if depth == 0 or self.random() < 0.3:
            return self.size() if self.random() < 0.7 else self.constant([self.randint(1, 3)])
        op_type = self.choice(["Add", "Mul", "Div", "Min", "Max", "Mod"])
        other = (
            [self.randint(1, 3)] if op_type in ("Mul", "Div", "Mod") else self.natural(depth - 1)
        )
        return self.add(op_type, self.natural(depth - 1), other)

    def integer(self):
        return self.choice(
            [
                self.natural,
                lambda: self.constant([self.choice([0, 1, -1, -2, 3])]),
                lambda: self.add("Neg", self.natural()),
                lambda: self.add("Mod", self.add("Neg", self.size()), [4]),
                lambda: self.add("Unsqueeze", self.add("Size", "x"), [0]),
                lambda: self.add("Sub", self.natural(1), self.natural(1)),
                lambda: self.add("Div", self.add("Sub", self.size(), [4]), [2]),
            ]
        )()

    def reshape(self):
        sizes = [self.size(axis) for axis in self.sample(range(4), 4)]
        merged = self.add("ReduceProd", self.join(*sizes[2:]))
        target = [*sizes[:2], self.choice([merged, self.add("Mul", *sizes[2:])])]
        target[self.randrange(3)] = [-1]
        return self.add("Reshape", "x", self.join(*target))

    def slice(self):
        step = self.choice([1, 1, 2, -1, -2])
        end = self.choice([self.integer(), [END if step > 0 else -END]])
        return self.add("Slice", "x", self.integer(), end, [self.randrange(4)], [step])

    def expand(self):
        """With PyTorch's way of turning -1 into 1."""
        target = self.join(self.natural(), [-1], [3], self.size(2), [-1])
        ones = self.add("Abs", [-1] * 5)
        return self.add(
            "Expand", "x", self.add("Where", self.add("Equal", target, [-1]), ones, target)
        )

    def range(self):
        bounds = [self.add("Squeeze", self.integer(), [0]) for _ in range(2)]
        return self.add("Range", *bounds, self.choice([1, 2, -1, -3]))

    def pad(self):
        return self.add(
            "Pad", "x", self.join(self.natural(), self.natural()), "", [self.randrange(4)]
        )

    def fill(self):
        return self.add("ConstantOfShape", self.join(self.natural(), self.natural()))

    def tile(self):
        return self.add("Tile", "x", self.add("Tile", self.join(self.natural(1), [1]), [2]))

    def chain(self):
        return self.choice(
            [self.reshape, self.slice, self.expand, self.range, self.pad, self.fill, self.tile]
        )()


def chains(seed):
    builder = Chains(seed)
    outputs = [helper.make_empty_tensor_value_info(builder.chain()) for _ in range(CHAINS)]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, SHAPE)
    return model_of(builder.sketch.nodes, [x], outputs, builder.sketch.weights, OPSET)


def samples(model, seed):
    """The sizes, the input and ONNX Runtime's outputs, for a few sizes."""
    numbers = np.random.default_rng(seed)
    for batch, height, width in [(1, 1, 1), (2, 7, 4), numbers.integers(1, 8, 3).tolist()]:
        x = numbers.normal(size=[batch, 3, height, width]).astype(np.float32)
        yield {"batch": batch, "height": height, "width": width}, x, run_in_onnxruntime(model, [x])


def differences(model, actual, expected):
    for port, result, wanted in zip(model.graph.output, actual, expected, strict=True):
        if found := difference(result, wanted):
            yield f"{port.name}: {found}"


each_seed = pytest.mark.parametrize("seed", range(4))


@each_seed
def test_inferred_shapes_are_the_real_ones(onnxsmith, seed):
    model = chains(seed)
    inferred = inferred_shapes(onnxsmith, model)
    for sizes, _, expected in samples(model, seed):
        for port, y in zip(model.graph.output, expected, strict=True):
            # Where a bound counts from depends on its sign, which may not be known.
            may_be_open = port.name.startswith(("slice", "range"))
            found = shape_mismatch(inferred[port.name], y, sizes, may_be_open)
            assert not found, f"{port.name} at {sizes}: {found}"


@each_seed
def test_results(onnxsmith, seed):
    model = chains(seed)
    for _, x, expected in samples(model, seed):
        assert_none(differences(model, onnxsmith.run(model, [x]), expected))


@each_seed
def test_a_fixed_input_shape_folds_the_arithmetic(onnxsmith, seed):
    model = chains(seed)
    for _, x, expected in samples(model, seed):
        shape = "x".join(map(str, x.shape))
        result = onnxsmith.fix(model, "--input-shape", f"x={shape}", inputs=[x])
        onnx.checker.check_model(result, full_check=True)
        assert not {"Shape", "Gather", "Concat"} & {node.op_type for node in result.graph.node}
        names = [port.name for port in model.graph.output]
        assert list(result.graph.output) == list(map(declared, names, expected))
        assert_none(differences(model, run_in_onnxruntime(result, [x]), expected))


def test_sizes_cancel_and_extremes_do_not_pile_up(onnxsmith):
    model = parse(
        """g (float[n,6] x) => (float[?,?] folded, float[?,?] same) <
          int64[1] zero = {0}, int64[1] any = {-1}, int64[1] most = {512}
        > {
          longer = Concat <axis = 0> (x, x)
          first = Slice (x, zero, most)
          padded = Concat <axis = 0> (longer, first)
          rows = Shape <end = 1> (padded)
          target = Concat <axis = 0> (any, rows)
          folded = Reshape (padded, target)
          same = Add (x, first)
        }"""
    )
    shapes = inferred_shapes(onnxsmith, model)
    assert (shapes["folded"][1][0], shapes["same"][1]) == ("6", ["n", "6"])
