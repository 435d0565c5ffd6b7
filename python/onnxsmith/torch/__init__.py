"""From PyTorch to ONNX with `export`, and back with `load` or `OnnxTorchRuntime`."""

from .._errors import needed

needed("torch", "onnxsmith.torch", '"onnxsmith[torch]"')

from ._export import export  # noqa: E402
from ._module import load  # noqa: E402
from ._runtime import OnnxTorchRuntime  # noqa: E402

__all__ = ["OnnxTorchRuntime", "export", "load"]
