"""Print the table of operator signatures that `crates/ops/src/signatures.tsv` holds.

Usage: .venv/bin/python scripts/generate_signatures.py > crates/ops/src/signatures.tsv
"""

import onnx
from onnx.defs import OpSchema

Option = OpSchema.FormalParameterOption
ARITY = {Option.Single: "", Option.Optional: "?", Option.Variadic: "*"}


def parameter(formal: OpSchema.FormalParameter) -> str:
    # The operands of a heterogeneous list need not share a type, so they name no variable.
    variable = formal.type_str if formal.is_homogeneous else "any"
    return f"{formal.name}{ARITY[formal.option]}:{tensor_type(variable) or variable}"


def tensor_type(text: str) -> str | None:
    return text[len("tensor(") : -1] if text.startswith("tensor(") else None


def constraint(variable: OpSchema.TypeConstraintParam) -> str:
    names = sorted({tensor_type(text) or "other" for text in variable.allowed_type_strs})
    return f"{variable.type_param_str}:{','.join(names)}"


def kind(attribute: OpSchema.Attribute) -> str:
    return str(attribute.type).removeprefix("AttrType.").lower()


def row(schema: OpSchema) -> str:
    attributes = (
        f"{name}{'!' if attribute.required else ''}:{kind(attribute)}"
        for name, attribute in sorted(schema.attributes.items())
    )
    cells = [
        schema.domain or "ai.onnx",
        schema.name,
        str(schema.since_version),
        "deprecated" if schema.deprecated else "current",
        f"{schema.min_input} {schema.min_output}",
        " ".join(map(parameter, schema.inputs)),
        " ".join(map(parameter, schema.outputs)),
        " ".join(attributes),
        " ".join(map(constraint, schema.type_constraints)),
    ]
    return "\t".join(cell or "-" for cell in cells)


def main() -> None:
    print(f"# Generated from onnx {onnx.__version__} by scripts/generate_signatures.py.")
    print("# domain, operator, since, status, fewest inputs and outputs, inputs, outputs,")
    print("# attributes, types. Marks: ? optional, * variadic, ! required.")
    schemas = onnx.defs.get_all_schemas_with_history()
    for schema in sorted(schemas, key=lambda s: (s.domain, s.name, s.since_version)):
        print(row(schema))


if __name__ == "__main__":
    main()
