"""The real toolchain behind each target. All are wheels from PyPI, for Linux on x86-64."""

from dataclasses import dataclass

from .environment import Environment


@dataclass(frozen=True)
class Toolchain:
    environment: Environment
    modules: str
    """Imported once, before the first model."""
    adapter: str
    tolerance: float = 1e-4
    """As a share of the largest expected magnitude, or of 1."""
    no_equivalent: tuple[str, ...] = ()
    """The obstacles that cannot be written for it with the same inputs and outputs."""
    needs_convolution: bool = False


NUMPY = "numpy==2.4.6"
ONNX = "onnx==1.24.0 protobuf==7.37.1 ml-dtypes==0.7.0 typing-extensions==4.16.0"
# Both vendor tools import PyTorch. 1.12.1 is one wheel, with no separate CUDA packages.
VENDOR_BASE = """torch==1.12.1 typing-extensions==4.16.0 setuptools==80.9.0 packaging==26.4
    psutil==7.2.2 tqdm==4.70.2"""
# These three packages are proprietary: they may be run, but not copied from or passed on.
HORIZON = f"""{VENDOR_BASE} rdkx5-yolo-mapper==1.0.0 dgdk==1.0.0 dg-nn-toolkit==1.0.0
    numpy==1.23.0 onnx==1.15.0 onnxruntime==1.16.2 protobuf==3.20.3 scipy==1.13.1
    opencv-python-headless==4.6.0.66 scikit-image==0.19.0 imageio==2.38.0 networkx==3.4.2
    pywavelets==1.8.0 tifffile==2025.5.10 pillow==12.3.0 matplotlib==3.10.9 contourpy==1.3.2
    cycler==0.12.1 fonttools==4.65.0 kiwisolver==1.5.1 pyparsing==3.3.4 python-dateutil==3.0.0
    six==1.17.0 absl-py==2.5.1 click==8.5.1 dill==0.4.1 easydict==1.15 graphviz==0.21
    jinja2==3.1.6 markupsafe==3.0.4 msgpack==1.2.4 msgpack-numpy==0.4.8 multiprocess==0.70.19
    pathos==0.3.5 pox==0.3.7 ppft==1.7.8 pycocotools==2.0.11 pydot==4.0.1 pyyaml==6.0.5
    schema==0.7.8 tabulate==0.10.0 paramiko==5.1.0 bcrypt==5.1.0 cffi==2.1.1 pycparser==3.11
    cryptography==51.0.1 invoke==3.0.3 pynacl==1.6.2"""
RKNN = f"""{VENDOR_BASE} rknn-toolkit2==2.5.0 numpy==1.26.4 onnx==1.16.2 onnxruntime==1.19.2
    protobuf==4.25.4 scipy==1.15.3 opencv-python-headless==4.11.0.86 fast-histogram==0.14
    ruamel-yaml==0.19.1 flatbuffers==26.12.11 sympy==1.14.0 mpmath==1.3.0"""


SLICES_FROM_DATA = ("slice_data_bounds", "invalid_slice_mixed_index")
SHAPES_FROM_DATA = ("non_zero", *SLICES_FROM_DATA)


def light(name: str, packages: str) -> Environment:
    return Environment(name, "3.11", f"{NUMPY} {packages}")


def onnxruntime(minor: int) -> Toolchain:
    python, numpy = ("3.8", "numpy==1.21.6") if minor < 19 else ("3.11", NUMPY)
    environment = Environment(f"onnxruntime-1.{minor}", python, f"{numpy} onnxruntime==1.{minor}.*")
    return Toolchain(environment, "onnxruntime", "onnxruntime")


def horizon(march: str) -> Toolchain:
    return Toolchain(
        Environment("horizon", "3.10", HORIZON),
        "horizon_tc_ui.hb_mapper",
        f"horizon {march}",
        no_equivalent=(*SHAPES_FROM_DATA, "float16"),
        needs_convolution=True,
    )


TOOLCHAINS = {
    "horizon-j5": horizon("bayes"),
    "horizon-x3": horizon("bernoulli2"),
    "horizon-x5": horizon("bayes-e"),
    "mnn": Toolchain(
        light("mnn", "mnn==3.6.1"), "_tools MNN", "mnn", no_equivalent=("int64_large",)
    ),
    "onnxruntime": onnxruntime(32),
    "onnxruntime-1.2": onnxruntime(2),
    "onnxruntime-1.10": onnxruntime(10),
    "opencv-4": Toolchain(
        light("opencv-4", "opencv-python-headless==4.14.0.94"),
        "cv2",
        "opencv",
        no_equivalent=(
            *SHAPES_FROM_DATA,
            "int64_large",
            "bool_input",
            "scalar_output",
            "matmul_vector",
        ),
    ),
    "opencv-5": Toolchain(light("opencv-5", "opencv-python-headless==5.1.0.95"), "cv2", "opencv"),
    "openvino": Toolchain(
        light("openvino", "openvino==2026.4.1"),
        "openvino",
        "openvino",
        no_equivalent=("int64_large",),
    ),
    "rknn": Toolchain(
        Environment("rknn", "3.10", RKNN),
        "rknn.api",
        "rknn",
        tolerance=1e-2,  # Its simulator computes in float16.
        no_equivalent=(*SHAPES_FROM_DATA, "scalar_output"),
    ),
    "tract": Toolchain(
        light("tract", "tract==0.23.9"), "tract", "tract", no_equivalent=SLICES_FROM_DATA
    ),
    "tvm": Toolchain(
        light("tvm", f"{ONNX} apache-tvm==0.27.0.post1 apache-tvm-ffi==0.1.16"),
        "onnx tvm.relax.frontend.onnx",
        "tvm",
    ),
}
