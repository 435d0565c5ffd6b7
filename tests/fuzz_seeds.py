"""Writes the inputs from which `scripts/fuzz` starts.

    fuzz_seeds.py CORPUS [FOLDER...]

The .pt2 archives under the folders join them, such as those of `scripts.importing --keep`.
"""

import contextlib
import hashlib
import io
import json
import os
import sys
import zipfile
from pathlib import Path

# Outside pytest, conftest.py does not see to this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
from archives import Program, params, saved
from damage.layers import random_model
from models import batch
from oracle import judged_at
from registry import OPSETS_WITH_CHANGES
from test_fixtures import FIXTURES, sections

SEPARATOR = b"\n-8<-\n"
MOST_BYTES = 1 << 15
# Each with its attributes and the shapes of its weights, for an input of 1x2x4x4.
MXNET_LAYERS = [
    ("Convolution", {"kernel": "(3, 3)", "pad": "(1, 1)", "num_filter": "2"}, [(2, 2, 3, 3), (2,)]),
    ("Deconvolution", {"kernel": "(2, 2)", "stride": "(2, 2)", "num_filter": "1"}, [(2, 1, 2, 2)]),
    ("FullyConnected", {"num_hidden": "2", "flatten": "True"}, [(2, 32), (2,)]),
    ("BatchNorm", {"eps": "1e-5", "axis": "1", "fix_gamma": "False"}, [(2,)] * 4),
    ("LayerNorm", {"axis": "-1"}, [(4,)] * 2),
    ("Pooling", {"kernel": "(3, 3)", "pool_type": "avg", "pooling_convention": "full"}, []),
    ("Pooling", {"kernel": "(2, 2)", "pool_type": "max", "stride": "(2, 2)", "pad": "(1, 1)"}, []),
    ("LeakyReLU", {"act_type": "prelu"}, [(2,)]),
    ("L2Normalization", {"mode": "channel"}, []),
    ("UpSampling", {"scale": "2", "sample_type": "nearest"}, []),
    ("Reshape", {"shape": "(0, -3, -4, 2, -1)"}, []),
    ("SliceChannel", {"num_outputs": "2", "axis": "1"}, []),
    ("slice_axis", {"axis": "2", "begin": "1", "end": "None"}, []),
    ("transpose", {"axes": "(0, 2, 3, 1)"}, []),
    ("Concat", {"dim": "1"}, [(1, 1, 4, 4)]),
    ("sum", {"axis": "(2, 3)", "keepdims": "1"}, []),
    ("_mul_scalar", {"scalar": "0.5"}, []),
]


def models():
    for path in sorted(FIXTURES.glob("*/*.txt")):
        with contextlib.suppress(onnx.parser.ParseError):
            yield onnx.parser.parse_model(sections(path)["model"])
    yield from map(random_model, range(20))
    for opset in OPSETS_WITH_CHANGES:
        cases = {case.op_type: case for case, *_ in judged_at(opset)}
        yield from (batch([case])[0] for case in cases.values())


def entries(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name.partition("/")[2]: opened.read(name) for name in opened.namelist()}


def archives(folders):
    program = Program(x=["s0", 3])
    weight = program.weight("w", np.float32([1, 2, 3]))
    own = program.archive(program.call("aten.mv.default", ["s0"], self="x", vec=weight))
    yield own
    for archive in [own, *(it.read_bytes() for top in folders for it in top.rglob("*.pt2"))]:
        yield SEPARATOR.join(name.encode() + b"\n" + it for name, it in entries(archive).items())


def pickles(folders):
    for protocol in (2, 3, 4, 5):
        yield entries(saved(np.ones((2, 3), np.float32), protocol))["data.pkl"]
    for path in (it for top in folders for it in top.rglob("*.pt2")):
        inner = [it for name, it in entries(path.read_bytes()).items() if name.endswith(".pt")]
        yield from (entries(it)["data.pkl"] for it in inner if it.startswith(b"PK"))


def checkpoints():
    for op, attributes, shapes in MXNET_LAYERS:
        weights = {f"w{index}": np.ones(shape, np.float32) for index, shape in enumerate(shapes)}
        nodes = [{"op": "null", "name": name} for name in ["data", *weights]]
        links = [[index, 0] for index in range(len(nodes))]
        nodes.append({"op": op, "name": "layer", "attrs": attributes, "inputs": links})
        symbol = json.dumps({"nodes": nodes, "heads": [[len(links), 0]]})
        yield SEPARATOR.join([symbol.encode(), params(weights), b"1x2x4x4"])


def main(corpus, *folders):
    found = list(models())
    seeds = {
        "protobuf": [model.SerializeToString() for model in found],
        "text": [onnx.printer.to_text(model).encode() for model in found],
        "pt2": archives(folders),
        "pickle": pickles(folders),
        "mxnet": checkpoints(),
    }
    for target, inputs in seeds.items():
        (corpus / target).mkdir(parents=True, exist_ok=True)
        for data in (it for it in inputs if len(it) <= MOST_BYTES):
            (corpus / target / hashlib.sha256(data).hexdigest()[:16]).write_bytes(data)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
