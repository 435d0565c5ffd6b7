"""Seeded random cases of every operator. A case's name is its seed."""

import importlib
import os
import pkgutil

from registry import changed_at

from cases.draw import GENERATORS, Case, Draw, Weight, weight

__all__ = ["Case", "Weight", "cases_at", "weight"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"cases.{module.name}")

# Cases for each version of each operator. Raise it for a wider search.
COUNT = int(os.environ.get("ONNXSMITH_TEST_CASES", "12"))


def cases_at(opset, count=COUNT):
    """Cases of the operators that changed at an opset."""
    return [
        GENERATORS[op_type](Draw(op_type, opset, number))
        for op_type in changed_at(opset)
        for number in range(count)
    ]
