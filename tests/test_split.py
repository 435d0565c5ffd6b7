"""`fix --split`: the files, run one after the other in ONNX Runtime, against the original."""

import subprocess

import numpy as np
import onnx
import pytest
from command import BINARY
from oracle import run_in_onnxruntime
from sketch import FLOAT, Sketch, codes, random_inputs

HORIZON = ("--target", "horizon-x3")


def backbone(sketch, x):
    return sketch.HardSwish(sketch.Conv(x, sketch.weight(5, 3, 3, 3)))


def detections(sketch, features):
    """The boxes that survive suppression, and the scores of all."""
    rows = sketch.Reshape(features, sketch.Concat(sketch.Shape(features, end=2), [-1], axis=0))
    boxes = sketch.Transpose(sketch.Slice(rows, [0], [4], [1]), perm=[0, 2, 1])
    scores = sketch.Sigmoid(sketch.Slice(rows, [4], [5], [1]))
    picked = sketch.NonMaxSuppression(boxes, scores, [10], [0.5], [0.3])
    return sketch.Gather(boxes, sketch.Gather(picked, 2, axis=1), axis=1), scores


def normalised(sketch, x):
    """Less the mean of the positive elements."""
    flat = sketch.Reshape(x, [-1])
    positive = sketch.Gather(flat, sketch.NonZero(sketch.Greater(flat, 0.0)))
    return sketch.Sub(x, sketch.ReduceSum(sketch.Mul(positive, 0.01), keepdims=0))


def model_with(head=False, tail=False, batch=1):
    sketch = Sketch(17)
    x = sketch.input("image", [batch, 3, 8, 8])
    features = backbone(sketch, normalised(sketch, x) if head else x)
    return sketch.model(*(detections(sketch, features) if tail else [features]))


def chain(onnxsmith, report):
    names = {"head": "fixed.head.onnx", "accelerator": "fixed.onnx", "tail": "fixed.tail.onnx"}
    return [onnx.load(onnxsmith.scratch / names[part["role"]]) for part in report["parts"]]


def assert_chain_agrees(model, parts):
    for part in parts:
        onnx.checker.check_model(part, full_check=True)
    for seed in range(5):
        tensors = random_inputs(model, seed, batch=1)
        expected = run_in_onnxruntime(model, tensors)
        for part in parts:
            names = [port.name for port in part.graph.output]
            tensors |= zip(names, run_in_onnxruntime(part, tensors), strict=True)
        for port, wanted in zip(model.graph.output, expected, strict=True):
            np.testing.assert_allclose(tensors[port.name], wanted, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "roles", [["accelerator", "tail"], ["head", "accelerator"], ["head", "accelerator", "tail"]]
)
def test_the_parts_compute_what_the_whole_does(onnxsmith, roles):
    model = model_with(head="head" in roles, tail="tail" in roles, batch="batch")
    flags = ("--split", "--strict", "--input-shape", "1x3x8x8", *HORIZON)
    accelerator, report = onnxsmith.fix_with_report(model, *flags)
    assert [part["role"] for part in report["parts"]] == roles
    assert report["verification"]["status"] in ("verified", "verified-patch-by-patch")
    assert_chain_agrees(model, chain(onnxsmith, report))
    assert "Conv" in {node.op_type for node in accelerator.graph.node}
    assert not onnxsmith.check(accelerator, *HORIZON)


def test_a_refusal_names_the_tensors_to_cut_at(onnxsmith):
    model = model_with(tail=True)
    fixed, report = onnxsmith.fix_with_report(model, *HORIZON)
    (suppression,) = (node for node in model.graph.node if node.op_type == "NonMaxSuppression")
    (advice,) = (note for it in report["diagnostics"] for note in it["notes"] if "--split" in note)
    assert fixed is None
    assert all(name in advice for name in suppression.input[:2])
    assert any(advice in found["notes"] for found in onnxsmith.check(model, *HORIZON))


def test_a_slice_of_open_size_is_made_on_the_host(onnxsmith):
    sketch = Sketch(17)
    features = backbone(sketch, sketch.input("image", [1, 3, 8, 8]))
    end = sketch.input("end", [1], onnx.TensorProto.INT64)
    shared = sketch.Constant(value_float=2.0)
    crop = sketch.Slice(sketch.Mul(features, shared), [0], sketch.Add(end, 2), [2])
    model = sketch.model(sketch.Pow(crop, shared), "image")
    _, report = onnxsmith.fix_with_report(model, "--split", "--strict", *HORIZON)
    assert_chain_agrees(model, chain(onnxsmith, report))


def test_the_chain_is_verified_on_given_inputs(onnxsmith):
    model = model_with(head=True, tail=True)
    assert onnxsmith.fix(model, "--split", *HORIZON, inputs=list(random_inputs(model).values()))


def test_a_model_that_the_target_takes_stays_whole(onnxsmith):
    fixed, report = onnxsmith.fix_with_report(model_with(), "--split", *HORIZON)
    assert fixed
    assert (report["parts"], report["other_files"]) == ([], [])


@pytest.mark.parametrize("why", ["nothing_left", "dynamic_input", "invalid"])
def test_a_model_that_no_cut_helps_is_refused(onnxsmith, why):
    model = model_with(tail=True, batch="batch" if why == "dynamic_input" else 1)
    if why == "nothing_left":
        sketch = Sketch(13)
        model = sketch.model(sketch.NonZero(sketch.input("x", [4], FLOAT)))
    elif why == "invalid":
        model.graph.node[-1].op_type = "Add"
    fixed, report = onnxsmith.fix_with_report(model, "--split", *HORIZON)
    assert fixed is None
    assert "results-differ" not in codes(report)
    assert [path.name for path in onnxsmith.scratch.iterdir()] == ["model.onnx"]


@pytest.mark.parametrize("obstacle", ["out.onnx", "out.head.onnx", "out.tail.onnx", "the model"])
def test_no_file_changes_if_one_cannot_be_written(tmp_path, obstacle):
    source = "out.tail.onnx" if obstacle == "the model" else "model.onnx"
    onnx.save(model_with(head=True, tail=True), tmp_path / source)
    for name in {"out.onnx", "out.head.onnx", "out.tail.onnx"} - {source}:
        (tmp_path / name).mkdir() if name == obstacle else (tmp_path / name).write_text("old")

    def contents():
        return {path.name: path.is_dir() or path.read_bytes() for path in tmp_path.iterdir()}

    before = contents()
    command = [BINARY, "fix", source, "-o", "out.onnx", "--split", *HORIZON]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 2
    assert contents() == before
