"""Puts models of the zoo through ONNX Runtime's optimizers and quantizers."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

from .case import INPUTS, MODEL, UNQUANTISED, Arrays, make, save

# From a model's path and inputs to the result's path.
Tool = Callable[[Path, Arrays, Path], None]


def optimise(level: str, model: Path, _: Arrays, path: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def fuse(model: Path, _: Arrays, path: Path, is_half: bool = False) -> None:
    kind, width = {"minilm": ("bert", 384), "distilgpt2": ("gpt2", 768)}[model.parent.name]
    # Any other level wants PyTorch.
    result = optimize_model(str(model), kind, num_heads=12, hidden_size=width, opt_level=0)
    if is_half:
        result.convert_float_to_float16(keep_io_types=True)
    result.save_model_to_file(str(path))


def save_unquantised(model: Path, inputs: Arrays, path: Path) -> None:
    outputs = onnxruntime.InferenceSession(model).run(None, inputs)
    save(path.with_name(UNQUANTISED), {str(number): it for number, it in enumerate(outputs)})


def dynamic(model: Path, inputs: Arrays, path: Path, **options: Any) -> None:
    save_unquantised(model, inputs, path)
    quantization.quantize_dynamic(model, path, **options)


def fused_dynamic(model: Path, inputs: Arrays, path: Path) -> None:
    fuse(model, inputs, path)
    dynamic(path, inputs, path, extra_options={"DefaultTensorType": 1})


def static(model: Path, inputs: Arrays, path: Path, **options: Any) -> None:
    save_unquantised(model, inputs, path)
    reader = SimpleNamespace(get_next=partial(next, iter([inputs]), None))
    quantization.quantize_static(model, path, reader, **options)


def four_bits(model: Path, _: Arrays, path: Path, **options: Any) -> None:
    quantizer = MatMulNBitsQuantizer(str(model), block_size=32, **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


IMAGE = ("resnet18", "mobilenetv3")
GPT = ("distilgpt2",)
TEXT = ("minilm", *GPT)
SMALL = (*IMAGE, "minilm")
QOPERATOR = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}

# Each with the models that it gets. distilgpt2 takes as long as the others together.
TOOLS: dict[str, tuple[Tool, tuple[str, ...]]] = {
    "basic": (partial(optimise, "ORT_ENABLE_BASIC"), SMALL),
    "extended": (partial(optimise, "ORT_ENABLE_EXTENDED"), IMAGE + TEXT),
    "all": (partial(optimise, "ORT_ENABLE_ALL"), SMALL),
    "fused": (fuse, TEXT),
    "fused-float16": (partial(fuse, is_half=True), TEXT),
    "fused-dynamic": (fused_dynamic, ("minilm",)),
    "dynamic": (partial(dynamic, weight_type=QuantType.QUInt8), IMAGE + TEXT),
    "dynamic-per-channel": (partial(dynamic, per_channel=True), ("minilm",)),
    "qdq": (static, SMALL),
    "qdq-per-channel": (partial(static, per_channel=True), IMAGE),
    "qoperator": (partial(static, **QOPERATOR), SMALL),
    "qoperator-per-channel": (partial(static, per_channel=True, **QOPERATOR), IMAGE),
    "4-bit": (partial(four_bits, is_symmetric=True), TEXT),
    # These two stamp a model with opset 21 and convert no node, which leaves minilm invalid.
    "4-bit-gather": (partial(four_bits, op_types_to_quantize=("MatMul", "Gather")), GPT),
    "4-bit-qdq": (partial(four_bits, quant_format=QuantFormat.QDQ), GPT),
}


def apply(tool: Tool, source: Path, path: Path) -> Arrays:
    inputs = dict(np.load(source / INPUTS))
    # The quantizers write beside the model that they read, so they get a copy.
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, source.name, MODEL)
        copy.parent.mkdir()
        tool(shutil.copyfile(source / MODEL, copy), inputs, path)
    return inputs


def main(folder: str, zoo: str) -> None:
    if missing := [name for name in IMAGE + TEXT if not Path(zoo, name, MODEL).exists()]:
        sys.exit(f"{zoo} lacks {', '.join(missing)}: run `benchmarks.zoo build` first")
    for suffix, (tool, names) in TOOLS.items():
        for name in names:
            make(Path(folder, f"{name}-{suffix}"), partial(apply, tool, Path(zoo, name)))
