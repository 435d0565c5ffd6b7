"""Plants one fault in a model that zoo.py builds, and has onnxsmith find it.

    python -m benchmarks.find_fault reduce --tool ONNXSMITH --mnn-python PYTHON [--every 20]
    python -m benchmarks.find_fault diff --tool ONNXSMITH

`reduce` splices an operator that MNN's converter rejects into mobilenetv3, at one place after
another. PYTHON has the `mnn` package. `diff` scales one filter or row of one weight of resnet50.
The exit code is 1 if a fault is not found, or if it takes 30 tries.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from scripts.toolchains.environment import offline

from .common import DEFAULT_ZOO, model_folders, parser_of

REJECTED = "Hardmax"
MOST_TRIES = 29
# The `mnnconvert` command reports usage to its vendor, and the native converter does not. That
# one says what it rejects, and returns as usual.
CONVERT = """import sys, _tools
_tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", sys.argv[1], "--MNNModel", "m.mnn"])
"""


def report_of(folder: Path, tool: str, *words: object) -> Any:
    command = [tool, "--format", "json", *map(str, words)]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)


def spliced(path: Path, place: int) -> onnx.ModelProto:
    model = onnx.load(path)
    node = model.graph.node[place]
    name, node.output[0] = node.output[0], "spliced"
    model.graph.node.insert(place + 1, helper.make_node(REJECTED, ["spliced"], [name]))
    return model


def reductions(tool: str, path: Path, scratch: Path, python: str, every: int) -> Iterator[bool]:
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    ports = [*model.graph.value_info, *model.graph.output]
    floats = {it.name for it in ports if it.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    places = [index for index, node in enumerate(model.graph.node) if node.output[0] in floats]
    command = [*offline(), python, "-c", CONVERT, "{}"]
    print("| Spliced after node | Nodes left | Tries |\n|---|---|---|")
    for place in sorted({*places[::every], places[-1]}):
        onnx.save(spliced(path, place), scratch / "m.onnx")
        flags = ["-o", "out.onnx", "--match", f"Not Support.*{REJECTED}"]
        report = report_of(scratch, tool, "reduce", "m.onnx", *flags, "--", *command)
        if not report["ok"]:
            sys.exit(report["error"]["message"])
        left = [node.op_type for node in onnx.load(scratch / "out.onnx").graph.node]
        print(f"| {place} of {len(model.graph.node)} | {' '.join(left)} | {report['tries']} |")
        yield left == [REJECTED] and report["tries"] <= MOST_TRIES


def comparisons(tool: str, path: Path, scratch: Path) -> Iterator[bool]:
    nodes = [node for node in onnx.load(path).graph.node if node.op_type in ("Conv", "Gemm")]
    print("| Weight | Change | Verdict | Outputs apart by | First tensor |\n|---|---|---|---|---|")
    for node in (nodes[0], nodes[len(nodes) // 2], nodes[-2], nodes[-1]):
        for share in (1, 1e-4):
            model = onnx.load(path)
            [weight] = [it for it in model.graph.initializer if it.name == node.input[1]]
            values = numpy_helper.to_array(weight).copy()
            values[np.unravel_index(np.abs(values).argmax(), values.shape)[0]] *= 1 + share
            weight.CopyFrom(numpy_helper.from_array(values, weight.name))
            onnx.save(model, scratch / "m.onnx")
            report = report_of(scratch, tool, "diff", path, "m.onnx")
            first = (report["first_difference"] or {}).get("a")
            named = [it["a"] for it in report["weights"]]
            apart = f"{report['largest_difference']:.1e}"
            print(f"| {' '.join(named)} | {share:g} | {report['verdict']} | {apart} | {first} |")
            yield named == [weight.name] and first == node.output[0]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("command", choices=["reduce", "diff"])
    parser.add_argument("--tool", type=Path, required=True)
    parser.add_argument("--zoo", type=Path, default=DEFAULT_ZOO)
    parser.add_argument("--mnn-python", type=Path, default=sys.executable)
    parser.add_argument("--every", type=int, default=20, help="the step between two places")
    arguments = parser.parse_args()
    name = "mobilenetv3" if arguments.command == "reduce" else "resnet50"
    [folder] = model_folders(arguments.zoo, [name])
    tool, path = str(arguments.tool.resolve()), (folder / "model.onnx").resolve()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.command == "reduce":
            python = str(arguments.mnn_python.absolute())
            found = list(reductions(tool, path, Path(scratch), python, arguments.every))
        else:
            found = list(comparisons(tool, path, Path(scratch)))
    sys.exit(0 if all(found) else 1)


if __name__ == "__main__":
    main()
