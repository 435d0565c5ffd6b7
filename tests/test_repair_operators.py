"""Gives cases of every operator a wrong opset stamp or wrong types, and has `fix` restore them."""

import dataclasses
import itertools
import os
import random

import numpy as np
import pytest
from cases import Weight, cases_at
from command import Refused
from compare import assert_none
from models import batch
from oracle import (
    NEWEST_OPSET,
    OLDEST_OPSET,
    NoKernel,
    Onnxruntime,
    batch_of,
    complaint,
    judge,
    mismatches,
    run_in_onnxruntime,
)
from registry import OPSETS_WITH_CHANGES, schema

# For each opset and kind of damage. Raise it for a wider search.
MOST_CASES = int(os.environ.get("ONNXSMITH_TEST_SEEDS", "6"))
OPSETS = [opset for opset in OPSETS_WITH_CHANGES if opset <= NEWEST_OPSET]
AMBIGUOUS = ("differ in meaning", "means training", "[ambiguous-opset]")


def restamped(case, rng):
    """The case under the stamp of each other version of its operator, and of the time before it."""
    stamps = {}
    for opset in rng.sample(range(OLDEST_OPSET, NEWEST_OPSET + 1), NEWEST_OPSET - OLDEST_OPSET):
        version = schema(case.op_type, opset)
        stamps[version and version.since_version] = opset
    return [dataclasses.replace(case, opset=opset) for opset in stamps.values()]


def retyped(case, rng):
    """The case with one operand after the first in another type that holds its values."""
    others = {"int64": [np.int32], "float32": [np.float64], "bool": [np.uint8]}
    # All that CastLike takes from its second operand is the type.
    for index, operand in list(enumerate(case.operands))[1:] if case.op_type != "CastLike" else []:
        for dtype in others.get(operand.dtype.name, []) if operand is not None else []:
            if np.array_equal(operand.astype(dtype), operand, equal_nan=dtype is np.float64):
                operands = list(case.operands)
                operands[index] = operand.astype(dtype).view(Weight)
                yield dataclasses.replace(case, operands=operands)


def broken_models(opset, damage):
    rng, cases = random.Random(opset), cases_at(opset, count=3)
    rng.shuffle(cases)
    for judged in map(judge, cases):
        is_judged = judged.onnxruntime is Onnxruntime.RUNS
        if is_judged and not complaint(batch_of([judged])[0]):
            for case in damage(judged.case, rng):
                model, inputs = batch([case], [judged.expected])
                if complaint(model):
                    yield judged._replace(case=case), model, inputs


def failure(onnxsmith, judged, model, inputs):
    where = f"{judged.case} at opset {judged.case.opset}"
    try:
        fixed = onnxsmith.fix(model)
    except Refused as refusal:
        return None if any(words in str(refusal) for words in AMBIGUOUS) else f"{where}: {refusal}"
    if words := complaint(fixed):
        return f"{where}: the result is invalid: {words}"
    try:
        outputs = run_in_onnxruntime(fixed, inputs)
    except NoKernel:
        return None
    return next(
        (f"at opset {judged.case.opset}: {it}" for it in mismatches([judged], outputs)), None
    )


@pytest.mark.parametrize("damage", [restamped, retyped])
@pytest.mark.parametrize("opset", OPSETS)
def test_fix_restores_a_broken_node(onnxsmith, opset, damage):
    broken = list(itertools.islice(broken_models(opset, damage), MOST_CASES))
    if not broken:
        pytest.skip("this damage makes no case of this opset invalid")
    assert_none(failure(onnxsmith, *each) for each in broken)
