"""What ONNX Runtime computes, and when another result counts as the same."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

from benchmarks.common import QUANTISED_TOLERANCE, TOLERANCE

from .case import INPUTS, MODEL, UNQUANTISED, Array, Arrays

# As shares of the largest expected magnitude. The first and the last are those of tests/compare.py.
SHARES = {"float64": 1e-9, "float32": TOLERANCE, "float16": 4e-3}

onnxruntime.set_default_logger_severity(4)


def flatten(name: str, value: Any) -> Arrays:
    """Sequences and maps get the names that `onnxsmith run` gives them in an .npz file."""
    if isinstance(value, dict):
        values = np.array(list(value.values()), np.float32)
        return {f"{name}.keys": np.array(list(value)), f"{name}.values": values}
    if isinstance(value, list):
        items = (flatten(f"{name}.{number}", item) for number, item in enumerate(value))
        return {key: array for item in items for key, array in item.items()}
    return {name: value.astype(str) if value.dtype == object else value}


def compute(model: Path, inputs: Arrays) -> Arrays:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # The file is to be judged as it is: the optimizer's fusions round quantised models anew.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    pairs = zip(session.get_outputs(), session.run(None, inputs), strict=True)
    return {key: it for port, value in pairs for key, it in flatten(port.name, value).items()}


def largest(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


@dataclass(frozen=True)
class Oracle:
    inputs: Arrays
    expected: Arrays
    bounds: dict[str, float]
    """The largest difference allowed in each output of floats."""

    def difference(self, actual: Arrays) -> str | None:
        if unmatched := sorted(set(actual) ^ set(self.expected)):
            return f"only one side has the outputs {unmatched[:4]}"
        for name, wanted in self.expected.items():
            got = actual[name]
            # The width of NumPy's strings means nothing.
            is_text = got.dtype.kind == wanted.dtype.kind == "U"
            if got.shape != wanted.shape or (got.dtype != wanted.dtype and not is_text):
                return f"{name} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
            if name not in self.bounds:
                if (wrong := got != wanted).any():
                    return f"{name} has {got[wrong][0]} for {wanted[wrong][0]}"
            elif not np.allclose(got, wanted, rtol=0, atol=self.bounds[name], equal_nan=True):
                error = np.abs(got.astype(np.float64) - wanted).max()
                return f"{name} differs by {error:.3g}, where {self.bounds[name]:.3g} is allowed"
        return None


def consult(case: Path) -> Oracle:
    inputs = dict(np.load(case / INPUTS))
    expected = compute(case / MODEL, inputs)
    # Such a model has float32 only at its ends.
    inner = "float16" if case.name.endswith("fused-float16") else None
    floats = {name: it for name, it in expected.items() if it.dtype.kind == "f"}
    bounds = {name: SHARES[inner or it.dtype.name] * largest(it) for name, it in floats.items()}
    if (case / UNQUANTISED).exists():
        # A rounding that tips moves an activation by a step, and later ones follow. That draws
        # part of the quantisation's noise anew, so it should not do more than all of that noise.
        for (name, it), exact in zip(
            floats.items(), np.load(case / UNQUANTISED).values(), strict=True
        ):
            bounds[name] = min(largest(it - exact), QUANTISED_TOLERANCE * largest(it))
    return Oracle(inputs, expected, bounds)
