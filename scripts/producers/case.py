"""A case is a folder: the producer's model, its inputs, and what else the judge must know."""

import shutil
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Arrays = dict[str, Array]

MODEL = "model.onnx"
INPUTS = "inputs.npz"
# Only where activations are quantised: the outputs of the float model, in order.
UNQUANTISED = "unquantised.npz"
# The producer's own error. Such a case says nothing about onnxsmith.
NOT_MADE = "not-made"


def save(path: Path, arrays: Mapping[str, Any]) -> None:
    np.savez(path, **arrays)


def make(folder: Path, write: Callable[[Path], Arrays]) -> None:
    """`write` saves a model at the path it gets, and returns inputs. A case is made only once."""
    # The inputs come last, so they mark a case that was not interrupted.
    if (folder / INPUTS).exists() or (folder / NOT_MADE).exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        save(folder / INPUTS, write(folder / MODEL))
    except Exception:  # The producers share no narrower class.
        (folder / NOT_MADE).write_text(traceback.format_exc())
