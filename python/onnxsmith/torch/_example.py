"""The arguments with which a module is exported, and variations of them."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch
from torch.utils import _pytree as pytree

from .._errors import UsageError

DynamicAxes: TypeAlias = Mapping[str, Mapping[int, str] | Sequence[int]]


@dataclass(frozen=True)
class Example:
    leaves: list[Any]
    structure: Any
    axes: list[dict[int, str]]
    """For each tensor, the names of its dynamic axes."""

    @classmethod
    def of(cls, module: torch.nn.Module, args: Any, kwargs: Mapping[str, Any] | None) -> Example:
        positional = args if isinstance(args, tuple) else (args,)
        # torch.onnx.export takes a last dictionary for keywords, and so does this where it fits.
        if kwargs is None and isinstance(args, tuple) and _ends_in_keywords(module, args):
            positional, kwargs = args[:-1], args[-1]
        order = list(inspect.signature(module.forward).parameters)
        keywords = sorted(
            (kwargs or {}).items(),
            key=lambda it: order.index(it[0]) if it[0] in order else len(order),
        )
        leaves, structure = pytree.tree_flatten((positional, dict(keywords)))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        return cls(leaves, structure, [{} for _ in tensors]).with_tensors(tensors)

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def with_tensors(self, tensors: Sequence[torch.Tensor]) -> Example:
        """Copies, since one tensor that is given twice would be traced as one input."""
        copies = (tensor.detach().clone() for tensor in tensors)
        leaves = [next(copies) if isinstance(it, torch.Tensor) else it for it in self.leaves]
        return replace(self, leaves=leaves)

    def call(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments and the keywords, which the module may write to."""
        args, kwargs = pytree.tree_unflatten(self.with_tensors(self.tensors).leaves, self.structure)
        return args, kwargs

    def with_axes(self, asked: DynamicAxes, inputs: list[str], outputs: list[str]) -> Example:
        """Outputs need no entry: their axes follow from the inputs'."""
        if unknown := [name for name in asked if name not in inputs + outputs]:
            raise UsageError(
                f"`dynamic_axes` has {unknown}, and `input_names` and `output_names` have "
                f"{inputs + outputs}"
            )
        axes: list[dict[int, str]] = [{} for _ in self.axes]
        for name, tensor, own in zip(inputs, self.tensors, axes, strict=False):
            given = asked.get(name, {})
            for axis in given:
                if not -tensor.dim() <= axis < tensor.dim():
                    raise UsageError(f"{name!r} is {list(tensor.shape)}, so it has no axis {axis}")
                label = given[axis] if isinstance(given, Mapping) else f"{name}_{axis}"
                own[axis % tensor.dim()] = label
        example = replace(self, axes=axes)
        example.sizes()
        return example

    def with_axes_of(self, program: Any) -> Example:
        """The dynamic axes of a trace, each named by the formula of its size."""
        nodes = {node.name: node for node in program.graph.nodes}
        given = [it for it in program.graph_signature.user_inputs if isinstance(it, str)]
        values = [nodes[name].meta.get("val") for name in given if name in nodes]
        axes = [
            {axis: str(size) for axis, size in enumerate(it.shape) if not str(size).isdigit()}
            for it in values
            if isinstance(it, torch.Tensor)
        ]
        return replace(self, axes=axes)

    def sizes(self) -> dict[str, int]:
        """Of the dynamic axes."""
        sizes: dict[str, int] = {}
        for tensor, axes in zip(self.tensors, self.axes, strict=True):
            for axis, name in axes.items():
                if sizes.setdefault(name, size := tensor.shape[axis]) != size:
                    raise UsageError(f"the axis {name!r} is {sizes[name]} and also {size}")
        return sizes

    def resized(self, sizes: Mapping[str, int]) -> Example:
        """Entries are dropped or repeated, so indices stay in range and masks stay masks."""
        tensors = []
        for tensor, axes in zip(self.tensors, self.axes, strict=True):
            for axis, name in axes.items():
                if (old := tensor.shape[axis]) and (new := sizes.get(name, old)) != old:
                    tensor = tensor.index_select(
                        axis, torch.arange(new, device=tensor.device) % old
                    )
            tensors.append(tensor)
        return self.with_tensors(tensors)

    def traceable(self) -> Example:
        """torch.export takes an axis of size 1 for a fixed one."""
        return self.resized({name: 2 for name, size in self.sizes().items() if size == 1})

    def with_noise(self) -> Example:
        """An example of zeros would hide most mistakes."""
        generator = torch.Generator().manual_seed(0)

        def noisy(tensor: torch.Tensor) -> torch.Tensor:
            if not tensor.is_floating_point():
                return tensor
            noise = torch.rand(tensor.shape, generator=generator, device="cpu").to(tensor)
            return tensor * (1 - noise / 4) if tensor.any() else noise

        return self.with_tensors([noisy(tensor) for tensor in self.tensors])

    def dynamic_shapes(self, module: torch.nn.Module, args: Any, kwargs: Any) -> Any:
        """For torch.export, from the result of `call`."""
        shapes = torch.export.ShapesCollection()
        tensors = [it for it in pytree.tree_leaves((args, kwargs)) if isinstance(it, torch.Tensor)]
        for tensor, axes in zip(tensors, self.axes, strict=True):
            shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
        return shapes.dynamic_shapes(module, args, kwargs) if any(self.axes) else None


def _ends_in_keywords(module: torch.nn.Module, args: tuple[Any, ...]) -> bool:
    if not args or not isinstance(args[-1], dict):
        return False
    try:
        inspect.signature(module.forward).bind(*args[:-1], **args[-1])
    except TypeError:
        return False
    return True
