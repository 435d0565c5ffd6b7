"""Runs compiled modules for compiled.py, so that PyTorch is imported once."""

import pickle
import runpy
import sys
import traceback

import torch


def tensor_of(value):
    if value is None or isinstance(value, list):
        return value and list(map(tensor_of, value))
    dtype, shape, data = getattr(torch, value[0]), value[1], bytearray(value[2])
    flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
    return flat.reshape(shape)


def plain(value):
    if value is None or isinstance(value, list):
        return value and list(map(plain, value))
    flat = torch.empty(value.numel(), dtype=value.dtype).copy_(value.detach().flatten())
    data = flat.view(torch.uint8).numpy().tobytes() if len(flat) else b""
    return str(value.dtype).removeprefix("torch."), tuple(value.shape), data


torch.set_num_threads(1)
while sys.stdin.buffer.peek(1):
    folder, inputs = pickle.load(sys.stdin.buffer)
    try:
        outputs = runpy.run_path(f"{folder}/model.py")["Model"]()(*tensor_of(inputs))
        answer = plain(list(outputs) if isinstance(outputs, tuple) else [outputs])
    except Exception:
        answer = traceback.format_exc(limit=-2)
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()
