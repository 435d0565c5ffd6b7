"""Runs what `compile` writes, without the command's own verification."""

import atexit
import functools
import json
import os
import pickle
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from command import HANG_SECONDS

STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# A slower and stricter build for every test, such as "clang -O2 -fsanitize=address,undefined".
COMPILER = shlex.split(os.environ.get("ONNXSMITH_TEST_CC", "cc -O1"))


class Broken(Exception):
    """The generated code does not build, or stops with an error."""


def call(*command):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=5 * HANG_SECONDS
    )
    if done.returncode:
        raise Broken(f"exit {done.returncode}: {done.stderr[:1500]}")
    return done.stdout


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


class InC:
    def __init__(self, onnxsmith, *flags, compiler=COMPILER):
        self.onnxsmith, self.flags, self.compiler = onnxsmith, flags, compiler

    def run(self, model, inputs, like):
        """The outputs are raw bytes, which are read as the types and shapes of `like`."""
        folder, _ = self.onnxsmith.compile(model, "--main", "--no-verify", *self.flags)
        sources = [folder / "model.c", folder / "main.c"]
        call(*self.compiler, *STRICT, *sources, "-lm", "-o", folder / "app")
        given = [folder / f"input_{index}" for index in range(len(inputs))]
        for path, value in zip(given, inputs, strict=True):
            path.write_bytes(np.asarray(as_array(value)).tobytes())
        results = [folder / f"output_{index}" for index in range(len(like))]
        call(folder / "app", *folder.glob("*.weights"), *given, *results)
        raw = [np.frombuffer(p.read_bytes(), y.dtype) for p, y in zip(results, like, strict=True)]
        return [
            x.reshape(y.shape) if x.size == y.size else x for x, y in zip(raw, like, strict=True)
        ]


@functools.cache
def torch_python():
    # It locks files in a way that Windows lacks, and the tests of C do without it.
    from scripts.importing import frameworks

    return frameworks.torch_python()


@functools.cache
def torch_worker():
    command = [torch_python(), Path(__file__).with_name("torch_worker.py")]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(worker.kill)
    return worker


def plain(value):
    """A tensor as a tuple, which a Python without ONNX's element types can read."""
    if value is None or isinstance(value, list):
        return value and list(map(plain, value))
    array = np.asarray(as_array(value))
    return array.dtype.name, array.shape, array.tobytes()


def restored(value):
    if value is None or isinstance(value, list):
        return value and list(map(restored, value))
    return np.frombuffer(value[2], value[0]).reshape(value[1])


class InTorch:
    def __init__(self, onnxsmith):
        self.onnxsmith = onnxsmith

    def run(self, model, inputs, like=None):
        folder, _ = self.onnxsmith.compile(model, "--to", "torch", "--no-verify")
        return self.run_folder(folder, inputs)

    @staticmethod
    def run_folder(folder, inputs):
        worker = torch_worker()
        pickle.dump((str(folder), plain(list(inputs))), worker.stdin)
        worker.stdin.flush()
        outputs = pickle.load(worker.stdout)
        if isinstance(outputs, str):
            raise Broken(outputs)
        return restored(outputs)

    @staticmethod
    def script(text, *arguments):
        """Runs Python code beside PyTorch, and reads the JSON that it prints."""
        with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
            file.write(text)
            file.flush()
            return json.loads(call(torch_python(), file.name, *arguments))
