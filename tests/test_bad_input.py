"""A bad node gets exit code 1 and is named: there is no panic, hang or huge allocation."""

import contextlib
import dataclasses
import os
import random

import numpy as np
import pytest
from cases import Case, Weight, cases_at, weight
from command import Refused
from models import batch, declared, model_of
from onnx import helper
from registry import OPSETS_WITH_CHANGES, schema

MAX, MIN, HUGE = 2**63 - 1, -(2**63), 2**40
MUTANTS = int(os.environ.get("ONNXSMITH_TEST_MUTANTS", "8"))


def ones(*shape):
    return np.ones(shape, np.float32)


def ints(values):
    return np.array(values, np.int64)


def bad(cause, op_type, *operands, outputs=1, **attributes):
    case = Case("culprit", op_type, 21, list(operands), attributes, outputs)
    return pytest.param(case, cause, id=f"{op_type}-{cause}")


BAD = [
    bad("out of range", "Gather", ones(3), ints([3])),
    bad("out of range", "Gather", ones(3), ints([MIN])),
    bad("out of range", "Gather", ones(0, 2), ints([0])),
    bad("out of range", "GatherElements", ones(2, 2), ints([[0, -3]])),
    bad("do not fit", "GatherElements", ones(2, 2), ints([[0, 0, 0]])),
    bad("out of range", "GatherND", ones(2, 2), ints([[0, 2]])),
    bad("do not address", "GatherND", ones(2), ints([[0, 0]])),
    bad("out of range", "ScatterND", ones(2), ints([[MAX]]), ones(1)),
    bad("must have the shape", "ScatterND", ones(2, 2), ints([[0]]), ones(1, 3)),
    bad("out of range", "ScatterElements", ones(2), ints([2]), ones(1)),
    bad("must have the shape", "ScatterElements", ones(2), ints([0]), ones(2)),
    bad("out of range", "Compress", ones(2), np.array([False, False, True])),
    bad("too large", "Unique", ones(HUGE, 0), axis=0),
    bad("too large", "OneHot", ints([0]), ints(HUGE), ones(2)),
    bad("negative", "OneHot", ints([0]), ints(-1), ones(2)),
    bad("too large", "Tile", ones(2), ints([HUGE])),
    bad("list of 1 counts", "Tile", ones(2), ints([1, 1])),
    bad("cannot be taken", "TopK", ones(2), ints([3]), outputs=2),
    bad("no extreme", "ArgMax", ones(0, 2)),
    bad("no matrix", "Trilu", ones(2)),
    bad("no multiple", "DepthToSpace", ones(1, 6, 1, 1), blocksize=2),
    bad("cannot have the size", "SpaceToDepth", ones(1, 1, 2, 2), blocksize=0),
    bad("cannot have the length", "ReverseSequence", ones(2, 1), ints([3])),
    bad("named twice", "CenterCropPad", ones(2), ints([1, 1]), axes=[0, -1]),
    bad("less than 1", "Dropout", ones(2), ones(), np.array(True)),
    bad("not finite", "Multinomial", ones(1, 2) * -np.inf),
    bad("divided by zero", "Mod", ints([1]), ints([0])),
    bad("divided by zero", "Div", ints([1, 2]), ints([1, 0])),
    bad("divided by zero", "Pow", ints([0]), ints([-1])),
    bad("do not broadcast", "Add", ones(2), ones(3)),
    bad("too large", "Expand", ones(1), ints([HUGE])),
    bad("too large", "Expand", ones(1), ints([HUGE, HUGE])),
    bad("negative", "Expand", ones(1), ints([-1])),
    bad("too large", "ConstantOfShape", ints([MAX])),
    bad("too large", "Range", ints(0), ints(MAX), ints(1)),
    bad("too large", "Range", ints(MIN), ints(MAX), ints(1)),
    bad("too large", "Range", ones() * 0, ones() * np.inf, ones()),
    bad("cannot be 0", "Range", ints(0), ints(1), ints(0)),
    bad("too large", "Pad", ones(1), ints([HUGE, 0])),
    bad("overflows", "Pad", ones(1), ints([MAX, MAX])),
    bad("negative", "Pad", ones(1), ints([-1, -1])),
    bad("amounts", "Pad", ones(1), ints([1])),
    bad("empty axis", "Pad", ones(0), ints([1, 1]), mode="edge"),
    bad("elements", "Reshape", ones(6), ints([4])),
    bad("only one", "Reshape", ones(6), ints([-1, -1])),
    bad("too large", "Reshape", ones(4), ints([2**62 + 1, 4])),
    bad("axes", "Reshape", ones(1), ints([1] * 65)),
    bad("cannot be 0", "Slice", ones(3), ints([0]), ints([1]), ints([0]), ints([0])),
    bad("equally many", "Slice", ones(3), ints([0]), ints([1, 1])),
    bad("do not split", "Split", ones(2), ints([MAX, MAX, 4]), outputs=3),
    bad("does not split", "Split", ones(5), num_outputs=4, outputs=4),
    bad("cannot be squeezed", "Squeeze", ones(2), ints([0])),
    bad("twice", "Unsqueeze", ones(2), ints([0, 0])),
    bad("not an order", "Transpose", ones(2, 2), perm=[0, 0]),
    bad("does not exist", "Softmax", ones(2), axis=MIN),
    bad("does not exist", "ReduceSum", ones(2), ints([1])),
    bad("may differ only", "Concat", ones(2, 2), ones(2), axis=0),
    bad("cannot be multiplied", "MatMul", ones(2, 3), ones(2, 3)),
    bad("too large", "MatMul", ones(2**20, 0), ones(0, 2**20)),
    bad("rank 3", "Gemm", ones(2, 2, 2), ones(2, 2)),
    bad("input channels", "Conv", ones(1, 2, 3), ones(1, 1, 1)),
    bad("entries", "Conv", ones(1, 1, 3), ones(1, 1, 1), pads=[1]),
    bad("cannot hold 0", "Conv", ones(1, 1, 3), ones(1, 1, 1), strides=[0]),
    bad(
        "kernel", "Conv", ones(1, 0, 3), ones(1, 0, HUGE), dilations=[2**29], auto_pad="SAME_UPPER"
    ),
    bad("too large", "ConvTranspose", ones(1, 1, 3), ones(1, 1, 1), output_shape=[HUGE]),
    bad("does not fit", "MaxPool", ones(1, 1, 3), kernel_shape=[9]),
    bad("too large", "Resize", ones(2), None, None, ints([HUGE])),
    bad("cannot be a scale", "Resize", ones(2), None, ones(1) * np.nan),
    bad("cannot both", "Resize", ones(2), None, ones(1), ints([2])),
    bad("empty axis", "Resize", ones(0), None, None, ints([2])),
    bad("empty image", "GridSample", ones(1, 1, 0, 2), ones(1, 1, 1, 2)),
    bad("no image", "RoiAlign", ones(1, 1, 2, 2), ones(1, 4), ints([1])),
    bad("samples", "RoiAlign", ones(1, 1, 2, 2), np.float32([[0, 0, 1e30, 1]]), ints([0])),
    bad("outside the output", "MaxUnpool", ones(1, 1, 1), ints([[[2]]]), kernel_shape=[2]),
    bad("must have size", "Col2Im", ones(1, 4, 3), ints([3, 3]), ints([2, 2])),
    bad("too large", "ImageDecoder", np.frombuffer(b"P6 60000 60000 255\n", np.uint8)),
    bad("cannot be 0", "STFT", ones(1, 4, 1), ints(0), ones(2)),
    bad("too large", "DFT", ones(1, 4, 1), ints(HUGE)),
    bad("out of range", "SoftmaxCrossEntropyLoss", ones(1, 2), ints([2])),
    bad("must have the shape", "BatchNormalization", ones(1, 2), *[ones(3)] * 4),
    bad("single number", "Clip", ones(2), ones(2)),
]


@pytest.mark.parametrize(("case", "cause"), BAD)
@pytest.mark.parametrize("constant", [False, True], ids=["inputs", "weights"])
def test_run_names_the_node_and_the_cause(onnxsmith, case, cause, constant):
    as_operand = weight if constant else np.asarray
    operands = [None if x is None else as_operand(x) for x in case.operands]
    with pytest.raises(Refused, match=cause) as refusal:
        onnxsmith.run(*batch([dataclasses.replace(case, operands=operands)]))
    assert "culprit" in str(refusal.value)


def test_the_one_quotient_that_overflows_wraps(onnxsmith):
    case = Case("node", "Div", 21, [ints([MIN]), ints([-1])], {})
    assert onnxsmith.run(*batch([case]))[0].tolist() == [MIN]


def test_a_pool_spends_no_time_on_its_padding(onnxsmith):
    side = 2**13
    window = {"kernel_shape": [side, side], "pads": [side - 1] * 4, "strides": [side // 32] * 2}
    [y] = onnxsmith.run(*batch([Case("node", "AveragePool", 21, [ones(1, 1, 1, 1)], window)]))
    assert np.array_equal(y, ones(1, 1, 32, 32))


def test_a_rank_that_keeps_doubling_does_not_fill_the_memory(onnxsmith):
    nodes = [helper.make_node("Gather", [f"x{i}"] * 2, [f"x{i + 1}"]) for i in range(50)]
    x = ints([[0]])
    model = model_of(
        nodes, [declared("x0", x)], [helper.make_empty_tensor_value_info("x50")], [], 21
    )
    with pytest.raises(Refused, match="axes"):
        onnxsmith.run(model, [x])


def test_an_absurd_axis_of_a_tensor_of_unknown_rank_is_not_spelled_out(onnxsmith):
    case = Case("culprit", "LayerNormalization", 17, [ones(2), ones(2)], {"axis": -HUGE})
    model, _ = batch([case])
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(Refused, match="does not exist"):
        onnxsmith.fix(model, "--opset", 13)


# Sizes between these would be allowed, and slow.
INTEGERS = [0, 0, 1, 1, -1, -1, 2, 3, -2, -5, 7, 64, HUGE, -HUGE, 2**62, MAX, MAX - 1, MIN, MIN + 1]
FLOATS = [0.0, -1.0, 1e38, float("inf"), float("nan")]
TYPES = [np.float32, np.float64, np.float16, np.int64, np.int32, np.uint8, np.uint64, bool]


def mutate_attribute(choose, case):
    rules = schema(case.op_type, case.opset).attributes
    if not rules:
        return mutate_operand(choose, case)
    name = choose.choice(sorted(rules))
    kind, old = rules[name].type.name, case.attributes.pop(name, None)
    if kind == "INTS":
        values = list(old or [1] * choose.randint(1, 4))
        values[choose.randrange(len(values))] = choose.choice(INTEGERS)
        case.attributes[name] = choose.choice([values, values, values * 2, values[1:] or [0]])
    elif kind in ("INT", "FLOAT", "STRING"):
        words = ["SAME_UPPER", "VALID", "reflect", "wrap", "add", "?"]
        case.attributes[name] = choose.choice(
            {"INT": INTEGERS, "FLOAT": FLOATS, "STRING": words}[kind]
        )
    return None


def mutate_operand(choose, case):
    present = [index for index, x in enumerate(case.operands) if x is not None]
    if not present:
        return
    index, how = choose.choice(present), choose.randrange(6)
    x = np.array(case.operands[index])
    shape = list(x.shape)
    if how < 2 and x.size and x.dtype.kind in "iuf":
        x.flat[choose.randrange(x.size)] = np.array(
            choose.choice(FLOATS if x.dtype.kind == "f" else INTEGERS)
        ).astype(x.dtype)
    elif how == 2 and x.dtype != object:
        x = x.astype(choose.choice(TYPES))
    elif how == 3 and x.size:
        shape.insert(choose.randint(0, x.ndim), choose.randint(0, 2))
        x = np.resize(x, choose.choice([shape, shape[2:]]))
    elif how == 4 and x.size and shape:
        shape[choose.randrange(x.ndim)] = choose.choice([0, 0, 1, 2, 6])
        x = np.resize(x, shape)
    elif x.size and x.ndim > 1:
        # An empty tensor can have axes of any size.
        empty, long = choose.sample(range(x.ndim), 2)
        shape[empty], shape[long] = 0, HUGE
        x = np.zeros(shape, x.dtype)
    case.operands[index] = x.view(Weight) if choose.random() < 0.5 else x


def mutants(opset, count):
    choose = random.Random(opset)
    for case in choose.choices(cases_at(opset), k=count):
        case = dataclasses.replace(case, operands=[*case.operands], attributes={**case.attributes})
        for _ in range(choose.randint(1, 3)):
            with np.errstate(all="ignore"):
                choose.choice([mutate_attribute, mutate_operand])(choose, case)
        yield case


@pytest.mark.parametrize("opset", OPSETS_WITH_CHANGES)
def test_mutated_nodes_run_or_are_refused(onnxsmith, opset):
    for number, case in enumerate(mutants(opset, MUTANTS)):
        model, inputs = batch([case])
        try:
            try:
                onnxsmith.run(model, inputs)
            except Refused as refusal:
                assert case.name in str(refusal)
            for port in model.graph.input[number % 3 :]:
                port.type.tensor_type.ClearField("shape")
            with contextlib.suppress(Refused):
                onnxsmith.fix(model, "--opset", [7, 10, 13, 29][number % 4], inputs=inputs)
        except Exception as error:
            raise AssertionError(f"{case}: {error}") from error
