"""The random operators: their distributions, and their streams for a seed."""

import numpy as np
import pytest
from cases import Case, weight
from models import batch
from onnx.reference import ReferenceEvaluator

COUNT = 20_000
# Five standard errors of a mean, for a deviation of 1.
SLACK = 5 / COUNT**0.5


def model_for(op_type, *operands, opset=22, outputs=1, **attributes):
    return batch([Case("draw", op_type, opset, list(operands), attributes, outputs)])


@pytest.mark.parametrize(
    "made",
    [
        model_for("RandomNormal", shape=[COUNT], mean=3.0, scale=2.0),
        model_for("RandomNormalLike", np.zeros(COUNT, np.float32), mean=3.0, scale=2.0),
    ],
    ids=["RandomNormal", "RandomNormalLike"],
)
def test_normal(onnxsmith, made):
    (y,) = onnxsmith.run(*made)
    standard = (y - 3) / 2
    assert abs(standard.mean()) < SLACK
    assert abs((np.abs(standard) < 1).mean() - 0.6827) < SLACK / 2
    below = [np.mean(standard < deviations) for deviations in (-2, -1, 0, 1, 2)]
    np.testing.assert_allclose(below, [0.0228, 0.1587, 0.5, 0.8413, 0.9772], rtol=0, atol=0.015)


def test_uniform(onnxsmith):
    (y,) = onnxsmith.run(*model_for("RandomUniform", shape=[COUNT], low=-1.0, high=3.0))
    shares = np.histogram(y, [-np.inf, -1, 0, 1, 2, 3.001, np.inf])[0] / COUNT
    np.testing.assert_allclose(shares, [0, 0.25, 0.25, 0.25, 0.25, 0], atol=SLACK / 2)


def test_bernoulli(onnxsmith):
    chances = np.tile(np.float32([0.1, 0.5, 0.8]), (COUNT, 1))
    (y,) = onnxsmith.run(*model_for("Bernoulli", chances))
    np.testing.assert_allclose(y.mean(0), chances[0], atol=SLACK / 2)


def test_multinomial(onnxsmith):
    chances = np.float32([0.2, 0.1, 0.7])
    logits = np.float32([[*np.log(chances) + 500, -np.inf]])
    (y,) = onnxsmith.run(*model_for("Multinomial", logits, sample_size=COUNT))
    np.testing.assert_allclose(np.bincount(y[0]) / COUNT, chances, atol=SLACK / 2)


def test_an_old_dropout_trains_unless_it_is_a_test(onnxsmith):
    x = np.full(COUNT, 3, np.float32)
    y, mask = onnxsmith.run(*model_for("Dropout", x, opset=6, outputs=2, ratio=0.25))
    assert abs(mask.mean() - 0.75) < SLACK / 2
    np.testing.assert_allclose(y, mask * 4, rtol=1e-6)


@pytest.mark.parametrize(
    "made",
    [
        model_for("RandomUniform", shape=[50], seed=7.0),
        model_for(
            "Dropout", np.ones(50, np.float32), weight(0.3, np.float32), np.array(True), seed=7
        ),
    ],
    ids=["RandomUniform", "Dropout"],
)
def test_a_seed_gives_the_numbers_of_onnx_s_reference(onnxsmith, made):
    model, inputs = made
    feeds = {port.name: x for port, x in zip(model.graph.input, inputs, strict=True)}
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    for each in (model, onnxsmith.fix(model, "--opset", 11)):
        np.testing.assert_allclose(onnxsmith.run(each, inputs)[0], expected, rtol=1e-6)


def test_a_conversion_is_verified_on_the_same_draws(onnxsmith):
    model, _ = model_for("Bernoulli", np.float32([0.5] * 64))
    result, report = onnxsmith.fix_with_report(model, "--opset", 11, "--strict")
    assert "RandomUniformLike" in {node.op_type for node in result.graph.node}
    assert report["verification"]["status"] == "verified"
