"""Imports a saved model, runs the result in ONNX Runtime, and compares it with the framework.

The outcome for a model is one of these:

  right    the outputs match
  refused  onnxsmith said that it cannot be imported
  unrun    the result is valid, but ONNX Runtime lacks a kernel for it even as the target
  failed   onnxsmith crashed or reported a bug of its own, or its result is invalid or does not run
  wrong    the result gives other outputs
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

Outcome = tuple[str, str]
Array = np.ndarray[Any, Any]

# Relative, and absolute as a share of the largest expected magnitude or of 1.
TOLERANCES = {"float16": (1e-2, 5e-3)}
USUAL_TOLERANCE = (1e-4, 1e-5)
# These come with the exit code of a refusal.
BUGS = ("results-differ", "internal-error")


def difference(actual: Array, expected: Array, is_arbitrary: bool) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    if is_arbitrary:
        return None
    if expected.dtype.kind != "f":
        return None if np.array_equal(actual, expected) else "has other elements"
    got, wanted = actual.astype(np.float64), expected.astype(np.float64)
    relative, absolute = TOLERANCES.get(expected.dtype.name, USUAL_TOLERANCE)
    # A huge entry would hide every error in the others.
    scale = np.abs(wanted[np.abs(wanted) < 1e3]).max(initial=1)
    is_close = np.isclose(got, wanted, rtol=relative, atol=absolute * scale, equal_nan=True)
    if is_close.all():
        return None
    return f"has {got[~is_close][0]} for {wanted[~is_close][0]}, at {(~is_close).sum()} places"


def session(model: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def compare(model: Path, folder: Path) -> Outcome:
    """The folder has inputs*.npz, each with an expected*.npz that is in the outputs' order."""
    running = session(model)
    for path in sorted(folder.glob("inputs*.npz")):
        outputs = running.run(None, dict(np.load(path)))
        expected = np.load(path.with_name(path.name.replace("inputs", "expected")))
        if len(outputs) != len(expected):
            return "wrong", f"it has {len(outputs)} outputs, not {len(expected)}"
        for number, (actual, wanted) in enumerate(zip(outputs, expected.values(), strict=True)):
            if cause := difference(actual, wanted, (folder / "arbitrary").exists()):
                return "wrong", f"on {path.name}, output {number} {cause}"
    return "right", ""


def judge(tool: Path, folder: Path, flags: Sequence[str]) -> Outcome:
    model = next(it for it in [folder / "model.pt2", folder / "model-symbol.json"] if it.exists())
    own = folder / "flags.txt"
    flags = [*flags, *(own.read_text().splitlines() if own.exists() else [])]
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "result.onnx")
        for target in [], ["--target", "onnxruntime"]:
            command = [str(it) for it in (tool, "import", model, "-o", result, *flags, *target)]
            done = subprocess.run([*command, "--format=json"], capture_output=True, text=True)
            if done.returncode == 1:
                found = json.loads(done.stdout).get("diagnostics", [])
                errors = [it["message"] for it in found if it["severity"] == "error"]
                if any(it["code"] in BUGS for it in found):
                    return "failed", "; ".join(errors)
                return "unrun" if target else "refused", "; ".join(errors)
            if done.returncode != 0:
                return "failed", done.stderr.strip()
            try:
                onnx.checker.check_model(result, full_check=True)
                return compare(result, folder)
            except Exception as error:  # ONNX's and ONNX Runtime's share no narrower class.
                cause = str(error)
                if "NOT_IMPLEMENTED" not in cause:
                    return "failed", cause
    return "unrun", cause
