"""Between users' values and the plain form in which the extension module takes and gives data.

The plain form of a tensor is a contiguous array of one of NumPy's own types, or else a triple: the
type's name in ONNX, the shape, and the elements. Those are a list of bytes for strings, and
otherwise an array of their bits. A sequence is a list, a map is a pair of tensors, and an empty
optional is `None`. In NumPy 2.6 an array matches a bare sequence pattern, so say `tuple`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias, cast

import numpy as np

from ._errors import UsageError, needed

Plain: TypeAlias = Any

# Their names in ml_dtypes, and in PyTorch as far as it has them.
EXTENDED = {
    "bfloat16": "bfloat16",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float4e2m1": "float4_e2m1fn",
    "int4": "int4",
    "uint4": "uint4",
    "int2": "int2",
    "uint2": "uint2",
}
ONNX_NAMES = {theirs: name for name, theirs in EXTENDED.items()}


def named(given: Any) -> list[tuple[Any, Any]]:
    if not hasattr(given, "items"):
        raise TypeError(f"inputs are a dictionary by name, not {type(given).__name__}")
    return [(name, value) for name, value in given.items()]


def encode(name: str, value: Any, declared: str) -> Plain:
    """`declared` is a type as ONNX Runtime spells it."""
    try:
        return _encode(value, declared)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        kind = TypeError if isinstance(error, TypeError) else UsageError
        raise kind(f"the input {name!r} must be a {declared}: {error}") from None


def _encode(value: Any, declared: str) -> Plain:
    kind, _, inner = declared.removesuffix(")").partition("(")
    if kind == "optional":
        return None if value is None else _encode(value, inner)
    if kind == "seq" and isinstance(value, list | tuple):
        return [_encode(item, inner) for item in value]
    if kind == "map" and isinstance(value, Mapping):
        key, _, item = inner.partition(",")
        return _tensor(list(value), key), _encode(list(value.values()), item)
    if kind in ("seq", "map") or value is None:
        raise TypeError(f"it is {type(value).__name__}")
    return _tensor(value, inner)


def _tensor(value: Any, element: str) -> Plain:
    # What has an element type of its own is never converted to another.
    is_typed = hasattr(value, "dtype")
    array = np.asarray(value, dtype=object if element == "string" and not is_typed else None)
    if array.dtype.kind in "OSUT":
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise TypeError(f"it is {type(value).__name__}, and holds neither numbers nor strings")
        return "string", array.shape, [_bytes(item) for item in array.flat]
    if not is_typed and element not in ("", "undefined"):
        array = _converted(array, element)
    if array.dtype.name in ONNX_NAMES:
        bits = array.reshape(-1).copy().view(f"i{array.itemsize}" if array.itemsize > 1 else "u1")
        return ONNX_NAMES[array.dtype.name], array.shape, bits
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise TypeError(f"ONNX has no {array.dtype} elements")
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")


def _converted(array: np.ndarray[Any, Any], element: str) -> np.ndarray[Any, Any]:
    """Only rounding is allowed. NumPy would also wrap an integer, or drop an imaginary part."""
    wanted, is_integer = _numpy_type(element), "int" in element
    kinds = "biu" if is_integer else {"b": "b", "c": "biufc"}.get(wanted.kind, "biuf")
    if array.size and array.dtype.kind not in kinds:
        raise TypeError(f"it holds {array.dtype} numbers")
    converted = array.astype(wanted)
    for place in (array.argmin(), array.argmax()) if is_integer and array.size else ():
        if int(converted.flat[place]) != int(array.flat[place]):
            raise OverflowError(f"{array.flat[place]} is out of its range")
    return converted


def _bytes(item: str | bytes) -> bytes:
    return item.encode("utf-8", "surrogateescape") if isinstance(item, str) else bytes(item)


def _numpy_type(element: str) -> np.dtype[Any]:
    if element in EXTENDED:
        extension = needed("ml_dtypes", f"an array of {element}")
        return cast("np.dtype[Any]", np.dtype(getattr(extension, EXTENDED[element])))
    return np.dtype("float32" if element == "float" else element)


def decode(plain: Plain) -> Any:
    match plain:
        case list():
            return [decode(item) for item in plain]
        case tuple((keys, values)):
            return dict(zip(decode(keys).tolist(), decode(values).tolist(), strict=True))
        case tuple(("string", shape, texts)):
            strings = [text.decode("utf-8", "surrogateescape") for text in texts]
            return np.array(strings, dtype=object).reshape(shape)
        case tuple((element, _, bits)):
            return bits.view(_numpy_type(element))
    return plain
