"""What every job returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._printing import Printed

R = TypeVar("R", bound=Printed, covariant=True)


@dataclass(frozen=True, repr=False, eq=False)
class Result(Generic[R]):
    """It prints as its report does, and is true if it is `ok`."""

    model: Any
    """An `onnx.ModelProto` if the job was given one, and otherwise an `onnxsmith.Model`."""
    report: R
    ok: bool = True
    """False if `check` found errors, `diff` a difference, or a result could not be verified."""

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return repr(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()
