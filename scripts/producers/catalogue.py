"""The producers, each with its pinned environment and the module that makes its models there."""

from dataclasses import dataclass

from scripts.toolchains.catalogue import ONNX, light
from scripts.toolchains.environment import Environment


@dataclass(frozen=True)
class Producer:
    environment: Environment
    module: str
    is_large: bool = False
    """Its models are verified on their real input, which is cheaper than the generated ones."""


TF2ONNX = f"""{ONNX} tf2onnx==1.17.0 tensorflow-cpu==2.20.0 keras==3.16.0 absl-py==2.5.1
    astunparse==1.6.3 certifi==2026.10.19.post1 charset-normalizer==3.5.3 flatbuffers==26.12.11
    gast==0.7.0 google-pasta==0.2.0 h5py==3.16.0 idna==3.22 markdown-it-py==4.4.0 mdurl==0.1.2
    namex==0.1.0 opt-einsum==3.4.0 optree==0.20.0 packaging==26.4 pygments==2.21.1
    requests==2.34.2 rich==15.0.0 six==1.17.0 termcolor==3.4.0 urllib3==2.8.1 wheel==0.48.0
    wrapt==2.5.2"""
SKL2ONNX = f"""{ONNX} skl2onnx==1.20.0 scikit-learn==1.8.0 scipy==1.17.1 joblib==1.6.0
    cloudpickle==3.1.3 threadpoolctl==3.8.0 packaging==26.4"""
ONNXRUNTIME = f"""{ONNX} onnxruntime==1.32.0 onnx-ir==1.2.0 flatbuffers==26.12.11 packaging==26.4
    sympy==1.14.0 mpmath==1.3.0"""

PRODUCERS = {
    "tf2onnx": Producer(light("tf2onnx", TF2ONNX), "make_tf2onnx"),
    "skl2onnx": Producer(light("skl2onnx", SKL2ONNX), "make_skl2onnx"),
    "onnxruntime": Producer(
        light("onnxruntime-tools", ONNXRUNTIME), "make_onnxruntime", is_large=True
    ),
}
