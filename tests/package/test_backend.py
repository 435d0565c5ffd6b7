"""ONNX's own runner against `onnxsmith.backend`."""

import re
import unittest
import warnings

import numpy as np
import onnx.backend.test
import onnxsmith
import onnxsmith.backend
import samples
from compare import assert_none, difference
from test_node_tests import (
    COUNTS_THE_OVERHANG,
    NOISY,
    RANDOM,
    ROUNDED_AWAY,
    TWO_STEPS_OFF,
    all_node_tests,
    as_input,
    as_value,
)

# The runner cannot compare such an output, even with itself.
SCALAR_IN_A_SEQUENCE = "test_loop16_seq_none"
# test_node_tests says why the others' expected values cannot hold, and judges all in its own way.
DISPUTED = "|".join(
    [
        SCALAR_IN_A_SEQUENCE,
        COUNTS_THE_OVERHANG,
        TWO_STEPS_OFF,
        NOISY.pattern,
        RANDOM.pattern,
        ROUNDED_AWAY.pattern,
    ]
)


def test_onnx_s_runner():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(onnxsmith.backend, __name__)
    # Its other kinds of model are downloaded.
    case = runner.test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(case).run(result)
    assert result.testsRun - len(result.skipped) > 2200
    failed = [(it._testMethodName, why) for it, why in result.failures + result.errors]
    assert_none(
        f"{name}: {why[-400:]}"
        for name, why in failed
        if not re.fullmatch(f"({DISPUTED})_cpu", name)
    )


def test_no_run_remembers_an_input_that_was_lent_to_it():
    def failures(test):
        given = [as_input(as_value(it)) for it in test.data_sets[0][0]]
        arrays = all(isinstance(it, np.ndarray) and it.dtype.kind in "biuf" for it in given)
        if not arrays or re.search("Random|Bernoulli|Dropout|Loop", str(test.model.graph.node)):
            return None
        expected = onnxsmith.backend.run_model(test.model, given)
        prepared, lent = onnxsmith.backend.prepare(test.model), list(map(np.ones_like, given))
        try:
            prepared.run(lent)
        except onnxsmith.RunError:
            return None
        for array, values in zip(lent, given, strict=True):
            array[...] = values
        found = difference(list(prepared.run(lent)), list(expected))
        return found and f"{test.name}: {found}"

    assert_none(map(failures, all_node_tests()))


def test_one_node_and_outputs_by_name():
    x = np.float32([[1, -2]])
    node = onnx.helper.make_node("Clip", ["x", "", "top"], ["y"])
    assert onnxsmith.backend.run_node(node, [x, np.float32(0)])["y"].tolist() == [[0, -2]]
    assert onnxsmith.backend.prepare(samples.dense()).run(x).best.tolist() == [2]
    assert not onnxsmith.backend.supports_device("CUDA")
