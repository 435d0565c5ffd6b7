"""Export a Siamese tracker whose box becomes slice bounds, with seeded random weights.

    python -m benchmarks.tracker DIRECTORY

One backbone reads a template and a search image. The box, in pixels of the template, masks the
template's features; the search features attend to what is left, and two heads follow. It is written
with int64 bounds, with int32 bounds, and by the torch.export-based exporter.

The environment is that of zoo.py.
"""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn

from .common import parser_of

WIDTH, CELLS, STRIDE, OFFSET = 32, 13, 8, 15


def block(inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Tracker(nn.Module):
    def __init__(self, index_type: torch.dtype, takes_items: bool) -> None:
        super().__init__()
        self.index_type, self.takes_items = index_type, takes_items
        self.backbone = nn.Sequential(
            block(3, 16, 7, 2), nn.MaxPool2d(3, 2), block(16, WIDTH, 3, 2), block(WIDTH, WIDTH, 2)
        )
        self.query, self.key, self.value = (nn.Conv2d(WIDTH, WIDTH, 1) for _ in range(3))
        self.merge = block(2 * WIDTH, WIDTH, 1)
        self.score = nn.Sequential(block(WIDTH, WIDTH, 3, padding=1), nn.Conv2d(WIDTH, 2, 1))
        self.offsets = nn.Sequential(block(WIDTH, WIDTH, 3, padding=1), nn.Conv2d(WIDTH, 4, 1))

    def mask(self, box: Tensor) -> Tensor:
        cells = torch.round((box.reshape(4) + 1 - OFFSET + STRIDE / 2) / STRIDE - 1)
        bounds = cells.clamp(0, CELLS - 1).to(self.index_type)
        x0, y0, x1, y1 = (bounds[i].item() if self.takes_items else bounds[i] for i in range(4))
        mask = torch.zeros(1, WIDTH, CELLS, CELLS)
        mask[0, :, y0:y1, x0:x1] = 1
        return mask

    def forward(self, template: Tensor, search: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
        target, scene = self.backbone(template) * self.mask(box), self.backbone(search)
        similarity = self.query(scene).flatten(2).transpose(1, 2) @ self.key(target).flatten(2)
        found = similarity.softmax(2) @ self.value(target).flatten(2).transpose(1, 2)
        merged = self.merge(torch.cat([found.transpose(1, 2).reshape(scene.shape), scene], 1))
        return self.score(merged), self.offsets(merged).exp()


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)
    for name, index_type, dynamo in [
        ("int64", torch.int64, False),
        ("int32", torch.int32, False),
        ("dynamo", torch.int64, True),
    ]:
        torch.manual_seed(0)
        box = torch.tensor([32.0, 40, 88, 96]).reshape(1, 4, 1, 1)
        torch.onnx.export(
            Tracker(index_type, takes_items=dynamo).eval(),
            (torch.randn(1, 3, 127, 127), torch.randn(1, 3, 287, 287), box),
            directory / f"tracker_{name}.onnx",
            input_names=["template", "search", "bbox"],
            output_names=["score", "offsets"],
            opset_version=None if dynamo else 11,
            dynamo=dynamo,
            external_data=False,
        )


if __name__ == "__main__":
    main()
