"""Does the real toolchain take what `onnxsmith fix --target` writes, and compute it right?

Each toolchain is installed on first use. The outcome for a model is one of these:

  right    the toolchain took it, and its outputs match
  refused  onnxsmith said that it cannot be done; that passes only where there is no equivalent
  failed   onnxsmith crashed, or the toolchain did not compile or run the model
  wrong    the toolchain gave other outputs
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from scripts import DEBUG_BUILD

from . import models
from .catalogue import TOOLCHAINS, Toolchain
from .obstacles import OBSTACLES, Array

Outcome = tuple[str, str]


def fix_in_place(tool: Path, target: str, model: Path) -> Outcome | None:
    inputs = np.load(model.with_suffix(".in.npz"))
    shapes = [
        f"--input-shape={port.name}={'x'.join(map(str, inputs[port.name].shape))}"
        for port in onnx.load(model).graph.input
        if not all(dim.HasField("dim_value") for dim in port.type.tensor_type.shape.dim)
    ]
    command = [str(tool), "fix", str(model), "--target", target, "-o", str(model), *shapes]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        return None
    return "refused" if done.returncode == 1 else "failed", done.stderr


def difference(got: Array, expected: Array, tolerance: float) -> str | None:
    """Shapes must be equal, integers exact and floats close. Element types may differ."""
    if got.shape != expected.shape:
        return f"the shape is {got.shape}, not {expected.shape}"
    if expected.dtype.kind != "f":
        # As Python's integers, since float64 would round large ones.
        return None if got.tolist() == expected.tolist() else "the integers differ"
    share = max(tolerance, 10 * float(np.finfo(expected.dtype).eps))
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    bound = share * np.abs(expected[np.isfinite(expected)]).max(initial=1)
    if np.allclose(got, expected, rtol=0, atol=bound, equal_nan=True):
        return None
    with np.errstate(invalid="ignore"):
        return f"the values differ by {np.abs(got - expected).max():.3g}"


def outcome_of(model: Path, tolerance: float) -> Outcome:
    if model.with_suffix(".failure").exists():
        return "failed", model.with_suffix(".failure").read_text()
    got, expected = (np.load(model.with_suffix(it)) for it in (".got.npz", ".out.npz"))
    if len(got) != len(expected):
        return "wrong", f"there are {len(got)} outputs, not {len(expected)}"
    for position, name in zip(got, expected, strict=True):
        if fault := difference(got[position], expected[name], tolerance):
            return "wrong", f"{name}: {fault}"
    return "right", ""


def consult(toolchain: Toolchain, files: list[Path], scratch: Path) -> dict[str, Outcome]:
    toolchain.environment.install()
    done = toolchain.environment.run_main(
        scratch, "scripts.toolchains.worker", toolchain.modules, toolchain.adapter, *files
    )
    if done.returncode != 0:
        sys.exit(f"{toolchain.environment.name} does not start:\n{done.stderr}")
    return {model.stem: outcome_of(model, toolchain.tolerance) for model in files}


def score(target: str, arguments: argparse.Namespace) -> bool:
    toolchain, outcomes = TOOLCHAINS[target], dict[str, Outcome]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "models")
        if arguments.models:
            shutil.copytree(arguments.models, folder)
        else:
            folder.mkdir()
            for obstacle in OBSTACLES:
                models.write(obstacle, folder, toolchain.needs_convolution)
        files = sorted(folder.glob("*.onnx"))
        for model in [] if arguments.unfixed else files:
            if outcome := fix_in_place(arguments.tool, target, model):
                outcomes[model.stem] = outcome
        outcomes |= consult(
            toolchain, [it for it in files if it.stem not in outcomes], Path(scratch)
        )
    lines = [
        f"{target}: {name}: {kind}: {' '.join(message.split())[:300]}"
        for name, (kind, message) in sorted(outcomes.items())
        if kind != "right" and not (kind == "refused" and name in toolchain.no_equivalent)
    ]
    counts = Counter(kind for kind, _ in outcomes.values())
    totals = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    print("\n".join([*lines, f"{target}: {totals or 'no models'}"]), flush=True)
    return bool(outcomes) and not lines


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.toolchains",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "targets", nargs="+", choices=TOOLCHAINS, metavar="TARGET", help=", ".join(TOOLCHAINS)
    )
    parser.add_argument("--tool", type=Path, default=DEBUG_BUILD)
    parser.add_argument("--unfixed", action="store_true", help="leave the models as they are")
    parser.add_argument(
        "--models",
        type=Path,
        metavar="FOLDER",
        help="each NAME.onnx, NAME.in.npz and NAME.out.npz in it, in place of the obstacles",
    )
    parser.add_argument("--jobs", type=int, default=1, help="the toolchains to run at once")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda target: score(target, arguments), arguments.targets))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
