"""Environments with PyTorch and with MXNet, made on first use."""

import os
import subprocess
import sys
from pathlib import Path

from scripts import REPOSITORY
from scripts.toolchains.environment import (
    CACHE,
    Environment,
    install_from_conda_forge,
    locked,
    step,
)

HERE = Path(__file__).resolve().parent
# PyPI's PyTorch for Linux comes with gigabytes of CUDA.
TORCH_PACKAGES = "python=3.11 pytorch-cpu=2.13.0 torchvision=0.28.0 numpy safetensors pip"
EXPECTTEST = "expecttest==0.3.0"
# The tests of onnxsmith.torch run there, and need these as tests/requirements.txt pins them.
TEST_PACKAGES = ("onnx", "onnxruntime", "pytest")
MXNET = Environment("mxnet", "3.10", "mxnet==1.9.1 numpy==1.23.5 requests urllib3 idna certifi")


def torch_python() -> Path:
    folder = CACHE.absolute() / "torch"
    stamp = folder / "pins.txt"
    pinned = (REPOSITORY / "tests/requirements.txt").read_text().split()
    extras = [EXPECTTEST, *(it for it in pinned if it.partition("==")[0] in TEST_PACKAGES)]
    pins = " ".join([TORCH_PACKAGES, *extras])
    with locked(folder):
        if not stamp.is_file() or stamp.read_text() != pins:
            install_from_conda_forge(folder, "PyTorch", TORCH_PACKAGES)
            step(folder / "bin/python", "-m", "pip", "install", "-q", *extras)
            stamp.write_text(pins)
    return folder / "bin/python"


def mxnet_python() -> Path:
    MXNET.install()
    return MXNET.folder / "bin/python"


def run(python: Path, script: str, *arguments: str | Path) -> None:
    """Both frameworks are talkative, so what they say is shown only if the script fails."""
    # With oneDNN, MXNet's SoftmaxOutput departs from its manual and from its own other kernels.
    variables = {**os.environ, "MXNET_MKLDNN_ENABLED": "0", "MXNET_SUBGRAPH_BACKEND": "NONE"}
    command = [python, HERE / script, *arguments]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{script} failed:\n{done.stderr[-4000:]}")
