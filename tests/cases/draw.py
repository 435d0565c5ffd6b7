"""The random choices from which a case of one operator is made."""

import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper
from registry import allowed_types, schema

COMPLEX = (TensorProto.COMPLEX64, TensorProto.COMPLEX128)


class Generators(dict):
    """For each operator of one domain, the function that makes a case from a Draw."""

    def generates(self, *op_types):
        def register(generator):
            self.update(dict.fromkeys(op_types, generator))
            return generator

        return register


GENERATORS = Generators()
generates = GENERATORS.generates


class Weight(np.ndarray):
    """An operand that is an initializer, and not an input of the graph."""


def weight(values, dtype=None):
    return np.asarray(values, dtype).view(Weight)


def is_float(dtype):
    return "float" in np.dtype(dtype).name


@dataclass
class Case:
    """One node with its operands."""

    name: str
    op_type: str
    opset: int
    operands: list
    attributes: dict
    output_count: int = 1
    # From the specification, where ONNX Runtime cannot run the node or contradicts it.
    expected: list | None = None
    # The oldest opset that can hold the node's attributes and computed operands.
    oldest: int = 7
    has_computed_parameter: bool = False

    def __str__(self):
        def show(x):
            if x is None:
                return "-"
            kind = "weight " if isinstance(x, Weight) else ""
            return f"{kind}{x.dtype}{list(x.shape)}{f'={x.tolist()}' if x.size < 9 else ''}"

        return f"{self.name}({', '.join(map(show, self.operands))}) {self.attributes}"


class Draw(random.Random):
    def __init__(self, op_type, opset, number):
        self.name = f"{op_type}_{opset}_{number}"
        super().__init__(self.name)
        self.op_type, self.opset, self.oldest = op_type, opset, 7
        self.numpy = np.random.default_rng(self.getrandbits(64))
        self.has_computed_parameter = False

    def chance(self, probability=0.5):
        return self.random() < probability

    def needs(self, opset, condition=True):
        if condition:
            self.oldest = max(self.oldest, opset)

    def has(self, attribute):
        return attribute in schema(self.op_type, self.opset).attributes

    def maybe(self, attribute, *choices):
        """One of the choices or, as always if the opset lacks the attribute, None."""
        return self.choice([None, *choices]) if self.has(attribute) else None

    def dtype(self, index=0, side="inputs", strings=True):
        codes = allowed_types(self.op_type, self.opset, side, index)
        codes = [code for code in codes if code <= TensorProto.BFLOAT16 and code not in COMPLEX]
        codes = [code for code in codes if strings or code != TensorProto.STRING]
        prefers_float = TensorProto.FLOAT in codes and self.chance(0.4)
        code = TensorProto.FLOAT if prefers_float else self.choice(codes)
        return helper.tensor_dtype_to_np_dtype(code)

    def size(self, empty=True):
        return 0 if empty and self.chance(0.04) else self.choice([1, 1, 2, 3, 3, 4, 5])

    def shape(self, least=0, most=4, empty=True):
        return [self.size(empty) for _ in range(self.randint(least, most))]

    def stretchable(self, shape):
        """A shape that broadcasts to the given one."""
        kept = shape[self.randint(0, len(shape)) :] if self.chance() else shape
        return [1 if self.chance(0.3) else size for size in kept]

    def axis(self, rank):
        return self.spelled(self.randrange(rank), rank)

    def axes(self, rank, least=1):
        chosen = self.sample(range(rank), self.randint(least, rank))
        return [self.spelled(axis, rank) for axis in chosen]

    def spelled(self, axis, rank):
        return axis - rank if self.opset >= 11 and self.chance() else axis

    def tensor(self, shape, dtype, extreme=False):
        """Small numbers or, if `extreme`, the type's edge cases among them."""
        dtype, shape = np.dtype(dtype), tuple(shape)
        if dtype.kind == "O":
            return np.array(
                self.numpy.choice(["", "a", "b", "größer"], shape).tolist(), object
            ).reshape(shape)
        if dtype.kind == "b":
            return np.asarray(self.numpy.random(shape) < 0.5)
        if is_float(dtype):
            values = np.asarray(self.numpy.normal(0, 1.5, shape)).astype(dtype)
            edges = [np.nan, np.inf, -np.inf, -0.0, 0, 0.5, 1.5, 2.5, -0.5, 30, -30]
        else:
            limits = np.iinfo(dtype)
            values = np.asarray(self.numpy.integers(max(limits.min, -5), 6, shape, dtype))
            edges = [limits.min, limits.max, limits.max - 1, limits.max // 2]
        if extreme:
            picked = self.numpy.choice(np.array(edges, dtype), shape)
            values = np.where(self.numpy.random(shape) < 0.3, picked, values)
        return values

    def data(self, least=0, most=4, empty=True):
        return self.operand(self.tensor(self.shape(least, most, empty), self.dtype()))

    def operand(self, array):
        return weight(array) if self.chance(0.2) else np.asarray(array)

    def parameter(self, values, since=7, dtype=np.int64):
        """An operand that is mostly constant, and was an attribute before the opset `since`."""
        if self.chance(0.75):
            return weight(values, dtype)
        self.needs(since)
        self.has_computed_parameter = True
        return np.asarray(values, dtype)

    def case(self, *operands, outputs=1, expected=None, **attributes):
        operands = list(operands)
        while operands and operands[-1] is None:
            operands.pop()
        attributes = {name: value for name, value in attributes.items() if value is not None}
        expected = None if expected is None else [np.asarray(expected)]
        return Case(
            self.name,
            self.op_type,
            self.opset,
            operands,
            attributes,
            outputs,
            expected,
            self.oldest,
            self.has_computed_parameter,
        )
