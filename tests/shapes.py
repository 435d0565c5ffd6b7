"""Reads the shapes that onnxsmith infers, and compares them with real ones."""

import random
import re

import onnx

FACT = re.compile(r"the output (\w+) is declared as \w+, but is (\w+)(?:\[(.*)\])?")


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


def inferred_shapes(onnxsmith, model):
    """For each output, its type's name and its sizes as Python expressions, `?` or None.

    `check` quotes what it inferred when a declaration is wrong, so all are made wrong.
    """
    wrong = onnx.ModelProto.FromString(model.SerializeToString())
    for port in wrong.graph.output:
        port.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.COMPLEX128, []))
    inferred = {}
    for error in onnxsmith.check(wrong):
        found = FACT.fullmatch(error["message"])
        assert found, error
        name, dtype, shape = found.groups()
        inferred[name] = (
            dtype,
            [] if shape is None else re.split(r",(?! )", shape) if shape else None,
        )
    return inferred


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
