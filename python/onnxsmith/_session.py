"""`InferenceSession`, with the interface of ONNX Runtime's."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._errors import UsageError, warn
from ._model import Model, Source
from ._options import listed
from ._session_options import RunOptions, SessionOptions

PROVIDER = "CPUExecutionProvider"


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def set_default_logger_severity(severity: int) -> None:
    """It has no effect, as onnxsmith logs nothing."""


def get_device() -> str:
    return "CPU"


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as the model declares it."""

    name: str
    type: str
    """Such as `tensor(float)` or `seq(map(int64,tensor(float)))`."""
    shape: list[int | str | None]
    """Empty also if no rank is declared."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """A model that is planned and ready to run on the CPU.

    Threads may share it, a forked child may use it, and it pickles with its model inside.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[Any, Any]]] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        disabled_optimizers: object = None,
    ) -> None:
        """Raises `RefusedError` for an invalid model, which `fix` may mend."""
        self._options = _own_copy(sess_options or SessionOptions())
        self.set_providers(providers)
        self._model = Model(path_or_bytes)
        self._described = self._model._describe()
        options = self._options
        self._native = _native.Session(
            self._model._native, options.intra_op_num_threads, options.keep, options.bfloat16
        )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Computes the named outputs, or all of them in the model's order.

        A contiguous array is read in place, so no thread may write to it until the call returns.
        """
        if isinstance(output_names, str):
            raise TypeError(f"the outputs are a list of names or None, not {output_names!r}")
        return self._native.run(output_names, input_feed, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return self._ports("inputs")

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._ports("defaulted_inputs")

    def get_outputs(self) -> list[NodeArg]:
        ports = self._ports("outputs")
        names = {port.name for port in ports}
        kept = dict.fromkeys(name for name in self._options.keep if name not in names)
        return ports + [NodeArg(name, "undefined", []) for name in kept]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**copy.deepcopy(self._described["metadata"]))

    def get_session_options(self) -> SessionOptions:
        return copy.deepcopy(self._options)

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """As in ONNX Runtime, a provider that is not there gives a warning."""
        for provider in listed(providers):
            name = provider if isinstance(provider, str) else provider[0]
            if name != PROVIDER:
                warn(f"onnxsmith has no {name}, so the model runs on the CPU")

    def _ports(self, side: str) -> list[NodeArg]:
        ports = self._described[side]
        return [NodeArg(it["name"], it["type"], list(it["shape"] or [])) for it in ports]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        InferenceSession.__init__(self, self._model, self._options)


def _own_copy(given: Any) -> SessionOptions:
    """It may be ONNX Runtime's object, from a library that has imported that."""
    if not hasattr(given, "intra_op_num_threads"):
        raise TypeError(f"`sess_options` is a SessionOptions, not {type(given).__name__}")
    if given.enable_profiling or given.optimized_model_filepath:
        raise UsageError(
            "a session writes no profile and no optimised model; "
            "`onnxsmith bench --profile` and `simplify` do"
        )
    if given.intra_op_num_threads < 0:
        raise UsageError(f"`intra_op_num_threads` cannot be {given.intra_op_num_threads}")
    is_own = isinstance(given, SessionOptions)
    options = copy.deepcopy(given) if is_own else SessionOptions()
    options.intra_op_num_threads, options.keep = given.intra_op_num_threads, listed(options.keep)
    return options
