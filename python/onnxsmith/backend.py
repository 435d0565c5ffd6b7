"""ONNX's backend interface, so that `onnx.backend.test.BackendTest(onnxsmith.backend)` works."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ._errors import UsageError, needed
from ._session import InferenceSession

needed("onnx", "onnxsmith.backend")

import numpy as np  # noqa: E402
import onnx  # noqa: E402
from onnx.backend import base  # noqa: E402

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the model's order, a dictionary, or the only input.

        The outputs can be had by position or by name.
        """
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [port.name for port in self._session.get_inputs()]
            if len(values) != len(names):
                raise UsageError(f"the model takes the inputs {names}, and was given {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        outputs = base.namedtupledict("Outputs", [it.name for it in self._session.get_outputs()])
        return outputs(*self._session.run(None, inputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UsageError(f"onnxsmith runs on the CPU, not on {device!r}")
        return BackendRep(InferenceSession(model))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on arrays, at `opset_version` or else at the newest opset."""
        names = [name for name in node.input if name]
        if len(names) != len(inputs):
            raise UsageError(f"the node takes the inputs {names}, and was given {len(inputs)}")
        feed = dict(zip(names, map(np.asarray, inputs), strict=True))
        helper = onnx.helper
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(it, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for it, x in feed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        newest = onnx.defs.onnx_opset_version()
        versions = {"": newest, node.domain: _opset_of(node, kwargs.get("opset_version"))}
        imports = [helper.make_opsetid(*entry) for entry in versions.items()]
        return cls.run_model(helper.make_model(graph, opset_imports=imports), feed, device)


def _opset_of(node: onnx.NodeProto, asked: int | None) -> int:
    if asked is None and onnx.defs.has(node.op_type, node.domain):
        return onnx.defs.get_schema(node.op_type, node.domain).since_version
    return asked or 1


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
