"""Shapes that are known only at run time, padding and lists."""

import math
from collections.abc import Sequence

import torch


def _reshape(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """A size of 0 keeps that of `x`."""
    return x.reshape([size or x.shape[dim] for dim, size in enumerate(shape)])


def _unsqueeze(x: torch.Tensor, dims: Sequence[int]) -> torch.Tensor:
    """The dimensions are counted in the result."""
    for dim in sorted(dim % (x.dim() + len(dims)) for dim in dims):
        x = x.unsqueeze(dim)
    return x


def _expand(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """The shape stretches to `x` too."""
    return x.expand(torch.broadcast_shapes(x.shape, tuple(shape)))


def _split(x: torch.Tensor, parts: int, dim: int) -> Sequence[torch.Tensor]:
    """Only the last part may be smaller."""
    size = math.ceil(x.shape[dim] / parts)
    return list(x.tensor_split([size * part for part in range(1, parts)], dim))


def _split_to_list(x: torch.Tensor, sizes: int | list[int], dim: int) -> list[torch.Tensor]:
    is_nothing = x.shape[dim] == 0 and not (isinstance(sizes, list) and sizes)
    return [] if is_nothing else list(x.split(sizes, dim))


def _without(items: list[torch.Tensor], position: int) -> list[torch.Tensor]:
    rest = list(items)
    del rest[position]
    return rest


def _range(
    start: float, limit: float, step: float, dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    if dtype.is_floating_point:
        start, limit, step = torch.tensor([start, limit, step], dtype=dtype).tolist()
        count, wide = math.ceil((limit - start) / step), torch.float64
    else:
        count, wide = int(-((start - limit) // step)), torch.int64
    return (torch.arange(max(count, 0), dtype=wide) * step + start).to(device, dtype)


def _pad(
    x: torch.Tensor,
    pads: Sequence[int],
    mode: str,
    filler: float = 0,
    dims: Sequence[int] | None = None,
) -> torch.Tensor:
    """`pads` has the amounts before each dimension, then those after. A negative one cuts."""
    for index, dim in enumerate(range(x.dim()) if dims is None else dims):
        before, after = pads[index], pads[index + len(pads) // 2]
        shape = list(x.shape)
        shape[dim] += before + after
        x = x.movedim(dim, 0)[max(-before, 0) : max(x.shape[dim] + min(after, 0), 0)]
        size, first = len(x), max(before, 0)
        at = torch.arange(shape[dim], device=x.device) - first
        if mode == "constant" or size == 0:
            x = torch.cat([x, x.new_full([1, *x.shape[1:]], filler)])
            at = torch.where((at >= 0) & (at < size), at, size)
        elif mode == "reflect":
            at = size - 1 - (at % max(2 * size - 2, 1) - (size - 1)).abs()
        else:
            at = at % size if mode == "circular" else at.clamp(0, size - 1)
        x = x[at].movedim(0, dim)
    return x
