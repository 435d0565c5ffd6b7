"""A model that needs no `onnx` package, and the other forms in which one may be given."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from . import _native
from ._errors import FileError, UsageError, needed
from ._options import Path

if TYPE_CHECKING:
    from onnx import ModelProto

Source: TypeAlias = "Path | bytes | bytearray | memoryview | Model | ModelProto | _native.Model"


class Model:
    """An ONNX model, valid or not. It cannot be changed, and may be larger than 2 GiB."""

    def __init__(self, source: Source) -> None:
        """Reads a path, bytes or an `onnx.ModelProto`."""
        self._native: _native.Model = native_of(source)
        self._path: str | None = None
        if isinstance(source, str | os.PathLike):
            self._path = os.path.abspath(source)
        elif isinstance(source, Model):
            self._path = source._path

    def save(self, path: Path) -> None:
        """Writes the file whole or not at all, with a file of weights beside it if it needs one."""
        self._native.write(path)

    def to_bytes(self) -> bytes:
        """The binary form, with all weights inside."""
        return self._native.to_bytes()

    def to_proto(self) -> ModelProto:
        onnx = needed("onnx", "a ModelProto")
        return cast("ModelProto", onnx.ModelProto.FromString(self.to_bytes()))

    def _describe(self) -> dict[str, Any]:
        return dict(json.loads(self._native.describe()))

    def __repr__(self) -> str:
        described = self._describe()
        inputs, outputs = ([port["name"] for port in described[it]] for it in ("inputs", "outputs"))
        return f"<onnxsmith.Model {inputs} -> {outputs}, opset {described['opset']}>"

    def __reduce__(self) -> tuple[type[Model], tuple[bytes | str]]:
        """By value, since another machine may lack the file, unless it is too large for that."""
        try:
            return Model, (self.to_bytes(),)
        except FileError:
            if self._path is None:
                raise
            return Model, (self._path,)


def _is_proto(source: object) -> bool:
    return hasattr(source, "SerializeToString")


def native_of(source: Any) -> _native.Model:
    if isinstance(source, _native.Model):
        return source
    if isinstance(source, Model):
        return source._native
    if isinstance(source, str | os.PathLike):
        return _native.Model.read(os.fsdecode(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return _native.Model.from_bytes(bytes(source))
    if not _is_proto(source):
        raise TypeError(
            "a model is a path, bytes, an onnx.ModelProto or an onnxsmith.Model, "
            f"not {type(source).__name__}"
        )
    try:
        serialized = source.SerializeToString()
    except Exception as error:
        advice = "give the path of a model that is over 2 GiB"
        raise UsageError(f"cannot serialize the ModelProto ({error}); {advice}") from error
    return _native.Model.from_bytes(serialized)


def in_form_of(source: Source, made: _native.Model) -> Any:
    model = Model(made)
    return model.to_proto() if _is_proto(source) else model


def as_given(source: Source, read: Model) -> Any:
    return source if _is_proto(source) else read
