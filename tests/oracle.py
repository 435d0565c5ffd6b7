"""The outside judges, and what a case must give: its own expectation, or ONNX Runtime's result."""

import dataclasses
import enum
import functools
import re
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from cases import Case, cases_at
from cases.draw import is_float
from compare import TOLERANCES, assert_none, difference
from models import batch
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from onnxruntime.capi.onnxruntime_pybind11_state import RuntimeException

OLDEST_OPSET, NEWEST_OPSET = 7, 28

onnxruntime.set_default_logger_severity(4)


def complaint(model):
    """What ONNX's checker has against a model, or None."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return str(error)
    return None


def session_of(model):
    """ONNX Runtime's, which takes the nodes as they are."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_in_onnxruntime(model, feeds):
    """`feeds` is a list in the order of the inputs, or a dictionary that may hold more."""
    names = [port.name for port in model.graph.input]
    feeds = feeds if isinstance(feeds, dict) else dict(zip(names, feeds, strict=True))
    if re.search("bfloat16|to: int = 16", onnx.printer.to_text(model)):
        raise NoKernel("its Python interface has no bfloat16")
    session = session_of(model)
    try:
        return session.run(None, {name: feeds[name] for name in names})
    except RuntimeException as error:
        if re.search("data type is not supported|does not support double", str(error)):
            raise NoKernel(str(error)) from error
        raise


def assert_equivalent(result, model, input_sets, rtol=None):
    """The result is valid, and computes what the model does in ONNX Runtime."""
    onnx.checker.check_model(result, full_check=True)
    for inputs in input_sets:
        actual, expected = (run_in_onnxruntime(it, inputs) for it in (result, model))
        assert_none([difference(actual, expected, rtol)])


class Onnxruntime(enum.Enum):
    RUNS = enum.auto()
    # It lacks the opset or the element type, but may run a conversion.
    LACKS = enum.auto()
    # It refuses the case, or contradicts the specification.
    FAILS = enum.auto()


class Judged(NamedTuple):
    case: Case
    expected: list
    onnxruntime: Onnxruntime


def runnable(case):
    """The case at the nearest opset that ONNX Runtime runs."""
    return batch([case], opset=min(max(case.opset, OLDEST_OPSET), NEWEST_OPSET))


def by_stand_in(case):
    """Computes in a type for which ONNX Runtime has a kernel, and casts the results back."""
    inferred = onnx.shape_inference.infer_shapes(runnable(case)[0]).graph.output
    types = [onnx.helper.tensor_dtype_to_np_dtype(y.type.tensor_type.elem_type) for y in inferred]
    if not case.operands:
        return [onnx.numpy_helper.to_array(case.attributes["value"])]
    if case.op_type == "ConstantOfShape":
        return [np.full(case.operands[0], onnx.numpy_helper.to_array(case.attributes["value"])[0])]
    own = case.operands[0].dtype

    def retyped(x, stand_in):
        if x is None or not (x.dtype == own or case.op_type == "Pow"):
            return x
        return x.astype(stand_in)

    for stand_in in [np.float32] if is_float(own) else [np.int64, np.int32, np.float32]:
        other = dataclasses.replace(case, operands=[retyped(x, stand_in) for x in case.operands])
        try:
            results = run_in_onnxruntime(*runnable(other))
        except NoKernel:
            continue
        with np.errstate(all="ignore"):
            return [y.astype(dtype) for y, dtype in zip(results, types, strict=True)]
    raise AssertionError(f"nothing can judge {case}")


def judge(case):
    try:
        results = run_in_onnxruntime(*runnable(case))
    except NoKernel:
        return Judged(case, case.expected or by_stand_in(case), Onnxruntime.LACKS)
    except Exception:
        if case.expected is None:
            raise
        # Only the limits on reflections outlast a conversion from an opset that it lacks.
        is_outside = not OLDEST_OPSET <= case.opset <= NEWEST_OPSET
        is_lacking = is_outside and case.attributes.get("mode") != "reflect"
        return Judged(case, case.expected, Onnxruntime.LACKS if is_lacking else Onnxruntime.FAILS)
    agrees = not any(map(difference, results, case.expected or results))
    return Judged(case, case.expected or results, Onnxruntime.RUNS if agrees else Onnxruntime.FAILS)


@functools.cache
def judged_at(opset):
    return [judge(case) for case in cases_at(opset)]


def batch_of(judged):
    return batch([each.case for each in judged], [each.expected for each in judged])


def mismatches(judged, outputs):
    """Compares the outputs of a batch."""
    expected = [(each.case, y) for each in judged for y in each.expected]
    for (case, wanted), actual in zip(expected, outputs, strict=True):
        # A double may have been judged in single precision, or have a float attribute.
        rtol = TOLERANCES["float32"] if wanted.dtype == np.float64 else None
        if found := difference(actual, wanted, rtol):
            yield f"{case}: {found}"
