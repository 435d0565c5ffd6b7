"""The types for which Rust has none, strings in casts, and sparse tensors."""

import numpy as np
import onnx
import pytest
from cases import Case, weight
from cases.conversion import NEEDS_A_CODEBOOK, by_reference, code
from command import Refused
from compare import assert_none, difference
from models import batch, declared, model_of
from onnx import TensorProto, helper, numpy_helper
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from oracle import run_in_onnxruntime
from registry import NEWEST_OPSET, OPERATORS, allowed_types

RANDOM = np.random.default_rng(0)
BITS = {"UINT2": 2, "INT2": 2, "UINT4": 4, "INT4": 4, "FLOAT4E2M1": 4}
BITS |= {"FLOAT6E2M3": 6, "FLOAT6E3M2": 6, "FLOAT8E8M0": 8}
BITS |= {f"FLOAT8{name}": 8 for name in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ")}


@pytest.fixture(autouse=True)
def reseeded():
    """A test's numbers must not depend on which tests its process has run before."""
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def dtype_of(name):
    return helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name))


def every_value(name):
    return np.arange(2 ** BITS[name], dtype=np.uint8).view(dtype_of(name))


def any_values(name, shape):
    if name in BITS:
        return np.asarray(RANDOM.choice(every_value(name), shape))
    return np.asarray(RANDOM.normal(size=shape) + 1j * RANDOM.normal(size=shape), dtype_of(name))


def side_by_side(nodes, opset=NEWEST_OPSET):
    """Each node is its operator, its operands, its attributes and its expected output."""
    cases = [
        Case(f"{op_type}_{number}", op_type, opset, operands, attributes, expected=[expected])
        for number, (op_type, operands, attributes, expected) in enumerate(nodes)
    ]
    return cases, *batch(cases, [case.expected for case in cases])


def assert_exact(cases, outputs):
    def widened(x):
        return x.astype(np.float64) if x.dtype.kind not in "Oc" else x

    def failure(case, actual):
        (expected,) = case.expected
        if actual.dtype != expected.dtype:
            return f"{case}: gives {actual.dtype}"
        found = difference(widened(actual), widened(expected), 1e-300)
        return found and f"{case}: {found}"

    with np.errstate(invalid="ignore"):
        assert_none(map(failure, cases, outputs))


def assert_runs(onnxsmith, nodes):
    cases, model, inputs = side_by_side(nodes)
    assert_exact(cases, onnxsmith.run(model, inputs))


def test_casts_from_and_to_narrow_types(onnxsmith):
    def nodes(name):
        values, to = every_value(name), code(dtype_of(name))
        exact = values.astype(np.float32)
        yield "Cast", [values], {"to": TensorProto.FLOAT}, exact
        steps = np.unique(exact[np.isfinite(exact)])
        ties = steps[:-1] / 2 + steps[1:] / 2
        x = np.concatenate([steps, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        choices = [{}]
        if name == "FLOAT8E8M0":
            choices = [{"round_mode": mode} for mode in ("up", "down", "nearest")]
        elif name.startswith("FLOAT"):
            beyond = np.outer([1.01, 1.05, 1.1, 1.2, 2, 1e30, np.inf], steps[[0, -1]])
            x = np.concatenate([x, beyond.flat, [np.nan] * (BITS[name] == 8)], dtype=np.float32)
            choices = [{"saturate": 0}, {"saturate": 1}]
        else:
            integers = np.arange(-40, 40)
            yield "Cast", [integers], {"to": to}, integers.astype(values.dtype)
        for attributes in choices:
            attributes["to"] = to
            yield "Cast", [x], attributes, by_reference("Cast", x, **attributes)

    assert_runs(onnxsmith, [node for name in BITS for node in nodes(name)])


def test_the_limits_of_powers_of_two(onnxsmith):
    """As in the table of the specification, from which ONNX's reference departs."""
    x, to = np.array([0, 2.0**-140, 1.2 * 2.0**127, np.inf, np.nan], np.float32), "FLOAT8E8M0"
    held = np.array([2.0**-127] * 2 + [2.0**127] * 2 + [np.nan]).astype(dtype_of(to))
    lost = {"saturate": 0, "round_mode": "nearest", "to": TensorProto.FLOAT8E8M0}
    nodes = [("Cast", [x], {"to": lost["to"]}, held), ("Cast", [x], lost, held[[-1] * 5])]
    assert_runs(onnxsmith, nodes)


def moves(name):
    """Nodes that only move elements. Their results follow from the serial numbers of those."""
    pool = np.concatenate([np.zeros(1, np.uint8).astype(dtype_of(name)), any_values(name, [99])])
    if name in BITS:
        pool[:1] = every_value(name)[:1]
    x, y = np.arange(1, 16, dtype=np.float32).reshape(3, 5), np.arange(16, 31, dtype=np.float32)
    y, mask = y.reshape(3, 5), RANDOM.random((3, 5)) < 0.5

    def ints(*values):
        return np.array(values, np.int64)

    nodes = [
        ("Identity", [x], {}),
        ("Reshape", [x, ints(5, 3)], {}),
        ("Flatten", [x], {"axis": 0}),
        ("Unsqueeze", [x, ints(1)], {}),
        ("Squeeze", [x[:1], ints(0)], {}),
        ("Transpose", [x], {}),
        ("Concat", [x, y], {"axis": 1}),
        ("Split", [x], {"num_outputs": 1}),
        ("Slice", [x, ints(1, 4), ints(3, 0), ints(0, 1), ints(1, -2)], {}),
        ("Expand", [x[:1], ints(3, 1)], {}),
        ("Tile", [x, ints(2, 3)], {}),
        ("Gather", [x, ints(2, 0, 2)], {"axis": 1}),
        ("GatherElements", [x, ints([1, 0, 2, 2, 1])], {}),
        ("GatherND", [x, ints([1, 3], [0, 0])], {}),
        ("ScatterND", [x, ints([2], [0]), y[:2]], {}),
        ("ScatterElements", [x, ints([1, 0, 2, 2, 1]), y[:1]], {}),
        ("TensorScatter", [x.reshape(1, 3, 5), y[:1].reshape(1, 1, 5), ints(1)], {}),
        ("Pad", [x, ints(1, 0, 0, 2)], {}),
        ("Pad", [x, ints(1, 0, 0, 2), y[0, 0].reshape([])], {}),
        ("Pad", [x, ints(1, 0, 0, 2)], {"mode": "reflect"}),
        ("CenterCropPad", [x, ints(4, 2)], {}),
        ("Where", [mask, x, y], {}),
        ("Compress", [x, np.array([True, False, True])], {"axis": 0}),
        ("Trilu", [x], {}),
        ("OneHot", [ints(0, 2), np.array(3), x[0, :2]], {}),
        ("ReverseSequence", [x, ints(1, 2, 3, 3, 2)], {}),
        ("DepthToSpace", [x[:, :4].reshape(1, 4, 3, 1)], {"blocksize": 2}),
        ("SpaceToDepth", [x[:2, :4].reshape(1, 1, 2, 4)], {"blocksize": 2}),
    ]

    def typed(numbers):
        return np.asarray(pool[numbers.astype(int)]) if numbers.dtype == np.float32 else numbers

    def takes(op_type):
        return code(pool.dtype) in allowed_types(op_type, NEWEST_OPSET, "outputs", 0)

    for op_type, operands, attributes in nodes:
        if op_type in OPERATORS and takes(op_type):
            numbers = by_reference(op_type, *operands, **attributes)
            yield op_type, list(map(typed, operands)), attributes, typed(numbers)
    for op_type, operands, value, expected in [
        ("Constant", [], pool[:7], pool[:7]),
        ("ConstantOfShape", [ints(3, 3)], pool[7:8], pool[np.full((3, 3), 7)]),
    ]:
        if takes(op_type):
            yield op_type, operands, {"value": numpy_helper.from_array(value)}, expected


@pytest.mark.parametrize(
    "name", [*(name for name in BITS if BITS[name] != 6), "COMPLEX64", "COMPLEX128"]
)
def test_elements_of_every_type_are_moved(onnxsmith, name):
    nodes = list(moves(name))
    if name.startswith("COMPLEX"):
        x = any_values(name, [2, 3]) * np.array([1, 0, 1], np.float32)
        nodes.append(("NonZero", [x], {}, np.array(np.nonzero(x))))
    assert_runs(onnxsmith, nodes)


def quantisations(name):
    """Per tensor, per axis and blocked. The last block is short."""
    for shape, attributes in [([], {}), ([3], {"axis": 0}), ([3, 3], {"axis": 1, "block_size": 3})]:
        scale = np.asarray(RANDOM.uniform(0.1, 2, shape), np.float32)
        # ONNX's reference ignores the zero point of most floats.
        zero = np.zeros(shape, dtype_of(name)) if "FLOAT" in name else any_values(name, shape)
        yield weight(scale), weight(zero), attributes


QUANTISED = [name for name in BITS if name != "FLOAT8E8M0"]


def test_quantisation_to_narrow_types(onnxsmith):
    x = (RANDOM.normal(size=(3, 7)) * 10 ** RANDOM.uniform(-1, 3, (3, 7))).astype(np.float32)
    nodes = []
    for name in QUANTISED:
        for scale, zero, attributes in quantisations(name):
            attributes["saturate"] = scale.ndim % 2
            plain = np.asarray(scale), np.asarray(zero)
            expected = by_reference("QuantizeLinear", x, *plain, **attributes)
            nodes.append(("QuantizeLinear", [x, scale, zero], attributes, expected))
    assert_runs(onnxsmith, nodes)


@pytest.mark.parametrize("opset", [7, 10, 13, 19])
def test_narrow_weights_are_dequantised_at_older_opsets(onnxsmith, opset):
    nodes = []
    for name in QUANTISED:
        x = any_values(name, [3, 7])
        for scale, zero, attributes in quantisations(name):
            plain = np.asarray(scale), np.asarray(zero)
            expected = by_reference("DequantizeLinear", x, *plain, **attributes)
            nodes.append(("DequantizeLinear", [weight(x), scale, zero], attributes, expected))
    cases, model, _ = side_by_side(nodes)
    assert_exact(cases, onnxsmith.run(model, []))
    result = onnxsmith.fix(model, "--opset", opset)
    onnx.checker.check_model(result, full_check=True)
    assert_exact(cases, run_in_onnxruntime(result, []))


@pytest.mark.parametrize("opset", [10, 13])
def test_large_weights_stay_quantised(onnxsmith, opset):
    x, scale = any_values("INT4", [64, 256]), RANDOM.uniform(1, 2, (64, 8)).astype(np.float16)
    attributes = {"axis": 1, "block_size": 32}
    expected = by_reference("DequantizeLinear", x, scale, **attributes)
    cases, model, _ = side_by_side(
        [("DequantizeLinear", [weight(x), weight(scale)], attributes, expected)]
    )
    result = onnxsmith.fix(model, "--opset", opset)
    assert result.ByteSize() < 1.5 * x.size
    assert_exact(cases, run_in_onnxruntime(result, []))


def test_a_product_of_8_bit_floats(onnxsmith):
    dtype, half = dtype_of("FLOAT8E4M3FN"), np.array(0.5, np.float32)
    a, b = (RANDOM.integers(-8, 8, shape).astype(np.float32) for shape in [(2, 5), (5, 3)])
    zero, one = (np.array(value, dtype) for value in (0, 1))
    operands = [a.astype(dtype), half, one, b.astype(dtype), half, zero, half, zero]
    assert_runs(onnxsmith, [("QLinearMatMul", operands, {}, ((a - 1) @ b / 2).astype(dtype))])


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_packed_formats(onnxsmith, name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    # Enough blocks for subnormal scales and NaN. The last ones have an infinite scale.
    x = RANDOM.integers(0, 256, (64, size), np.uint8)
    x[-2, :2], x[-1, :4] = [0, 0xFC], [0, 0, 0x80, 0x7F]
    attributes = {"format": name, "shape": [len(x), elements]}
    expected = by_reference("DequantizePacked", x.ravel(), **attributes)
    cases, model, inputs = side_by_side([("DequantizePacked", [x.ravel()], attributes, expected)])
    if name.startswith(NEEDS_A_CODEBOOK):
        with pytest.raises(Refused, match="codebook"):
            onnxsmith.run(model, inputs)
        return
    assert_exact(cases, onnxsmith.run(model, inputs))
    assert_exact(cases, run_in_onnxruntime(onnxsmith.fix(model, "--opset", 7), inputs))


def test_bits_become_floats_at_older_opsets(onnxsmith):
    nodes = []
    for dtype in map(np.dtype, ["f2", "f4", "f8"]):
        limits = np.finfo(dtype)
        edges = np.array([0, limits.smallest_subnormal, limits.tiny, 1, limits.max, np.inf], dtype)
        bits = np.concatenate([edges, -edges]).view(f"u{dtype.itemsize}")
        bits = np.concatenate([bits - 1, bits, bits + 1])
        nodes.append(("BitCast", [bits], {"to": code(dtype)}, bits.view(dtype)))
    cases, model, inputs = side_by_side(nodes)
    assert_exact(cases, run_in_onnxruntime(onnxsmith.fix(model, "--opset", 11), inputs))


def test_casts_from_and_to_strings(onnxsmith):
    floats = RANDOM.normal(size=200) * 10.0 ** RANDOM.integers(-12, 12, 200)
    floats = np.append(floats, [0, -0.0, 100, 1e8, 99999999.6, 1e-4, np.nan, np.inf, -np.inf])
    integers = np.array([0, -7, 2**63 - 1, -(2**63)])
    texts = ["3.14", "1e-5", "1E8", "+INF", "-inf", "nan", " 7", "-.5", "1e300"]
    casts = [(x, TensorProto.STRING) for x in (floats, floats.astype(np.float32), integers)]
    casts += [(integers.astype(dtype), TensorProto.STRING) for dtype in (np.uint64, np.int8, bool)]
    casts += [(np.array(texts, object), code(dtype)) for dtype in (np.float32, np.float64)]
    texts = ["0", "-7", "100.5", "300", str(2**63 - 1)]
    casts += [(np.array(texts, object), code(dtype)) for dtype in (np.int64, np.uint8, bool)]
    cases = [Case(f"c{i}", "Cast", 21, [x], {"to": to}) for i, (x, to) in enumerate(casts)]
    model, inputs = batch(cases)
    for case, expected in zip(cases, run_in_onnxruntime(model, inputs), strict=True):
        case.expected = [expected]
    assert_exact(cases, onnxsmith.run(model, inputs))


@pytest.mark.parametrize("name", ["FLOAT", "STRING", "INT4", "COMPLEX128"])
@pytest.mark.parametrize("flat", [True, False], ids=["flat", "coordinates"])
def test_sparse_constants_and_weights(onnxsmith, name, flat):
    values = {"FLOAT": np.float32([1.5, -2, 3]), "STRING": np.array(["a", "b", "c"], object)}
    values = values[name] if name in values else any_values(name, [3])
    dense, positions = (
        np.full(15, "" if name == "STRING" else 0, values.dtype),
        np.array([1, 7, 14]),
    )
    dense[positions] = values
    dense = dense.reshape(3, 5)
    indices = positions if flat else np.stack(np.unravel_index(positions, dense.shape), 1)
    parts = numpy_helper.from_array(values, "w"), numpy_helper.from_array(indices)
    sparse = helper.make_sparse_tensor(*parts, dense.shape)
    nodes = [
        helper.make_node("Constant", [], ["c"], sparse_value=sparse),
        helper.make_node("Transpose", ["w"], ["t"]),
    ]
    model = model_of(nodes, [], [declared("c", dense), declared("t", dense.T)], [], 21)
    model.graph.sparse_initializer.append(sparse)
    for each in model, onnxsmith.fix(model), onnxsmith.fix(model, "--opset", 24):
        constant, transposed = onnxsmith.run(each, [])
        assert not difference(constant, dense)
        assert not difference(transposed, dense.T)


BYTES, SCALE = np.array([[1, 2, 250]], np.uint8), np.float32(1).reshape([])
BAD_NODES = [
    ("Cast", [np.array(["one"], object)], {"to": 1}, "not a number"),
    ("BitCast", [BYTES], {"to": 1}, "differ in width"),
    ("QuantizeLinear", [np.ones((2, 3), np.float32), np.ones(2, np.float32)], {}, "the shape"),
    ("QuantizeLinear", [SCALE, SCALE, BYTES[0, :1]], {"output_dtype": 3}, "zero point"),
    ("DequantizeLinear", [BYTES, np.ones((1, 2), np.float32)], {"block_size": 2**62}, "the shape"),
    ("DequantizeLinear", [BYTES, np.ones(0, np.float32)], {}, "the shape"),
    ("ConvInteger", [BYTES[None], BYTES[None], BYTES[0, :1], BYTES[0]], {}, "each filter"),
    ("Pack", [BYTES], {"bits": 3}, "not below 8"),
    ("Pack", [BYTES], {"radix": 3, "group_size": 2**40}, "63 bits"),
    ("Unpack", [BYTES, np.array(2**63 - 1)], {"bits": 7}, "do not take"),
    ("Unpack", [BYTES, np.array(-1)], {"bits": 1}, "negative"),
    ("Unpack", [BYTES, np.array(15)], {"radix": 3, "group_size": 5}, "not below 243"),
    ("DequantizePacked", [BYTES[0]], {"format": "gguf:q4_0", "shape": [2**62]}, "bytes"),
    ("DequantizePacked", [BYTES[0]], {"format": "gguf:q4_0", "shape": [2**62, 32]}, "no shape"),
]


@pytest.mark.parametrize(("op_type", "operands", "attributes", "message"), BAD_NODES)
def test_bad_nodes_are_refused(onnxsmith, op_type, operands, attributes, message):
    with pytest.raises(Refused, match=message):
        onnxsmith.run(*batch([Case("bad", op_type, NEWEST_OPSET, operands, attributes)]))
