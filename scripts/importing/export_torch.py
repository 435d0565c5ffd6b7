"""Exports whole modules, with eager PyTorch's results at several sizes. It runs beside PyTorch."""

import copy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional
from torch.utils import _pytree as pytree

Inputs = Callable[[int, int], tuple[Any, ...]]
# The first pair is the traced one. PyTorch takes no dynamic axis to be 1, and users do.
SIZES = [(3, 7), (2, 12), (1, 9)]


class Function(nn.Module):
    """A function of the inputs, which gets the layers first."""

    def __init__(self, function: Callable[..., Any], *layers: Any) -> None:
        super().__init__()
        self.function, self.count = function, len(layers)
        for number, layer in enumerate(layers):
            setattr(self, f"layer{number}", layer)

    def forward(self, *inputs: Any) -> Any:
        return self.function(*(getattr(self, f"layer{it}") for it in range(self.count)), *inputs)


@dataclass
class Case:
    module: nn.Module
    inputs: Inputs
    """For a batch size and a length. The axes that follow them are dynamic."""
    decomposes: bool = True
    definition: str = ""


def floats(*shape: int | str) -> Inputs:
    def draw(batch: int, length: int) -> tuple[Tensor]:
        sizes = {"b": batch, "n": length, "2n": 2 * length}
        return (torch.randn([it if isinstance(it, int) else sizes[it] for it in shape]),)

    return draw


def several(*draws: Inputs) -> Inputs:
    return lambda batch, length: tuple(it for draw in draws for it in draw(batch, length))


def tokens(batch: int, length: int) -> tuple[Tensor]:
    return (torch.randint(0, 10, (batch, length)),)


def earlier_view_sees_write(x: Tensor) -> Any:
    y = x.clone()
    row, turned = y[0], y.transpose(1, 2)
    y[:, 1:3] += 1
    y[:, -1] = 5
    y[..., ::2].mul_(2)
    turned[:, 1].neg_()
    return y, row + 0, turned + 0


def reshape_aliases_or_copies(x: Tensor) -> Any:
    y = x.clone()
    y.reshape(-1)[::3] = 0
    y.transpose(0, 2).reshape(-1).fill_(9)
    y.contiguous()[0].add_(1)
    y.transpose(0, 1).contiguous().zero_()
    y.to(torch.float32)[1].sub_(2)
    y.to(torch.float64).zero_()
    y.to(torch.float32, copy=True).zero_()
    functional.dropout(y, 0.5, training=False)[:, 0].abs_()
    return y


def writes_through_other_views(x: Tensor) -> Any:
    y = x.clone()
    y.diagonal(0, 1, 2).fill_(7)
    y.chunk(2, -1)[1].relu_()
    y.unbind(2)[0].mul_(3)
    y.narrow(2, 1, 2).copy_(x[..., :2])
    y[0, 0].expand(3, 4)[0].add_(10)
    y.unfold(2, 2, 1)[:, :, 0].add_(1)
    y.unsqueeze_(0).transpose_(0, 1)
    return y


def index_assignments(x: Tensor) -> Any:
    y = x.clone()
    y[y < -1] = 0.5
    y[:, [0, 2], [1, 3]] = torch.tensor([1.0, 2.0])
    y[:, torch.tensor([-1, 1])] += 2
    y[y > 1] *= 2
    return y, y[torch.tensor([0, 0]), :, torch.tensor([[1], [-2]])]


def sizes_from_data(x: Tensor) -> Any:
    kept = x[x[:, 0, 0] > -0.3]
    count = (x > 0).sum().item()
    return kept.sum(1), torch.ones(count), x.flatten()[:count], torch.nonzero(x > 1)


def size_arithmetic(x: Tensor) -> Any:
    n = x.shape[1]
    ramp = torch.arange(n) / n**0.5
    return x[:, : n // 2], x[:, n % 3 :], x * ramp[:, None], x.new_zeros(torch.sym_int(n * 1.7))


def promotion(x: Tensor, ids: Tensor) -> Any:
    small, wide = ids.to(torch.int32), torch.tensor(2.0, dtype=torch.float64)
    return (
        (small / 2, small * 2.5, small + torch.tensor(1), x * wide, small * wide, small > 2.5),
        ((ids - 5) // 3, (ids - 5) % 3, (ids > 3) + (ids > 6), (ids > 3).sum(), ids**2, 2**ids),
    )


def branches(layer: nn.Module, x: Tensor) -> Any:
    def inner(x: Tensor) -> Any:
        return torch.cond(x.mean() > 0.1, lambda x: x.sin(), lambda x: x * 2, (x,))

    return [torch.cond((sign * x).sum() > 0, layer, inner, (sign * x,)) for sign in (1, -1)]


def loop(layer: nn.Module, x: Tensor) -> Any:
    def goes_on(count: Tensor, x: Tensor) -> Tensor:
        return (count < 5) & (x.abs().max() > 0.4)

    def step(count: Tensor, x: Tensor) -> Any:
        return count + 1, layer(x) / 2

    return torch.while_loop(goes_on, step, (torch.tensor(0), x))


def scan_and_map(x: Tensor) -> Any:
    from torch._higher_order_ops.map import map as map_rows
    from torch._higher_order_ops.scan import scan

    running = scan(lambda total, row: (total + row, total * row), x[0].clone(), x)
    return running, map_rows(lambda row: row.softmax(-1), x)


def wrappers(layer: nn.Module, x: Tensor) -> Any:
    y = x + 1
    with torch.no_grad():
        y[:, 0] = 0
        z = layer(y)
    with torch.autocast("cpu", enabled=False):
        z = z.cos()
    with torch.autocast("cpu", dtype=torch.float16):
        half = layer(x)
    return y, z, half


def rotary(turns: Tensor, x: Tensor) -> Any:
    pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * turns.unsqueeze(0)).flatten(2)


def spectra(x: Tensor) -> Any:
    frames = torch.stft(x, 8, 2, window=torch.hann_window(8), return_complex=True)
    return frames.abs(), torch.fft.irfft(torch.fft.rfft(x) * 2, 16), torch.fft.fft2(x).real


def resizing(x: Tensor, like: Tensor) -> Any:
    modes = ["nearest", "nearest-exact", "bilinear", "bicubic"]
    ways: list[dict[str, Any]] = [
        {"scale_factor": 2},
        {"scale_factor": 1.7},
        {"size": like.shape[1:]},
    ]
    return [functional.interpolate(x, mode=mode, **how) for mode in modes for how in ways]


def boxes(_: int, count: int) -> tuple[Tensor, ...]:
    corners = torch.rand(count, 2) * 4
    return torch.cat([corners, corners + torch.rand(count, 2) * 4 + 2], 1), torch.rand(count)


def detection(x: Tensor, corners: Tensor, scores: Tensor) -> Any:
    regions = functional.pad(corners, (1, 0))
    return (
        torchvision.ops.nms(corners, scores, 0.3),
        torchvision.ops.roi_align(x, regions, (2, 3), 0.9, 2),
        torchvision.ops.roi_align(x, regions, 2, aligned=True),
        torchvision.ops.roi_pool(x, regions, 2),
    )


def deformed(layer: nn.Module, x: Tensor, offsets: Tensor) -> Any:
    return layer(x, offsets), layer(x, offsets, offsets[:, :18].sigmoid())


def gradients(x: Tensor, weight: Tensor) -> Any:
    aten = torch.ops.aten
    pooled, places = functional.max_pool2d(x, 3, 2, 1, return_indices=True)
    means = functional.avg_pool2d(x, 3, 2, 1, True, False)
    y = functional.conv2d(x, weight, None, 2, 1, 1, 2)
    z = functional.conv_transpose2d(x, weight, None, 2, 1, 1, 2)
    normal, mean, inverse = aten.native_layer_norm(x, [8], x[0, 0, 0], None, 1e-5)
    grouped = aten.native_group_norm(x, x[0, :, 0, 0].clone(), None, 2, 4, 56, 2, 1e-5)
    rows, every, two = (x[0, 0] > 0).long(), [True] * 3, [True, True, False]
    sweep = [2, 2], [1, 1], [1, 1]
    return (
        aten.max_pool2d_with_indices_backward(pooled, x, 3, 2, 1, 1, False, places),
        aten.avg_pool2d_backward(means, x, 3, 2, 1, True, False, None),
        aten._adaptive_avg_pool2d_backward(functional.adaptive_avg_pool2d(x, 3), x),
        aten.convolution_backward(y, x, weight, [4], *sweep, False, [0, 0], 2, every),
        aten.convolution_backward(z, x, weight, [4], *sweep, True, [1, 1], 2, every),
        aten.native_layer_norm_backward(normal.cos(), x, [8], mean, inverse, x[0, 0, 0], None, two)[
            :2
        ],
        aten.native_group_norm_backward(
            x.cos(), x, *grouped[1:], x[0, :, 0, 0].clone(), 2, 4, 56, 2, two
        )[:2],
        aten.embedding_dense_backward(x[0].permute(1, 2, 0), rows, 3, 0, True),
    )


def leaky_scaled(x: Tensor, scale: Tensor, slope: float) -> Tensor:
    return functional.leaky_relu(x, slope) * scale


leaky_scale = torch.library.custom_op("own::leaky_scale", leaky_scaled, mutates_args=())
leaky_scale.register_fake(lambda x, scale, slope: torch.empty_like(x))
LEAKY_SCALE = """<domain: "own", opset_import: ["" : 13]>
leaky_scale <slope> (x, scale) => (y) {
  leaky = LeakyRelu <alpha: float = @slope> (x)
  y = Mul (leaky, scale)
}"""


def tied() -> nn.Module:
    table, head = nn.Embedding(10, 4), nn.Linear(4, 10)
    head.weight = table.weight
    strided = nn.Parameter(table.weight.data[2:8:2].t())
    return Function(lambda a, b, c, ids: (b(a(ids)), a(ids) @ c), table, head, strided)


def normalised() -> nn.Module:
    layers = nn.Sequential(
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 3, padding="same", dilation=2)),
        nn.BatchNorm2d(4),
        nn.PReLU(4),
        nn.GroupNorm(2, 4),
        nn.ConvTranspose2d(4, 8, 3, 2, 1, 1),
        nn.InstanceNorm2d(8, affine=True),
        nn.PixelShuffle(2),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.AdaptiveAvgPool2d((3, 4)),
        nn.RMSNorm(4),
    )
    layers(torch.randn(2, 4, 5, 5))
    return layers


def causal(layer: nn.Module, x: Tensor) -> Any:
    mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
    return layer(x, mask, is_causal=True), layer(x, src_key_padding_mask=x[..., 0] > 1.5)


def cases() -> Iterator[tuple[str, Case]]:
    rows, fixed = floats("b", "n", 4), floats(3, 5, 4)
    for function in earlier_view_sees_write, index_assignments, sizes_from_data, size_arithmetic:
        yield function.__name__, Case(Function(function), rows)
    yield "fixed_writes", Case(Function(earlier_view_sees_write), fixed)
    for function in reshape_aliases_or_copies, writes_through_other_views, scan_and_map:
        yield function.__name__, Case(Function(function), fixed, decomposes=False)
    for name, with_layer in {"branches": branches, "loop": loop, "wrappers": wrappers}.items():
        yield name, Case(Function(with_layer, nn.Linear(4, 4)), rows, decomposes=False)
    yield "promotion", Case(Function(promotion), several(rows, tokens))
    yield "tied", Case(tied(), tokens)
    yield (
        "related_sizes",
        Case(
            Function(lambda a, b: a.repeat(1, 2) + b), several(floats("b", "n"), floats("b", "2n"))
        ),
    )
    yield "rotary", Case(Function(rotary, torch.randn(2, dtype=torch.complex64)), rows)
    yield "spectra", Case(Function(spectra), floats(3, 16))
    yield "resizing", Case(Function(resizing), several(floats("b", 2, "n", 5), floats(2, 11, "2n")))
    yield "normalised", Case(normalised(), floats("b", 4, 6, 5))
    yield "detection", Case(Function(detection), several(floats(2, 3, 10, 10), boxes))
    deforming = torchvision.ops.DeformConv2d(4, 6, 3, padding=1, groups=2)
    yield (
        "deformed",
        Case(Function(deformed, deforming), several(floats("b", 4, 5, 6), floats("b", 36, 5, 6))),
    )
    yield "gradients", Case(Function(gradients), several(floats(2, 4, 7, 8), floats(4, 2, 3, 3)))
    yield (
        "custom",
        Case(
            Function(lambda x: leaky_scale(x, x.cos(), 0.25).sum(1)), rows, definition=LEAKY_SCALE
        ),
    )
    encoder = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
    yield "transformer", Case(Function(causal, encoder), rows)
    recurrent = {
        "lstm": nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True),
        "projected_lstm": nn.LSTM(4, 5, 2, bidirectional=True, batch_first=True, proj_size=2),
        "gru": nn.GRU(4, 3, 2, bidirectional=True, batch_first=True),
        "rnn": nn.RNN(4, 3, nonlinearity="relu", bias=False, batch_first=True),
    }
    for name, layer in recurrent.items():
        yield name, Case(layer, floats("b", 6, 4))
    cells = nn.LSTMCell(4, 3), nn.GRUCell(4, 3), nn.RNNCell(4, 3)
    stepping = Function(lambda a, b, c, x: (a(x, a(x)), b(x, b(x)), c(x, c(x))), *cells)
    yield "cells", Case(stepping, floats("b", 4))


def save(case: Case, program: Any, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "model.pt2")
    for number, sizes in enumerate(SIZES):
        inputs = case.inputs(*sizes)
        named = zip(program.graph_signature.user_inputs, inputs, strict=True)
        np.savez(folder / f"inputs_{number}.npz", **{name: it.numpy() for name, it in named})
        outputs = pytree.tree_leaves(copy.deepcopy(case.module)(*inputs))
        np.savez(folder / f"expected_{number}.npz", *(it.detach().numpy() for it in outputs))
    if case.definition:
        (folder / "definition.onnxtxt").write_text(case.definition)
        (folder / "flags.txt").write_text(f"--define={folder / 'definition.onnxtxt'}")


def main() -> None:
    torch.manual_seed(0)
    for name, case in cases():
        traced, other = case.inputs(*SIZES[0]), case.inputs(*SIZES[1])
        axes = tuple(
            {axis: Dim.DYNAMIC for axis in range(a.dim()) if a.shape[axis] != b.shape[axis]}
            for a, b in zip(traced, other, strict=True)
        )
        shapes = (axes,) if isinstance(case.module, Function) else axes
        program = torch.export.export(case.module.eval(), traced, dynamic_shapes=shapes)
        save(case, program, Path(sys.argv[1], name))
        if case.decomposes:
            save(case, program.run_decompositions(), Path(sys.argv[1], f"{name}.core"))


if __name__ == "__main__":
    main()
