"""Integers that stand for real numbers."""

import torch


def _saturate(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    limits = torch.iinfo(dtype)
    wide = x.double() if limits.bits > 16 else x.float()
    return wide.nan_to_num().clamp(limits.min, limits.max).long().to(dtype)


def _quantize(
    x: torch.Tensor, scale: torch.Tensor, zero: torch.Tensor | int, dtype: torch.dtype
) -> torch.Tensor:
    return _saturate((x / scale).round() + torch.as_tensor(zero).float(), dtype)


def _dequantize(x: torch.Tensor, scale: torch.Tensor, zero: torch.Tensor | int) -> torch.Tensor:
    return (x.float() - torch.as_tensor(zero).float()) * scale


def _quantize_dynamically(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The bytes, their scale and their zero point."""
    low, high = torch.cat([x.detach().flatten(), x.new_zeros(1)]).aminmax()
    scale = torch.where(high == low, 1, (high - low) / 255)
    zero = _quantize(-low, scale, 0, torch.uint8)
    return _quantize(x, scale, zero, torch.uint8), scale, zero


def _matmul_integer(
    a: torch.Tensor,
    b: torch.Tensor,
    a_zero: torch.Tensor | None = None,
    b_zero: torch.Tensor | None = None,
) -> torch.Tensor:
    """Doubles hold the sums exactly, and a GPU has no product of integers."""
    a, b = a.double(), b.double()
    if a_zero is not None:
        a = a - (a_zero[:, None] if a_zero.dim() == 1 and a.dim() > 1 else a_zero)
    return (a @ (b if b_zero is None else b - b_zero)).long().int()
