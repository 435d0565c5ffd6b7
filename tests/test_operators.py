"""Every version of every operator, on random cases: its results and its inferred shapes."""

import onnx
import pytest
from cases.draw import GENERATORS
from compare import assert_none
from models import output_names
from oracle import NEWEST_OPSET, batch_of, judged_at, mismatches
from registry import OPERATORS, OPSETS_WITH_CHANGES
from shapes import inferred_shapes, name_axes, shape_mismatch

each_opset = pytest.mark.parametrize("opset", OPSETS_WITH_CHANGES)


def test_every_operator_has_cases():
    assert sorted(GENERATORS) == OPERATORS


@each_opset
def test_results(onnxsmith, opset):
    judged = judged_at(opset)
    model, inputs = batch_of(judged)
    onnx.checker.check_model(model)
    # Without the flag, the newest opset is checked against the newest that runtimes have.
    flags = ["--opset", opset] if opset > NEWEST_OPSET else []
    assert_none(error["message"] for error in onnxsmith.check(model, *flags))
    assert_none(mismatches(judged, onnxsmith.run(model, inputs)))


@each_opset
def test_results_with_named_axes(onnxsmith, opset):
    judged = judged_at(opset)
    model, inputs = batch_of(judged)
    name_axes(model, seed=opset)
    assert_none(mismatches(judged, onnxsmith.run(model, inputs)))


@each_opset
@pytest.mark.parametrize("named", [False, True], ids=["fixed", "named"])
def test_inferred_shapes(onnxsmith, opset, named):
    judged = judged_at(opset)
    model, _ = batch_of(judged)
    sizes = name_axes(model, seed=opset) if named else {}
    inferred = inferred_shapes(onnxsmith, model)

    def failures(case, expected):
        # Only a computed shape or axis, or a size that depends on the data, excuses a gap.
        is_open = case.has_computed_parameter or case.op_type == "NonZero"
        is_open |= named and case.op_type in ("Squeeze", "GatherND", "Conv", "ConvTranspose")
        # A size times a scale is rounded.
        is_open |= named and case.op_type in ("Resize", "Upsample")
        for name, y in zip(output_names(case), expected, strict=True):
            if found := shape_mismatch(inferred[name], y, sizes, may_be_open=is_open):
                yield f"{case}: {found}"

    assert_none(found for each in judged for found in failures(each.case, each.expected))
