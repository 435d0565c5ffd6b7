"""The operators that onnxsmith implements, and what the standard says about them."""

import functools
import os
import re

import onnx
from command import REPOSITORY

NEWEST_OPSET = onnx.defs.onnx_opset_version()

# Narrows the random cases to the operators whose names match.
ONLY = re.compile(os.environ.get("ONNXSMITH_TEST_OPERATORS", ".*"))


def _registered():
    """Those of the standard's default domain. The others have tests of their own."""
    for path in (REPOSITORY / "crates/ops/src/operators").glob("*/mod.rs"):
        table = path.read_text().split("registry! {")[1].split("}")[0]
        # A family's own name, which stands before its list, is no operator.
        names = [] if 'in "' in table else re.findall(r"\b[A-Z]\w*\b(?! \[)", table)
        # Operators on containers and with subgraphs do not fit a case of one node and its tensors.
        if path.parent.name not in ("container", "control"):
            yield from filter(onnx.defs.has, names)


OPERATORS = sorted(_registered())


@functools.cache
def schema(op_type, opset):
    """The version in force at an opset, or None."""
    return onnx.defs.get_schema(op_type, opset) if onnx.defs.has(op_type, opset) else None


def changed_at(opset):
    """A deprecated version is in no valid model."""
    versions = (schema(name, opset) for name in OPERATORS if ONLY.fullmatch(name))
    return [v.name for v in versions if v and v.since_version == opset and not v.deprecated]


@functools.cache
def allowed_types(op_type, opset, side, index):
    """The element types that an input or an output may have, by their numbers."""
    formals = getattr(schema(op_type, opset), side)
    texts = formals[min(index, len(formals) - 1)].types
    names = (text[len("tensor(") : -1] for text in texts if text.startswith("tensor("))
    return sorted(onnx.TensorProto.DataType.Value(name.upper()) for name in names)


OPSETS_WITH_CHANGES = [opset for opset in range(1, NEWEST_OPSET + 1) if changed_at(opset)]
