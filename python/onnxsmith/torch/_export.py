"""`export`, in place of `torch.onnx.export`."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import torch

from .. import _native
from .._errors import UsageError, warn, warn_of_doubts
from .._jobs import is_verified
from .._model import Model
from .._options import Options, Path, listed, target_name
from .._reports import Report
from .._result import Result
from ._eager import evaluating, samples
from ._example import DynamicAxes, Example

# torch.onnx.export's keywords, and the values at which they ask for nothing that is not done.
HARMLESS: dict[str, tuple[Any, ...]] = {
    "do_constant_folding": (True, False),
    "dynamo": (True, False),
    "export_params": (True,),
    "external_data": (True, False),
    "keep_initializers_as_inputs": (None, False),
    "optimize": (True, False),
    "training": (None, False, torch.onnx.TrainingMode.EVAL),
}


def export(
    module: torch.nn.Module,
    args: Any = (),
    path: Path | IO[bytes] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    opset_version: int | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    dynamic_shapes: Any = None,
    target: Path | None = None,
    custom_operators: Mapping[Any, Callable[..., Any]] | None = None,
    assume_no_nan: bool = False,
    verify: bool = True,
    strict: bool = False,
    verbose: bool | None = False,
    **others: Any,
) -> Result[Report]:
    """Writes a module in eval mode as ONNX, and compares the result with the module.

    Args:
        args: An example: one argument, or a tuple of them. Its tensors become the inputs.
        path: Where the result goes. It may be an open file, or left out.
        kwargs: The example's keyword arguments.
        opset_version: From 7 to 29. The default is 18, or the first after it that will do.
        dynamic_axes: By name, as in `{"image": {0: "batch"}}`. Axes of one name are equal.
        dynamic_shapes: In place of that, as `torch.export.export` takes them.
        target: A toolchain that must take the result, as for `onnxsmith.fix`.
        custom_operators: For an operator such as `"own::swish"` or `torch.ops.own.swish`, a
            function of its arguments that computes the same with other operators.
        assume_no_nan: Leaves out the nodes that make a maximum or a sort treat NaN as PyTorch does.
        strict: Raises if the comparison cannot be made. The default is a `ReportWarning`.
        verbose: Prints the report.

    Raises:
        RefusedError: An operator has no form in ONNX, or the result computes something else.
    """
    path = others.pop("f", path)
    _refuse_unmet(others)
    if not isinstance(module, torch.nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise TypeError(f"the model must be an eager torch.nn.Module, not {type(module).__name__}")
    if dynamic_axes and dynamic_shapes is not None:
        raise UsageError("give `dynamic_axes` or `dynamic_shapes`, not both")
    options = Options(target_name(target), opset_version, verify=verify, strict=strict)
    inputs, outputs = listed(input_names), listed(output_names)
    example = Example.of(module, args, kwargs).with_axes(dynamic_axes or {}, inputs, outputs)
    formulas = _formulas(custom_operators or {})

    with evaluating(module):
        program = _trace(module, example.traceable(), dynamic_shapes, formulas)
        varied = example if dynamic_shapes is None else example.with_axes_of(program)
        expected = samples(module, program, varied) if verify else []
    if expected is None:
        reason = "not verified: the module draws random numbers, so no export can equal it"
        if strict:
            raise UsageError(reason)
        warn(reason)
    axis_names = [
        (name, axis, label)
        for name, axes in zip(inputs, example.axes, strict=False)
        for axis, label in axes.items()
    ]
    asked = {"input_names": inputs, "output_names": outputs, "axis_names": axis_names}
    file = path if isinstance(path, str | os.PathLike) else None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        archive = os.path.join(folder, "model.pt2")
        torch.export.save(program, archive)
        made, findings = _native.import_program(
            archive, file, {**asked, "assume_no_nan": assume_no_nan}, expected or [], options
        )
    model, report = Model(made), Report._read(findings)
    if path is not None and not isinstance(path, str | os.PathLike):
        path.write(model.to_bytes())
    if verbose:
        print(report)
    warn_of_doubts(report.diagnostics)
    return Result(model, report, expected is not None and is_verified(report))


def _refuse_unmet(keywords: Mapping[str, Any]) -> None:
    for name, value in keywords.items():
        if name not in HARMLESS:
            raise TypeError(f"export() got an unexpected keyword argument {name!r}")
        if value not in HARMLESS[name]:
            raise UsageError(f"{name}={value!r} is not supported")


def _formulas(given: Mapping[Any, Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    """By overload."""
    formulas: dict[Any, Callable[..., Any]] = {}
    for key, formula in given.items():
        # The result of torch.library.custom_op holds its operator.
        operator = getattr(key, "_opoverload", key)
        if isinstance(key, str):
            operator = torch.ops
            for word in key.replace("::", ".").split("."):
                operator = getattr(operator, word, None)
        if isinstance(operator, torch._ops.OpOverloadPacket):
            formulas |= {getattr(operator, name): formula for name in operator.overloads()}
        elif isinstance(operator, torch._ops.OpOverload):
            formulas[operator] = formula
        else:
            raise UsageError(f"PyTorch has no operator {key!r}; a name is like 'own::swish'")
    return formulas


def _trace(
    module: torch.nn.Module, example: Example, dynamic_shapes: Any, formulas: dict[Any, Any]
) -> Any:
    args, kwargs = example.call()
    if dynamic_shapes is None:
        dynamic_shapes = example.dynamic_shapes(module, args, kwargs)
    with warnings.catch_warnings():
        # They are about PyTorch's own use of itself.
        warnings.filterwarnings("ignore", category=FutureWarning, module="torch|copyreg")
        program = torch.export.export(
            module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False
        )
        return program.run_decompositions(formulas) if formulas else program
