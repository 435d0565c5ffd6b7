"""Runs the modules in its folder for verification.

Each line of input names a module. The inputs and the results are in safetensors files, under the
keys `N` for a tensor, `N.I` for an item of a list, and `N.list` for the list itself. `drawN` has
the numbers of a random operator. Each line of output is `done`, or `untried` or `wrong`
with a cause.
"""

import importlib.util
import inspect
import itertools
import sys
from functools import cache
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


@cache
def load(name: str) -> Any:
    spec = importlib.util.spec_from_file_location(name, FOLDER / f"{name}.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, sys.argv[1])()


def unpack(stored: dict[str, Any], key: int) -> Any:
    if f"{key}.list" not in stored:
        return stored.get(str(key))
    count = sum(it.startswith(f"{key}.") for it in stored) - 1
    return [stored[f"{key}.{index}"] for index in range(count)]


def run(name: str) -> None:
    model, given = load(name), load_file(FOLDER / "inputs.safetensors")
    inputs = [unpack(given, key) for key in range(len(inspect.signature(model.forward).parameters))]
    draws = (given[f"draw{index}"] for index in itertools.count())

    def draw(shape: Any, dtype: Any = torch.float32, **_: Any) -> Any:
        return next(draws).view(shape).to(dtype)

    torch.rand = torch.randn = draw
    torch.Tensor.multinomial = lambda rows, count, **_: draw([len(rows), count], torch.int64)
    with torch.no_grad():
        outputs = model(*inputs)
    results = dict(enumerate(outputs if isinstance(outputs, tuple) else [outputs]))
    traced = {f"v{key}": value for key, value in getattr(model, "trace", {}).items()}
    stored = {}
    for key, value in [*results.items(), *traced.items()]:
        if isinstance(value, list):
            stored[f"{key}.list"] = torch.empty(0)
            stored |= {f"{key}.{index}": item for index, item in enumerate(value)}
        elif value is not None:
            stored[str(key)] = value
    dense = {k: it.clone(memory_format=torch.contiguous_format) for k, it in stored.items()}
    save_file(dense, FOLDER / "outputs.safetensors")


def one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


try:
    import torch
    from safetensors.torch import load_file, save_file

    save_file({"probe": torch.zeros(1)}, FOLDER / "outputs.safetensors")
except Exception as error:
    print("untried", one_line(error), flush=True)
    sys.exit()

print("done", flush=True)
for line in sys.stdin:
    try:
        run(line.strip())
        print("done", flush=True)
    except Exception as error:
        print("wrong", one_line(error), flush=True)
