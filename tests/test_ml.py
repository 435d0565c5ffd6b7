"""The operators of `ai.onnx.ml` and the optimizers, which have domains of their own."""

import contextlib
import dataclasses
import functools
import random

import numpy as np
import onnx
import pytest
from cases import COUNT, Case
from cases.draw import Draw
from command import Refused
from compare import assert_none
from ml_cases import ML_GENERATORS
from models import batch_in, output_names
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from oracle import Judged, Onnxruntime, mismatches, run_in_onnxruntime
from shapes import inferred_shapes, name_axes, shape_mismatch

ML, TRAINING = "ai.onnx.ml", "ai.onnx.preview.training"
VERSIONS = sorted({version for _, version in ML_GENERATORS})


def model_in(domain, cases, results=None):
    """A case's opset is the version of that domain."""
    return batch_in(domain, cases, results, version=cases[0].opset)


def drawn(op_type, version, number=0):
    return ML_GENERATORS[op_type, version](Draw(op_type, version, number))


def by_onnxruntime(case):
    # In TreeEnsemble, it mixes up the specification's numbers for SOFTMAX and LOGISTIC.
    if case.attributes.get("post_transform") in (1, 2):
        case = changed(case, post_transform=3 - case.attributes["post_transform"])
    return run_in_onnxruntime(*model_in(ML, [case]))


@functools.cache
def judged_at(version):
    names = [op_type for op_type, since in ML_GENERATORS if since == version]
    cases = [drawn(op_type, version, number) for op_type in names for number in range(3 * COUNT)]
    return [Judged(case, by_onnxruntime(case), Onnxruntime.RUNS) for case in cases]


def batch_of(domain, judged):
    return model_in(domain, [each.case for each in judged], [each.expected for each in judged])


@pytest.mark.parametrize("version", VERSIONS)
def test_results(onnxsmith, version):
    judged = judged_at(version)
    assert_none(mismatches(judged, onnxsmith.run(*batch_of(ML, judged))))


@pytest.mark.parametrize("version", VERSIONS)
def test_inferred_shapes(onnxsmith, version):
    model, _ = batch_of(ML, judged_at(version))
    sizes = name_axes(model, seed=version)
    inferred = inferred_shapes(onnxsmith, model)
    assert_none(
        f"{case}: {found}"
        for case, expected, _ in judged_at(version)
        for name, y in zip(output_names(case), expected, strict=True)
        if (found := shape_mismatch(inferred[name], y, sizes, may_be_open=False))
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_a_conversion_keeps_the_nodes(onnxsmith, version):
    model, inputs = batch_of(ML, judged_at(version)[::5])
    assert_none(error["message"] for error in onnxsmith.check(model))
    result = onnxsmith.fix(model, "--opset", 11, inputs=inputs)
    assert {entry.domain: entry.version for entry in result.opset_import} == {"": 11, ML: version}
    assert [node.SerializeToString() for node in result.graph.node] == [
        node.SerializeToString() for node in model.graph.node
    ]


def column(*values):
    return np.array(values, np.float32).reshape(-1, 1)


def stump(op_type="TreeEnsembleRegressor", **changes):
    """One tree, which sends the first of two rows to node 1 and the second to node 2."""
    attributes = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
    }
    if op_type == "TreeEnsembleRegressor":
        attributes |= {"target_treeids": [0, 0], "target_nodeids": [1, 2], "target_ids": [0, 0]}
        attributes |= {"target_weights": [1.0, 2.0], "n_targets": 1}
    outputs = 2 if op_type == "TreeEnsembleClassifier" else 1
    return Case("culprit", op_type, 3, [column(-1, 1)], attributes | changes, outputs)


def changed(case, **changes):
    return dataclasses.replace(case, name="culprit", attributes=case.attributes | changes)


def test_node_ids_need_not_count_up(onnxsmith):
    ids = {"nodes_nodeids": [50, 7, -3], "target_nodeids": [7, -3]}
    case = stump(nodes_truenodeids=[7, 0, 0], nodes_falsenodeids=[-3, 0, 0], **ids)
    [expected] = run_in_onnxruntime(*model_in(ML, [stump()]))
    assert np.array_equal(onnxsmith.run(*model_in(ML, [case]))[0], expected)


def test_of_two_scored_classes_the_top_one_wins(onnxsmith):
    """ONNX Runtime answers 0 or 1 here, whatever the labels are."""
    votes = {"class_treeids": [0] * 4, "class_nodeids": [1, 1, 2, 2], "class_ids": [0, 1, 0, 1]}
    weights = [0.75, 0.25, 0.125, 0.875]
    case = stump(
        "TreeEnsembleClassifier", class_weights=weights, classlabels_int64s=[5, 7], **votes
    )
    labels, scores = onnxsmith.run(*model_in(ML, [case]))
    assert (labels.tolist(), scores.ravel().tolist()) == ([5, 7], weights)


def test_the_last_of_repeated_keys_counts(onnxsmith):
    """As the specification says. ONNX Runtime takes the first."""
    table = {"keys_floats": [1.0, 1.0], "values_int64s": [3, 4]}
    case = Case("node", "LabelEncoder", 4, [column(1)], table)
    assert onnxsmith.run(*model_in(ML, [case]))[0].item() == 4


def looping_ensemble():
    case = drawn("TreeEnsemble", 5)
    zeros = [0] * len(case.attributes["nodes_trueleafs"])
    return changed(case, nodes_trueleafs=zeros, nodes_truenodeids=zeros)


BAD = [
    ("cycle", stump(nodes_truenodeids=[0, 0, 0])),
    ("cycle", stump(nodes_modes=["BRANCH_LEQ", "BRANCH_LT", "LEAF"])),
    ("cycle", looping_ensemble()),
    ("no node with the id 3", stump(nodes_falsenodeids=[3, 0, 0])),
    ("no node with the id 9", stump(target_nodeids=[1, 9])),
    ("no node at position", changed(drawn("TreeEnsemble", 5), tree_roots=[999])),
    ("two nodes", stump(nodes_nodeids=[0, 1, 1])),
    ("feature 1", stump(nodes_featureids=[1, 0, 0])),
    ("votes for number 1", stump(target_ids=[0, 1])),
    ("needs 3", stump(nodes_values=[0.0])),
    ("too large", stump(n_targets=2**40)),
    (
        "2 features",
        Case("culprit", "LinearRegressor", 1, [column(1)], {"coefficients": [1.0, 2.0]}),
    ),
    ("none of", Case("culprit", "OneHotEncoder", 1, [column(1)], {"cats_int64s": [0], "zeros": 0})),
    ("out of range", Case("culprit", "ArrayFeatureExtractor", 1, [column(1), np.array([1])], {})),
]


@pytest.mark.parametrize(("cause", "case"), BAD, ids=[cause for cause, _ in BAD])
def test_a_bad_node_is_refused(onnxsmith, cause, case):
    with pytest.raises(Refused, match=cause):
        onnxsmith.run(*model_in(ML, [case]))


def mutate(choose, case):
    name = choose.choice([*sorted(case.attributes), None])
    value, wild = case.attributes.get(name), choose.choice([-1, 0, 1, 7, 2**63 - 1, -(2**63)])
    if isinstance(value, onnx.TensorProto):
        return changed(case, **{name: numpy_helper.from_array(numpy_helper.to_array(value)[1:])})
    if isinstance(value, list) and isinstance(value[0], int) and choose.random() < 0.7:
        at = choose.randrange(len(value))
        return changed(case, **{name: [*value[:at], wild, *value[at + 1 :]]})
    if isinstance(value, list):
        return changed(case, **{name: value[1:] or value * 2})
    if isinstance(value, int):
        return changed(case, **{name: wild})
    shape = [choose.choice([0, 1, 3]) for _ in range(choose.randrange(4))]
    first, *others = case.operands
    return dataclasses.replace(
        case, operands=[np.resize(first, shape) if first.size else first, *others]
    )


@pytest.mark.parametrize(("op_type", "version"), ML_GENERATORS)
def test_mutated_nodes_run_or_are_refused(onnxsmith, op_type, version):
    for number in range(COUNT):
        case = mutate(random.Random(number), drawn(op_type, version, number))
        with contextlib.suppress(Refused):
            onnxsmith.run(*model_in(ML, [case]))


def optimizer_case(draw):
    names = {
        "Adagrad": ["decay_factor", "epsilon", "norm_coefficient"],
        "Adam": ["alpha", "beta", "epsilon", "norm_coefficient", "norm_coefficient_post"],
        "Momentum": ["alpha", "beta", "norm_coefficient"],
    }[draw.op_type]
    is_momentum, kinds = draw.op_type == "Momentum", 4 if draw.op_type == "Adam" else 3
    attributes = {name: draw.uniform(0, 0.9) for name in names if is_momentum or draw.chance(0.7)}
    if is_momentum:
        attributes["mode"] = draw.choice(["standard", "nesterov"])
    dtype, shapes = (
        draw.choice([np.float32, np.float64]),
        [draw.shape(1) for _ in range(draw.randint(1, 3))],
    )
    tensors = [abs(draw.tensor(shape, dtype)) for _ in range(kinds) for shape in shapes]
    scalars = np.array(draw.random(), dtype), np.array(draw.choice([0, 1, 50]))
    return draw.case(*scalars, *tensors, outputs=(kinds - 1) * len(shapes), **attributes)


def by_reference(case):
    """In double precision, which the results then leave for the type of the operands."""
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in case.operands]
    model, inputs = model_in(TRAINING, [dataclasses.replace(case, operands=wide)])
    feeds = {port.name: x for port, x in zip(model.graph.input, inputs, strict=True)}
    return [y.astype(case.operands[0].dtype) for y in ReferenceEvaluator(model).run(None, feeds)]


@pytest.mark.parametrize("op_type", ["Adagrad", "Adam", "Momentum"])
def test_optimizers(onnxsmith, op_type):
    cases = [optimizer_case(Draw(op_type, 1, number)) for number in range(2 * COUNT)]
    judged = [Judged(case, by_reference(case), Onnxruntime.LACKS) for case in cases]
    assert_none(mismatches(judged, onnxsmith.run(*batch_of(TRAINING, judged))))


def test_a_gradient_has_shapes_but_is_not_run(onnxsmith):
    x = column(1, 2)
    case = Case("node", "Gradient", 1, [x], {"xs": ["node_x0"], "y": "y"})
    model, inputs = model_in(TRAINING, [case], [[x]])
    model.graph.node.insert(0, helper.make_node("Exp", ["node_x0"], ["y"]))
    assert inferred_shapes(onnxsmith, model) == {"node_y0": ("FLOAT", ["2", "1"])}
    with pytest.raises(Refused, match="does not differentiate"):
        onnxsmith.run(model, inputs)
