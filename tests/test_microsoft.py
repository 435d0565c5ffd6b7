"""The operators of com.microsoft, run and converted, against ONNX Runtime."""

import os

import onnx
import pytest
from cases.draw import Draw
from command import Refused
from compare import assert_none, difference
from microsoft_cases import DOMAIN, GENERATORS, model_of
from models import output_names
from oracle import run_in_onnxruntime
from shapes import inferred_shapes, name_axes, shape_mismatch
from written import parse

COUNT = int(os.environ.get("ONNXSMITH_TEST_CASES", "16"))


def judged(op_type):
    """Cases, and what each must give."""
    cases = [GENERATORS[op_type](Draw(op_type, 1, number)) for number in range(COUNT)]
    return cases, [case.expected or run_in_onnxruntime(*model_of([case])) for case in cases]


def mismatches(cases, results, outputs):
    expected = [(case, y) for case, ys in zip(cases, results, strict=True) for y in ys]
    for (case, wanted), actual in zip(expected, outputs, strict=True):
        if found := difference(actual, wanted):
            yield f"{case}: {found}"


each_operator = pytest.mark.parametrize("op_type", GENERATORS)


@each_operator
def test_results_and_shapes(onnxsmith, op_type):
    cases, results = judged(op_type)
    model, inputs = model_of(cases, results)
    assert not onnxsmith.check(model)
    assert_none(mismatches(cases, results, onnxsmith.run(model, inputs)))
    named = name_axes(model, seed=0)
    inferred = inferred_shapes(onnxsmith, model)
    for case, ys in zip(cases, results, strict=True):
        for index, (name, y) in enumerate(zip(output_names(case), ys, strict=True)):
            # The length of this cache is an operand's value.
            is_open = op_type == "GroupQueryAttention" and index > 0
            assert not shape_mismatch(inferred[name], y, named, is_open), case


@each_operator
@pytest.mark.parametrize(("opset", "named"), [(11, True), (17, False), (23, True)])
def test_conversion_leaves_only_standard_operators(onnxsmith, op_type, opset, named):
    opset = max(opset, 16) if op_type == "GridSample" else opset
    cases, results = judged(op_type)
    model, inputs = model_of(cases, results)
    if named:
        name_axes(model, seed=opset)
        keep_head_counts_fixed(model, inputs)
    result = onnxsmith.fix(model, "--opset", opset)
    assert [(entry.domain, entry.version) for entry in result.opset_import] == [("", opset)]
    onnx.checker.check_model(result, full_check=True)
    assert_none(mismatches(cases, results, run_in_onnxruntime(result, inputs)))


def keep_head_counts_fixed(model, inputs):
    """Without `num_heads`, a RotaryEmbedding takes that number from its operands' widths."""
    for port, x in zip(model.graph.input, inputs, strict=True):
        if port.name.startswith("RotaryEmbedding"):
            port.type.tensor_type.shape.dim[-1].dim_value = x.shape[-1]


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Attention", {"do_rotary": 1}),
        ("Attention", {"past_present_share_buffer": 1}),
        ("GroupQueryAttention", {"sliding_window_cache": 1}),
        ("GroupQueryAttention", {"k_quant_type": "PER_TENSOR"}),
        ("RotaryEmbedding", {"is_packed_batching": 1}),
        ("FusedConv", {"activation": "Mystery"}),
        ("CDist", {"metric": "cosine"}),
    ],
)
def test_an_unimplemented_feature_is_refused_but_no_error(onnxsmith, op_type, attributes):
    cases, results = judged(op_type)
    cases[0].attributes.update(attributes)
    model, inputs = model_of(cases[:1], results[:1])
    assert not onnxsmith.check(model)
    with pytest.raises(Refused, match="does not implement"):
        onnxsmith.run(model, inputs)
    with pytest.raises(Refused, match="does not implement"):
        onnxsmith.fix(model, "--opset", 17)


def test_a_target_that_takes_them_keeps_them_at_another_opset(onnxsmith):
    model = parse(f"g (float[2] x) => (float[2] y) {{ t = Relu (x) y = {DOMAIN}.Gelu (t) }}", 13)
    for target, is_kept in ("onnxruntime", True), ("tvm", False):
        result = onnxsmith.fix(model, "--target", target, "--opset", 17)
        assert any(node.domain == DOMAIN for node in result.graph.node) == is_kept
