"""The jobs. Their keywords are the command's flags, so `input_shapes` is `--input-shape`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, Literal

from . import _native
from ._errors import UsageError, warn_if_not_verified
from ._model import Model, Source, as_given, in_form_of, native_of
from ._options import Inputs, Options, Path, Shapes, listed, precision, shape_texts, target_name
from ._reports import Compilation, Inference, Report
from ._result import Result


def is_verified(report: Report) -> bool:
    """Whether no verification that was asked for has been left undone."""
    verifications = [report.verification, getattr(report, "code_verification", None)]
    return all(it is None or it.status != "not-verified" for it in verifications)


def check(
    model: Source,
    *,
    target: Path | None = None,
    opset: int | None = None,
    input_shapes: Shapes = None,
    assume_opset: int | None = None,
    ignore: Iterable[str] = (),
    define: Path | Iterable[Path] = (),
) -> Result[Report]:
    """Finds every fault of a model, and every obstacle for a target.

    Errors in the model raise nothing: the result is then not `ok`. The keywords are `fix`'s.
    """
    options = Options(
        target_name(target),
        opset,
        assume_opset,
        shape_texts(input_shapes),
        ignore=listed(ignore),
        define=listed(define),
    )
    read = Model(model)
    report = Report._read(_native.check(read._native, options))
    return Result(as_given(model, read), report, not report.errors)


def fix(
    model: Source,
    output: Path | None = None,
    *,
    target: Path | None = None,
    opset: int | None = None,
    input_shapes: Shapes = None,
    dtype: str | None = None,
    convert_io: bool = False,
    assume_opset: int | None = None,
    ignore: Iterable[str] = (),
    define: Path | Iterable[Path] = (),
    inputs: Inputs = None,
    verify: bool = True,
    strict: bool = False,
) -> Result[Report]:
    """Repairs a model, lowers it to what a target takes, and verifies the result.

    Args:
        model: A path, bytes, an `onnx.ModelProto` or an `onnxsmith.Model`.
        output: Where the result is written too, with the files that the target needs beside it.
        target: A toolchain that `onnxsmith targets` lists, or the path of a profile.
        opset: The result's. The default is the model's, if the target takes it.
        input_shapes: Other shapes, by input. A name or `None` makes an axis dynamic.
        dtype: `"fp16"` or `"fp32"`, the precision in which the result computes.
        convert_io: The inputs and outputs get that type too.
        assume_opset: Reads the nodes at this opset, whatever the model's stamp says.
        ignore: Rules and codes that are neither reported nor mended.
        define: Files of functions in ONNX's textual syntax that define custom operators.
        inputs: Real data to verify on, by name. The default is to generate some.
        verify: Whether the result is compared with the model.
        strict: Raises if that cannot be done. The default is a `ReportWarning`.

    Raises:
        RefusedError: An error cannot be mended, or the result computes something else.
    """
    options = Options(
        target_name(target),
        opset,
        assume_opset,
        shape_texts(input_shapes),
        precision(dtype),
        convert_io,
        ignore=listed(ignore),
        define=listed(define),
        verify=verify,
        strict=strict,
        inputs=inputs,
    )
    made, findings = _native.fix(native_of(model), output, options)
    report = Report._read(findings)
    warn_if_not_verified(report.diagnostics)
    return Result(in_form_of(model, made), report, is_verified(report))


def convert(
    model: Source,
    output: Path | None = None,
    *,
    opset: int | None = None,
    dtype: str | None = None,
    **options: Any,
) -> Result[Report]:
    """`fix`, for a change of opset or of precision. It takes the same keywords."""
    if opset is None and dtype is None:
        raise UsageError("`convert` needs `opset=` or `dtype=`")
    return fix(model, output, opset=opset, dtype=dtype, **options)


def infer(
    model: Source, output: Path | None = None, *, input_shapes: Shapes = None
) -> Result[Inference]:
    """Stores the type and shape of every tensor. A model with an invalid node is refused."""
    made, findings = _native.infer(native_of(model), output, shape_texts(input_shapes))
    return Result(in_form_of(model, made), Inference._read(findings))


def compile(
    model: Source,
    output: Path,
    *,
    to: Literal["c", "torch"] = "c",
    name: str | None = None,
    opt_level: int | None = None,
    embed: bool = False,
    main: bool = False,
    lib: bool = False,
    input_shapes: Shapes = None,
    assume_opset: int | None = None,
    define: Path | Iterable[Path] = (),
    inputs: Inputs = None,
    verify: bool = True,
    strict: bool = False,
) -> Result[Compilation]:
    """Writes a model into a folder as C or as a PyTorch module, and verifies the code.

    Args:
        to: The language.
        name: The prefix of the C symbols, or the name of the class.
        opt_level: For C: from 0, plain loops, to 3. The default is 2.
        embed: For C: the weights go into `model.c`.
        main: For C: also writes `main.c`, which runs the model on raw files.
        lib: For C: also builds a shared library, with `$CC` and `$CFLAGS`.

    The other keywords are `fix`'s. The result's model is the one that was given.
    """
    if to not in ("c", "torch"):
        raise UsageError(f'`to` is "c" or "torch", not {to!r}')
    if opt_level not in (None, 0, 1, 2, 3):
        raise UsageError(f"`opt_level` is from 0 to 3, not {opt_level!r}")
    options = Options(
        assume_opset=assume_opset,
        input_shapes=shape_texts(input_shapes),
        define=listed(define),
        verify=verify,
        strict=strict,
        inputs=inputs,
    )
    asked = {"name": name, "level": opt_level, "embed": embed, "main": main, "library": lib}
    asked |= {"to_torch": to == "torch", "python": sys.executable if to == "torch" else None}
    read = Model(model)
    report = Compilation._read(_native.compile(read._native, output, asked, options))
    warn_if_not_verified(report.diagnostics)
    return Result(as_given(model, read), report, is_verified(report))
