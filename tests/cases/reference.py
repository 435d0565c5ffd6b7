"""Expected values from ONNX's reference, where ONNX Runtime lacks an operator or a feature."""

import dataclasses

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from cases.draw import is_float


def in_precision(case, opset, dtype):
    """The case as a model and its inputs, with every float of one type."""
    names = ["" if x is None else f"x{index}" for index, x in enumerate(case.operands)]
    feeds = {
        name: np.asarray(x, dtype if is_float(x.dtype) else None)
        for name, x in zip(names, case.operands, strict=True)
        if name
    }
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    made = [f"y{index}" for index in range(case.output_count)]
    node = helper.make_node(case.op_type, names, made, **case.attributes)
    outputs = [helper.make_empty_tensor_value_info(name) for name in made]
    graph = helper.make_graph([node], "case", ports, outputs)
    imports = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feeds


def expecting(case, results):
    dtype = case.operands[0].dtype
    expected = [np.asarray(y).astype(dtype) for y in results[: case.output_count]]
    return dataclasses.replace(case, expected=expected)


def by_reference(case, dtype=np.float32):
    """The reference computes in that type, or in double if the case does."""
    dtype = np.float64 if case.operands[0].dtype == np.float64 else dtype
    model, feeds = in_precision(case, case.opset, dtype)
    with np.errstate(all="ignore"):
        return expecting(case, ReferenceEvaluator(model).run(None, feeds))
