"""Between PyTorch's tensors and the plain form that `_values` describes."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from .._values import EXTENDED, ONNX_NAMES, Plain


def torch_type(element: str) -> torch.dtype | None:
    """For the name of a type in ONNX."""
    dtype = getattr(torch, EXTENDED.get(element, element), None)
    return dtype if isinstance(dtype, torch.dtype) else None


def to_plain(value: Any) -> Plain:
    if value is None:
        return None
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if not isinstance(value, torch.Tensor):
        return np.asarray(value, dtype=np.float32 if isinstance(value, float) else None)
    tensor = value.detach().cpu().resolve_conj().resolve_neg()
    dense = tensor.clone(memory_format=torch.contiguous_format)
    element = ONNX_NAMES.get(str(dense.dtype).removeprefix("torch."))
    if element is None:
        return dense.numpy()
    bits = dense.view(torch.int16 if element == "bfloat16" else torch.uint8)
    return element, tuple(dense.shape), bits.numpy()


def from_plain(plain: Plain) -> Any:
    match plain:
        case None:
            return None
        case list():
            return [from_plain(item) for item in plain]
        case tuple((element, _, bits)):
            return torch.from_numpy(bits).view(torch_type(element))
    return torch.from_numpy(plain)
