"""The keyword arguments that the jobs share, in the form that the extension module takes."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ._errors import UsageError

Path: TypeAlias = "str | os.PathLike[str]"
Shape: TypeAlias = Sequence[int | str | None]
Shapes: TypeAlias = Mapping[str, Shape] | Mapping[None, Shape] | None
Inputs: TypeAlias = Mapping[str, Any] | None

PRECISIONS = {"fp16": "float16", "float16": "float16", "fp32": "float", "float32": "float"}


@dataclass
class Options:
    target: str | None = None
    opset: int | None = None
    assume_opset: int | None = None
    input_shapes: list[str] = field(default_factory=list)
    dtype: str | None = None
    convert_io: bool = False
    simplify: bool = False
    ignore: list[str] = field(default_factory=list)
    define: list[Path] = field(default_factory=list)
    verify: bool = True
    strict: bool = False
    inputs: Inputs = None

    def __post_init__(self) -> None:
        if not self.verify and (self.strict or self.inputs):
            raise UsageError("`strict` and `inputs` are for a verification, but `verify` is off")
        if self.convert_io and not self.dtype:
            raise UsageError("`convert_io` needs a `dtype`")


def listed(given: object) -> list[Any]:
    """One name or path may stand for a list of one."""
    if isinstance(given, str | os.PathLike) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return list(given)


def target_name(target: Path | None) -> str | None:
    return None if target is None else os.fspath(target)


def precision(dtype: Any) -> str | None:
    """It may be NumPy's or PyTorch's type too."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if dtype is not None and name not in PRECISIONS:
        raise UsageError(f'`dtype` is "fp16" or "fp32", not {dtype!r}')
    return PRECISIONS.get(name)


def shape_texts(shapes: Shapes) -> list[str]:
    """As `--input-shape` takes them."""
    if shapes is not None and not isinstance(shapes, Mapping):
        raise TypeError(f'shapes are given by name, as in {{"x": [1, 3, 224, 224]}}: {shapes!r}')
    texts = []
    for name, shape in (shapes or {}).items():
        is_list = isinstance(shape, Iterable) and not isinstance(shape, str)
        if not is_list or not all(isinstance(it, numbers.Integral | str | None) for it in shape):
            raise TypeError(f"a shape is a list of integers, names and None, not {shape!r}")
        sizes = "".join(f"{size}," for size in shape)
        texts.append(f"[{sizes}]" if name is None else f"{name}=[{sizes}]")
    return texts
