"""Print a table of operator signatures that `crates/ops/signatures` holds.

Usage: .venv/bin/python scripts/generate_signatures.py onnx > crates/ops/signatures/onnx.tsv
and the same with `onnxruntime`, for the operators that only ONNX Runtime defines.
"""

import importlib
import os
import re
import sys
from typing import Any

import onnx

ARITY = {"Single": "", "Optional": "?", "Variadic": "*"}


def type_name(text: str) -> str:
    """`seq(tensor(float))` is `seq(float)`. Commas and spaces separate other things."""
    return re.sub(r"\btensor\((\w+)\)", r"\1", text).replace(" ", "").replace(",", ";")


def parameter(formal: Any) -> str:
    # The two packages spell these fields differently.
    is_onnx = hasattr(formal, "type_str")
    is_homogeneous = formal.is_homogeneous if is_onnx else formal.isHomogeneous
    variable = type_name(formal.type_str if is_onnx else formal.typeStr)
    # The operands of a heterogeneous list need not share a type.
    mark = "" if is_homogeneous else "~"
    return f"{formal.name.replace(' ', '_')}{ARITY[formal.option.name]}:{mark}{variable}"


def constraint(variable: Any) -> str:
    names = sorted({type_name(text) for text in variable.allowed_type_strs})
    return f"{variable.type_param_str}:{','.join(names)}"


def row(schema: Any, status: str) -> str:
    attributes = (
        f"{name}{'!' if attribute.required else ''}:{attribute.type.name.lower()}"
        for name, attribute in sorted(schema.attributes.items())
    )
    cells = [
        schema.domain or "ai.onnx",
        schema.name,
        str(schema.since_version),
        status,
        f"{schema.min_input} {schema.min_output}",
        " ".join(map(parameter, schema.inputs)),
        " ".join(map(parameter, schema.outputs)),
        " ".join(attributes),
        " ".join(map(constraint, schema.type_constraints)),
    ]
    return "\t".join(cell or "-" for cell in cells)


def standard_rows() -> list[tuple[Any, str]]:
    schemas = onnx.defs.get_all_schemas_with_history()
    return [(schema, "deprecated" if schema.deprecated else "current") for schema in schemas]


def onnxruntime_rows() -> list[tuple[Any, str]]:
    """Its own domain, and what it adds to the default one: mostly ONNX's experimental operators."""
    state = importlib.import_module("onnxruntime.capi.onnxruntime_pybind11_state")
    rows = []
    for schema in state.get_all_operator_schema():
        is_internal = schema.name.startswith("Memcpy") or schema.name.endswith("_TRT")
        if schema.domain == "com.microsoft":
            rows.append((schema, "current"))
        elif not (schema.domain or is_internal or onnx.defs.has(schema.name, 1)):
            is_first = schema.since_version == 1
            rows += [(schema, "unofficial")] if is_first else []
    return rows


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    package = sys.argv[1]
    rows = {"onnx": standard_rows, "onnxruntime": onnxruntime_rows}[package]()
    version = importlib.import_module(package).__version__
    print(f"# Generated from {package} {version} by scripts/generate_signatures.py.")
    print("# domain, operator, since, status, fewest inputs and outputs, inputs, outputs,")
    print("# attributes, types. Marks: ? optional, * variadic, ! required, ~ of mixed types.")
    for schema, status in sorted(rows, key=lambda r: (r[0].domain, r[0].name, r[0].since_version)):
        print(row(schema, status))


if __name__ == "__main__":
    main()
