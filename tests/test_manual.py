"""The manual's commands work, on small stand-ins for their models, and its links lead somewhere."""

import json
import os
import re
import shlex
import subprocess

import numpy as np
import onnx
import pytest
from archives import Program, params
from command import BINARY, REPOSITORY
from manual import PAGES, blocks
from written import parse, tensors_of

# It finds a TensorRT that does not fit, and the stand-in has a node that the X3 lacks.
FINDS_ERRORS = ("doctor", "check")
NETWORK = """g (float[SIZES] pixel_values) => (float[?,3] y)
    <float[3,3,1,1] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
    small = MaxPool <kernel_shape = [4, 4], strides = [16, 16]> (pixel_values)
    mixed = Conv (small, w)
    "/layer1/Add_output_0" = Add (mixed, small)
    gated = HardSwish ("/layer1/Add_output_0")
    "/layer2/Add_output_0" = Add (gated, "/layer1/Add_output_0")
    pooled = GlobalAveragePool ("/layer2/Add_output_0")
    y = Flatten (pooled) }"""
DETECTOR = """g (float[1,3,8,8] x) => (int64[4,n] y) <float[1,3,1,1] w = {1, 2, 3}> {
    scores = Conv (x, w) kept = Relu (scores) y = NonZero (kept) }"""


def commands(page):
    lines = "".join(blocks(page.read_text(encoding="utf-8"), "sh|console")).splitlines()
    found = (re.match(r"(?:\$ )?(?:onnxsmith|cargo run --release --) (.*)", it) for it in lines)
    return [shlex.split(it[1], comments=True) for it in found if it]


def stage(folder, words):
    sizes = "N,3,224,224" if "--input-shape" in words else "1,3,32,32"
    network = parse(NETWORK.replace("SIZES", sizes))
    tracker = onnx.parser.parse_model((REPOSITORY / "examples/tracker.onnxtxt").read_text())
    models = dict.fromkeys(["model", "old", "new", "vit"], network)
    models |= {"detector": parse(DETECTOR), "tracker": tracker, "models/tracker_int64": tracker}
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    feed = {
        "pixel_values": np.ones((1, 3, 224, 224) if "N" in sizes else (1, 3, 32, 32), np.float32)
    }
    np.savez(folder / "dump.npz", **feed, **tensors_of(network, feed))
    program = Program(x=["s0", 3], vector=[3])
    product = program.call("aten.mv.default", ["s0"], self="x", vec="vector")
    (folder / "model.pt2").write_bytes(program.archive(product))
    nodes = [{"op": "null", "name": "data"}, {"op": "relu", "name": "y", "inputs": [[0, 0]]}]
    (folder / "model-symbol.json").write_text(json.dumps({"nodes": nodes, "heads": [[1, 0]]}))
    (folder / "model-0000.params").write_bytes(params({}))


@pytest.mark.skipif(os.name != "posix", reason="the commands are for a POSIX shell")
@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_work(page, tmp_path):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    (tmp_path / "models").mkdir()
    (tmp_path / "mnnconvert").write_text('#!/bin/sh\ngrep -q HardSwish "$4" && echo Not Support')
    (tmp_path / "mnnconvert").chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    for words in commands(page):
        stage(tmp_path, words)
        command = [BINARY, *words]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == int(words[0] in FINDS_ERRORS), f"{words}: {done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]
            assert anchor in anchors, f"{path}#{anchor}"
