"""Takes an ONNX model that a toolchain rejects and writes one that it accepts, verified to compute
the same. It also simplifies, compiles and runs models.

    result = onnxsmith.fix("model.onnx", "fixed.onnx", target="tvm")
    print(result.report)
    outputs = onnxsmith.InferenceSession(result.model).run(None, {"x": x})

`onnxsmith.torch` goes to PyTorch and back, and `onnxsmith.backend` is ONNX's backend interface.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._diff import (
    AttributeChange,
    CountChange,
    Diff,
    DumpDiff,
    Layer,
    Parting,
    Port,
    PortChange,
    WeightChange,
    diff,
)
from ._errors import (
    Error,
    FileError,
    InternalError,
    RefusedError,
    ReportWarning,
    RunError,
    UsageError,
)
from ._jobs import check, compile, convert, fix, infer
from ._model import Model
from ._native import VERSION
from ._reports import (
    Compilation,
    CpuFallback,
    Diagnostic,
    Excerpt,
    Fix,
    Inference,
    NodeName,
    Outline,
    Report,
    Verification,
)
from ._result import Result
from ._session import (
    InferenceSession,
    ModelMetadata,
    NodeArg,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._session_options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._simplify import Simplified, simplify

__version__ = VERSION
__all__ = [
    "AttributeChange",
    "Compilation",
    "CountChange",
    "CpuFallback",
    "Diagnostic",
    "Diff",
    "DumpDiff",
    "Error",
    "Excerpt",
    "ExecutionMode",
    "FileError",
    "Fix",
    "GraphOptimizationLevel",
    "Inference",
    "InferenceSession",
    "InternalError",
    "Layer",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "NodeName",
    "Outline",
    "Parting",
    "Port",
    "PortChange",
    "RefusedError",
    "Report",
    "ReportWarning",
    "Result",
    "RunError",
    "RunOptions",
    "SessionOptions",
    "Simplified",
    "UsageError",
    "Verification",
    "WeightChange",
    "check",
    "compile",
    "convert",
    "diff",
    "fix",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "infer",
    "set_default_logger_severity",
    "simplify",
]

if TYPE_CHECKING:
    from . import backend as backend
    from . import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        """These two need packages that may be missing, and that are slow to import."""
        if name in ("backend", "torch"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
