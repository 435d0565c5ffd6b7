"""Calls the debug build of the command line, in which integer overflow is a panic."""

import json
import os
import shutil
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


def _codec(port):
    """The message for a port's values, and the conversions to it and from it."""
    return {
        "sequence_type": (onnx.SequenceProto, numpy_helper.from_list, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.from_optional, numpy_helper.to_optional),
        "map_type": (onnx.MapProto, numpy_helper.from_dict, numpy_helper.to_dict),
    }.get(
        port.type.WhichOneof("value"),
        (onnx.TensorProto, numpy_helper.from_array, numpy_helper.to_array),
    )


def _decode(encoded, port):
    message, _, to_value = _codec(port)
    return to_value(message.FromString(encoded))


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
        folder = self._save_inputs(model, inputs)
        flags = ["--inputs", folder, "--output", folder, "--threads", 1]
        self._succeed("run", self._save(model), *flags)
        return [
            _decode((folder / f"output_{index}.pb").read_bytes(), port)
            for index, port in enumerate(model.graph.output)
        ]

    def infer(self, model, *flags):
        """The annotated model, and the report."""
        result = self.scratch / "inferred.onnx"
        done = self._succeed("infer", self._save(model), "-o", result, "--format", "json", *flags)
        return onnx.load(result), json.loads(done.stdout)

    def fix(self, model, *flags, inputs=None):
        """The result of `fix`, which is verified on the inputs if there are any."""
        how = (
            ["--strict", "--inputs", self._save_inputs(model, inputs)]
            if inputs
            else ["--no-verify"]
        )
        result = self.scratch / "fixed.onnx"
        self._succeed("fix", self._save(model), "-o", result, *how, *flags)
        return onnx.load(result)

    def fix_strictly(self, model):
        """The result of `fix`, which is verified on generated inputs."""
        result = self.scratch / "fixed.onnx"
        self._succeed("fix", self._save(model), "-o", result, "--strict")
        return onnx.load(result)

    def fix_with_report(self, model, *flags):
        """The result of `fix`, or None if it is refused, and the report."""
        result = self.scratch / "fixed.onnx"
        done = self._call("fix", self._save(model), "-o", result, "--format", "json", *flags)
        return None if done.returncode else onnx.load(result), json.loads(done.stdout)

    def simplify(self, model, *flags):
        result = self.scratch / "simplified.onnx"
        self._succeed("simplify", self._save(model), "-o", result, *flags)
        return onnx.load(result)

    def compile(self, model, *flags):
        """The folder that `compile` writes, and its report."""
        folder = self.scratch / "compiled"
        shutil.rmtree(folder, ignore_errors=True)
        done = self._succeed("compile", self._save(model), "-o", folder, "--format", "json", *flags)
        return folder, json.loads(done.stdout)

    def report(self, *words):
        """The exit code of any command, and the JSON that it prints."""
        done = subprocess.run(
            [BINARY, "--format", "json", *map(str, words)],
            capture_output=True,
            text=True,
            timeout=HANG_SECONDS,
            cwd=self.scratch,
        )
        report = json.loads(done.stdout)
        assert report["ok"] == (done.returncode == 0), done.stderr
        return done.returncode, report

    def view(self, model, *flags, name="model.html"):
        """The file that `view` writes. The model may be a file's bytes."""
        self._succeed("view", self._save(model), "-o", self.scratch / name, *flags)
        return self.scratch / name

    def inspect(self, model):
        return json.loads(self._succeed("inspect", self._save(model), "--format", "json").stdout)

    def _save(self, model):
        path = self.scratch / "model.onnx"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return path

    def _save_inputs(self, model, inputs):
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        weights = {weight.name for weight in model.graph.initializer}
        ports = [port for port in model.graph.input if port.name not in weights]
        for index, (value, port) in enumerate(zip(inputs, ports, strict=False)):
            message = value if hasattr(value, "DESCRIPTOR") else _codec(port)[1](value)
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
        return done
