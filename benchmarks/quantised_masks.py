"""Count the boxes whose mask is wrong once Horizon's toolchain has quantised a model.

    python -m benchmarks.quantised_masks MODEL [--march bernoulli2] [--run-on-cpu FILE]

It runs `hb_mapper makertbin` with feature-map inputs and `max` calibration on 40 samples. The input
`bbox` gets 200 random boxes and the others noise. The masked features, which are the output of the
model's last Mul, are compared with those of the float model. A mask is wrong if a cell is 0 in all
channels on one side, and more than noise on the other.

Run it with the Python that has hb_mapper.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import yaml

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
from horizon_nn.executor import ORTExecutor

from .common import Arrays, parser_of

CALIBRATION_SAMPLES, BOXES = 40, 200
# Features below this share of the largest may be quantised to 0.
NOISE = 0.05


def sample(model: onnx.ModelProto, pixels: list[float], random: np.random.Generator) -> Arrays:
    inputs = {}
    for port in model.graph.input:
        shape = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
        inputs[port.name] = random.standard_normal(shape).astype(np.float32)
    low, high = pixels
    middle, gap = (low + high) / 2, (high - low) / 10
    corners = [*random.uniform(low, middle - gap, 2), *random.uniform(middle + gap, high, 2)]
    inputs["bbox"] = np.array(corners, np.float32).reshape(inputs["bbox"].shape)
    return inputs


def quantise(
    folder: Path, march: str, calibration: dict[str, str], samples: list[Arrays]
) -> onnx.ModelProto:
    names = list(samples[0])
    for name in names:
        (folder / name).mkdir()
        for index, inputs in enumerate(samples):
            inputs[name].tofile(folder / name / f"{index}.bin")

    def for_each_input(setting: str) -> str:
        return ";".join([setting] * len(names))

    settings = {
        "model_parameters": {
            "working_dir": "out",
            "output_model_file_prefix": "m",
            "onnx_model": "model.onnx",
            "march": march,
        },
        "input_parameters": {
            "input_name": ";".join(names),
            "input_type_rt": for_each_input("featuremap"),
            "input_type_train": for_each_input("featuremap"),
            "input_layout_rt": for_each_input("NCHW"),
            "input_layout_train": for_each_input("NCHW"),
            "norm_type": for_each_input("no_preprocess"),
        },
        "calibration_parameters": {
            "cal_data_dir": ";".join(names),
            "cal_data_type": for_each_input("float32"),
            "calibration_type": "max",
            **calibration,
        },
        "compiler_parameters": {"optimize_level": "O0"},
    }
    (folder / "settings.yaml").write_text(yaml.safe_dump(settings))
    command = ["hb_mapper", "makertbin", "--model-type", "onnx", "--config", "settings.yaml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not (folder / "out" / "m.bin").exists():
        sys.exit(done.stdout + done.stderr)
    print(done.stdout + done.stderr, file=sys.stderr)
    return onnx.load(folder / "out" / "m_quantized_model.onnx")


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--march", default="bernoulli2")
    parser.add_argument("--run-on-cpu", type=Path, help="the list that `onnxsmith fix` wrote")
    parser.add_argument("--pixels", type=float, nargs=2, default=[16, 112], help="where boxes lie")
    arguments = parser.parse_args()

    model, random = onnx.load(arguments.model), np.random.default_rng(0)
    masked = [node for node in model.graph.node if node.op_type == "Mul"][-1].output[0]
    model.graph.output.extend(
        port
        for port in onnx.shape_inference.infer_shapes(model).graph.value_info
        if port.name == masked
    )
    samples = [sample(model, arguments.pixels, random) for _ in range(CALIBRATION_SAMPLES)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model, folder / "model.onnx")
        listed = arguments.run_on_cpu and yaml.safe_load(arguments.run_on_cpu.read_text())
        calibration = listed["calibration_parameters"] if listed else {}
        quantised = ORTExecutor(quantise(folder, arguments.march, calibration, samples))
        exact = ORTExecutor(onnx.load(folder / "out" / "m_original_float_model.onnx"))

    def is_wrong(inputs: Arrays) -> bool:
        cells = [np.abs(it.inference(inputs)[masked]).max(axis=1) for it in (exact, quantised)]
        low, high = np.minimum(*cells), np.maximum(*cells)
        return bool(np.any((low < 1e-6) & (high > NOISE * high.max())))

    wrong = sum(is_wrong(sample(model, arguments.pixels, random)) for _ in range(BOXES))
    print(f"{arguments.model.name}: {wrong} of {BOXES} masks are wrong")


if __name__ == "__main__":
    main()
