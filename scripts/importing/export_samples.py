"""Exports the samples of PyTorch's operator database (OpInfo), with eager PyTorch's results.

It runs beside PyTorch. Each sample gets a folder with model.pt2, inputs.npz and expected.npz, or a
file that says why it has none. What is there already is kept.
"""

import argparse
import logging
import random
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

UNINITIALISED = ("empty", "new_empty", "resize")


class Caller(torch.nn.Module):
    """Calls an operator. The sample's tensors are its inputs, and the rest is fixed."""

    def __init__(self, operator: Any, sample: Any) -> None:
        super().__init__()
        leaves, layout = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
        # In a closure, export does not take the tensors for the module's own.
        self.parts: Callable[[], tuple[Any, list[Any], Any]] = lambda: (operator, leaves, layout)

    def inputs(self) -> tuple[torch.Tensor, ...]:
        return tuple(it.detach().clone() for it in self.parts()[1] if torch.is_tensor(it))

    def forward(self, *inputs: torch.Tensor) -> Any:
        operator, leaves, layout = self.parts()
        given = iter(inputs)
        filled = [next(given) if torch.is_tensor(it) else it for it in leaves]
        args, kwargs = pytree.tree_unflatten(filled, layout)
        return tuple(pytree.tree_leaves(operator(*args, **kwargs)))


def as_array(value: Any) -> Any:
    return value.detach().resolve_conj().numpy() if torch.is_tensor(value) else np.asarray(value)


def is_arbitrary(program: Any, inputs: tuple[torch.Tensor, ...]) -> bool:
    """Whether the values are random or uninitialised, so that only types and shapes compare."""
    names = [getattr(node.target, "__name__", "") for node in program.graph.nodes]
    state = torch.get_rng_state()
    program.module()(*inputs)
    draws = not torch.equal(state, torch.get_rng_state())
    return draws or any(name.startswith(UNINITIALISED) for name in names)


def export(operator: Any, sample: Any, folder: Path, is_dynamic: bool) -> None:
    module = Caller(operator, sample)
    expected = [as_array(it) for it in module(*module.inputs()) if it is not None]
    axes = [dict.fromkeys(range(it.dim()), torch.export.Dim.AUTO) for it in module.inputs()]
    shapes = (tuple(axes),) if is_dynamic and axes else None
    program = torch.export.export(module, module.inputs(), dynamic_shapes=shapes)
    inputs = zip(program.graph_signature.user_inputs, module.inputs(), strict=True)
    np.savez(folder / "inputs.npz", **{name: as_array(it) for name, it in inputs})
    np.savez(folder / "expected.npz", *expected)
    if any(it.size for it in expected) and is_arbitrary(program, module.inputs()):
        (folder / "arbitrary").touch()
    torch.export.save(program, folder / "model.pt2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--entries", type=int, help="only so many entries, drawn with a seed")
    parser.add_argument("--samples", type=int, help="only so many of each, drawn with a seed")
    parser.add_argument("--dynamic", action="store_true", help="make every axis dynamic")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)

    dtype = getattr(torch, options.dtype)
    entries = [entry for entry in op_db if dtype in entry.supported_dtypes("cpu")]
    random.Random(0).shuffle(entries)
    for entry in entries[: options.entries]:
        name = ".".join(filter(None, [entry.name, entry.variant_test_name]))
        (options.folder / name).mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        samples = list(enumerate(entry.sample_inputs("cpu", dtype)))
        random.Random(zlib.crc32(name.encode())).shuffle(samples)
        for number, sample in samples[: options.samples]:
            folder = options.folder / name / str(number)
            if (folder / "done").exists():
                continue
            folder.mkdir(exist_ok=True)
            try:
                export(entry, sample, folder, options.dynamic)
            except Exception as error:  # Export fails in many ways, none of them ours.
                (folder / "not-exported").write_text(str(error)[:500])
            (folder / "done").touch()


if __name__ == "__main__":
    main()
