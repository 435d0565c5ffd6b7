"""Both back ends, on ONNX's own tests and on the random cases of every operator."""

import os
import re

import numpy as np
import pytest
from command import Refused
from compare import assert_none
from compiled import Broken, InC, InTorch
from oracle import batch_of, judged_at, mismatches
from registry import OPSETS_WITH_CHANGES
from shapes import name_axes
from test_node_tests import all_node_tests, failures_of

IS_FULL = "ONNXSMITH_TEST_ALL" in os.environ
SHARDS = 4
# PyTorch draws other numbers than NumPy, so only types and shapes can agree.
RANDOM = re.compile(r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?")
BACK_ENDS = [pytest.param(InC, id="c"), pytest.param(InTorch, id="torch", marks=pytest.mark.torch)]
# Of 2,228.
LEAST_PASSED = {InC: 1400, InTorch: 1600}


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_node_tests_pass_or_are_refused(onnxsmith, back_end, shard):
    """A C compiler takes longer than all else, so by default it gets every seventh test."""
    stride = SHARDS * (1 if IS_FULL or back_end is InTorch else 7)
    tests, passed, failures = all_node_tests()[shard::stride], 0, []
    for test in tests:
        try:
            found = list(failures_of(back_end(onnxsmith).run, test, RANDOM))
        except Broken as error:
            found = [f"{test.name}: {error}"]
        except Refused as refusal:
            print("refused", test.name, *re.findall(r'"message": "(.*)"', str(refusal))[-1:])
            continue
        failures += found
        passed += not found
    print(f"passed {passed} of {len(tests)}")
    assert_none(failures)
    assert passed / len(tests) >= LEAST_PASSED[back_end] / 2228 - (0.05 if stride > SHARDS else 0)


def compiled_cases(runner, judged, seed=None):
    """The failures among the cases that are not refused, and how many those are."""
    while True:
        model, inputs = batch_of(judged)
        if seed is not None:
            name_axes(model, seed)
        try:
            outputs = runner.run(model, inputs, [y for each in judged for y in each.expected])
        except Refused as refusal:
            words = set(re.findall(r"\w+", str(refusal)))
            blamed = words | {word.rpartition("_")[0] for word in words}
            rest = [each for each in judged if each.case.name not in blamed]
            assert len(rest) < len(judged), refusal
            judged = rest
        else:
            return list(mismatches(judged, outputs)), len(judged)


def has_numbers(each):
    arrays = [x for x in [*each.case.operands, *each.expected] if x is not None]
    return all(np.asarray(x).dtype.kind in "biuf" for x in arrays)


def check_cases(runner, opset, share, seed=None):
    judged = [each for each in judged_at(opset) if has_numbers(each)]
    judged = judged if IS_FULL else judged[opset % share :: share]
    failures, taken = [], 0
    for first in range(0, len(judged), 150):
        found, count = compiled_cases(runner, judged[first : first + 150], seed)
        failures, taken = failures + found, taken + count
    print(f"took {taken} of {len(judged)}")
    assert_none(failures)
    assert taken > len(judged) / 2


@pytest.mark.parametrize("opset", OPSETS_WITH_CHANGES if IS_FULL else [11, 13, 18, 22])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_random_cases_in_c(onnxsmith, opset, level):
    check_cases(InC(onnxsmith, level), opset, share=4)


@pytest.mark.torch
@pytest.mark.parametrize("opset", OPSETS_WITH_CHANGES if IS_FULL else [11, 13, 18, 22])
@pytest.mark.parametrize("named", [False, True], ids=["fixed", "named"])
def test_random_cases_in_torch(onnxsmith, opset, named):
    check_cases(InTorch(onnxsmith), opset, share=1, seed=opset if named else None)
