"""ONNX's own conformance tests, which the onnx package generates."""

import functools
import re
import warnings

import numpy as np
import pytest
from command import Refused
from compare import TOLERANCES, assert_none, difference
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator
from oracle import run_in_onnxruntime
from shapes import declared_shape, inferred_afresh, shape_mismatch, sizes_by_name

# Its generator counts as padding what `ceil_mode` adds beyond the padding. The specification does
# not ask for that, and neither ONNX Runtime nor PyTorch does it.
COUNTS_THE_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"

# Its nodes each round to float16, and ONNX's tolerance is about one step of that type.
TWO_STEPS_OFF = "test_attention_4d_causal_fp16_expanded"

# Their expected values are draws from NumPy's generator, so only types and shapes can agree.
RANDOM = re.compile(r"test_bernoulli.*")

# They expect what the sum in their own graph has rounded away, so ONNX's reference judges them.
ROUNDED_AWAY = re.compile(r"test_logsoftmax_small_log_probability.*_expanded.*")

# They expect the noise of NumPy's FFT, and so are judged by its inverse in double precision.
NOISY = re.compile(r"test_dft_inverse(_opset19)?")


@functools.cache
def all_node_tests():
    with warnings.catch_warnings():
        # The generators overflow and divide by zero on purpose.
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda test: test.name)


@pytest.fixture
def node_tests():
    return all_node_tests()


def as_value(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def as_input(value):
    return np.asarray(value) if np.isscalar(value) else value


def failures_of(run, test, random=RANDOM):
    """`run` takes the model, its inputs, and the expected outputs for their types and shapes."""
    for inputs, outputs in test.data_sets:
        if test.name == COUNTS_THE_OVERHANG:
            outputs = run_in_onnxruntime(test.model, inputs)
        elif ROUNDED_AWAY.fullmatch(test.name):
            outputs = ReferenceEvaluator(test.model).run(None, {"x": inputs[0]})
        elif NOISY.fullmatch(test.name):
            inverse = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
            outputs = [np.stack([inverse.real, inverse.imag], -1).astype(np.float32)]
        outputs = list(map(as_value, outputs))
        actual = run(test.model, list(map(as_input, inputs)), outputs)
        for result, expected in zip(actual, outputs, strict=True):
            if random.fullmatch(test.name):
                result, expected = np.zeros_like(result), np.zeros_like(expected)
            rtol = TOLERANCES["float16"] if test.name == TWO_STEPS_OFF else test.rtol
            # As in ONNX's own runner.
            if getattr(expected, "dtype", None) == "bfloat16":
                rtol = max(rtol, 2**-6)
            if found := difference(result, expected, rtol, test.atol):
                yield f"{test.name}: {found}"


def test_check_finds_no_error(onnxsmith, node_tests):
    assert_none(
        f"{test.name}: {error['message']}"
        for test in node_tests
        for error in onnxsmith.check(test.model)
    )


def test_run_gives_the_expected_outputs(onnxsmith, node_tests):
    def failures(test):
        try:
            return list(failures_of(lambda model, inputs, _: onnxsmith.run(model, inputs), test))
        except Refused as refusal:
            return [f"{test.name}: {refusal}"]

    assert len(node_tests) > 2200
    assert_none(failure for test in node_tests for failure in failures(test))


def test_inferred_shapes_are_those_of_the_expected_outputs(onnxsmith, node_tests):
    def failures(test):
        inputs, outputs = test.data_sets[0]
        inferred = inferred_afresh(onnxsmith, test.model)
        sizes = sizes_by_name(inferred, map(as_value, inputs))
        for port, real in zip(inferred.output, map(as_value, outputs), strict=True):
            if port.type.HasField("tensor_type"):
                found = shape_mismatch(
                    declared_shape(port), np.asarray(real), sizes, may_be_open=True
                )
                yield found and f"{test.name}: {found}"

    assert_none(failure for test in node_tests for failure in failures(test))
