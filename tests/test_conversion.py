"""`fix --opset` and `fix --target`, from every version of every operator, up and down."""

import functools

import numpy as np
import onnx
import oracle
import pytest
from compare import assert_none
from models import Weight, code_of, output_names, part_of
from oracle import NoKernel, Onnxruntime, batch_of, judged_at, mismatches, run_in_onnxruntime
from registry import NEWEST_OPSET, OPSETS_WITH_CHANGES, allowed_types, schema
from shapes import name_axes

TARGETS = [7, 9, 10, 11, 13, 18, oracle.NEWEST_OPSET, NEWEST_OPSET]

# From which opset an operator on floats can be spelled with others.
EXPANDS_FROM = {
    "Attention": 11,
    "CausalConvWithState": 7,
    "Det": 7,
    "Einsum": 11,
    "GroupedMatMul": 9,
    "LinearAttention": 9,
    "RotaryEmbedding": 7,
    "HardSwish": 7,
    "LayerNormalization": 7,
    "Gelu": 9,
    **dict.fromkeys(["LessOrEqual", "GreaterOrEqual", "IsNaN", "IsInf", "Sign", "Sinh", "Cosh"], 7),
    **dict.fromkeys(["Celu", "Mish", "Swish", "SwiGLU", "Bernoulli", "CenterCropPad"], 7),
    **dict.fromkeys(["Expm1", "Log1p", "Round", "ThresholdedRelu", "GeGLU", "Trilu"], 9),
    **dict.fromkeys(["ScatterElements", "TensorScatter"], 9),
    **dict.fromkeys(["CumSum", "CumProd", "LogCumSumExp", "Range", "GatherElements"], 11),
    **dict.fromkeys(["BitwiseAnd", "BitwiseOr", "BitwiseXor"], 11),
    **dict.fromkeys(["GroupNormalization", "RMSNormalization", "MeanVarianceNormalization"], 7),
    **dict.fromkeys(["GridSample", "AffineGrid", "Col2Im", "DeformConv", "DFT", "STFT"], 11),
    **dict.fromkeys(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"], 11),
}

NEEDS_FIXED_SIZES_BEFORE = {
    **dict.fromkeys(["Max", "Min", "Dropout"], 8),
    **dict.fromkeys(["Split", "RotaryEmbedding"], 10),
    **dict.fromkeys(["Det", "GroupedMatMul"], 11),
    "GatherND": 12,
    # The last axis of a signal says whether it is complex.
    **dict.fromkeys(["DFT", "STFT"], 17),
    "DeformConv": 19,
    "AffineGrid": 20,
    **dict.fromkeys(["ScatterND", "CausalConvWithState", "LinearAttention"], 29),
}


NEED_A_LIST_S_LENGTH = ("Reduce", "Reshape", "Squeeze", "Unsqueeze")


def has_computed_list(case):
    return any(x is not None and not isinstance(x, Weight) for x in case.operands[1:])


def must_convert(each, target, named):
    case = each.case
    if named and case.op_type.startswith(NEED_A_LIST_S_LENGTH) and has_computed_list(case):
        return False
    if named and case.op_type == "PRelu" and case.opset < 7:
        # The slopes may fit the last axis as well as the channels.
        return False
    if target < case.oldest or (named and target < NEEDS_FIXED_SIZES_BEFORE.get(case.op_type, 0)):
        return False
    if case.attributes.get("ceil_mode") and target < 22:
        # Unless more padding can stand in for it, the older opsets may not be able to say it.
        is_plain = (
            not case.attributes.get("count_include_pad") and "dilations" not in case.attributes
        )
        return is_plain and not named and types_exist(each, target)
    if not schema(case.op_type, target):
        is_usual = case.op_type.startswith("Bitwise") or case.operands[0].dtype == np.float32
        return target >= EXPANDS_FROM.get(case.op_type, 99) and is_usual
    return types_exist(each, target)


def types_exist(each, target):
    op_type, operands = each.case.op_type, each.case.operands
    # The other operands became attributes, or, for Split's sizes, change their type.
    operands = operands[: 1 if op_type == "Split" else len(schema(op_type, target).inputs)]
    return all(
        x is None or code_of(x) in allowed_types(op_type, target, side, index)
        for side, tensors in [("inputs", operands), ("outputs", each.expected)]
        for index, x in enumerate(tensors)
    )


@functools.cache
def checkable_at(opset):
    """ONNX's inference has faults of its own, for which a conversion is not to blame."""

    def passes(each):
        try:
            onnx.checker.check_model(batch_of([each])[0], full_check=True)
        except onnx.shape_inference.InferenceError:
            return False
        return True

    return [each for each in judged_at(opset) if passes(each)]


def refusals(onnxsmith, model, *flags):
    """The reason for each node that cannot be converted."""
    return {
        node["name"]: f"{error['message']} {error['notes']}"
        for error in onnxsmith.check(model, *flags)
        if not error["fix"] and error["node"]
        for node in [error["node"], *error["other_nodes"]]
    }


def mismatches_in_onnxruntime(judged, model, feeds):
    """Halves the batch until ONNX Runtime has a kernel for every node."""
    part = part_of(model, {name for each in judged for name in output_names(each.case)})
    try:
        return list(mismatches(judged, run_in_onnxruntime(part, feeds))) if judged else []
    except NoKernel:
        halves = [judged[: len(judged) // 2], judged[len(judged) // 2 :]] if judged[1:] else []
        return [found for half in halves for found in mismatches_in_onnxruntime(half, part, feeds)]


def assert_same(onnxsmith, judged, result, inputs):
    onnx.checker.check_model(result, full_check=True)
    assert_none(mismatches(judged, onnxsmith.run(result, inputs)))
    if result.opset_import[0].version <= oracle.NEWEST_OPSET:
        feeds = {port.name: x for port, x in zip(result.graph.input, inputs, strict=True)}
        for kind in (Onnxruntime.RUNS, Onnxruntime.LACKS):
            alike = [each for each in judged if each.onnxruntime == kind]
            assert_none(mismatches_in_onnxruntime(alike, result, feeds))


@pytest.mark.parametrize(
    ("opset", "target"),
    [(opset, target) for opset in OPSETS_WITH_CHANGES for target in TARGETS if target != opset],
)
def test_the_result_is_valid_and_computes_the_same(onnxsmith, opset, target):
    # Each target gets a third of the cases, and every other one gets named axes.
    turn = TARGETS.index(target) + opset
    judged, named = checkable_at(opset)[turn % 3 :: 3], turn % 2 == 1

    def model_of(judged):
        model, inputs = batch_of(judged)
        if named:
            name_axes(model, seed=target)
        return model, inputs

    refused = refusals(onnxsmith, model_of(judged)[0], "--opset", target)
    assert_none(
        f"{each.case}: {refused[each.case.name]}"
        for each in judged
        if each.case.name in refused and must_convert(each, target, named)
    )
    accepted = [each for each in judged if each.case.name not in refused]
    if not accepted:
        return
    model, inputs = model_of(accepted)
    result = onnxsmith.fix(model, "--opset", target)
    assert [entry.version for entry in result.opset_import] == [target]
    assert_same(onnxsmith, accepted, result, inputs)


def within_assumptions(onnxsmith, judged, flags):
    """Leaves out the cases with a wide integer, where `fix` reports that it assumes narrow ones."""

    def is_wide(x):
        return (
            x is not None and x.dtype.kind == "i" and np.abs(x.astype(float)).max(initial=0) > 2**24
        )

    wide = [each for each in judged if any(map(is_wide, each.case.operands))]
    narrowed = {
        "_".join(node["name"].split("_")[:3])
        for error in (onnxsmith.check(batch_of(wide)[0], *flags) if wide else [])
        if error["code"] == "missing-integer-type" and (error["fix"] or {}).get("kind") == "assumed"
        for node in [error["node"], *error["other_nodes"]]
    }
    return [each for each in judged if each.case.name not in narrowed]


@pytest.mark.parametrize("target", ["horizon-x3", "mnn", "opencv-4", "rknn", "tensorrt-7.2", "tvm"])
def test_a_target_s_expansions_compute_the_same(onnxsmith, target):
    """Some expansions are never needed for an opset alone."""
    accepted_count = 0
    # This one is about the whole model, and names no case.
    flags = ["--target", target, "--ignore", "unused-input"]
    for opset in OPSETS_WITH_CHANGES:
        accepted = within_assumptions(onnxsmith, checkable_at(opset)[len(target) % 3 :: 3], flags)
        # Some refusals show only once the others are gone, and name a part of an expansion.
        while accepted and (refused := refusals(onnxsmith, batch_of(accepted)[0], *flags)):
            cases = {"_".join(name.split("_")[:3]) for name in refused}
            assert cases & {each.case.name for each in accepted}
            accepted = [each for each in accepted if each.case.name not in cases]
        if accepted:
            model, inputs = batch_of(accepted)
            assert_same(onnxsmith, accepted, onnxsmith.fix(model, *flags), inputs)
            accepted_count += len(accepted)
    assert accepted_count > 400
