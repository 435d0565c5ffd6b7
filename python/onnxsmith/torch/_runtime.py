"""Runs an ONNX model on PyTorch's tensors, and can show what each node gives."""

from __future__ import annotations

import copy
import itertools
from typing import Any

import torch

from .._errors import UsageError, warn
from .._model import Source
from .._options import Options
from ._module import compile_module
from ._tensors import torch_type


class OnnxTorchRuntime:
    """Gradients reach the inputs. To train the weights, use `load`."""

    def __init__(self, onnx_model: Source, *, verify: bool = True) -> None:
        compiled = compile_module(onnx_model, Options(verify=verify), shows_steps=True)
        self._steps, self._ports = compiled.steps, compiled.lowered._describe()["inputs"]
        self._modules = {torch.device("cpu"): compiled.module.requires_grad_(False)}

    def run(self, *inputs: Any, verbose: bool = False) -> Any:
        """Takes tensors in the model's order, and gives one tensor or a tuple, on their device.

        A sequence is a list, and an empty optional is `None`. With `verbose`, each node is printed
        as it has run, with the shape and the range of its results.
        """
        if len(inputs) != len(self._ports):
            takes = ", ".join(f"{it['name']!r}: {_declared(it)}" for it in self._ports) or "none"
            raise UsageError(f"{len(inputs)} inputs were given, and the model takes {takes}")
        inputs = tuple(_fitted(*it, it[0]["type"]) for it in zip(self._ports, inputs, strict=True))
        module = self._module_for(inputs)
        if verbose:
            for port, value in zip(self._ports, inputs, strict=True):
                print(f"input {_printable(port['name'])}: {_summary(value)}")
            # Other threads go on with the silent one.
            module = copy.copy(module)
            module.trace = self._show
        weights = itertools.chain(module.parameters(), module.buffers())
        return _unshared(module(*inputs), {it.untyped_storage().data_ptr() for it in weights})

    def _module_for(self, inputs: tuple[Any, ...]) -> Any:
        items = [item for it in inputs for item in (it if isinstance(it, list) else [it])]
        cpu = torch.device("cpu")
        devices = {item.device for item in items if item is not None} or {cpu}
        if len(devices) > 1:
            raise UsageError(
                f"the inputs must be on one device, not on {sorted(map(str, devices))}"
            )
        device = devices.pop()
        if device not in self._modules:
            self._modules[device] = copy.deepcopy(self._modules[cpu]).to(device)
        return self._modules[device]

    def _show(self, step: int, results: list[Any]) -> None:
        text, names, depth = self._steps[step]
        indent = "    " * depth
        print(indent + text)
        for name, value in zip(names, results, strict=True):
            print(f"{indent}  {_printable(name)}: {_summary(value)}")


def _unshared(result: Any, weights: set[int]) -> Any:
    """A caller who writes to a result must not change the model."""
    if isinstance(result, list | tuple):
        return type(result)(_unshared(item, weights) for item in result)
    is_view = isinstance(result, torch.Tensor) and result.untyped_storage().data_ptr() in weights
    return result.clone() if is_view else result


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _declared(port: dict[str, Any]) -> str:
    return f"{port['type']}{'' if port['shape'] is None else ' ' + str(port['shape'])}"


def _fitted(port: dict[str, Any], value: Any, declared: str) -> Any:
    kind, _, inner = declared.removesuffix(")").partition("(")
    wanted = f"the input {port['name']!r} must be a {_declared(port)}"
    if kind == "optional":
        return None if value is None else _fitted(port, value, inner)
    if kind == "seq" and isinstance(value, list | tuple):
        return [_fitted(port, item, inner) for item in value]
    if kind == "seq" or not isinstance(value, torch.Tensor):
        raise TypeError(f"{wanted} from PyTorch, not {type(value).__name__}")
    dtype, shape = torch_type(inner) or value.dtype, port["shape"]
    if (value.dtype, dtype) == (torch.float64, torch.float32):
        warn(f"the input {port['name']!r} is float64, and is narrowed to float32")
        value = value.float()
    fits = shape is None or (
        len(shape) == value.dim()
        and all(a == b for a, b in zip(shape, value.shape, strict=True) if isinstance(a, int))
    )
    if value.dtype != dtype or not fits:
        raise UsageError(f"{wanted}, not {value.dtype} {list(value.shape)}")
    return value


def _summary(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return "an empty optional" if value is None else f"a sequence of {len(value)}"
    text = f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if value.is_meta:
        return text
    flat = value.detach().cpu().flatten()
    numbers = flat.double() if flat.is_floating_point() else flat.long()
    ordered = numbers[~numbers.isnan()]
    if len(ordered):
        form = ".6g" if flat.is_floating_point() else "d"
        text += f" from {ordered.min().item():{form}} to {ordered.max().item():{form}}"
    nans = len(numbers) - len(ordered)
    return f"{text}, with {nans} NaN" if nans else text
