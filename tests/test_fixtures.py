"""Puts every rule's fixtures before outside judges: ONNX's checker and ONNX Runtime."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import session_of

FIXTURES = Path(__file__).parent / "fixtures"


def sections(path):
    parts = re.split(r"^--- (\w+)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {"model": parts[0], **dict(zip(parts[1::2], parts[2::2], strict=True))}


def random_inputs(model, rng):
    sizes = defaultdict(lambda: rng.integers(1, 6))
    weights = {tensor.name for tensor in model.graph.initializer}
    for value in model.graph.input:
        if value.name not in weights:
            declared = value.type.tensor_type
            shape = [dim.dim_value or sizes[dim.dim_param] for dim in declared.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
            values = rng.normal(0, 2, shape) if dtype.kind == "f" else rng.integers(0, 4, shape)
            yield value.name, values.astype(dtype)


def cases(keep):
    paths = [path for path in sorted(FIXTURES.glob("*/*.txt")) if keep(sections(path))]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


@cases(lambda fixture: "result" in fixture)
def test_the_result_is_valid_and_computes_what_was_meant(path):
    fixture = sections(path)
    result = onnx.parser.parse_model(fixture["result"])
    onnx.checker.check_model(result, full_check=True)
    meant = session_of(onnx.parser.parse_model(fixture.get("intended", fixture["model"])))
    fixed, rng = session_of(result), np.random.default_rng(0)
    for _ in range(8):
        inputs = dict(random_inputs(result, rng))
        for actual, expected in zip(fixed.run(None, inputs), meant.run(None, inputs), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


QUOTE = re.compile(r"note: (onnx\.checker|ONNX Runtime) says: (.+)")


def quotes(fixture):
    return QUOTE.findall(fixture["expected"])


@cases(quotes)
def test_other_tools_say_what_they_are_quoted_as_saying(path):
    fixture = sections(path)
    for tool, words in quotes(fixture):
        judge = onnx.checker.check_model if tool == "onnx.checker" else session_of
        with pytest.raises(Exception, match=re.escape(words)):
            judge(onnx.parser.parse_model(fixture["model"]))
