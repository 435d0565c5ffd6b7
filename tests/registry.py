"""The operators that onnxsmith implements, and what the standard says about them."""

import functools
import re

import onnx
from command import REPOSITORY

NEWEST_OPSET = onnx.defs.onnx_opset_version()


def _registered():
    source = (REPOSITORY / "crates/ops/src/operators/mod.rs").read_text()
    table = source.split("\nregistry! {")[1].split("}")[0]
    # A family's own name, which stands before its list, is no operator.
    return sorted(re.findall(r"\b[A-Z]\w*\b(?! \[)", table))


OPERATORS = _registered()


@functools.cache
def schema(op_type, opset):
    """The version in force at an opset, or None."""
    return onnx.defs.get_schema(op_type, opset) if onnx.defs.has(op_type, opset) else None


def changed_at(opset):
    return [
        name
        for name in OPERATORS
        if schema(name, opset) and schema(name, opset).since_version == opset
    ]


@functools.cache
def allowed_types(op_type, opset, side, index):
    """The element types that an input or an output may have, by their numbers."""
    formals = getattr(schema(op_type, opset), side)
    texts = formals[min(index, len(formals) - 1)].types
    names = (text[len("tensor(") : -1] for text in texts if text.startswith("tensor("))
    return sorted(onnx.TensorProto.DataType.Value(name.upper()) for name in names)


OPSETS_WITH_CHANGES = [opset for opset in range(1, NEWEST_OPSET + 1) if changed_at(opset)]
