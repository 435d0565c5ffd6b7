"""Finds the operators and element types for which a release of ONNX Runtime has no CPU kernel."""

import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from . import catalogue
from .environment import Environment

OLDEST_OPSET = 7
TYPES = [
    *("float", "float16", "bfloat16", "double", "bool", "string"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
]
# Values for required attributes. A kernel is looked up before it reads them.
PLACEHOLDERS = {"INT": 1, "FLOAT": 1.0, "INTS": [1], "FLOATS": [1.0], "STRING": "i->i"}

Typing = tuple[tuple[int, str], ...]
"""For each type variable, the first input that has it and its type."""


@dataclass(frozen=True)
class Probe:
    operator: str
    opset: int
    typing: Typing
    model: bytes


def one_node(node: onnx.NodeProto, types: dict[str, str], opset: int, ir_version: int) -> bytes:
    inputs = [
        helper.make_tensor_value_info(name, getattr(onnx.TensorProto, kind.upper()), None)
        for name, kind in types.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = helper.make_graph([node], "probe", inputs, outputs)
    imports = [helper.make_opsetid(*it) for it in {"": OLDEST_OPSET, node.domain: opset}.items()]
    model = helper.make_model(graph, opset_imports=imports, ir_version=ir_version)
    return bytes(model.SerializeToString())


def probes_of(schema: Any, opset: int) -> Iterator[Probe]:
    required = {name: it.type.name for name, it in schema.attributes.items() if it.required}
    if not set(required.values()) <= set(PLACEHOLDERS):
        return
    attributes: dict[str, Any] = {name: PLACEHOLDERS[kind] for name, kind in required.items()}
    choices: dict[str, tuple[int, list[str]]] = {}
    names = []
    for index, formal in enumerate(schema.inputs):
        allowed = [kind for kind in TYPES if f"tensor({kind})" in formal.types]
        is_new = formal.type_str not in choices and len(allowed) > 1
        is_given = formal.option.name != "Optional" or is_new
        names.append(f"x{index}" if is_given else "")
        if is_given:
            choices.setdefault(formal.type_str, (index, allowed))
    while names and not names[-1]:
        names.pop()
    outputs = [f"y{index}" for index in range(max(schema.min_output, 1))]
    node = helper.make_node(schema.name, names, outputs, **attributes)
    for kinds in itertools.product(*(allowed for _, allowed in choices.values())):
        bound = dict(zip(choices, kinds, strict=True))
        types = {
            name: bound[it.type_str] for name, it in zip(names, schema.inputs, strict=False) if name
        }
        typing = tuple((at, bound[it]) for it, (at, allowed) in choices.items() if len(allowed) > 1)
        yield Probe(schema.name, opset, typing, one_node(node, types, opset, ir_version=4))


@cache
def all_probes() -> list[Probe]:
    """One node for each version of each operator, and each choice of its inputs' types."""
    versions = {}
    history = sorted(onnx.defs.get_all_schemas_with_history(), key=lambda it: it.since_version)
    for schema in history:
        if schema.domain == "":
            versions[schema.name, max(schema.since_version, OLDEST_OPSET)] = schema
    return [
        probe
        for (_, opset), schema in sorted(versions.items())
        if not schema.deprecated
        for probe in probes_of(schema, opset)
    ]


@dataclass(frozen=True)
class Release:
    minor: int

    @property
    def environment(self) -> Environment:
        return catalogue.onnxruntime(self.minor).environment

    def answers(self, models: list[bytes]) -> list[str]:
        """For each model `loads`, `missing` if it lacks a kernel, or `fails` and a message."""
        self.environment.install()
        worker, answers = Path(__file__).with_name("kernel_worker.py").resolve(), list[str]()
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "models").write_text("\n".join(model.hex() for model in models))
            while len(answers) < len(models):
                done = self.environment.run(Path(scratch), worker, "models", str(len(answers)))
                if done.returncode > 0:
                    sys.exit(f"{self.environment.name} does not start: {done.stderr}")
                lines = [line.partition(" ") for line in done.stdout.splitlines()]
                answers += [answer for mark, _, answer in lines if mark == "answer"]
                if done.returncode < 0 and len(answers) < len(models):
                    answers.append("fails with a crash")
        return answers

    def newest(self, models: dict[int, bytes]) -> int:
        answers = zip(models, self.answers(list(models.values())), strict=True)
        return max(version for version, answer in answers if answer == "loads")

    def measure(self) -> dict[str, Any]:
        """Its newest versions, and the answer for each probe. They are kept beside it."""
        kept = self.environment.folder / f"kernels-{onnx.__version__}.json"
        if not kept.exists():
            relu = helper.make_node("Relu", ["x"], ["y"])
            binarizer = helper.make_node("Binarizer", ["x"], ["y"], domain="ai.onnx.ml")
            x, versions = {"x": "float"}, range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1)
            opset = self.newest({n: one_node(relu, x, n, 4) for n in versions})
            facts = {
                "opset": opset,
                "ir": self.newest({n: one_node(relu, x, 7, n) for n in range(4, 20)}),
                "ml": self.newest({n: one_node(binarizer, x, n, 4) for n in range(1, 10)}),
                "answers": self.answers([it.model for it in all_probes() if it.opset <= opset]),
            }
            kept.write_text(json.dumps(facts))
        return dict(json.loads(kept.read_text()))
