"""How each command's time and memory grow with a model.

    python -m benchmarks.size nodes ONNXSMITH     # ten times the nodes may cost fifteen times
    python -m benchmarks.size weights ONNXSMITH   # with 2.5 GiB of weights

Memory is the peak of what is resident, with the pages of mapped files. It needs Linux.
"""

from __future__ import annotations

import argparse
import copy
import importlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MOST_GROWTH, REPEATS = 15, 3
WIDTH, LAYERS = 4096, 40
COMMANDS = {
    "check": "check a.onnx --target horizon-x3",
    "fix": "fix a.onnx --target horizon-x3 -o out/m.onnx",
    "fix --report": "fix a.onnx --opset 11 -o out/m.onnx --report out/m.html",
    "convert": "convert a.onnx --opset 11 -o out/m.onnx",
    "convert --dtype": "convert a.onnx --dtype fp16 -o out/m.onnx",
    "simplify": "simplify a.onnx -o out/m.onnx",
    "infer": "infer a.onnx -o out/m.onnx",
    "inspect": "inspect a.onnx",
    "run": "run a.onnx",
    "bench": "bench a.onnx --runs 2",
    "view": "view a.onnx -o out/m.html",
    "diff": "diff a.onnx b.onnx",
    "extract": "extract a.onnx --from t1 -o out/m.onnx",
    "reduce": "reduce a.onnx -o out/m.onnx --match Tanh -- grep -ao Tanh {}",
    "compile": "compile a.onnx --no-verify -o out/c",
    "compile --to torch": "compile a.onnx --to torch --no-verify -o out/torch",
    "import": "import a.pt2 --opset 11 -o out/m.onnx",
}
# A child starts with its parent's peak, so a small parent does the measuring.
MEASURE = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(); print(os.waitstatus_to_exitcode(status), usage.ru_maxrss)"""


def save(folder: Path, weights: list[TensorProto]) -> None:
    """Residual layers. The second model ends in another operator."""
    nodes = []
    for index, weight in enumerate(weights):
        nodes += [
            helper.make_node("MatMul", [f"t{index}", weight.name], [f"p{index}"]),
            helper.make_node("HardSwish", [f"p{index}"], [f"h{index}"]),
            helper.make_node("Add", [f"h{index}", f"t{index}"], [f"s{index}"]),
            helper.make_node("Sigmoid", [f"s{index}"], [f"t{index + 1}"]),
        ]
    shape = [1, weights[0].dims[0]]
    x, y = (helper.make_tensor_value_info(it, TensorProto.FLOAT, shape) for it in ("t0", "y"))
    for name, last in ("a", "Tanh"), ("b", "Neg"):
        end = helper.make_node(last, [f"t{len(weights)}"], ["y"])
        graph = helper.make_graph([*nodes, end], name, [x], [y], weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, folder / f"{name}.onnx")
    save_archive(folder, weights)


def save_archive(folder: Path, weights: list[TensorProto]) -> None:
    """Linear layers on tokens, whose weights an import has to transpose."""
    shape = [1, 2, weights[0].dims[0]]
    program, x = importlib.import_module("tests.archives").Program(x=shape), "x"
    for weight in weights:
        name = program.weight(weight.name, numpy_helper.to_array(copy.copy(weight), str(folder)))
        product = program.call("aten.linear.default", shape, input=x, weight=name)
        gated = program.call("aten.hardswish.default", shape, self=product)
        total = program.call("aten.add.Tensor", shape, self=gated, other=x)
        x = program.call("aten.sigmoid.default", shape, self=total)
    (folder / "a.pt2").write_bytes(program.archive(x))


def small_weights(count: int) -> list[TensorProto]:
    values = np.random.default_rng(0).standard_normal((count, 8, 8), np.float32)
    return [numpy_helper.from_array(it, f"w{index}") for index, it in enumerate(values)]


def large_weights(folder: Path) -> list[TensorProto]:
    values = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / 64
    weights = []
    with open(folder / "weights", "wb") as file:
        for index in range(LAYERS):
            weight = TensorProto(name=f"w{index}", data_type=TensorProto.FLOAT, dims=values.shape)
            weight.data_location = TensorProto.EXTERNAL
            place = {"location": "weights", "offset": file.tell(), "length": values.nbytes}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            np.roll(values, index).tofile(file)
            weights.append(weight)
    return weights


def measure(tool: Path, folder: Path, name: str) -> tuple[float, float]:
    """Seconds and MiB."""
    with tempfile.TemporaryDirectory(dir=folder) as results:
        words = COMMANDS[name].replace("out/", f"{results}/").split()
        started = time.perf_counter()
        command = [sys.executable, "-S", "-c", MEASURE, str(tool), *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    code, kibibytes = map(int, done.stdout.splitlines()[-1].split())
    if code != int(name in ("check", "diff")):
        sys.exit(f"{name} exits with {code}: {done.stderr[-2000:]}")
    return seconds, kibibytes / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("growing", choices=["nodes", "weights"])
    parser.add_argument("onnxsmith", type=lambda path: Path(path).resolve())
    parser.add_argument("--nodes", type=int, default=4000, help="of the smaller model")
    parser.add_argument("--only", nargs="*", default=list(COMMANDS), choices=list(COMMANDS))
    arguments = parser.parse_args()
    tool, worst = arguments.onnxsmith, 0.0
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large = Path(first), Path(second)
        if arguments.growing == "weights":
            save(large, large_weights(large))
            for name in arguments.only:
                print("{:20} {:6.1f} s {:6.0f} MiB".format(name, *measure(tool, large, name)))
            return
        save(small, small_weights(arguments.nodes // 4))
        save(large, small_weights(arguments.nodes // 4 * 10))
        for name in arguments.only:
            low, high = (
                np.min([measure(tool, folder, name) for _ in range(REPEATS)], axis=0)
                for folder in (small, large)
            )
            seconds, memory = high / low
            worst = max(worst, seconds, memory)
            print(f"{name:20} {high[0]:6.2f} s, {seconds:4.1f}x {high[1]:6.0f} MiB, {memory:4.1f}x")
    sys.exit(int(worst > MOST_GROWTH))


if __name__ == "__main__":
    main()
