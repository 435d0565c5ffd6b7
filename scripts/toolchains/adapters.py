"""How each toolchain is made to compile a model, which may raise, and then to run it.

This runs in the toolchain's own environment, so on Python 3.8 too, in a scratch folder.
"""

from __future__ import annotations

import ctypes
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, List

Runner = Callable[[], List[Any]]
LOG = Path("tool.log")


@dataclass(frozen=True)
class Case:
    model: str
    inputs: dict[str, Any]
    output_names: list[str]


class ToolFailed(Exception):
    """The toolchain failed without raising. The reason is in its log."""


def read_log() -> str:
    """What the toolchain has printed for this model, without colour codes."""
    ctypes.CDLL(None).fflush(None)  # Native code buffers its own output.
    return re.sub(r"\x1b\[[0-9;]*m", "", LOG.read_text(errors="replace"))


def load_onnxruntime(case: Case) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(case.model, providers=["CPUExecutionProvider"])
    return lambda: list(session.run(None, case.inputs))


def load_opencv(case: Case) -> Runner:
    import cv2

    net = cv2.dnn.readNetFromONNX(case.model)
    if "cannot be loaded" in read_log():  # OpenCV 5 only warns, and fails on first use
        raise RuntimeError(read_log())

    def run() -> list[Any]:
        for name, value in case.inputs.items():
            # A plain 3-D array would be read as an image with channels.
            net.setInput(cv2.Mat(value, wrap_channels=False), name)
        return list(net.forward(case.output_names))

    return run


def load_openvino(case: Case) -> Runner:
    import openvino

    # Without the hint, processors with bfloat16 support compute in that type.
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(case.model, "CPU", settings)
    return lambda: list(compiled(case.inputs).to_tuple())


def load_tract(case: Case) -> Runner:
    import tract

    model = tract.onnx().load(case.model).into_model()
    names = [model.input_name(index) for index in range(model.input_count())]
    plan = model.into_runnable()
    return lambda: [out.to_numpy() for out in plan.run([case.inputs[name] for name in names])]


def load_tvm(case: Case) -> Runner:
    import onnx
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    module = relax.transform.DecomposeOpsForInference()(from_onnx(onnx.load(case.model)))
    machine = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())

    def run() -> list[Any]:
        import numpy

        result = machine["main"](*map(tvm.runtime.tensor, case.inputs.values()))
        outputs = [result] if len(case.output_names) == 1 or hasattr(result, "numpy") else result
        return [out.numpy() if hasattr(out, "numpy") else numpy.array(out) for out in outputs]

    return run


def load_mnn(case: Case) -> Runner:
    # Call the native converter itself. Importing MNN.tools (as the `mnnconvert` command
    # does) installs a logging client with pip and reports usage to the vendor.
    import _tools
    import MNN
    import numpy

    _tools.mnnconvert(
        ["mnnconvert", "-f", "ONNX", "--modelFile", case.model, "--MNNModel", "m.mnn"]
    )
    if not Path("m.mnn").exists():
        raise ToolFailed

    def to_variable(value: Any) -> Any:
        # MNN holds every float as float32, and int64 and bool as int32.
        if value.dtype.kind == "f":
            value, kind = value.astype(numpy.float32), MNN.expr.float
        elif value.dtype == numpy.uint8:
            kind = MNN.expr.uint8
        else:
            value, kind = value.astype(numpy.int32), MNN.expr.int
        return MNN.expr.const(value.ravel().tolist(), list(value.shape), MNN.expr.NCHW, kind)

    def run() -> list[Any]:
        net = MNN.nn.load_module_from_file("m.mnn", list(case.inputs), case.output_names)
        outputs = net.forward([to_variable(value) for value in case.inputs.values()])
        if not outputs:
            raise ToolFailed
        plain = [MNN.expr.convert(out, MNN.expr.NCHW) for out in outputs]
        return [numpy.array(out.read_as_tuple()).reshape(out.shape) for out in plain]

    return run


def load_rknn(case: Case) -> Runner:
    from rknn.api import RKNN

    toolkit = RKNN()
    toolkit.config(target_platform="rk3588")
    if toolkit.load_onnx(case.model) != 0 or toolkit.build(do_quantization=False) != 0:
        raise ToolFailed
    # The compiler logs operators that the device cannot run, yet reports success.
    # "Unkown op target" (sic) is harmless: it accompanies a fall-back to the CPU.
    complaint = re.search(r"^E RKNN:(?!.*op target).*", read_log(), re.MULTILINE)
    if complaint:
        raise RuntimeError(complaint.group())

    def run() -> list[Any]:
        if toolkit.init_runtime() != 0:  # no target: the float16 simulator
            raise ToolFailed
        # The importer has turned float16 and float64 inputs into float32.
        values = [v.astype("float32") if v.dtype.kind == "f" else v for v in case.inputs.values()]
        outputs = toolkit.inference(values, data_format=["nchw"] * len(values))
        if outputs is None:
            raise ToolFailed
        return list(outputs)

    return run


def load_horizon(case: Case, march: str) -> Runner:
    from horizon_tc_ui.hb_mapper import main as hb_mapper

    arguments = ["checker", "--model-type", "onnx", "--march", march, "--model", case.model]
    try:
        hb_mapper(arguments, standalone_mode=False)
    except SystemExit as stop:
        if stop.code:
            raise ToolFailed from None
    if not Path(".hb_check/checker_hybrid_horizonrt.bin").exists():
        raise ToolFailed

    def run() -> list[Any]:
        # The checker quantises with dummy thresholds, so only its float model is
        # comparable. This tests the graph rewrites, not the device's kernels.
        import onnx
        from horizon_nn.executor import ORTExecutor

        session = ORTExecutor(onnx.load(".hb_check/optimized_float_model.onnx"))
        outputs = session.inference(dict(case.inputs))
        return [outputs[name] for name in case.output_names]

    return run
