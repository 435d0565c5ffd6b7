"""Environments with PyTorch and with MXNet, made on first use."""

import os
import subprocess
import sys
from pathlib import Path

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
MXNET = Environment("mxnet", "3.10", "mxnet==1.9.1 numpy==1.23.5 requests urllib3 idna certifi")


def torch_python() -> Path:
    folder = CACHE.absolute() / "torch"
    stamp = folder / "pins.txt"
    with locked(folder):
        if not stamp.is_file() or stamp.read_text() != TORCH_PACKAGES:
            install_from_conda_forge(folder, "PyTorch", TORCH_PACKAGES)
            step(folder / "bin/python", "-m", "pip", "install", "-q", "--no-deps", EXPECTTEST)
            stamp.write_text(TORCH_PACKAGES)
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
