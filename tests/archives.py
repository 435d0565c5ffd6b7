"""Writes small .pt2 archives and MXNet checkpoints, so that these tests need neither framework."""

import io
import json
import pickle
import struct
import sys
import types
import zipfile
from collections import OrderedDict
from unittest import mock

import numpy as np

CODES = {"int64": 5, "float32": 7}


def tensor(name):
    return {"as_tensor": {"name": name}}


def size(value):
    if isinstance(value, int):
        return {"as_int": value}
    text = f"Symbol('{value}', positive=True, integer=True)"
    return {"as_expr": {"expr_str": text, "hint": {"as_int": 9}}}


def meta(shape, dtype="float32", strides=None, offset=0):
    traced = [it if isinstance(it, int) else 9 for it in shape]
    strides = strides or [int(np.prod(traced[axis + 1 :])) for axis in range(len(shape))]
    return {
        "dtype": CODES[dtype],
        "sizes": [size(it) for it in shape],
        "strides": [size(it) for it in strides],
        "storage_offset": size(offset),
        "device": {"type": "cpu", "index": None},
        "layout": 7,
    }


def argument(value):
    if isinstance(value, dict):
        return value
    kinds = {str: tensor, int: size, float: lambda it: {"as_float": it}}
    return kinds.get(type(value), lambda it: {"as_ints": it})(value)


class Program:
    def __init__(self, **inputs):
        self.values = {name: meta(shape) for name, shape in inputs.items()}
        self.inputs = [(tensor(it), {"user_input": {"arg": tensor(it)}}) for it in inputs]
        self.nodes, self.weights, self.files = [], {}, {}
        self.top = {"schema_version": {"major": 8, "minor": 20}}

    def weight(self, name, storage, description=None, pickled=False):
        description = description or meta(storage.shape)
        self.values[name] = description
        self.inputs.insert(0, (tensor(name), {"parameter": {"parameter_name": name}}))
        self.weights[name] = {"path_name": name, "use_pickle": pickled, "tensor_meta": description}
        self.files[f"data/weights/{name}"] = storage if pickled else storage.tobytes()
        return name

    def call(self, target, shape, /, **arguments):
        name, line = f"result{len(self.nodes)}", len(self.nodes) + 10
        self.values[name] = meta(shape)
        trace = (
            f'File "/home/someone/net.py", line {line}, in forward\n    y = step{line}(x)\n'
            '  File "/lib/site-packages/torch/nn/functional.py", line 1, in f\n    pass'
        )
        self.nodes.append(
            {
                "target": f"torch.ops.{target}",
                "inputs": [{"name": key, "arg": argument(it)} for key, it in arguments.items()],
                "outputs": [tensor(name)],
                "metadata": {"stack_trace": trace, "nn_module_stack": "L,,Net;L,body.0,Block"},
            }
        )
        return name

    def json(self, *outputs):
        graph = {
            "inputs": [it for it, _ in self.inputs],
            "outputs": [tensor(it) for it in outputs],
            "nodes": self.nodes,
            "tensor_values": self.values,
        }
        signature = {
            "input_specs": [it for _, it in self.inputs],
            "output_specs": [{"user_output": {"arg": tensor(it)}} for it in outputs],
        }
        return json.dumps({"graph_module": {"graph": graph, "signature": signature}, **self.top})

    def archive(self, *outputs):
        return zipped(
            {
                "archive_format": "pt2",
                "models/model.json": self.json(*outputs),
                "data/weights/model_weights_config.json": json.dumps({"config": self.weights}),
                **self.files,
            }
        )


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, contents in files.items():
            archive.writestr(f"any name/{name}", contents)
    return buffer.getvalue()


def saved(array, protocol=2):
    """What torch.save writes for a state dictionary with one float32 tensor, `w`."""
    modules = {name: types.ModuleType(name) for name in ("torch", "torch._utils")}

    def named(module, name):
        setattr(modules[module], name, type(name, (), {"__module__": module}))
        return getattr(modules[module], name)

    rebuild, storage = named("torch._utils", "_rebuild_tensor_v2"), named("torch", "FloatStorage")
    memory = object()

    class Tensor:
        def __reduce__(self):
            strides = tuple(it // 4 for it in array.strides)
            return rebuild, (memory, 0, array.shape, strides, False, OrderedDict())

    class Pickler(pickle.Pickler):
        def persistent_id(self, it):
            return ("storage", storage, "0", "cpu", array.size) if it is memory else None

    buffer = io.BytesIO()
    with mock.patch.dict(sys.modules, modules):
        Pickler(buffer, protocol).dump(OrderedDict(w=Tensor()))
    return zipped({"data.pkl": buffer.getvalue(), "data/0": array.tobytes("A")})


def params(arrays):
    parts = [struct.pack("<3Q", 0x112, 0, len(arrays))]
    for array in arrays.values():
        layout = f"<3I{array.ndim}q3I"
        parts += [struct.pack(layout, 0xF993FAC9, 0, array.ndim, *array.shape, 1, 0, 0)]
        parts += [array.tobytes()]
    parts += [struct.pack("<Q", len(arrays))]
    parts += [struct.pack("<Q", len(name) + 4) + f"arg:{name}".encode() for name in arrays]
    return b"".join(parts)
