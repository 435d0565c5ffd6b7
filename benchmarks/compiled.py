"""The speed of the generated C beside ONNX Runtime and TVM, on one thread.

    python -m benchmarks.compiled [NAME ...] --tool ONNXSMITH [--tvm-python PYTHON]

The C is built with $CC and `-O2 -march=native`, and TVM compiles for its default `llvm` target.
The C and ONNX Runtime run in turn for several rounds, and each figure is the best single run.
A model whose outputs are wrong gets no figure. The exit code is 1 then, and if the C is behind TVM
or under 0.7 times as fast as ONNX Runtime.
"""

from __future__ import annotations

import argparse
import ctypes
import mmap
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .common import Failure, call, check_outputs, load_npz, model_folders, zoo_parser
from .speed import load_peer

LEAST_RATIO = 0.7


def best_ms(run: Callable[[], object], seconds: float = 1.0) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return min(times) * 1e3


def shape_flags(folder: Path) -> list[str]:
    shapes = {name: x.shape for name, x in load_npz(folder / "inputs.npz").items()}
    return [f"--input-shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]


def ordered_inputs(folder: Path) -> list[np.ndarray]:
    import onnx

    inputs, graph = load_npz(folder / "inputs.npz"), onnx.load(folder / "model.onnx").graph
    return [np.ascontiguousarray(inputs[it.name]) for it in graph.input if it.name in inputs]


def load_c(tool: str, folder: Path, scratch: Path) -> Callable[[], object]:
    os.environ["CFLAGS"] = "-O2 -march=native"
    flags = ["--lib", "--no-verify", *shape_flags(folder)]
    call(tool, "compile", folder / "model.onnx", "-o", scratch, *flags)
    library, stored = ctypes.CDLL(str(scratch / "libmodel.so")), scratch / "model.weights"
    arena_bytes = int(re.findall(r"ARENA_BYTES (\d+)", (scratch / "model.h").read_text())[0])
    private = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    arena, weights = (
        np.frombuffer(mmap.mmap(-1, size, private), np.uint8)
        for size in (arena_bytes, stored.stat().st_size)
    )
    weights[:] = np.fromfile(stored, np.uint8)
    handle = ctypes.byref(ctypes.c_void_p())
    if library.model_load(handle, weights.ctypes, ctypes.c_size_t(len(weights))):
        raise Failure("the code refuses its weights")
    outputs = [np.empty_like(y, order="C") for y in load_npz(folder / "expected.npz").values()]
    tensors = [*ordered_inputs(folder), *outputs]

    def run(_alive: object = weights) -> object:
        return library.model_run(handle, arena.ctypes, *(it.ctypes for it in tensors))

    if run():
        raise Failure("the run fails")
    check_outputs(folder, outputs)
    return run


def tvm_worker(folder: Path, model: str) -> None:
    import onnx
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    module = relax.transform.DecomposeOpsForInference()(from_onnx(onnx.load(model)))
    main = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())["main"]
    inputs = [tvm.runtime.tensor(it) for it in ordered_inputs(folder)]
    print(best_ms(lambda: main(*inputs)))


def time_tvm(tool: str, python: str, folder: Path, scratch: Path) -> float:
    fixed = scratch / "for-tvm.onnx"
    flags = ["--target=tvm", "--no-verify", *shape_flags(folder)]
    call(tool, "fix", folder / "model.onnx", "-o", fixed, *flags)
    variables = {**os.environ, "TVM_NUM_THREADS": "1"}
    command = [python, "-m", "benchmarks.compiled", "--worker", str(folder), str(fixed)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"TVM fails: {done.stderr[-300:]}")
    return float(done.stdout.split()[-1])


def compare(options: argparse.Namespace, folder: Path, scratch: Path) -> bool:
    feed, own = load_npz(folder / "inputs.npz"), load_c(options.tool, folder, scratch)
    peer = load_peer("onnxruntime", folder / "model.onnx", 1, "fp32")[0]
    rounds = [(best_ms(own), best_ms(lambda: peer(feed))) for _ in range(options.rounds)]
    c, ort = (min(times) for times in zip(*rounds, strict=True))
    line = f"{folder.name}: C {c:.1f} ms | onnxruntime {ort:.1f} ms, ratio {ort / c:.2f}"
    tvm = None
    if options.tvm_python:
        tvm = time_tvm(options.tool, options.tvm_python, folder, scratch)
        line += f" | tvm {tvm:.0f} ms, ratio {tvm / c:.1f}"
    print(line, flush=True)
    return ort / c >= LEAST_RATIO and (tvm is None or tvm > c)


def main() -> int:
    parser = zoo_parser(__doc__)
    parser.set_defaults(names=["resnet18", "mobilenetv3", "minilm"])
    parser.add_argument("--tvm-python", help="a Python with apache-tvm and onnx")
    parser.add_argument("--rounds", type=int, default=4)
    options, passed = parser.parse_intermixed_args(), []
    for folder in model_folders(options.zoo, options.names):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                passed.append(compare(options, folder, Path(scratch)))
            except Failure as failure:
                passed.append(False)
                print(f"FAIL {folder.name}: {failure}", flush=True)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        tvm_worker(Path(sys.argv[2]), sys.argv[3])
    else:
        sys.exit(main())
