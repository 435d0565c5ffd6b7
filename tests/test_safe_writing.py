"""No write loses a file or lays one open, even if the process dies in the middle of it."""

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


@pytest.mark.parametrize(
    "command",
    ["run -o", "bench --runs 1 --trace", "extract --to y -o", "simplify -o", "infer -o", "fix -o"],
)
def test_no_output_takes_the_place_of_the_weights(onnxsmith, tmp_path, command):
    save(tmp_path / "m.onnx", 0, is_external=True)
    before = (tmp_path / "m.onnx.weights").read_bytes()
    code, report = onnxsmith.report(*command.split(), "./m.onnx.weights", "m.onnx")
    assert code == 2 and "would be lost" in str(report)
    assert (tmp_path / "m.onnx.weights").read_bytes() == before


def test_the_new_weights_of_a_private_model_are_private(onnxsmith, tmp_path):
    save(tmp_path / "m.onnx", 0, is_external=True)
    (tmp_path / "m.onnx").chmod(0o600)
    assert onnxsmith.report("simplify", "m.onnx", "-o", "m.onnx")[0] == 0
    assert (tmp_path / "m.onnx.data").stat().st_mode & 0o777 == 0o600
