"""Reports as dataclasses that are read from JSON, and that print as the command does."""

from __future__ import annotations

import dataclasses
import functools
import html
import json
import re
import types
import typing
from typing import Any, TypeVar

Self = TypeVar("Self", bound="Printed")

STYLE = re.compile(r"\x1b\[([0-9;]*)m")
# They can be read on a light and on a dark page.
CSS = {
    "1": "font-weight:bold",
    "31": "color:#e5484d",
    "32": "color:#30a46c",
    "33": "color:#c98a00",
    "34": "color:#3e8bff",
    "36": "color:#12a5b8",
}


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _typed(kind: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if value is None:
        return None
    if origin in (typing.Union, types.UnionType):
        return _typed(arguments[0], value)
    if origin is tuple:
        return tuple(_typed(arguments[0], item) for item in value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _typed(it, value.get(name)) for name, it in _hints(kind).items()})
    return value


@dataclasses.dataclass(frozen=True, repr=False)
class Printed:
    _findings: tuple[str, str]

    @classmethod
    def _read(cls: type[Self], findings: tuple[str, str]) -> Self:
        return typing.cast(Self, _typed(cls, {**json.loads(findings[0]), "_findings": findings}))

    def to_dict(self) -> dict[str, Any]:
        """The fields of the command's `--format json`."""
        return dict(json.loads(self._findings[0]))

    def __repr__(self) -> str:
        return STYLE.sub("", self._findings[1])

    def _repr_html_(self) -> str:
        first, *pieces = STYLE.split(self._findings[1])
        spans, styles = [html.escape(first)], list[str]()
        for code, text in zip(pieces[::2], pieces[1::2], strict=True):
            # A bright colour's code is that of its plain one with a 9 for the 3.
            style = CSS.get(re.sub("^9", "3", code))
            styles = [*styles, style] if style else []
            escaped, css = html.escape(text), ";".join(styles)
            spans.append(f'<span style="{css}">{escaped}</span>' if css and text else escaped)
        return f'<pre style="white-space:pre;overflow-x:auto">{"".join(spans)}</pre>'
