"""ONNX's Resize in all its forms."""

import math
from collections.abc import Callable, Sequence

import torch


def _resize(
    x: torch.Tensor,
    mode: str,
    coordinates: str,
    *,
    scales: Sequence[float] = (),
    sizes: Sequence[int] = (),
    dims: Sequence[int] = (),
    fit: Callable[[list[float]], float] | None = None,
    region: Sequence[float] = (),
    filler: float = 0.0,
    cubic: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
) -> torch.Tensor:
    """ONNX's Resize. Positions are in single precision, which decides the pixel that is taken."""
    dims = [dim % x.dim() for dim in dims or range(x.dim())]
    old = torch.tensor([x.shape[dim] for dim in dims], dtype=torch.float32)
    factors = torch.tensor(scales, dtype=torch.float32) if scales else torch.tensor(sizes) / old
    if scales:
        sizes = (old * factors).long().tolist()
    elif fit:
        factors = torch.full_like(old, fit(factors.tolist()))
        sizes = (old * factors + 0.5).long().tolist()
    spans = torch.tensor(region or [0] * len(dims) + [1] * len(dims)).float().reshape(2, -1).T
    outside = x.new_zeros([], dtype=torch.bool)
    for dim, count, scale, span in zip(dims, sizes, factors, spans, strict=True):
        size = x.shape[dim]
        if size == 0 or (scale == 1 and span.tolist() == [0, 1]):
            continue
        at = _source_positions(coordinates, size, count, scale, span)
        along = [count] + [1] * (x.dim() - 1 - dim)
        outside = outside | ((at < 0) | (at > size - 1)).reshape(along).to(x.device)
        if mode in ("linear", "cubic"):
            stretch = min(float(scale), 1.0) if antialias else 1.0
            pixels, weights = _filter_taps(at, stretch, cubic if mode == "cubic" else None)
            if exclude_outside:
                weights = weights * ((pixels >= 0) & (pixels < size))
            if antialias or exclude_outside:
                weights = (weights / weights.sum(0)).nan_to_num()
            taps = zip(pixels.clamp(0, size - 1).to(x.device), weights.to(x), strict=True)
            x = sum(x.index_select(dim, pixel) * weight.reshape(along) for pixel, weight in taps)
        else:
            # A position within 1e-6 of the middle missed it only by rounding.
            ups = {"floor": 1, "ceil": 0, "round_prefer_floor": 0.5 + 1e-6}
            pixels = at.floor() + (at.frac() > ups.get(mode, 0.5 - 1e-6))
            x = x.index_select(dim, pixels.long().clamp(0, size - 1).to(x.device))
    return x.masked_fill(outside, filler) if coordinates == "crop" else x


def _source_positions(
    coordinates: str, size: int, count: int, scale: torch.Tensor, span: torch.Tensor
) -> torch.Tensor:
    """Where each pixel of the output lies in the input."""
    index, (start, end) = torch.arange(count, dtype=torch.float32), span
    center = (index + 0.5) / scale
    if count == 1 and coordinates in ("pytorch_half_pixel", "align_corners"):
        return index
    if coordinates == "crop":
        if count == 1:
            return index + 0.5 * (start + end) * (size - 1)
        return start * (size - 1) + index * (end - start) * (size - 1) / (count - 1)
    return {
        "half_pixel_symmetric": size / 2 * (1 - torch.div(count, scale * size)) + center - 0.5,
        "align_corners": index * (size - 1) / (count - 1),
        "asymmetric": index / scale,
        "tf_half_pixel_for_nn": center,
    }.get(coordinates, center - 0.5)


def _filter_taps(
    at: torch.Tensor, stretch: float, cubic: float | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The pixels and their weights, with a row for each tap."""
    reach = math.ceil((1 if cubic is None else 2) / stretch)
    pixels = at.floor().long() + torch.arange(1 - reach, reach + 1)[:, None]
    d = ((pixels - at.double()) * stretch).abs()
    if cubic is None:
        return pixels, (1 - d).clamp(min=0)
    near, far = ((cubic + 2) * d - (cubic + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * cubic
    return pixels, torch.where(d <= 1, near, far * (d < 2))
