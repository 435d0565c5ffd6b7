"""Slices whose bounds come from data, against NumPy and against the export in ONNX Runtime."""

import contextlib

import numpy as np
import onnx
import pytest
from exporters import WHOLE, Dynamo, Tracing
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from oracle import run_in_onnxruntime, session_of
from sketch import FLOAT, INT64, codes

SHAPE = (2, 3, 6, 7)
INT32 = onnx.TensorProto.INT32
HORIZON = ("--target", "horizon-x3")
FAILURES = (errors.Fail, errors.InvalidArgument, errors.RuntimeException)

# The index from four bounds, and what is assigned there.
INDICES = {
    "box": lambda a, b, c, d: (0, WHOLE, slice(a, b), slice(c, d)),
    "rows": lambda a, b, c, d: (WHOLE, WHOLE, slice(a, b)),
    "first_axis": lambda a, b, c, d: (slice(a, b),),
    "mixed": lambda a, b, c, d: (WHOLE, slice(1, 3), slice(a, None), 2),
    "steps": lambda a, b, c, d: (WHOLE, slice(0, 3, 2), slice(a, b, 2), slice(None, d, 3)),
}
VALUES = {
    "scalar": lambda ops, x, z, index: np.float32(2.5),
    "broadcast": lambda ops, x, z, index: ops.take(z, (0, 0, 0, slice(0, 1))),
    "same_region": lambda ops, x, z, index: ops.take(z, index),
    "added": lambda ops, x, z, index: ops.Add(ops.take(x, index), np.float32(1.5)),
    "multiplied": lambda ops, x, z, index: ops.Mul(ops.take(x, index), ops.take(z, index)),
}


class NumPy:
    """Computes at once what an exporter writes nodes for."""

    Add, Mul = np.add, np.multiply

    def take(self, x, index):
        return x[index]

    def assign(self, x, rank, index, value):
        x = x.copy()
        x[index] = value
        return x


def cells(box):
    return np.round((box - np.float32(40)) / np.float32(8)).astype(int)


def start(ops, shape=SHAPE, code=INT64):
    """The inputs, and the four bounds that `cells` gives."""
    x, z, box = ops.input("x", shape), ops.input("z", shape), ops.input("box", [4])
    rounded = ops.Cast(ops.Round(ops.Div(ops.Sub(box, 40.0), 8.0)), to=code)
    return x, z, [ops.Gather(rounded, index) for index in range(4)]


def finish(ops, *outputs, rank=4):
    ports = [onnx.helper.make_tensor_value_info(name, FLOAT, [None] * rank) for name in outputs]
    inputs = [port for port in ops.inputs if any(port.name in node.input for node in ops.nodes)]
    graph = onnx.helper.make_graph(ops.nodes, "masks", inputs, ports, ops.weights)
    opsets = [onnx.helper.make_opsetid("", ops.opset)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)


def samples(count=60, shape=SHAPE):
    """Boxes inside, across and outside the axes; in fractions of pixels, and on ties."""
    random = np.random.default_rng(0)
    for index in range(count):
        inside = np.sort(random.uniform(36, 100, (2, 2))).ravel()
        box = inside if index % 2 else random.uniform(-40, 130, 4)
        box = 4 * np.round(box / 4) if index % 3 == 0 else box
        x, z = random.normal(size=(2, *shape)).astype(np.float32)
        yield {"x": x, "z": z, "box": box.astype(np.float32)}


def runner(model):
    session = session_of(model)
    return lambda feeds: session.run(None, {it.name: feeds[it.name] for it in model.graph.input})


def masked(onnxsmith, model, flags=HORIZON, verifies=True):
    """The result, once it is known to be valid and free of such slices."""
    fixed, report = onnxsmith.fix_with_report(
        model, "--strict" if verifies else "--no-verify", *flags
    )
    assert fixed, report["diagnostics"]
    assert not verifies or report["verification"]["input_sets"] >= 8
    onnx.checker.check_model(fixed, full_check=True)
    weights = {weight.name for weight in fixed.graph.initializer}
    slices = [node for node in fixed.graph.node if node.op_type == "Slice"]
    assert all(weights.issuperset(node.input[1:]) for node in slices)
    return fixed


def assert_agrees(model, fixed, meant, shape=SHAPE):
    """The export may fail, or be invalid. Where `meant` gives None, nothing is meant."""
    result, export, answers = runner(fixed), None, set()
    with contextlib.suppress(*FAILURES):
        export = runner(model)
    for feeds in samples(shape=shape):
        expected = [meant(feeds["x"], feeds["z"], *cells(feeds["box"]))]
        if export and expected[0] is not None:
            with contextlib.suppress(*FAILURES):
                expected += export(feeds)
        for wanted in expected:
            if wanted is not None:
                np.testing.assert_allclose(result(feeds)[0], wanted, atol=1e-5)
                answers.add(tuple(cells(feeds["box"])))
    assert len(answers) >= 10


@pytest.mark.parametrize("form", [(Tracing, 11), (Dynamo, 18)], ids=["tracing", "dynamo"])
@pytest.mark.parametrize(
    ("index", "value"),
    [(index, value) for index in INDICES for value in ("scalar", "multiplied")]
    + [("box", value) for value in ("broadcast", "same_region", "added")],
)
def test_an_assignment_becomes_a_mask(onnxsmith, form, index, value):
    def assigned(ops, x, z, *bounds):
        at = INDICES[index](*bounds)
        return ops.assign(x, 4, at, VALUES[value](ops, x, z, at))

    ops = form[0](form[1])
    x, z, bounds = start(ops)
    model = finish(ops, assigned(ops, x, z, *bounds))
    fixed = masked(onnxsmith, model, verifies=value == "scalar")
    assert_agrees(model, fixed, lambda *it: assigned(NumPy(), *it))


@pytest.mark.parametrize("code", [INT64, INT32])
def test_a_clamped_box_of_ones_leaves_no_integer_and_no_arithmetic(onnxsmith, code):
    ops = Tracing(13)
    x, _, (a, b, c, d) = start(ops, code=code)
    low, high = (np.array(it, onnx.helper.tensor_dtype_to_np_dtype(code)) for it in (0, 5))
    index = INDICES["box"](
        ops.Max(a, low), ops.Min(b, high), ops.Clip(c, low), ops.Clip(d, "", high)
    )
    mask = ops.assign(ops.constant(np.zeros(SHAPE)), 4, index, 1.0)
    model = finish(ops, ops.Mul(x, mask))
    fixed = masked(onnxsmith, model)

    def meant(x, z, a, b, c, d):
        index = INDICES["box"](max(a, 0), min(b, 5), max(c, 0), min(d, 5))
        return x * NumPy().assign(np.zeros(SHAPE), 4, index, 1)

    assert_agrees(model, fixed, meant)
    operators = {node.op_type for node in fixed.graph.node}
    assert operators <= {"Reshape", "Gather", "Less", "Greater", "And", "Or", "Cast", "Mul"}
    inner = onnx.shape_inference.infer_shapes(fixed).graph.value_info
    assert {port.type.tensor_type.elem_type for port in inner} <= {FLOAT, onnx.TensorProto.BOOL}


def test_thresholds_are_exact_at_the_floats_around_each_tie(onnxsmith):
    ops = Tracing(11)
    x, _, (a, b, *_) = start(ops)
    model = finish(ops, ops.assign(x, 4, (WHOLE, WHOLE, slice(a, b)), 9.0))
    result, feeds = runner(masked(onnxsmith, model)), next(samples())
    ties = np.arange(-28, 100, 8, dtype=np.float32)
    for pixel in np.concatenate([np.nextafter(ties, -1e9), ties, np.nextafter(ties, 1e9)]):
        for box in np.array([[pixel, 200, 0, 0], [40, pixel, 0, 0]], np.float32):
            expected = NumPy().assign(feeds["x"], 4, np.s_[:, :, slice(*cells(box)[:2])], 9)
            np.testing.assert_array_equal(result({**feeds, "box": box})[0], expected)


@pytest.mark.parametrize("form", [(Tracing, 17), (Dynamo, 20)], ids=["tracing", "dynamo"])
@pytest.mark.parametrize("source", ["fixed", "elsewhere"])
def test_a_patch_is_moved_to_its_place(onnxsmith, form, source):
    def assigned(ops, x, z, a, b, c, d):
        rows = slice(1, 3) if source == "fixed" else slice(b, ops.Add(b, 2))
        patch = ops.take(z, (WHOLE, WHOLE, rows, slice(0, 3)))
        return ops.assign(
            x, 4, (WHOLE, WHOLE, slice(a, ops.Add(a, 2)), slice(c, ops.Add(c, 3))), patch
        )

    def meant(*operands):
        with contextlib.suppress(ValueError):
            return assigned(NumPy(), *operands)

    ops = form[0](form[1])
    x, z, bounds = start(ops)
    model = finish(ops, assigned(ops, x, z, *bounds))
    assert_agrees(model, masked(onnxsmith, model), meant)


def test_a_toolchain_of_half_precision_gets_no_constant_that_it_would_round(onnxsmith):
    ops = Tracing(11)
    x, _, (a, b, *_) = start(ops)
    model = finish(ops, ops.assign(x, 4, (WHOLE, WHOLE, slice(a, b)), 9.0))
    weights = masked(onnxsmith, model, ("--target", "rknn")).graph.initializer
    for weight in map(onnx.numpy_helper.to_array, weights):
        np.testing.assert_array_equal(weight.astype(np.float16), weight)


def test_an_index_from_data_beside_a_slice(onnxsmith):
    ops = Tracing(13)
    x, _, (a, _, c, d) = start(ops)
    model = finish(ops, ops.assign(x, 4, (WHOLE, WHOLE, a, slice(c, d)), 7.0))

    def meant(x, z, a, b, c, d):
        return NumPy().assign(x, 4, np.s_[:, :, a, c:d], 7) if -6 <= a < 6 else None

    assert_agrees(model, masked(onnxsmith, model), meant)


@pytest.mark.parametrize("form", [Tracing, Dynamo])
@pytest.mark.parametrize("batch", ["batch", None])
def test_a_dynamic_batch_stays_dynamic(onnxsmith, form, batch):
    def assigned(ops, x, z, a, b, c, d):
        index = (WHOLE, WHOLE, slice(a, b), slice(c, d))
        return ops.assign(x, 4, index, VALUES["added"](ops, x, z, index))

    ops = form(17)
    x, z, bounds = start(ops, (batch, *SHAPE[1:]))
    model = finish(ops, assigned(ops, x, z, *bounds))
    fixed = masked(onnxsmith, model, ("--target", "tvm"))
    assert_agrees(model, fixed, lambda *it: assigned(NumPy(), *it), (5, *SHAPE[1:]))


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("flattens", [False, True])
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_a_reduction_becomes_a_mask(onnxsmith, name, flattens, opset):
    ops = Dynamo(opset)
    x, z, (a, b, c, d) = start(ops)
    index = (WHOLE, WHOLE, slice(a, b), slice(c, d))
    terms = ops.Tanh(ops.Mul(ops.take(x, index), ops.take(z, index)))
    terms, axes = (ops.Reshape(terms, [2, 3, -1]), [2]) if flattens else (terms, [2, 3])
    model = finish(ops, ops.with_axes(f"Reduce{name.title()}", terms, axes, keepdims=0), rank=2)

    def meant(x, z, a, b, c, d):
        terms = np.tanh(x * z)[:, :, a:b, c:d]
        initial = {"max": {"initial": -np.inf}, "min": {"initial": np.inf}}.get(name, {})
        is_defined = terms.size or name != "mean"
        return getattr(np, name)(terms, (2, 3), **initial) if is_defined else None

    assert_agrees(model, masked(onnxsmith, model, verifies=not flattens), meant)


def test_what_lies_outside_a_slice_does_not_reach_the_result(onnxsmith):
    ops = Dynamo(13)
    x, _, (a, b, *_) = start(ops)
    crop = ops.Log(ops.Abs(ops.take(x, (WHOLE, WHOLE, slice(a, b)))))
    count = ops.Cast(ops.Gather(ops.Shape(crop), 2), to=FLOAT)
    model = finish(ops, ops.Mul(ops.with_axes("ReduceSum", crop, [2]), count))
    feeds = {**next(samples()), "box": np.array([48, 72, 0, 0], np.float32)}
    feeds["x"][:, :, 0], feeds["x"][:, :, 5] = np.nan, 0
    (actual,) = run_in_onnxruntime(masked(onnxsmith, model, ("--target", "tvm")), feeds)
    expected = 3 * np.log(np.abs(feeds["x"][:, :, 1:4])).sum(2, keepdims=True)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("use", ["reversed", "sliced_again", "softmax", "first_row"])
def test_a_use_that_no_mask_can_stand_in_for_is_refused(onnxsmith, use):
    ops = Dynamo(13)
    x, _, (a, b, *_) = start(ops)
    crop = ops.take(x, (WHOLE, WHOLE, slice(a, b)))
    other = {
        "reversed": lambda: ops.Slice(crop, [-1], [-(2**62)], [2], [-1]),
        "sliced_again": lambda: ops.Slice(crop, [0], [1], [2]),
        "softmax": lambda: ops.Softmax(crop, axis=2),
        "first_row": lambda: ops.Gather(crop, [0], axis=2),
    }[use]()
    model = finish(ops, ops.with_axes("ReduceSum", ops.Mul(crop, other), [2]))
    fixed, report = onnxsmith.fix_with_report(model, "--no-verify", *HORIZON)
    assert fixed is None
    assert "shape-depends-on-data" in codes(report)


def test_masks_that_no_input_moves_are_not_called_verified(onnxsmith):
    ops = Dynamo(13)
    x = ops.input("x", SHAPE)
    end = ops.Cast(
        ops.Sigmoid(ops.Div(ops.ReduceMean(ops.input("z", [999]), keepdims=0), 1e4)), to=INT64
    )
    crop = ops.take(x, (WHOLE, WHOLE, slice(0, ops.Add(end, 2))))
    _, report = onnxsmith.fix_with_report(
        finish(ops, ops.with_axes("ReduceSum", crop, [2])), *HORIZON
    )
    assert report["verification"]["status"] == "not-verified"


def test_the_list_names_the_nodes_that_compute_with_coordinates(onnxsmith):
    ops = Tracing(11)
    x, box = ops.input("x", SHAPE), ops.input("box", [4])
    centre, size = ops.Split(box, outputs=2)
    ends = ops.Cast(ops.Add(centre, size), to=INT64)
    features = ops.Conv(x, ops.weight(3, 3, 1, 1))
    index = (WHOLE, WHOLE, slice(0, ops.Gather(ends, 0)))
    model = finish(ops, ops.Relu(ops.assign(features, 4, index, 0.0)))
    fixed, report = onnxsmith.fix_with_report(model, *HORIZON)
    listed = onnxsmith.scratch / "fixed.run_on_cpu.yaml"
    assert report["other_files"] == [str(listed)]
    assert f'run_on_cpu: "{";".join(report["run_on_cpu"])}"' in listed.read_text()
    kept = {node.op_type for node in fixed.graph.node if node.name in report["run_on_cpu"]}
    assert {"Split", "Add", "Gather", "Greater"} <= kept
    assert not {"Conv", "Relu"} & kept

    listed.unlink()
    _, report = onnxsmith.fix_with_report(model, "--target", "tvm")
    assert not report["run_on_cpu"]
    assert not listed.exists()
