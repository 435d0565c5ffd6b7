"""Breaks random networks in several known ways at once, and has `fix` restore them."""

import os

import numpy as np
import onnx
import pytest
from damage.layers import SHAPE, random_model
from damage.structure import DAMAGES, EXCLUSIVE, pick
from oracle import run_in_onnxruntime
from written import parse

SEEDS = int(os.environ.get("ONNXSMITH_TEST_SEEDS", "60"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_fix_restores_what_a_damaged_model_computed(onnxsmith, seed):
    rng = np.random.default_rng(seed)
    intended, damaged = random_model(seed), random_model(seed, fault_share=0.4)
    onnx.checker.check_model(intended, full_check=True)
    assert onnxsmith.check(intended) == []
    for damage in [pick(rng, EXCLUSIVE), *rng.choice(DAMAGES, 3, replace=False)]:
        damage(damaged, rng)

    inputs = [rng.normal(size=[batch, *SHAPE[1:]]).astype(np.float32) for batch in (1, 2)]
    fixed = onnxsmith.fix_strictly(damaged)
    onnx.checker.check_model(fixed, full_check=True)
    assert onnxsmith.check(fixed) == []
    assert [port.name for port in fixed.graph.output] == [
        port.name for port in damaged.graph.output
    ]
    for x in inputs:
        (actual,), (expected,) = (run_in_onnxruntime(model, [x]) for model in (fixed, intended))
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


def test_a_prelu_that_may_be_valid_is_left_as_it_is(onnxsmith):
    text = "g (float[n,2,c] x) => (float[n,2,c] y) <float[2] s = {2, 3}> { y = PRelu (x, s) }"
    model = parse(text, 11, ir_version=6)
    result, report = onnxsmith.fix_with_report(model)
    assert [found["code"] for found in report["diagnostics"]] == ["prelu-channel-slope"]
    assert result.graph.initializer[0].dims == [2]
