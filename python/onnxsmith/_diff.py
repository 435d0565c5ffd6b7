"""`diff` and its reports. A is the first model, and B the second."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, overload

from . import _native
from ._errors import UsageError
from ._model import Model, Source, as_given, native_of
from ._options import Inputs, Path, Shapes, shape_texts
from ._printing import Printed
from ._result import Result
from ._values import encode, named


@dataclass(frozen=True)
class Port:
    """An input or an output, as the model declares it."""

    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    container: str | None
    """The whole type of a sequence, a map or an optional."""


@dataclass(frozen=True)
class PortChange:
    a: Port | None
    b: Port | None
    moved: bool


@dataclass(frozen=True)
class CountChange:
    """An operator's number of nodes, or a domain's version."""

    name: str
    a: int
    b: int


@dataclass(frozen=True)
class AttributeChange:
    names: tuple[str, ...]
    a: str
    """The node in A, as text."""
    b: str


@dataclass(frozen=True)
class WeightChange:
    a: str | None
    """Its name in A, unless it is new."""
    b: str | None
    a_type: str | None
    b_type: str | None
    changed_elements: int | None
    largest_change: float | None
    difference: float | None
    """The largest change as a share of the largest magnitude in A."""


@dataclass(frozen=True)
class Parting:
    """The first tensor at which the two part."""

    a: str
    b: str
    a_node: str | None
    b_node: str | None
    difference: float | None
    cosine: float | None
    within_tolerance: bool
    description: str


@dataclass(frozen=True, repr=False)
class Diff(Printed):
    verdict: str
    """`identical`, `same`, `differs` or `not-compared`."""
    reason: str | None
    inputs: tuple[PortChange, ...]
    outputs: tuple[PortChange, ...]
    opsets: tuple[CountChange, ...]
    operators: tuple[CountChange, ...]
    attributes: tuple[AttributeChange, ...]
    weights: tuple[WeightChange, ...]
    input_sets: int
    skipped_input_sets: int
    nodes_not_run: int
    largest_difference: float | None
    first_difference: Parting | None


@dataclass(frozen=True)
class Layer:
    """One tensor of a dump."""

    name: str
    dump_name: str
    op_type: str | None
    agrees: bool
    cosine: float | None
    difference: float | None
    note: str | None


@dataclass(frozen=True, repr=False)
class DumpDiff(Printed):
    verdict: str
    """`same`, `differs` or `not-compared`."""
    reason: str | None
    first_difference: str | None
    layers: tuple[Layer, ...]
    unmatched: tuple[str, ...]
    skipped: tuple[str, ...]
    missing_outputs: tuple[str, ...]


@overload
def diff(
    a: Source,
    b: Source,
    *,
    inputs: Inputs = None,
    input_shapes: Shapes = None,
    tolerance: float | None = None,
) -> Result[Diff]: ...
@overload
def diff(
    a: Source,
    *,
    against: Path | Mapping[str, Any],
    inputs: Inputs = None,
    tolerance: float | None = None,
    channels_last: bool = False,
) -> Result[DumpDiff]: ...
def diff(
    a: Source,
    b: Source | None = None,
    *,
    against: Path | Mapping[str, Any] | None = None,
    inputs: Inputs = None,
    input_shapes: Shapes = None,
    tolerance: float | None = None,
    channels_last: bool = False,
) -> Result[Diff | DumpDiff]:
    """Says what changed from `a` to `b`, whether they compute the same, and where they part.

    A difference raises nothing: the result is `ok` only if the two were shown to be the same.
    Its model is the last one given.

    Args:
        against: In place of `b`, the tensors that a device computed: arrays by name, or a file.
        inputs: Real data, by the names of `a`'s inputs. The default is to generate some, or to
            take them from the dump.
        input_shapes: The shapes of generated inputs.
        tolerance: How far floats may be off, as a share of their tensor's largest magnitude.
        channels_last: The dump holds tensors of rank 4 as NHWC.
    """
    if (b is None) == (against is None):
        raise UsageError("`diff` takes either a second model or `against=`")
    if input_shapes and (inputs or b is None):
        raise UsageError("`input_shapes` is for generated inputs, but here they are given")
    if channels_last and against is None:
        raise UsageError("`channels_last` needs `against=`")
    asked = {
        "inputs": inputs,
        "input_shapes": shape_texts(input_shapes),
        "tolerance": tolerance,
        "channels_last": channels_last,
    }
    last = a if b is None else b
    read = Model(last)
    report: Diff | DumpDiff
    if b is not None:
        report = Diff._read(_native.diff(native_of(a), read._native, asked))
    elif isinstance(against, str | os.PathLike):
        report = DumpDiff._read(_native.diff_dump(read._native, against, asked))
    else:
        arrays = [(name, encode(name, value, "tensor")) for name, value in named(against)]
        report = DumpDiff._read(_native.diff_dump(read._native, arrays, asked))
    return Result(as_given(last, read), report, report.verdict in ("identical", "same"))
