"""Print the names and numbers of the fields of a ModelProto, which the text formats need.

Usage: .venv/bin/python scripts/generate_schema.py > crates/graph/schema.tsv

The columns are the message, the field, its number, protobuf's code for its type, whether it is
`one`, `many` or `packed`, and its message or enum. An enum's rows end after the number.
"""

from typing import Any

import onnx


def flat(descriptor: Any) -> str:
    return str(descriptor.full_name).removeprefix("onnx.").replace(".", "_")


def main() -> None:
    found: list[Any] = [onnx.ModelProto.DESCRIPTOR]
    for descriptor in found:
        for value in getattr(descriptor, "values", ()):
            print(flat(descriptor), value.name, value.number, sep="\t")
        for field in getattr(descriptor, "fields", ()):
            inner = field.message_type or field.enum_type
            count = "packed" if field.is_packed else "many" if field.is_repeated else "one"
            row = field.name, field.number, field.type, count, flat(inner) if inner else "-"
            print(flat(descriptor), *row, sep="\t")
            found += [inner] if inner and inner not in found else []


if __name__ == "__main__":
    main()
