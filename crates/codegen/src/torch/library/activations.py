"""Activations."""

import torch


def _gelu(x: torch.Tensor) -> torch.Tensor:
    """`F.gelu` is faster, but on a CPU its small results below -3 are off in the third digit."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide * torch.special.ndtr(wide)).to(x.dtype)
