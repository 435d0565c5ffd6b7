"""An ONNX model as a `torch.nn.Module`, from the code that `compile` would write."""

from __future__ import annotations

import copy
import functools
import hashlib
import linecache
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .. import _native
from .._errors import warn_of_doubts
from .._model import Model, Source, native_of
from .._options import Options, Path, Shapes, listed, shape_texts
from .._reports import Compilation
from .._values import Plain
from ._tensors import from_plain, to_plain


@functools.lru_cache(maxsize=16)
def _class_of(source: str) -> Any:
    # Tracebacks, `inspect.getsource` and `torch.export` look the lines up by this name.
    file = f"<onnxsmith {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, file, "exec"), namespace)
    made = namespace["Model"]
    # No module holds the class, so a pickle carries its source.
    made.__reduce__ = lambda self: (_blank, (source,), copy.copy(vars(self)))
    return made


def _blank(source: str) -> Any:
    made = _class_of(source)
    return made.__new__(made)


def _instantiate(source: str, weights: dict[str, Plain]) -> Any:
    # Layers draw initial weights, which must not move the caller's random stream.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        return _class_of(source)({name: from_plain(it) for name, it in weights.items()})


class _Draws(TorchFunctionMode):
    """Hands a random module the numbers that the interpreter drew."""

    def __init__(self, draws: list[torch.Tensor]) -> None:
        super().__init__()
        self.draws = iter(draws)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.rand, torch.randn):
            return next(self.draws).view(args[0]).to((kwargs or {}).get("dtype", torch.float32))
        if func is torch.Tensor.multinomial:
            return next(self.draws).view(len(args[0]), args[1]).long()
        return func(*args, **(kwargs or {}))


def _start_for_verification(source: str, weights: dict[str, Plain]) -> Callable[..., Any]:
    module = _instantiate(source, weights)

    def run(inputs: list[Plain], draws: list[Plain]) -> tuple[Plain, list[tuple[int, Plain]]]:
        arguments = from_plain(inputs)
        drawing = _Draws(from_plain(draws)) if draws else nullcontext()
        with torch.no_grad(), torch.autocast("cpu", enabled=False), drawing:
            outputs = module(*arguments)
        inner = getattr(module, "trace", None) or {}
        results = list(outputs) if isinstance(outputs, tuple) else [outputs]
        return to_plain(results), [(index, to_plain(it)) for index, it in inner.items()]

    return run


@dataclass
class Compiled:
    module: Any
    steps: list[tuple[str, list[str], int]]
    """Each with its text, the names of its results, and the number of subgraphs around it."""
    lowered: Model
    report: Compilation


def compile_module(model: Source, options: Options, shows_steps: bool) -> Compiled:
    source, weights, steps, lowered, findings = _native.compile_module(
        native_of(model), options, shows_steps, _start_for_verification
    )
    report = Compilation._read(findings)
    warn_of_doubts(report.diagnostics)
    return Compiled(_instantiate(source, weights), steps, Model(lowered), report)


def load(
    model: Source,
    *,
    input_shapes: Shapes = None,
    define: Path | Iterable[Path] = (),
    inputs: dict[str, Any] | None = None,
    verify: bool = True,
    strict: bool = False,
) -> torch.nn.Module:
    """The model as a trainable module, on the CPU and in eval mode.

    It takes the inputs in order, and gives one tensor or a tuple. It has been compared with the
    model, unless `verify` is off. The keywords are those of `onnxsmith.fix`.
    """
    options = Options(
        input_shapes=shape_texts(input_shapes),
        define=listed(define),
        inputs=inputs,
        verify=verify,
        strict=strict,
    )
    module: torch.nn.Module = compile_module(model, options, shows_steps=False).module
    return module
