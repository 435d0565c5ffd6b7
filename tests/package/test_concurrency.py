"""Threads, signals and forks. A fault here is a hang, so each case is a process of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from command import HANG_SECONDS

PRELUDE = """
import os, signal, threading, time
import numpy as np
import onnxsmith, samples

options = onnxsmith.SessionOptions(intra_op_num_threads=2)
session = onnxsmith.InferenceSession(samples.counting(), options)
x = np.random.default_rng(0).normal(size=(256, 256)).astype("f") / 16
endless, short = {"passes": 1 << 21, "x": x}, {"passes": 2, "x": x}
expected = np.tanh(np.linalg.matrix_power(np.tanh(x @ x), 2))

def assert_works():
    np.testing.assert_allclose(session.run(None, short)[0], expected, atol=1e-5)

def interrupted(call):
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        call()
    except KeyboardInterrupt:
        return True

signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def succeeds(script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    folder = Path(__file__).parent
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, done.stderr


def test_ctrl_c_ends_a_run_and_the_session_goes_on():
    succeeds("""
        assert interrupted(lambda: session.run(None, endless))
        assert_works()
    """)


def test_ctrl_c_ends_a_single_long_node():
    succeeds("""
        from onnx.numpy_helper import from_array
        model = samples.parsed("g (float[1,32,n,n] x) => (float[1,32,?,?] y) { y = Conv (x, w) }")
        model.graph.initializer.append(from_array(np.ones((32, 32, 128, 128), "f"), "w"))
        session = onnxsmith.InferenceSession(model, options)
        assert interrupted(lambda: session.run(None, {"x": np.zeros((1, 32, 1700, 1700), "f")}))
    """)


def test_ctrl_c_ends_a_verification_and_nothing_is_written(tmp_path):
    succeeds(f"""
        output = {str(tmp_path / "fixed.onnx")!r}
        fixing = lambda: onnxsmith.fix(samples.counting(), output, opset=11, inputs=endless)
        assert interrupted(fixing)
    """)
    assert not list(tmp_path.iterdir())


def test_other_threads_go_on_and_can_end_a_run():
    succeeds("""
        asked, errors = onnxsmith.RunOptions(), []
        def run():
            try:
                session.run(None, endless, asked)
            except onnxsmith.RunError as error:
                errors.append(error)
        threads = [threading.Thread(target=run) for _ in range(2)]
        [thread.start() for thread in threads]
        time.sleep(0.3)
        assert_works()
        asked.terminate = True
        [thread.join() for thread in threads]
        assert len(errors) == 2
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("is_busy", [False, True])
def test_a_forked_child_runs_and_drops_the_session(is_busy):
    succeeds(f"""
        assert_works()
        if {is_busy}:
            threading.Thread(target=session.run, args=(None, endless), daemon=True).start()
        for _ in range(5):
            time.sleep(0.05)
            if (child := os.fork()) == 0:
                assert_works()
                assert {is_busy} or len(os.listdir("/proc/self/task")) == 2
                del session
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        assert_works()
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_contiguous_input_is_not_copied():
    succeeds("""
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
        for element, dtype in [("float", "f4"), ("int64", "i8"), ("float16", "f2")]:
            text = f"g ({element}[n] x, int64 i) => ({element} y) {{ y = Gather (x, i) }}"
            session, before = onnxsmith.InferenceSession(samples.parsed(text)), peak()
            # Its pages are never written, so only a copy would take memory.
            x = np.zeros(1 << 27, dtype)
            assert session.run(None, {"x": x, "i": 5})[0] == 0
            assert peak() - before < x.nbytes / 10, element
    """)
