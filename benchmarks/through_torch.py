"""Do the real models, compiled to PyTorch, give their expected outputs?

    python -m benchmarks.through_torch [NAME ...] --tool ONNXSMITH

Its Python needs torch, safetensors and numpy. The command verifies each module too.
"""

from __future__ import annotations

import inspect
import runpy
import sys
import tempfile
from pathlib import Path

import torch

from .common import Failure, call, check_outputs, load_npz, model_folders, zoo_parser


def check(tool: str, folder: Path, scratch: Path) -> str:
    flags = ["--to=torch", "--strict", "--python", sys.executable]
    seconds = call(tool, "compile", folder / "model.onnx", "-o", scratch, *flags)
    model = runpy.run_path(f"{scratch}/model.py")["Model"]()
    inputs = load_npz(folder / "inputs.npz")
    names = inspect.signature(model.forward).parameters
    with torch.no_grad():
        outputs = model(*(torch.from_numpy(inputs[name]) for name in names))
    check_outputs(folder, [y.numpy() for y in (outputs if type(outputs) is tuple else [outputs])])
    lines = len((scratch / "model.py").read_text().splitlines())
    return f"{lines} lines, written and verified in {seconds:.0f} s"


def main() -> int:
    parser = zoo_parser(__doc__)
    options, failures = parser.parse_intermixed_args(), 0
    for folder in model_folders(options.zoo, options.names):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                outcome = check(options.tool, folder, Path(scratch))
                print(f"ok   {folder.name}: {outcome}", flush=True)
            except Failure as failure:
                failures += 1
                print(f"FAIL {folder.name}: {failure}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
