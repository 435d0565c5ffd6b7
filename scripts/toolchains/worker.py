"""Gives models to one toolchain, in its own environment, so on Python 3.8 too.

For NAME.onnx it writes NAME.got.npz with the outputs, or NAME.failure with the reason.
"""

from __future__ import annotations

import importlib
import os
import re
import signal
import tempfile
import traceback
from pathlib import Path

import numpy

from . import adapters

PATIENCE_SECONDS = 300
TROUBLE = re.compile(r"error|fail|not? ?support|unsupport|can'?t|cannot|invalid|^E ", re.I)


def run_model(model: Path, adapter: list[str]) -> None:
    inputs = dict(numpy.load(model.with_suffix(".in.npz")))
    names = list(numpy.load(model.with_suffix(".out.npz")))
    load = getattr(adapters, f"load_{adapter[0]}")
    outputs = load(adapters.Case(str(model), inputs, names), *adapter[1:])()
    numpy.savez(model.with_suffix(".got.npz"), *outputs)


def run_in_child(model: Path, adapter: list[str]) -> None:
    """Toolchains crash, hang and keep global state."""
    failure = model.with_suffix(".failure")
    log = os.open(adapters.LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    child = os.fork()
    if child == 0:
        try:
            os.dup2(log, 1)
            os.dup2(log, 2)
            signal.alarm(PATIENCE_SECONDS)
            run_model(model, adapter)
            os._exit(0)
        except BaseException as error:
            if not isinstance(error, adapters.ToolFailed):
                failure.write_text("".join(traceback.format_exception_only(type(error), error)))
            adapters.read_log()
        finally:
            os._exit(1)
    os.close(log)
    status = os.waitpid(child, 0)[1]
    if status != 0 and not failure.exists():
        ending = [signal.Signals(os.WTERMSIG(status)).name] if os.WIFSIGNALED(status) else []
        lines = filter(TROUBLE.search, adapters.read_log().splitlines())
        failure.write_text(" ".join([*ending, *lines]))


def main(modules: str, adapter: str, *models: str) -> None:
    for module in modules.split():
        importlib.import_module(module)
    scratch = os.getcwd()
    for model in models:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            os.chdir(folder)
            run_in_child(Path(model), adapter.split())
            os.chdir(scratch)
