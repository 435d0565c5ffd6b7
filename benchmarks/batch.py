"""The cost of a batch, as a multiple of that of one sample, on the models that zoo.py builds.

    python -m benchmarks.batch [NAME ...] --tool ONNXSMITH [--batch 10]

A model takes part if the first axis of each input is dynamic. Both sizes run on one thread, in
turn, for several rounds, and each figure is the best single run. The exit code is 1 if a batch
costs more than its samples one by one.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from .common import load_npz, model_folders, zoo_parser
from .speed import measure


def takes_batches(model: Path) -> bool:
    inputs = onnx.load(model, load_external_data=False).graph.input
    shapes = [port.type.tensor_type.shape.dim for port in inputs]
    return all(shape and shape[0].dim_param for shape in shapes)


def cost_of_batch(tool: str, folder: Path, batch: int, rounds: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        batched = Path(scratch)
        (batched / "model.onnx").symlink_to((folder / "model.onnx").resolve())
        inputs = load_npz(folder / "inputs.npz")
        repeated = {name: np.concatenate([x] * batch) for name, x in inputs.items()}
        np.savez(batched / "inputs.npz", allow_pickle=False, **repeated)
        pairs = [
            (measure(tool, folder, 1, 2 * batch).min_ms, measure(tool, batched, 1, 5).min_ms)
            for _ in range(rounds)
        ]
    return min(many for _, many in pairs) / min(one for one, _ in pairs)


def main() -> int:
    parser = zoo_parser(__doc__)
    parser.add_argument("--batch", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()

    worst = 0.0
    for folder in model_folders(args.zoo, args.names):
        if takes_batches(folder / "model.onnx"):
            cost = cost_of_batch(args.tool, folder, args.batch, args.rounds)
            print(f"{folder.name}: a batch of {args.batch} costs {cost:.1f} samples", flush=True)
            worst = max(worst, cost)
    return int(worst > args.batch)


if __name__ == "__main__":
    sys.exit(main())
