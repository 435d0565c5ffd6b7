"""Random valid graphs with dynamic axes keep their results when converted down and up again."""

import os

import numpy as np
import onnx
import pytest
from compare import assert_none, difference
from oracle import run_in_onnxruntime
from sketch import FLOAT, INT64, Sketch, random_inputs

GRAPHS = int(os.environ.get("ONNXSMITH_TEST_CASES", "24"))
OPSETS = [11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 23]
WIDTH = 4
BOOL = onnx.TensorProto.BOOL
# The first opset of each.
UNARY = {
    **dict.fromkeys(["Abs", "Elu", "Erf", "HardSigmoid", "LeakyRelu", "Neg", "Relu", "Selu"], 9),
    **dict.fromkeys(["Sigmoid", "Sin", "Softplus", "Softsign", "Tanh"], 9),
    **{"Celu": 12, "HardSwish": 14, "Trilu": 14, "Mish": 18, "Gelu": 20},
}
REDUCTIONS = ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Sum", "SumSquare"]


class Grower:
    """Each step makes a tensor of shape [batch, length, WIDTH] from earlier ones."""

    def __init__(self, sketch, random, pool, depth=0):
        self.s, self.random, self.pool, self.depth = sketch, random, list(pool), depth

    def grow(self, count):
        steps = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("step_")]
        if self.depth < 2:
            steps += [self.branch, self.loop]
        for _ in range(count):
            self.pool.append(self.pick(steps)(self.pool[-1], self.pick(self.pool)))
        return self.pool[-1]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def axis(self):
        return self.pick(range(-3, 3))

    def step_unary(self, x, _):
        names = [name for name, since in UNARY.items() if since <= self.s.opset]
        return self.s.node(self.pick(names), x)

    def step_binary(self, x, y):
        return self.s.node(self.pick(["Add", "Sub", "Max", "Min", "Mean", "Sum"]), x, y)

    def step_select(self, x, y):
        names = ["Less", "Greater"] + ["LessOrEqual", "GreaterOrEqual"] * (self.s.opset >= 12)
        # The input is compared, as rounding could tip a comparison of computed numbers.
        return self.s.Where(self.s.node(self.pick(names), "x", 0.25), x, y)

    def step_clip(self, x, _):
        return self.s.Clip(x, self.pick(["", -0.5]), 0.75)

    def step_softmax(self, x, _):
        attributes = self.pick([{}, {"axis": self.axis()}])
        return self.s.node(self.pick(["Softmax", "LogSoftmax"]), x, **attributes)

    def step_reduce(self, x, y):
        name, axis, keeps = "Reduce" + self.pick(REDUCTIONS), self.axis(), self.pick([0, 1])
        reduced = self.s.with_axes(name, x, [axis], keepdims=keeps)
        return self.s.Add(y, reduced if keeps else self.s.with_axes("Unsqueeze", reduced, [axis]))

    def step_running_sum(self, x, _):
        return self.s.CumSum(x, self.axis(), reverse=self.pick([0, 1]), exclusive=self.pick([0, 1]))

    def step_attend(self, x, y):
        scores = self.s.MatMul(self.s.Tanh(x), self.s.Transpose(self.s.Tanh(y), perm=[0, 2, 1]))
        return self.s.MatMul(self.s.Softmax(scores, axis=2), x)

    def step_project(self, x, _):
        rows = self.s.Gemm(self.s.Flatten(x, axis=-1), self.s.weight(WIDTH, WIDTH), transB=1)
        return self.s.Reshape(rows, self.s.Shape(x))

    def step_normalise(self, x, y):
        if self.s.opset < 17:
            return self.step_unary(x, y)
        return self.s.LayerNormalization(x, self.s.weight(WIDTH), self.s.weight(WIDTH), epsilon=0.1)

    def step_split(self, x, _):
        count = {"num_outputs": 2} if self.s.opset >= 18 else {}
        return self.s.Concat(*self.s.Split(x, axis=-1, outputs=2, **count)[::-1], axis=2)

    def step_shift(self, x, _):
        mode = self.pick(["constant", "edge"] + ["wrap"] * (self.s.opset >= 19))
        pads = ([1, 0], "", [-2]) if self.s.opset >= 18 else ([0, 1, 0, 0, 0, 0],)
        return self.s.Slice(self.s.Pad(x, *pads, mode=mode), [0], [-1], [1])

    def step_reverse(self, x, _):
        return self.s.Slice(x, [-1], [-(2**62)], [self.axis()], [-1])

    def step_lookup(self, x, _):
        return self.s.Gather(x, self.random.integers(-WIDTH, WIDTH, WIDTH), axis=-1)

    def step_positions(self, x, _):
        s = self.s
        length = s.Shape(x, start=1, end=-1) if s.opset >= 15 else s.Slice(s.Shape(x), [1], [2])
        count = s.Range(0, s.with_axes("Squeeze", length, [0]), 1)
        count = s.CastLike(count, x) if s.opset >= 15 else s.Cast(count, to=FLOAT)
        return s.Sub(x, s.with_axes("Unsqueeze", count, [-1]))

    def step_window(self, x, _):
        s, pads = self.s, [1, 1]
        x = s.Transpose(x, perm=[0, 2, 1])
        x = self.pick(
            [
                lambda: s.Conv(x, s.weight(WIDTH, WIDTH, 3), pads=pads),
                lambda: s.MaxPool(x, kernel_shape=[3], pads=pads),
                lambda: s.AveragePool(x, kernel_shape=[3], pads=pads, count_include_pad=1),
            ]
        )()
        return s.Transpose(x, perm=[0, 2, 1])

    def inner(self, body, *own):
        return Grower(body, self.random, [*self.pool, *own], self.depth + 1).grow(2)

    def branch(self, *_):
        bodies = {name: Sketch(self.s.opset, self.s) for name in ["then_branch", "else_branch"]}
        return self.s.If(
            "flag", **{name: it.subgraph(self.inner(it)) for name, it in bodies.items()}
        )

    def loop(self, x, _):
        body = Sketch(self.s.opset, self.s)
        names = [f"{name}{next(body.numbers)}" for name in ["pass", "goes_on", "state"]]
        for name, code, shape in zip(names, [INT64, BOOL, FLOAT], [[], [], None], strict=True):
            body.input(name, shape, code)
        state = body.Tanh(self.inner(body, names[2]))
        return self.s.Loop(2, True, x, body=body.subgraph(body.Identity(names[1]), state))


def random_model(random):
    s, shape = Sketch(int(random.choice(OPSETS[2:]))), ["batch", "length", WIDTH]
    s.input("flag", [], BOOL)
    model = s.model(Grower(s, random, [s.input("x", shape)]).grow(7))
    model.graph.output[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(FLOAT, shape))
    return model


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_conversion_down_and_up_keeps_the_results(onnxsmith, seed):
    random = np.random.default_rng(seed)
    model = random_model(random)
    feeds = [
        random_inputs(model, seed, batch=batch, length=length) | {"flag": np.array(flag)}
        for batch, length, flag in [(1, 5, True), (3, 2, False), (2, 1, True)]
    ]
    expected = [run_in_onnxruntime(model, inputs) for inputs in feeds]
    older = random.choice([opset for opset in OPSETS if opset < model.opset_import[0].version])
    for opset in older, random.choice([opset for opset in OPSETS if opset > older]):
        model = onnxsmith.fix(model, "--opset", opset)
        assert model.opset_import[0].version == opset
        onnx.checker.check_model(model, full_check=True)
        actual = [run_in_onnxruntime(model, inputs) for inputs in feeds]
        assert_none([difference(actual, expected, 2e-4)])
