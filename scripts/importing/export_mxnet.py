"""Saves MXNet checkpoints with random weights, and MXNet's own results. Run it beside MXNet."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

Symbol = Any
sym = mx.sym
ZOO = ["resnet18_v1", "resnet18_v2", "mobilenetv2_0.25", "squeezenet1.1", "densenet121"]


def unit(
    x: Symbol, filters: int, size: int, stride: int = 1, groups: int = 1, pad: int | None = None
) -> Symbol:
    pad = size // 2 if pad is None else pad
    window = {"kernel": (size, size), "stride": (stride, stride), "pad": (pad, pad)}
    x = sym.Convolution(x, num_filter=filters, num_group=groups, no_bias=True, **window)
    return sym.BatchNorm(x, fix_gamma=False, momentum=0.9)


def prelu(x: Symbol) -> Symbol:
    return sym.LeakyReLU(x, act_type="prelu")


def mobile_face_net(x: Symbol) -> Symbol:
    """The layers of Chen et al., "MobileFaceNets", 2018."""
    x = prelu(unit(prelu(unit((x - 127.5) * 0.0078125, 64, 3, 2)), 64, 3, groups=64))
    for filters, inner, repeats in (64, 128, 4), (128, 256, 6), (128, 512, 2):
        for number in range(repeats + 1):
            wide = prelu(unit(prelu(unit(x, inner, 1)), inner, 3, 1 if number else 2, inner))
            x = x + unit(wide, filters, 1) if number else unit(wide, filters, 1)
    x = unit(prelu(unit(x, 512, 1)), 512, 7, groups=512, pad=0)
    x = sym.FullyConnected(sym.Dropout(x, p=0.4), num_hidden=128)
    return sym.BatchNorm(x, fix_gamma=True, eps=2e-5)


def pools(x: Symbol) -> Symbol:
    kinds: list[dict[str, Any]] = [{"pool_type": it} for it in ("max", "avg", "sum")]
    kinds += [{"pool_type": "avg", "count_include_pad": False}, {"pool_type": "lp", "p_value": 2}]
    windows: list[dict[str, Any]] = [
        {"kernel": (3, 3), "stride": (2, 2), "pad": (pad, pad), "pooling_convention": convention}
        for pad in (0, 1)
        for convention in ("valid", "full")
    ]
    windows.append({"global_pool": True, "kernel": (7, 7)})
    return sym.Group([sym.Pooling(x, **a, **b) for a in kinds for b in windows])


def others(x: Symbol) -> Symbol:
    kinds = "leaky", "elu", "selu", "gelu", "rrelu"
    return sym.Group(
        [
            *(sym.LeakyReLU(x, act_type=it)[0] for it in kinds),
            *(sym.Activation(x, act_type=it) for it in ("sigmoid", "tanh", "softrelu", "softsign")),
            *(sym.L2Normalization(x, mode=it) for it in ("instance", "channel", "spatial")),
            *(sym.reshape(x, it) for it in [(0, -1), (-3, -2), (0, -4, 2, -1, -2), (-1, 0, 0)]),
            *sym.split(x, num_outputs=2),
            sym.reshape(x, (-1, 0), reverse=True),
            sym.BatchNorm(x, axis=-1),
            prelu(sym.FullyConnected(x, num_hidden=5, flatten=False)),
            prelu(sym.FullyConnected(x, num_hidden=5, no_bias=True)),
            sym.Deconvolution(
                x, num_filter=2, kernel=(3, 3), stride=(2, 2), pad=(1, 1), adj=(1, 1)
            ),
            sym.Convolution(x, num_filter=2, kernel=(3, 2), dilate=(2, 1)),
            sym.SoftmaxOutput(x),
            sym.SoftmaxOutput(x, multi_output=True),
            sym.SoftmaxActivation(x, mode="channel"),
            sym.log_softmax(x, axis=2, temperature=2.0),
            sym.LRN(x, nsize=3, alpha=0.1),
            sym.LayerNorm(x, axis=1),
            sym.InstanceNorm(x),
            sym.UpSampling(x, scale=2, sample_type="nearest"),
            sym.Pad(x, mode="reflect", pad_width=(0, 0, 0, 0, 1, 2, 3, 0)),
            sym.slice(x, begin=(None, 1, -2), end=(None, 3, None), step=(1, 1, -2)),
            sym.slice_axis(sym.transpose(x), axis=1, begin=2, end=None),
            sym.broadcast_mul(x, sym.mean(x, axis=1, exclude=True, keepdims=True)),
            sym.add_n(x, 1 - x * x, 2 / (sym.abs(x) + 1), sym.clip(x + 3, 0, 6) / 6),
            sym.Concat(sym.hard_sigmoid(x), sym.maximum(x, 0.1) ** 2),
            sym.sum(x),
        ]
    )


def networks() -> Iterator[tuple[str, Symbol, tuple[int, ...], float]]:
    """Each with its input's shape and scale."""
    x = sym.Variable("data")
    yield "mobilefacenet", mobile_face_net(x), (2, 3, 112, 112), 100
    yield "pools", pools(x), (2, 2, 8, 11), 1
    yield "others", others(x), (2, 4, 6, 7), 1
    for name in ZOO:
        yield name, mx.gluon.model_zoo.vision.get_model(name)(x), (1, 3, 224, 224), 1


def weight(random: np.random.Generator, name: str, shape: tuple[int, ...]) -> Any:
    if name.endswith(("_var", "_gamma")):
        return mx.nd.array(random.uniform(0.3, 1.2, shape))
    return mx.nd.array(
        random.normal(0, 0.2 if len(shape) < 2 else np.prod(shape[1:]) ** -0.5, shape)
    )


def main() -> None:
    random = np.random.default_rng(0)
    for name, symbol, shape, scale in networks():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        running = symbol.simple_bind(mx.cpu(), grad_req="null", data=shape)
        stored = [
            {
                key: weight(random, key, it.shape)
                for key, it in arrays.items()
                if not key.endswith(("data", "_label"))
            }
            for arrays in (running.arg_dict, running.aux_dict)
        ]
        # Before the run, in which MXNet overwrites the scales that fix_gamma sets aside.
        mx.model.save_checkpoint(str(folder / "model"), 0, symbol, *stored)
        running.copy_params_from(*stored)
        data = random.normal(0, scale, shape).astype(np.float32)
        outputs = running.forward(is_train=False, data=data)
        np.savez(folder / "inputs.npz", data=data)
        np.savez(folder / "expected.npz", *(it.asnumpy() for it in outputs))
        (folder / "flags.txt").write_text(f"--input-shape=data={'x'.join(map(str, shape))}")


if __name__ == "__main__":
    main()
