"""Puts one case through onnxsmith's commands, and compares each result with the oracle."""

import filecmp
import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from . import oracle
from .case import INPUTS, MODEL, NOT_MADE, Arrays

TIMEOUT_SECONDS = 600
# A valid model passes `fix` untouched, so it is also sent to an opset that no producer wrote.
REWRITES = ("simplify", "fix", "fix --target=onnxruntime --opset=22")


class Shortfall(Exception):
    """A command falls short; the message says how."""


@dataclass
class Verdict:
    left_out: str | None = None
    """Why the case says nothing about onnxsmith."""
    shortfalls: dict[str, str] = field(default_factory=dict)
    """By command."""
    warnings: dict[str, str] = field(default_factory=dict)
    """The first message of each code."""


def is_valid(model: Path, outputs: Arrays) -> bool:
    """ONNX's checker takes it, and the outputs have the sizes that it declares."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return all(
        not axis.HasField("dim_value") or axis.dim_value == size
        for port in onnx.load(model).graph.output
        if port.name in outputs
        for axis, size in zip(
            port.type.tensor_type.shape.dim, outputs[port.name].shape, strict=False
        )
    )


@dataclass(frozen=True)
class Trial:
    tool: Path
    case: Path
    truth: oracle.Oracle
    scratch: Path
    verdict: Verdict

    def call(self, command: str, *flags: str | Path) -> None:
        words = [self.tool, *command.split(), self.case / MODEL, *flags, "--format=json"]
        try:
            done = subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise Shortfall("it does not end") from error
        if done.returncode not in (0, 1, 2) or not done.stdout:
            raise Shortfall(f"exit {done.returncode}: {done.stderr}")
        report = json.loads(done.stdout)
        errors = [report["error"]["message"]] if "error" in report else []
        for it in report.get("diagnostics", []):
            if it["severity"] == "error":
                errors.append(f"[{it['code']}] {it['message']}")
            else:
                self.verdict.warnings.setdefault(it["code"], it["message"])
        if done.returncode != 0:
            raise Shortfall(f"exit {done.returncode}: {'; '.join(dict.fromkeys(errors))}")

    def check(self) -> None:
        try:
            self.call("check")
        except Shortfall as shortfall:
            # ONNX Runtime runs some invalid files, and it is right to report those.
            is_refusal = str(shortfall).startswith("exit 1:")
            if not is_refusal or is_valid(self.case / MODEL, self.truth.expected):
                raise

    def run(self) -> str | None:
        result = self.scratch / "outputs.npz"
        self.call("run", "--inputs", self.case / INPUTS, "--output", result, "--threads=1")
        return self.truth.difference(dict(np.load(result)))

    def rewrite(self, command: str, flags: list[str]) -> str | None:
        result = self.scratch / MODEL
        self.call(command, "-o", result, *flags)
        if filecmp.cmp(result, self.case / MODEL, shallow=False):
            return None
        try:
            outputs = oracle.compute(result, self.truth.inputs)
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            return f"ONNX Runtime rejects the result: {error}"
        return self.truth.difference(outputs)


def judge(tool: Path, case: Path, is_large: bool) -> Verdict:
    if (case / NOT_MADE).exists():
        return Verdict(f"not made: {(case / NOT_MADE).read_text().strip().splitlines()[-1]}")
    try:
        truth = oracle.consult(case)
    except Exception as error:  # ONNX Runtime's errors share no narrower class.
        return Verdict(f"ONNX Runtime rejects it: {error}")
    verdict = Verdict()
    flags = [f"--inputs={case / INPUTS}"] if is_large else []
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(tool, case, truth, Path(scratch), verdict)
        steps: dict[str, Callable[[], str | None]] = {
            "check": trial.check,
            "run": trial.run,
            **{it: partial(trial.rewrite, it, flags) for it in REWRITES},
        }
        for command, step in steps.items():
            try:
                cause = step()
            except Shortfall as shortfall:
                cause = str(shortfall)
            if cause:
                verdict.shortfalls[command] = cause
    return verdict
