"""What the module itself computes, for an export to be compared with."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._values import Plain
from ._example import Example
from ._tensors import to_plain

Sample = tuple[list[Plain], list[Plain]]


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.eval()
        yield
    finally:
        for part, mode in modes:
            part.training = mode


@contextmanager
def _in_full_precision() -> Iterator[None]:
    """By default a GPU rounds a convolution's factors to 10 bits, which is beyond the tolerance."""
    backends = torch.backends
    exact: object
    if hasattr(backends, "fp32_precision"):
        parts = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
        setting, exact = "fp32_precision", "ieee"
    else:
        parts, setting, exact = [backends.cuda.matmul, backends.cudnn], "allow_tf32", False
    before = [getattr(part, setting) for part in parts]
    try:
        for part in parts:
            setattr(part, setting, exact)
        yield
    finally:
        for part, value in zip(parts, before, strict=True):
            setattr(part, setting, value)


@contextmanager
def _leaving_no_trace(module: torch.nn.Module) -> Iterator[None]:
    """The export has the state before the first call, so every call must start from that."""
    buffers = [
        (part, name, buffer, buffer.clone())
        for part in module.modules()
        for name, buffer in part.named_buffers(recurse=False)
    ]
    try:
        yield
    finally:
        for part, name, buffer, contents in buffers:
            if not torch.equal(buffer, contents):
                buffer.copy_(contents)
            setattr(part, name, buffer)


def _outputs(module: torch.nn.Module, example: Example) -> list[Any]:
    args, kwargs = example.call()
    with torch.no_grad(), _in_full_precision(), _leaving_no_trace(module):
        leaves = pytree.tree_leaves(module(*args, **kwargs))
        return [
            it.clone() if isinstance(it, torch.Tensor) else it
            for it in leaves
            if it is not None and not isinstance(it, str)
        ]


def _is_covered(program: Any, example: Example) -> bool:
    """Whether the trace claims these sizes. If not, the import warns with `limited-sizes`."""
    args, kwargs = example.call()
    try:
        with torch.no_grad(), _leaving_no_trace(program):
            program(*args, **kwargs)
    except Exception:
        return False
    return True


def samples(module: torch.nn.Module, program: Any, example: Example) -> list[Sample] | None:
    """The example, and variations of its values and sizes. `None` if the module is random."""
    devices = sorted({it.device.index for it in example.tensors if it.is_cuda})

    def states() -> list[bytes]:
        all_states = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, devices)]
        return [state.numpy().tobytes() for state in all_states]

    with torch.random.fork_rng(devices), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        before = states()
        found = [(example, _outputs(module, example))]
        if states() != before:
            return None
        traced = example.traceable()
        variations = [traced]
        # Only smaller: on a GPU, an index beyond a table of positions would end the process.
        for name, size in traced.sizes().items():
            variations += [traced.resized({name: it}) for it in {size - 1, 1} if 0 < it < size]
        guarded = program.module() if len(variations) > 1 else None
        for variation in (it.with_noise() for it in variations):
            try:
                outputs = _outputs(module, variation)
            except Exception:
                continue
            is_finite = all(torch.as_tensor(it).isfinite().all() for it in outputs)
            if is_finite and (guarded is None or _is_covered(guarded, variation)):
                found.append((variation, outputs))
    return [(to_plain(it.tensors), to_plain(outputs)) for it, outputs in found]
