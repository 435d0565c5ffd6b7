"""The command among other programs: terminals, pipes, completion, `man` and CI."""

import json
import os
import re
import subprocess

import numpy as np
import onnx
import pytest
from command import BINARY, REPOSITORY
from written import convolutions

pty = pytest.importorskip("pty")
FIX = ["fix", REPOSITORY / "examples/face.onnxtxt", "--opset", "11", "--dry-run"]


def on_a_terminal(words, **variables):
    ours, theirs = pty.openpty()
    environment = {"TERM": "xterm", **variables}
    with subprocess.Popen([BINARY, *words], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        try:
            while piece := os.read(ours, 1 << 16):
                shown += piece
        except OSError:
            os.close(ours)
    return shown.decode()


def test_a_terminal_gets_colours_and_progress_unless_told():
    shown, plain = on_a_terminal(FIX), on_a_terminal(FIX, NO_COLOR="1")
    assert "\x1b[1m" in shown and "verifying" in shown
    assert "\x1b[1m" not in plain and "\x1b[3" not in plain
    # The line of progress is wiped before the report.
    assert shown.rindex("\x1b[2K") < shown.index("batchnorm-spatial")


def test_the_bar_of_reduce_fills_as_the_model_shrinks(tmp_path):
    nodes = " ".join(f"t{at + 1} = {'Neg' if at else 'Cosh'} (t{at})" for at in range(16))
    text = f'<ir_version: 8, opset_import: ["" : 14]> g (float[2] t0) => (float[2] t16) {{{nodes}}}'
    (tmp_path / "m.onnxtxt").write_text(text)
    # A try must last until the line is drawn again.
    command = ["sh", "-c", 'sleep 0.3; ! grep -q Cosh "$0"', "{}"]
    words = ["reduce", tmp_path / "m.onnxtxt", "-o", tmp_path / "small.onnx", "--", *command]
    shown = on_a_terminal(words, PATH=os.environ["PATH"])
    lines = re.findall(r"\[([=> ]{24})\] try (\d+), with (\d+) node", shown)
    filled = [bar.count("=") for bar, _, _ in lines]
    assert lines[0][1:] == ("1", "16") and filled[0] == 0
    # The last halving may be the last try, after which nothing is drawn.
    assert filled == sorted(filled) and filled[-1] >= 18
    assert shown.rindex("\x1b[2K") < shown.index("16 → 1 node")


def test_a_pipe_gets_neither():
    said = subprocess.run([BINARY, *FIX], capture_output=True, text=True, check=True).stderr
    assert "\x1b" not in said and "verifying" not in said


@pytest.mark.parametrize("words", ["ops", "man", "completions zsh", "targets --format json"])
def test_a_closed_pipe_is_no_error(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([BINARY, *words.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has it")
@pytest.mark.parametrize("words", ["completions zsh", "targets --format json"])
def test_a_full_disk_is_an_error(words):
    with open("/dev/full", "wb") as full:
        done = subprocess.run([BINARY, *words.split()], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and b"cannot write to standard output" in done.stderr


def test_a_model_from_a_pipe_is_verified_on_given_inputs(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 14]> g (float[2] x) => (float[2] y) {y = HardSwish(x)}'
    )
    np.savez(tmp_path / "in.npz", x=np.float32([-1, 2]))
    words = ["fix", "/dev/stdin", "--opset", "11", "--dry-run", "--inputs", tmp_path / "in.npz"]
    done = subprocess.run([BINARY, *words], input=model.SerializeToString(), capture_output=True)
    assert b"verified on the given inputs" in done.stderr


def test_outputs_are_written_as_safetensors_under_that_name(onnxsmith, tmp_path):
    text = '<ir_version: 8, opset_import: ["" : 14]> g (float[2] x) => (float[2] y) {y = Neg (x)}'
    (tmp_path / "m.onnxtxt").write_text(text)
    np.savez(tmp_path / "in.npz", x=np.float32([-1, 2]))
    assert onnxsmith.report("run", "m.onnxtxt", "--inputs", "in.npz", "-o", "y.safetensors")[0] == 0
    written = (tmp_path / "y.safetensors").read_bytes()
    end = 8 + int.from_bytes(written[:8], "little")
    entry = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
    assert json.loads(written[8:end]) == {"y": entry}
    assert written[end:] == np.float32([1, -2]).tobytes()


def test_a_pointer_in_the_place_of_inputs_is_called_one(onnxsmith, tmp_path):
    text = '<ir_version: 8, opset_import: ["" : 14]> g (float[2] x) => (float[2] y) {y = Neg (x)}'
    (tmp_path / "m.onnxtxt").write_text(text)
    for flag in "--inputs=in.npz", "--inputs=in.safetensors", "--input=x=in.npy":
        (tmp_path / flag.split("=")[-1]).write_text("version https://git-lfs.github.com/spec/v1\n")
        code, report = onnxsmith.report("run", "m.onnxtxt", flag)
        assert code == 2 and "Git LFS pointer" in str(report)


def test_bash_completes_a_flag():
    script = """source <("$0" completions bash); COMP_WORDS=(onnxsmith fix --dry) COMP_CWORD=2
        _onnxsmith onnxsmith --dry fix; echo "${COMPREPLY[@]}" """
    assert subprocess.check_output(["bash", "-c", script, BINARY]) == b"--dry-run\n"


def test_each_command_has_a_manual_page(onnxsmith, tmp_path):
    assert "onnxsmith.1" in " ".join(onnxsmith.report("man", "-o", "man1")[1]["files"])
    assert r"\-\-target horizon\-x3" in (tmp_path / "man1/onnxsmith-fix.1").read_text()


def test_several_models_are_all_checked_and_the_worst_decides(onnxsmith, tmp_path):
    onnx.save(convolutions(), tmp_path / "good.onnx")
    assert onnxsmith.report("check", "good.onnx", "good.onnx")[0] == 0
    assert onnxsmith.report("check", FIX[1], "good.onnx")[0] == 1
    code, report = onnxsmith.report("check", "missing.onnx", FIX[1], "good.onnx")
    missing, bad, good = report["files"]
    assert (code, missing["error"]["kind"], good["path"]) == (2, "file", "good.onnx")
    assert good["ok"] and not bad["ok"] and bad["diagnostics"][0]["code"] == "batchnorm-spatial"
