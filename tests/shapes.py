"""Reads the shapes that onnxsmith infers, and compares them with real ones."""

import random

import onnx
from models import with_outputs
from oracle import run_in_onnxruntime


def name_axes(model, seed):
    """Gives names to most axes of the inputs, and returns the size for each name.

    Empty axes keep their number, since inference takes a named size not to be 0.
    """
    sizes = {}
    for port in model.graph.input:
        choose = random.Random(f"{port.name} {seed}")
        for axis in port.type.tensor_type.shape.dim:
            if axis.dim_value and choose.random() < 0.7:
                name = f"{choose.choice('ab')}{axis.dim_value}"
                sizes[name], axis.dim_param = axis.dim_value, name
    for port in model.graph.output:
        for axis in port.type.tensor_type.shape.dim:
            axis.Clear()
    return sizes


def declared_shape(port):
    """Its type's name, and its sizes as Python expressions or `?`, or None."""
    declared = port.type.tensor_type

    def text(axis):
        if axis.HasField("dim_value"):
            return str(axis.dim_value)
        return "?" if axis.dim_param.startswith("unknown_size") else axis.dim_param or "?"

    shape = [text(axis) for axis in declared.shape.dim] if declared.HasField("shape") else None
    return onnx.TensorProto.DataType.Name(declared.elem_type), shape


def inferred_afresh(onnxsmith, model):
    """The graph that `infer` writes, once the outputs' declarations are taken away."""
    return onnxsmith.infer(with_outputs(model, [it.name for it in model.graph.output]))[0].graph


def inferred_shapes(onnxsmith, model):
    return {port.name: declared_shape(port) for port in inferred_afresh(onnxsmith, model).output}


def sizes_by_name(graph, inputs):
    return {
        axis.dim_param: size
        for port, x in zip(graph.input, inputs, strict=True)
        for axis, size in zip(
            port.type.tensor_type.shape.dim, getattr(x, "shape", ()), strict=False
        )
    }


def stored_shape_mismatches(model, inferred, inputs):
    """Compares every tensor that `infer` declared in the main graph with ONNX Runtime's."""
    ports = [*inferred.graph.value_info, *inferred.graph.output]
    ports = [port for port in ports if port.type.HasField("tensor_type")]
    assert ports, "no tensor is declared"
    probe = with_outputs(model, [port.name for port in ports])
    sizes = sizes_by_name(inferred.graph, inputs)
    for port, real in zip(ports, run_in_onnxruntime(probe, inputs), strict=True):
        if found := shape_mismatch(declared_shape(port), real, sizes, may_be_open=True):
            yield f"{port.name}: {found}"


def shape_mismatch(inferred, real, sizes, may_be_open):
    dtype, shape = inferred
    code = onnx.helper.np_dtype_to_tensor_dtype(real.dtype)
    agrees = dtype.upper() == onnx.TensorProto.DataType.Name(code)
    if shape is None:
        agrees &= may_be_open
    else:
        agrees &= len(shape) == real.ndim and all(
            may_be_open if text == "?" else eval(text, dict(sizes)) == size
            for text, size in zip(shape, real.shape, strict=True)
        )
    return None if agrees else f"inferred {dtype} {shape} for {real.dtype}{real.shape}"
