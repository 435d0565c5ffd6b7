"""Fourier transforms and their windows."""

import numpy as np
from onnx import TensorProto

from cases.draw import generates


def as_complex(x):
    wide = x.astype(np.float64)
    return wide[..., 0] + (1j * wide[..., 1] if x.shape[-1] == 2 else 0)


def in_parts(y, dtype):
    return np.stack([y.real, y.imag] if np.iscomplexobj(y) else [y], -1).astype(dtype)


def integer_type(d):
    return d.choice([np.int64, np.int32])


@generates("DFT")
def dft(d):
    inverse, onesided = d.maybe("inverse", 0, 1, 1), d.maybe("onesided", 1)
    parts = (2 if inverse else 1) if onesided else d.randint(1, 2)
    x = d.tensor([*(d.randint(2, 6) for _ in range(d.randint(2, 3))), parts], d.dtype())
    axis = d.choice([None, d.randrange(x.ndim - 1), d.randint(-x.ndim, -2)])
    length = d.choice([None, d.randint(1, 9)])
    along = ((1 if d.opset < 20 else -2) if axis is None else axis) % x.ndim
    transform = getattr(np.fft, f"{'i' * bool(inverse)}{'r' * bool(onesided)}fft")
    return d.case(
        x,
        length and d.parameter(length, 11, integer_type(d)),
        None if d.opset < 20 or axis is None else d.parameter(axis, 11),
        axis=axis if d.opset < 20 else None,
        inverse=inverse,
        onesided=onesided,
        expected=in_parts(transform(as_complex(x), length, along), x.dtype),
    )


@generates("STFT")
def stft(d):
    dtype, onesided, integer = d.dtype(), d.maybe("onesided", 0, 0, 1), integer_type(d)
    length, step = d.randint(1, 9), d.randint(1, 4)
    parts = d.randint(1, 2) if onesided == 0 else 1
    x = d.tensor([d.randint(1, 2), length + d.randint(0, 12), parts], dtype)
    window = d.operand(d.tensor([length], dtype)) if d.chance() else None
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), length, 1)[:, ::step]
    y = np.fft.fft(frames * (1 if window is None else window.astype(np.float64)))
    return d.case(
        x,
        d.parameter(step, 11, integer),
        window,
        d.parameter(length, 11, integer) if window is None or d.chance() else None,
        onesided=onesided,
        expected=in_parts(y[..., : length if onesided == 0 else length // 2 + 1], dtype),
    )


@generates("HannWindow", "HammingWindow", "BlackmanWindow")
def cosine_window(d):
    size, periodic = d.randint(2, 20), d.maybe("periodic", 0, 0, 1)
    code = d.maybe("output_datatype", TensorProto.FLOAT, TensorProto.DOUBLE)
    alpha, beta = d.maybe("alpha", 0.75), d.maybe("beta", 0.25)
    count = size if periodic == 0 else size + 1
    y = np.blackman(count) if d.op_type == "BlackmanWindow" else np.hanning(count)
    if d.op_type == "HammingWindow":
        usual = (0.54, 0.46) if d.opset >= 29 else (25 / 46, 21 / 46)
        y = (alpha or usual[0]) - (beta or usual[1]) * (1 - 2 * y)
    return d.case(
        d.parameter(size, 11, integer_type(d)),
        periodic=periodic,
        output_datatype=code,
        alpha=alpha,
        beta=beta,
        expected=y[:size].astype(np.float64 if code == TensorProto.DOUBLE else np.float32),
    )


@generates("MelWeightMatrix")
def mel_weight_matrix(d):
    integer, rate = integer_type(d), d.choice([8000, 16000, 22050])
    counts = d.randint(1, 20), d.choice([16, 63, 400]), rate
    edges = d.choice([0, 20, 125.5]), rate * d.choice([0.3, 0.45])
    return d.case(
        *(d.parameter(count, 11, integer) for count in counts),
        *(d.parameter(edge, 11, np.float32) for edge in edges),
        output_datatype=d.maybe("output_datatype", TensorProto.DOUBLE),
    )
