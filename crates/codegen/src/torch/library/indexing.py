"""Picking and replacing elements."""

import math
from collections.abc import Sequence

import torch


def _slice(
    x: torch.Tensor,
    starts: Sequence[int],
    ends: Sequence[int],
    dims: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
) -> torch.Tensor:
    dims, steps = dims or range(len(starts)), steps or [1] * len(starts)
    for start, end, dim, step in zip(starts, ends, dims, steps, strict=True):
        size = x.shape[dim]
        taken = range(size)[max(start, -size) : end : step]
        x = x.index_select(dim, torch.tensor(taken, dtype=torch.int64, device=x.device))
    return x


def _from_front(indices: torch.Tensor, size: int) -> torch.Tensor:
    return torch.where(indices < 0, indices + size, indices).long()


def _gather(x: torch.Tensor, dim: int, indices: torch.Tensor) -> torch.Tensor:
    return x.gather(dim, _from_front(indices, x.shape[dim]))


def _gather_nd(x: torch.Tensor, indices: torch.Tensor, batch_dims: int = 0) -> torch.Tensor:
    """The last dimension of `indices` holds the coordinates of a block."""
    batch = [
        torch.arange(size, device=x.device).reshape([size] + [1] * (indices.dim() - dim - 2))
        for dim, size in enumerate(x.shape[:batch_dims])
    ]
    return x[(*batch, *indices.unbind(-1))]


def _scatter(
    x: torch.Tensor, dim: int, indices: torch.Tensor, updates: torch.Tensor, reduce: str = ""
) -> torch.Tensor:
    at = _from_front(indices, x.shape[dim])
    return x.scatter_reduce(dim, at, updates, reduce) if reduce else x.scatter(dim, at, updates)


def _scatter_nd(
    x: torch.Tensor, indices: torch.Tensor, updates: torch.Tensor, reduce: str = ""
) -> torch.Tensor:
    """The last dimension of `indices` holds the coordinates of a block."""
    depth = indices.shape[-1]
    blocks, width = math.prod(x.shape[:depth]), math.prod(x.shape[depth:])
    numbers = torch.arange(blocks, device=x.device).reshape(x.shape[:depth])
    at = numbers[indices.unbind(-1)].expand(indices.shape[:-1]).flatten()[:, None].expand(-1, width)
    rows = _scatter(x.reshape(blocks, width), 0, at, updates.reshape(at.shape), reduce)
    return rows.reshape(x.shape)


def _unique(x: torch.Tensor, dim: int, ascending: bool) -> tuple[torch.Tensor, ...]:
    """The distinct slices, where each first occurs, which one each slice is, and their counts."""
    size = x.shape[dim]
    # All NaNs are one value, which sorts last.
    ranks = x.masked_fill(x.isnan(), 0).unique(return_inverse=True)[1] + x.isnan() * x.numel()
    classes = ranks.new_zeros(size)
    if x.numel():
        classes = ranks.movedim(dim, 0).reshape(size, -1).unique(dim=0, return_inverse=True)[1]
    counts, places = classes.bincount(), torch.arange(size, device=x.device)
    firsts = torch.full_like(counts, size).scatter_reduce(0, classes, places, "amin")
    if not ascending:
        firsts, order = firsts.sort()
        classes, counts = order.argsort()[classes], counts[order]
    return x.index_select(dim, firsts), firsts, classes, counts


def _non_max_suppression(
    boxes: torch.Tensor,
    scores: torch.Tensor,
    most: int = 0,
    most_overlap: float = 0.0,
    least_score: float | None = None,
    by_center: bool = False,
) -> torch.Tensor:
    """A row of image, class and box for each box that is kept."""
    a, b = boxes[..., :2], boxes[..., 2:]
    lows, highs = (a - b / 2, a + b / 2) if by_center else (a.minimum(b), a.maximum(b))
    areas, kept = (highs - lows).clamp(min=0).prod(-1), []
    for image, (low, high, area) in enumerate(zip(lows, highs, areas, strict=True)):
        for label, row in enumerate(scores[image]):
            left = row.argsort(descending=True, stable=True)
            if least_score is not None:
                left = left[row[left] > least_score]
            for _ in range(most):
                if len(left) == 0:
                    break
                best, left = left[0], left[1:]
                kept.append([image, label, int(best)])
                sides = high[left].minimum(high[best]) - low[left].maximum(low[best])
                shared = sides.clamp(min=0).prod(-1)
                overlap = torch.where(shared > 0, shared / (area[best] + area[left] - shared), 0)
                left = left[~(overlap > most_overlap)]
    return torch.tensor(kept, dtype=torch.int64, device=boxes.device).reshape(-1, 3)
