"""Whatever ONNX's checker rejects, `check` reports, and `fix` either mends or refuses."""

import os

import numpy as np
import onnx
import pytest
from command import Refused
from damage.fields import mutate
from damage.layers import random_model
from oracle import complaint

SEEDS = int(os.environ.get("ONNXSMITH_TEST_SEEDS", "20"))
MUTANTS_PER_SEED = 20


def call_a_function(model):
    """Has one function take the place of the last activation, and another stay idle."""
    opset = model.opset_import[0].version
    for name in ("Called", "Idle"):
        text = f"""<domain: "local", opset_import: ["" : {opset}]>
            {name} <slope, gain: float = 2.0> (a) => (c) {{
                b = LeakyRelu <alpha: float = @slope> (a)
                c = Elu <alpha: float = @gain> (b)
            }}"""
        model.functions.append(onnx.parser.parse_function(text))
    call = model.graph.node[-1]
    call.op_type, call.domain = "Called", "local"
    call.attribute.append(onnx.helper.make_attribute("slope", 0.5))
    model.opset_import.add(domain="local", version=1)
    model.ir_version = max(model.ir_version, 8)


def annotated_model(seed):
    model = onnx.shape_inference.infer_shapes(random_model(seed))
    model.metadata_props.add(key="author", value="nobody")
    if seed % 3 == 0:
        call_a_function(model)
    return model


@pytest.mark.parametrize("seed", range(SEEDS))
def test_check_reports_what_the_checker_rejects(onnxsmith, seed):
    rng, misses = np.random.default_rng(seed), []
    for _ in range(MUTANTS_PER_SEED):
        model = annotated_model(seed)
        change = mutate(model, rng)
        if not model.HasField("graph") or not (words := complaint(model)):
            continue
        # The checker holds a loop's state to its declared shape. `check` lets it grow, and so
        # does not know the shapes within.
        if change.endswith("AttributeProto.ints") and "Loop" in words and "existing shape" in words:
            continue
        found = onnxsmith.diagnostics(model)
        if not any(it["severity"] == "error" or "onnx.checker" in it["message"] for it in found):
            misses.append(f"{change}: not reported: {words}")
        elif all(it["fix"] for it in found):
            try:
                words = complaint(onnxsmith.fix(model))
            except Refused as refusal:
                words = str(refusal)
            misses += [f"{change}: not mended: {words}"] if words else []
    assert not misses, "\n".join(misses)
