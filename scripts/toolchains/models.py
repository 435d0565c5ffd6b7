"""Writes an obstacle as NAME.onnx, with its inputs and outputs in NAME.in.npz and NAME.out.npz."""

import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from .environment import VARIABLES
from .obstacles import Array, Obstacle, noise


def build(case: Obstacle) -> onnx.ModelProto:
    imports = [onnx.helper.make_opsetid("", case.opset)]
    ir_version = case.ir_version or onnx.helper.find_min_ir_version_for(imports)
    header = f'<ir_version: {ir_version}, opset_import: ["": {case.opset}]> {case.name} '
    model = onnx.parser.parse_model(header + case.graph)
    for name, value in case.weights.items():
        tensor = onnx.numpy_helper.from_array(value, name)
        model.graph.initializer.append(tensor)
        if ir_version < 4:  # until IR 4 an initializer had to be an input too
            info = onnx.helper.make_tensor_value_info(name, tensor.data_type, value.shape)
            model.graph.input.append(info)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    return model


def reference(model: onnx.ModelProto, feeds: dict[str, Array]) -> list[Array]:
    os.environ.update(VARIABLES)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds))


def add_convolution(model: onnx.ModelProto, feeds: dict[str, Array], outputs: list[Array]) -> None:
    """A branch of its own, for a toolchain that refuses to leave its accelerator idle."""
    text = (
        "(float[1,4,6,6] side_in) => (float[1,4,6,6] side_out)"
        "{ side_out = Conv<kernel_shape=[1,1]>(side_in, side_w) }"
    )
    weights = noise(4, 4, 1, 1)
    side = build(Obstacle("side", model.opset_import[0].version, text, weights={"side_w": weights}))
    side.graph.node[0].name = "side_conv"
    for part in ("node", "input", "output", "initializer"):
        getattr(model.graph, part).extend(getattr(side.graph, part))
    feeds["side_in"] = noise(1, 4, 6, 6)
    outputs.append(np.einsum("oc,nchw->nohw", weights[:, :, 0, 0], feeds["side_in"]))


def write(case: Obstacle, folder: Path, with_convolution: bool) -> None:
    model = build(case)
    feeds: dict[str, Any] = {}
    for port in model.graph.input:
        if port.name in case.feeds:
            feeds[port.name] = case.feeds[port.name]
        elif port.name not in case.weights:
            shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
            feeds[port.name] = noise(*shape, seed=zlib.crc32(port.name.encode()))
    if case.expect:
        outputs = [case.expect(**feeds, **case.weights).astype(np.float32)]
    else:
        outputs = reference(model, feeds)
    if with_convolution:
        add_convolution(model, feeds, outputs)
    expected: dict[str, Any] = {o.name: y for o, y in zip(model.graph.output, outputs, strict=True)}
    onnx.save(model, folder / f"{case.name}.onnx")
    np.savez(folder / f"{case.name}.in.npz", **feeds)
    np.savez(folder / f"{case.name}.out.npz", **expected)
