"""ONNX's own conformance tests, which the onnx package generates."""

import re
import warnings

import numpy as np
import pytest
from command import Refused
from compare import TOLERANCES, assert_none, difference
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from oracle import run_in_onnxruntime
from registry import OPERATORS

# Its generator counts as padding what `ceil_mode` adds beyond the padding. The specification does
# not ask for that, and neither ONNX Runtime nor PyTorch does it.
COUNTS_THE_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="module")
def node_tests():
    with warnings.catch_warnings():
        # The generators overflow and divide by zero on purpose.
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda test: test.name)


def is_in_scope(test):
    return all(node.op_type in OPERATORS and not node.domain for node in test.model.graph.node)


def is_lacking(test):
    """Whether the test needs a feature that onnxsmith does not have."""
    graph = test.model.graph
    ports = [port.type for port in [*graph.input, *graph.output]]
    types = {port.tensor_type.elem_type for port in ports}
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    types |= {attribute.i for attribute in attributes if attribute.name == "to"}
    return (
        not all(port.HasField("tensor_type") for port in ports)
        or max(types) > TensorProto.BFLOAT16
        or (TensorProto.STRING in types and any(node.op_type == "Cast" for node in graph.node))
        or any(attribute.name == "training_mode" and attribute.i for attribute in attributes)
    )


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def failures_of(onnxsmith, test):
    for inputs, outputs in test.data_sets:
        if test.name == COUNTS_THE_OVERHANG:
            outputs = run_in_onnxruntime(test.model, inputs)
        try:
            actual = onnxsmith.run(test.model, [as_array(value) for value in inputs])
        except Refused as refusal:
            yield f"{test.name}: {refusal}"
            continue
        for result, expected in zip(actual, map(as_array, outputs), strict=True):
            # ONNX's default is finer than the spacing of 16-bit floats.
            rtol = max(test.rtol, TOLERANCES.get(expected.dtype.name, 0))
            if found := difference(result, expected, rtol, test.atol):
                yield f"{test.name}: {found}"


def test_check_finds_no_error(onnxsmith, node_tests):
    assert_none(
        f"{test.name}: {error['message']}"
        for test in node_tests
        for error in onnxsmith.check(test.model)
    )


def test_run_gives_the_expected_outputs(onnxsmith, node_tests):
    chosen = [test for test in node_tests if is_in_scope(test) and not is_lacking(test)]
    assert len(chosen) > 700
    assert_none(failure for test in chosen for failure in failures_of(onnxsmith, test))


def test_what_is_lacking_fails_loudly(onnxsmith, node_tests):
    def failure(test):
        # `run` has no file form for a sequence or an optional, so those get a tensor.
        inputs = [
            np.zeros(1, np.float32) if x is None or isinstance(x, list) else x
            for x in test.data_sets[0][0]
        ]
        try:
            onnxsmith.run(test.model, [as_array(value) for value in inputs])
        except Refused as refusal:
            return (
                None
                if re.search("not (supported|implement|a tensor)", str(refusal))
                else str(refusal)
            )
        return f"{test.name} ran"

    chosen = [test for test in node_tests if is_in_scope(test) and is_lacking(test)]
    assert chosen
    assert_none(failure(test) for test in chosen)
