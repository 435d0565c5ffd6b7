"""`simplify` beside onnxsim and onnxslim, on the models that zoo.py builds.

    python -m benchmarks.simplify [NAME ...] --tool ONNXSMITH

It needs onnx, onnxruntime, onnxsim and onnxslim. Times are those of whole processes, and Constant
nodes do not count. `inference` is ONNX Runtime's time on the result over that on the original: the
median of pairs of runs on one thread.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from .common import call, check_outputs, load_npz, model_folders, zoo_parser

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

PEERS = ("onnxsim", "onnxslim")
PAIRS_OF_RUNS = 9
COLUMNS = ("nodes", "peer's nodes", "seconds", "verified", "peer's seconds", "inference")


def count_nodes(graph: onnx.GraphProto) -> int:
    inner = [it.g for node in graph.node for it in node.attribute if it.HasField("g")]
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(count_nodes, inner))


def inference_ratio(folder: Path, result: Path) -> float:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [ort.InferenceSession(path, options) for path in (result, folder / "model.onnx")]
    inputs = load_npz(folder / "inputs.npz")
    check_outputs(folder, sessions[0].run(None, inputs))

    def seconds(side: int) -> float:
        started = time.perf_counter()
        sessions[side].run(None, inputs)
        return time.perf_counter() - started

    return float(np.median([seconds(0) / seconds(1) for _ in range(PAIRS_OF_RUNS)]))


def measure(tool: str, folder: Path, scratch: Path) -> list[float]:
    source = folder / "model.onnx"
    peers = [call(Path(sys.executable).with_name(peer), source, scratch / peer) for peer in PEERS]
    unverified = call(tool, "simplify", source, "-o", scratch / "unverified", "--no-verify")
    verified = call(tool, "simplify", source, "-o", scratch / "ours", "--strict")
    ours, *theirs = (count_nodes(onnx.load(scratch / name).graph) for name in ("ours", *PEERS))
    ratio = inference_ratio(folder, scratch / "ours")
    return [ours, min(theirs), unverified, verified, min(peers), ratio]


def show(name: str, figures: list[float]) -> None:
    print(f"{name:24}" + "".join(f"{round(figure, 2):16g}" for figure in figures), flush=True)


def main() -> None:
    args = zoo_parser(__doc__).parse_intermixed_args()

    print(" " * 24 + "".join(f"{column:>16}" for column in COLUMNS))
    rows = []
    for folder in model_folders(args.zoo, args.names):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(measure(args.tool, folder, Path(scratch)))
        show(folder.name, rows[-1])
    show("all", np.sum(rows, axis=0)[:-1].tolist())


if __name__ == "__main__":
    main()
