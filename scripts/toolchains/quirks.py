"""What a release of ONNX Runtime loads, and then fails to run or computes wrongly.

Small models showed each, most of them ONNX's node tests, and were then run on other releases.
"""

from typing import NamedTuple


class Quirk(NamedTuple):
    minors: range
    operators: str
    when: tuple[str, ...]
    reason: str
    effect: str = ""


def until(minor: int) -> range:
    return range(minor + 1)


EVERY = until(99)
EMPTY = ("{ size = { in = [0] } }",)
OVERHANG = (
    '{ attribute = "ceil_mode", not_in = [0] }',
    '{ attribute = "count_include_pad", not_in = [0] }',
)
COUNTS_OVERHANG = "counts the overhang of `ceil_mode` as padding"
INTERPOLATES = (
    '{ attribute = "mode", in = ["linear", "cubic"] }',
    "{ input = 0, rank = { above = 3 } }",
    "{ input = 2, length = { above = 3 } }",
)
ON_IMAGES = "interpolates only along the axes of an image"
SUMS = "L1 L2 LogSum LogSumExp Mean Prod Sum SumSquare"

# fmt: off
QUIRKS = [
    Quirk(until(20), "AveragePool", OVERHANG, COUNTS_OVERHANG),
    Quirk(range(21, 29), "AveragePool", ("{ opset = { below = 19 } }", *OVERHANG), COUNTS_OVERHANG),
    Quirk(EVERY, "Conv", ('{ attribute = "auto_pad", contains = "SAME" }',
                          '{ attribute = "dilations", above = 1 }'),
          "fails on a dilated Conv with `auto_pad`"),
    Quirk(EVERY, "ConvInteger", ("{ input = 3, length = { above = 1 } }",),
          "has no ConvInteger with a zero point for each channel"),
    Quirk(until(3), "ConvTranspose", ("{ input = 0, rank = { above = 4 } }",),
          "has ConvTranspose on up to two spatial axes"),
    Quirk(until(12), "ConvTranspose", ('{ attribute = "auto_pad", contains = "SAME" }',),
          "pads a ConvTranspose wrongly by `auto_pad`"),
    Quirk(until(4), "Gemm", EMPTY, "crashes on a Gemm of empty operands"),
    Quirk(range(21, 32), "Gemm", EMPTY, "fails on a Gemm of empty operands"),
    Quirk(until(2), "If", (), "gives wrong values if a branch returns a constant", "warn"),
    Quirk(until(2), "MaxPool", ('{ attribute = "storage_order", not_in = [0] }',),
          "ignores `storage_order`"),
    Quirk(EVERY, "MaxUnpool", ("{ input = 0, rank = { above = 5 } }",),
          "has MaxUnpool on up to three spatial axes"),
    Quirk(until(15), "MeanVarianceNormalization", ('{ attribute = "axes", given = true }',),
          "fails on other `axes` than the default ones"),
    Quirk(until(2), "QuantizeLinear", ('{ output = 0, type_in = ["int8"] }',),
          "never quantises to -128"),
    Quirk(until(16), " ".join(f"Reduce{name}" for name in SUMS.split()), EMPTY,
          "reduces an empty tensor wrongly"),
    Quirk(until(20), "ReduceMax ReduceMin", EMPTY, "reduces an empty tensor wrongly"),
    Quirk(EVERY, "Resize", (*INTERPOLATES, "{ input = 2, at = [0], not_in = [1] }"), ON_IMAGES),
    Quirk(EVERY, "Resize", (*INTERPOLATES, "{ input = 2, at = [1], not_in = [1] }",
                            "{ input = 2, at = [-1], not_in = [1] }"), ON_IMAGES),
    # Seen in 1.2, and gone in 1.10.
    Quirk(until(9), "Resize Upsample", ('{ attribute = "mode", in = ["linear"] }',
                                        "{ input = 0, rank = { not_in = [2, 4] } }"),
          "interpolates only at ranks 2 and 4"),
    Quirk(until(10), "ScatterND", ("{ not = { input = 1, within = [0, inf] } }",),
          "takes no negative index in ScatterND", "warn"),
    Quirk(until(27), "ReverseSequence", ("{ input = 1, in = [0] }",),
          "zeroes a sequence of length 0"),
    Quirk(until(2), "Split", ('{ attribute = "split", in = [0] }',), "has no empty parts in Split"),
]
# fmt: on
