"""Calls the debug build of the command line, in which integer overflow is a panic."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import onnx
from onnx import numpy_helper

REPOSITORY = Path(__file__).resolve().parent.parent
TARGET = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
BINARY = os.environ.get("ONNXSMITH") or TARGET / "debug" / "onnxsmith"
HANG_SECONDS = 120


class Refused(Exception):
    """The command ended with exit code 1. The message is all that it printed."""


def errors_of(report):
    return [found for found in report["diagnostics"] if found["severity"] == "error"]


class Onnxsmith:
    """Each method takes a ModelProto, and inputs as a list in the order of the graph's."""

    def __init__(self, scratch):
        self.scratch = scratch

    def check(self, model, *flags):
        """The errors that `check` reports."""
        done = self._call("check", self._save(model), "--format", "json", *flags)
        errors = errors_of(json.loads(done.stdout))
        assert done.returncode == (1 if errors else 0)
        return errors

    def diagnostics(self, model):
        """The errors and warnings that `check` reports."""
        done = self._call("check", self._save(model), "--format", "json")
        return json.loads(done.stdout)["diagnostics"]

    def run(self, model, inputs):
        folder = self._save_inputs(inputs)
        flags = ["--inputs", folder, "--output", folder, "--threads", 1]
        self._succeed("run", self._save(model), *flags)
        paths = (folder / f"output_{index}.pb" for index in range(len(model.graph.output)))
        return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    def fix(self, model, *flags, inputs=None):
        """The result of `fix`, which is verified on the inputs if there are any."""
        how = ["--strict", "--inputs", self._save_inputs(inputs)] if inputs else ["--no-verify"]
        result = self.scratch / "fixed.onnx"
        self._succeed("fix", self._save(model), "-o", result, *how, *flags)
        return onnx.load(result)

    def fix_strictly(self, model):
        """The result of `fix`, which is verified on generated inputs."""
        result = self.scratch / "fixed.onnx"
        self._succeed("fix", self._save(model), "-o", result, "--strict")
        return onnx.load(result)

    def _save(self, model):
        path = self.scratch / "model.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    def _save_inputs(self, inputs):
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for index, value in enumerate(inputs):
            message = value if hasattr(value, "DESCRIPTOR") else numpy_helper.from_array(value)
            (folder / f"input_{index}.pb").write_bytes(message.SerializeToString())
        return folder

    def _call(self, *words):
        done = subprocess.run(
            [BINARY, *map(str, words)], capture_output=True, text=True, timeout=HANG_SECONDS
        )
        assert done.returncode in (0, 1), f"exit {done.returncode}: {done.stderr}"
        return done

    def _succeed(self, *words):
        done = self._call(*words)
        if done.returncode:
            raise Refused(done.stdout + done.stderr)
