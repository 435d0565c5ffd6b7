"""A process that dies in the middle of a write leaves the old output as it was."""

import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest
from command import BINARY, HANG_SECONDS
from onnx import numpy_helper
from written import parse

resource = pytest.importorskip("resource")


def save(path, seed, is_external):
    model = parse("g (float[1,256] x) => (float[1,256] y) { y = MatMul (x, w) }")
    weights = np.random.default_rng(seed).standard_normal((256, 256), np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, path, save_as_external_data=is_external, location=f"{path.name}.weights")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a draft has a name, and stays")
@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "fix --opset 11 -o out/model.onnx",
        "convert --dtype fp16 -o out/model.onnx",
        "compile --no-verify -o out",
        "compile --no-verify --to torch -o out",
    ],
)
def test_a_kill_changes_nothing(tmp_path, command, is_external):
    def run(name, most_bytes):
        # The kernel kills the process at the write that passes the limit.
        def limit():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

        words = [BINARY, *command.split(), name]
        done = subprocess.run(
            words, cwd=tmp_path, capture_output=True, preexec_fn=limit, timeout=HANG_SECONDS
        )
        return done.returncode, {it.name: it.read_bytes() for it in (tmp_path / "out").iterdir()}

    (tmp_path / "out").mkdir()
    for seed, name in enumerate(["old.onnx", "new.onnx"]):
        save(tmp_path / name, seed, is_external)
    code, before = run("old.onnx", 1 << 30)
    assert code == 0
    for most_bytes in (0, 100, 100_000):
        assert run("new.onnx", most_bytes) == (-signal.SIGXFSZ, before)
    code, after = run("new.onnx", 1 << 30)
    assert code == 0 and after != before
