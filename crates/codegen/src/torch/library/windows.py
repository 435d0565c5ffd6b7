"""Sliding windows."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F


def _same_pads(
    x: torch.Tensor, reach: Sequence[int], stride: Sequence[int], upper: bool = True
) -> list[int]:
    """The pads that give a window for each stride. An odd one goes to the end if `upper` is set."""
    pads: list[int] = []
    for size, span, step in zip(x.shape[2:], reach, stride, strict=True):
        total = max(span - (size - 1) % step - 1, 0)
        before = total // 2 if upper else total - total // 2
        pads = [before, total - before, *pads]
    return pads


def _average_pool(
    x: torch.Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    pads: Sequence[int],
    overhang: Sequence[int] = (),
    counts_pads: bool = False,
) -> torch.Tensor:
    """The overhang is more padding, which never counts."""

    def sums(planes: torch.Tensor) -> torch.Tensor:
        convolve = [F.conv1d, F.conv2d, F.conv3d][len(kernel) - 1]
        ones = planes.new_ones([1, 1, *kernel])
        return convolve(F.pad(planes, overhang), ones, stride=stride, dilation=dilation)

    counts = sums(F.pad(x.new_ones([1, 1, *x.shape[2:]]), pads, value=float(counts_pads)))
    means = sums(F.pad(x.flatten(0, 1)[:, None], pads)) / counts
    return means.reshape([*x.shape[:2], *means.shape[2:]])


def _with_offsets(
    x: torch.Tensor, maxima: torch.Tensor, indices: torch.Tensor, column_major: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Turns indices into one plane of `x` into offsets into all of it."""
    sizes, area = x.shape[2:], math.prod(x.shape[2:])
    if column_major:
        numbers = torch.arange(area, device=x.device).reshape(sizes[::-1])
        indices = numbers.permute(list(range(len(sizes)))[::-1]).flatten()[indices]
    planes = torch.arange(x.shape[0] * x.shape[1], device=x.device)
    return maxima, indices + planes.reshape([*x.shape[:2]] + [1] * len(sizes)) * area


def _unpool(x: torch.Tensor, offsets: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    return x.new_zeros(math.prod(shape)).scatter(0, offsets.flatten(), x.flatten()).reshape(shape)
