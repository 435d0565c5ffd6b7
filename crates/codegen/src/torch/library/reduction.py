"""Reductions and orderings."""

import math
from collections.abc import Sequence

import torch


def _extreme(
    x: torch.Tensor, dims: int | Sequence[int], keepdim: bool = False, *, largest: bool
) -> torch.Tensor:
    """That of no elements is the other end of the type's range."""
    if x.numel():
        return x.amax(dims, keepdim) if largest else x.amin(dims, keepdim)
    lowest, highest = -math.inf, math.inf
    if x.dtype == torch.bool:
        lowest, highest = False, True
    elif not x.is_floating_point():
        lowest, highest = torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max
    return x.new_full(x.sum(dims, keepdim).shape, lowest if largest else highest)


def _product(x: torch.Tensor, dims: int | Sequence[int], keepdim: bool = False) -> torch.Tensor:
    dims = [dims] if isinstance(dims, int) else dims
    for dim in sorted({dim % max(x.dim(), 1) for dim in dims}, reverse=True):
        x = x.prod(dim, keepdim)
    return x


def _integer_mean(
    x: torch.Tensor, dims: int | Sequence[int], keepdim: bool = False
) -> torch.Tensor:
    total = x.sum(dims, keepdim)
    return total.div(max(x.numel() // max(total.numel(), 1), 1), rounding_mode="trunc")


def _topk(x: torch.Tensor, k: int, dim: int, largest: bool = True) -> tuple[torch.Tensor, ...]:
    """Among equal elements the first is taken, which `torch.topk` does not promise."""
    values, indices = x.sort(dim=dim, descending=largest, stable=True)
    return values.narrow(dim, 0, k), indices.narrow(dim, 0, k)


def _delay(x: torch.Tensor, dim: int, first: int) -> torch.Tensor:
    """Moves the elements on by one place."""
    x = x.movedim(dim, 0)
    return torch.cat([torch.full_like(x[:1], first), x[:-1]]).movedim(0, dim)
