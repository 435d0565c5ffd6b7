"""`simplify`, which takes onnxsim's arguments and unpacks as its result does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from . import _native
from ._errors import UsageError, warn_of_doubts
from ._jobs import is_verified
from ._model import Model, Source, in_form_of
from ._options import Inputs, Options, Path, Shapes, listed, shape_texts, target_name
from ._reports import Report
from ._result import Result

# onnxsim's passes that scripts turn off, and the rules that do their work.
RULES = {
    "fuse_bn_into_conv": "affine-into-weights",
    "fuse_add_bias_into_conv": "affine-into-weights",
    "fuse_matmul_add_bias_into_gemm": "gemm",
    "fuse_transpose_into_gemm": "gemm",
    "fuse_pad_into_conv": "pad-into-window",
    "fuse_pad_into_pool": "pad-into-window",
    "fuse_qkv": "parallel-products",
    "fuse_consecutive_concats": "concat-chain",
    "eliminate_common_subexpression": "repeated-node",
}


class Simplified(Result[Report]):
    """A `Result` that is also the pair `(onnx.ModelProto, ok)`."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self[0], self.ok))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> Any:
        item = (self.model, self.ok)[index]
        return item.to_proto() if isinstance(item, Model) else item


def simplify(
    model: Source,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: Shapes = None,
    test_input_shapes: Shapes = None,
    skipped_optimizers: Sequence[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Inputs = None,
    dynamic_input_shape: bool = False,
    custom_lib: str | None = None,
    include_subgraph: bool = False,
    unused_output: Sequence[str] | None = None,
    tensor_size_threshold: str | None = None,
    mutable_initializer: bool = False,
    *,
    target_opset_version: int | None = None,
    check_rtol: float | None = None,
    check_atol: float | None = None,
    output: Path | None = None,
    target: Path | None = None,
    opset: int | None = None,
    input_shapes: Shapes = None,
    ignore: Iterable[str] = (),
    inputs: Inputs = None,
    verify: bool = True,
    strict: bool = False,
) -> Simplified:
    """Repairs a model and makes its graph smaller, with its dynamic axes kept.

    `model, ok = simplify(model)` works as with onnxsim, but the result is verified whatever
    `check_n` is. One that differs raises `RefusedError`, so `ok` is false only if the comparison
    could not be made. The keywords from `output` on are `fix`'s.

    `test_input_shapes`, `skip_shape_inference`, `dynamic_input_shape`, `include_subgraph`,
    `tensor_size_threshold`, `check_rtol` and `check_atol` have no effect.
    """
    if not isinstance(check_n, int):
        raise TypeError(f"the second argument is onnxsim's `check_n`; give output={check_n!r}")
    if custom_lib or mutable_initializer:
        raise UsageError("`custom_lib` and `mutable_initializer` are not supported")
    skipped = listed(skipped_optimizers) + ["fuse_bn_into_conv"] * skip_fuse_bn
    if unknown := [name for name in skipped if name not in RULES]:
        raise UsageError(f"no rule is known to match {unknown}; `ignore` takes onnxsmith's names")
    ignored = [*listed(ignore), *(RULES[name] for name in skipped)]
    ignored += ["constant-result"] * skip_constant_folding
    ignored += [] if perform_optimization else _native.fusions()
    options = Options(
        target_name(target),
        target_opset_version if opset is None else opset,
        input_shapes=shape_texts(overwrite_input_shapes or input_shapes),
        simplify=True,
        ignore=ignored,
        verify=verify,
        strict=strict,
        inputs=input_data or inputs,
    )
    made, findings = _native.fix(_without(listed(unused_output), Model(model)), output, options)
    report = Report._read(findings)
    warn_of_doubts(report.diagnostics)
    return Simplified(in_form_of(model, made), report, is_verified(report))


def _without(unused: list[str], model: Model) -> _native.Model:
    if not unused:
        return model._native
    outputs = [port["name"] for port in model._describe()["outputs"]]
    kept = [name for name in outputs if name not in unused]
    if not kept or not set(unused) <= set(outputs):
        raise UsageError(f"`unused_output` must name some of {outputs} but not all: {unused}")
    return _native.keep_outputs(model._native, kept)
