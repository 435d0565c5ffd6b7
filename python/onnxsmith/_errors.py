"""Why a call failed. After any of these, no file has changed."""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType, ModuleType

from ._reports import Diagnostic, Report


class Error(Exception):
    """The base of onnxsmith's exceptions."""

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """What was found in the model, if the call came so far."""
        return ()


class FileError(Error, OSError):
    """A file or some bytes cannot be read as what they should be, or a file cannot be written."""


class UsageError(Error, ValueError):
    """An option or an input does not fit the model."""


class RunError(Error, RuntimeError):
    """A node cannot be computed."""


class InternalError(Error, RuntimeError):
    """A bug in onnxsmith."""


class RefusedError(Error):
    """The model has errors that cannot be mended, or the result failed verification."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.report.diagnostics


class ReportWarning(UserWarning):
    """A diagnostic that a script must not miss, although it may never look at the report."""


def of_kind(kind: str, message: str, findings: tuple[str, str] | None) -> Error:
    if findings:
        return RefusedError(Report._read(findings))
    kinds = {"file": FileError, "usage": UsageError, "run": RunError, "internal": InternalError}
    return kinds.get(kind, Error)(message)


def warn(message: str) -> None:
    """Blames the first line outside the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and Path(frame.f_code.co_filename).is_relative_to(Path(__file__).parent):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ReportWarning, stacklevel=level)


def warn_if_not_verified(diagnostics: Iterable[Diagnostic]) -> None:
    for found in diagnostics:
        if found.code == "not-verified":
            warn(found.message)


def warn_of_doubts(diagnostics: Iterable[Diagnostic]) -> None:
    """For the calls that stand in for another tool's, and whose reports go unread."""
    for found in diagnostics:
        if found.fix is None:
            warn("; ".join([f"[{found.code}] {found.message}", *found.notes]))
        elif found.fix.kind == "assumed" and found.severity == "error":
            warn(f"[{found.code}] {found.message}; fixed by assuming: {found.fix.description}")


def needed(package: str, purpose: str, install: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as missing:
        if missing.name != package:
            raise
        advice = f"{purpose} needs {package}: pip install {install or package}"
        raise ModuleNotFoundError(advice, name=package) from None
