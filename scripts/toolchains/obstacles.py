"""Small models that each hold one thing that a toolchain may refuse or compute wrongly.

Each has opset 11, or the oldest opset that has its feature, so a refusal points at the feature
itself. Those named `invalid_` break the standard, and expect what their exporter meant.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Obstacle:
    name: str
    opset: int
    graph: str  # ONNX text syntax, starting at the input list
    feeds: dict[str, Array] = field(default_factory=dict)  # other inputs are random
    weights: dict[str, Array] = field(default_factory=dict)
    ir_version: int | None = None
    expect: Callable[..., Array] | None = None  # takes inputs and weights by name


def noise(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


X = "float[1,4,6,6] x"
SAME = f"({X}) => (float[1,4,6,6] y)"
CONV = "{ c = Conv<pads=[1,1,1,1], kernel_shape=[3,3]>(x, w) y = Relu(c) }"
CONV_WEIGHTS = {"w": noise(4, 4, 3, 3) / 4}
NORM_WEIGHTS = {"s": noise(4), "b": noise(4, seed=1), "m": noise(4, seed=2), "v": 1 + noise(4) ** 2}


def batch_norm(x: Array, s: Array, b: Array, m: Array, v: Array) -> Array:
    s, b, m, v = (p.reshape((4, 1, 1) if p.ndim == 1 else p.shape) for p in (s, b, m, v))
    return np.asarray((x - m) / np.sqrt(v + 1e-5) * s + b)


def versions() -> Iterator[Obstacle]:
    yield Obstacle("baseline", 11, SAME + CONV, weights=CONV_WEIGHTS)
    for opset in (7, 9, 10, 12, 13, 17, 19, 20, 21, 23, 25):
        yield Obstacle(f"opset_{opset:02}", opset, SAME + CONV, weights=CONV_WEIGHTS)
    for ir in (7, 8, 9, 10, 13):
        yield Obstacle(f"ir_{ir:02}", 11, SAME + CONV, weights=CONV_WEIGHTS, ir_version=ir)


def new_operators() -> Iterator[Obstacle]:
    yield Obstacle(
        "layer_norm",
        17,
        SAME + "{ y = LayerNormalization(x, s, b) }",
        weights={"s": noise(6), "b": noise(6, seed=1)},
    )
    yield Obstacle(
        "layer_norm_explicit",
        17,
        SAME + "{ y = LayerNormalization<axis=-1, epsilon=1e-5>(x, s, b) }",
        weights={"s": noise(6), "b": noise(6, seed=1)},
    )
    yield Obstacle(
        "group_norm",
        21,
        SAME + "{ y = GroupNormalization<num_groups=2>(x, s, b) }",
        weights={"s": noise(4), "b": noise(4, seed=1)},
    )
    yield Obstacle("rms_norm", 23, SAME + "{ y = RMSNormalization(x, s) }", weights={"s": noise(6)})
    yield Obstacle("gelu", 20, SAME + "{ y = Gelu(x) }")
    yield Obstacle("gelu_tanh", 20, SAME + '{ y = Gelu<approximate="tanh">(x) }')
    yield Obstacle("hard_swish", 14, SAME + "{ y = HardSwish(x) }")
    yield Obstacle("mish", 18, SAME + "{ y = Mish(x) }")
    yield Obstacle("trilu", 14, SAME + "{ y = Trilu<upper=0>(x) }")
    yield Obstacle(
        "attention",
        23,
        f"({X}, float[1,4,6,6] k, float[1,4,6,6] v) => (float[1,4,6,6] y)"
        "{ y = Attention<is_causal=1>(x, k, v) }",
    )
    yield Obstacle(
        "einsum",
        12,
        f"({X}, float[1,4,5,6] k) => (float[1,4,6,5] y)"
        '{ y = Einsum<equation="bhid,bhjd->bhij">(x, k) }',
    )
    yield Obstacle(
        "grid_sample",
        16,
        f"({X}, float[1,5,5,2] g) => (float[1,4,5,5] y){{ y = GridSample(x, g) }}",
    )


def attributes() -> Iterator[Obstacle]:
    for name, settings in {
        "nearest_floor": (
            'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"'
        ),
        "nearest_default": 'mode="nearest"',
        "linear_half_pixel": 'mode="linear"',
        "linear_align_corners": 'mode="linear", coordinate_transformation_mode="align_corners"',
        "cubic": 'mode="cubic"',
    }.items():
        yield Obstacle(
            f"resize_{name}",
            11,
            f"({X}) => (float[1,4,9,9] y) {{ y = Resize<{settings}>(x, roi, scales) }}",
            weights={"roi": floats(), "scales": floats(1, 1, 1.5, 1.5)},
        )
    # Opset 11 has no way to omit `scales`, so exporters pass an empty tensor.
    yield Obstacle(
        "resize_sizes",
        11,
        f'({X}) => (float[1,4,9,9] y){{ y = Resize<mode="linear">(x, roi, scales, size) }}',
        weights={"roi": floats(), "scales": floats(), "size": ints(1, 4, 9, 9)},
    )
    yield Obstacle(
        "resize_antialias",
        18,
        f'({X}) => (float[1,4,3,3] y){{ y = Resize<mode="linear", antialias=1>(x, "", "", size) }}',
        weights={"size": ints(1, 4, 3, 3)},
    )
    yield Obstacle(
        "pad_axes",
        18,
        f'({X}) => (float[1,4,6,9] y) {{ y = Pad(x, p, "", axes) }}',
        weights={"p": ints(1, 2), "axes": ints(3)},
    )
    yield Obstacle(
        "pad_reflect",
        11,
        f'({X}) => (float[1,4,8,8] y) {{ y = Pad<mode="reflect">(x, p) }}',
        weights={"p": ints(0, 0, 1, 1, 0, 0, 1, 1)},
    )
    yield Obstacle(
        "pad_negative",
        11,
        f"({X}) => (float[1,4,4,6] y) {{ y = Pad(x, p) }}",
        weights={"p": ints(0, 0, -1, 0, 0, 0, -1, 0)},
    )
    yield Obstacle(
        "conv_same_lower",
        11,
        f"({X}) => (float[1,4,3,3] y)"
        '{ y = Conv<auto_pad="SAME_LOWER", strides=[2,2], kernel_shape=[3,3]>(x, w) }',
        weights=CONV_WEIGHTS,
    )
    yield Obstacle(
        "conv_no_kernel_shape",
        11,
        SAME + "{ y = Conv<pads=[1,1,1,1]>(x, w) }",
        weights=CONV_WEIGHTS,
    )
    yield Obstacle(
        "avg_pool_ceil",
        11,
        f"({X}) => (float[1,4,4,4] y) {{ y = AveragePool"
        "<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x) }",
    )
    yield Obstacle(
        "max_pool_dilated",
        11,
        f"({X}) => (float[1,4,4,4] y){{ y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x) }}",
    )
    yield Obstacle("softmax_opset11_axis1", 11, SAME + "{ y = Softmax<axis=1>(x) }")
    yield Obstacle(
        "slice_reverse",
        11,
        SAME + "{ y = Slice(x, a, b, axes, step) }",
        weights={"a": ints(-1), "b": ints(-(2**63) + 1), "axes": ints(3), "step": ints(-1)},
    )
    yield Obstacle(
        "gather_negative",
        11,
        f"({X}) => (float[1,2,6,6] y) {{ y = Gather<axis=1>(x, i) }}",
        weights={"i": ints(-1, 0)},
    )
    yield Obstacle(
        "round_ties",
        11,
        "(float[1,4,1,2] x) => (float[1,4,1,2] y) { y = Round(x) }",
        feeds={"x": (np.arange(8, dtype=np.float32) - 3.5).reshape(1, 4, 1, 2)},
    )


def shapes_and_types() -> Iterator[Obstacle]:
    yield Obstacle(
        "dynamic_batch",
        11,
        "(float[N,4,6,6] x) => (float[N,4,6,6] y)" + CONV,
        {"x": noise(2, 4, 6, 6)},
        CONV_WEIGHTS,
    )
    yield Obstacle(
        "dynamic_size",
        11,
        "(float[1,4,H,W] x) => (float[1,4,H,W] y)" + CONV,
        {"x": noise(1, 4, 5, 7)},
        CONV_WEIGHTS,
    )
    yield Obstacle(
        "int64_input",
        11,
        "(int64[1,5] i) => (float[1,5,8] y) { y = Gather(table, i) }",
        {"i": ints(3, 0, 9, 1, 1)[None]},
        {"table": noise(10, 8)},
    )
    yield Obstacle(
        "int64_large",
        11,
        "(int64[1,4] i) => (int64[1,4] y) { y = Add(i, k) }",
        {"i": ints(1, 2, 3, 4)[None]},
        {"k": ints(2**40)},
    )
    yield Obstacle(
        "int_div_negative",
        11,
        "(int32[1,4] i) => (int32[1,4] y) { y = Div(i, k) }",
        {"i": np.array([[-7, 7, -1, 4]], np.int32)},
        {"k": np.array([2], np.int32)},
    )
    yield Obstacle(
        "bool_input",
        11,
        f"({X}, bool[1,4,6,6] m) => (float[1,4,6,6] y){{ n = Neg(x) y = Where(m, x, n) }}",
        {"m": noise(1, 4, 6, 6, seed=1) > 0},
    )
    yield Obstacle(
        "bool_output",
        11,
        f"({X}) => (bool[1,4,6,6] y){{ a = Greater(x, lo) b = Less(x, hi) y = Xor(a, b) }}",
        weights={"lo": floats(-0.5), "hi": floats(0.5)},
    )
    yield Obstacle(
        "where_infinity",
        11,
        SAME + "{ m = Greater(x, t) z = Where(m, low, x) y = Exp(z) }",
        weights={"t": floats(0), "low": floats(-np.inf)},
    )
    for text, dtype in (("float16", np.float16), ("double", np.float64)):
        yield Obstacle(
            text,
            11,
            f"({text}[1,4,6,6] x) => ({text}[1,4,6,6] y){{ a = Mul(x, k) y = Add(a, x) }}",
            {"x": noise(1, 4, 6, 6).astype(dtype)},
            {"k": noise(1, 4, 1, 1).astype(dtype)},
        )
    yield Obstacle(
        "rank5",
        11,
        SAME + "{ a = Reshape(x, s) b = Transpose<perm=[0,2,1,3,4]>(a) y = Reshape(b, t) }",
        weights={"s": ints(1, 2, 2, 6, 6), "t": ints(1, 4, 6, 6)},
    )
    yield Obstacle(
        "rank6",
        11,
        SAME + "{ a = Reshape(x, s) b = Transpose<perm=[0,2,4,1,3,5]>(a)"
        " c = Mul(b, k) y = Reshape(c, t) }",
        weights={"s": ints(2, 2, 2, 3, 3, 2), "k": noise(2, 1, 3, 1, 3, 1), "t": ints(1, 4, 6, 6)},
    )
    yield Obstacle("scalar_output", 11, f"({X}) => (float y) {{ y = ReduceSum<keepdims=0>(x) }}")
    yield Obstacle(
        "matmul_vector", 11, "(float[2,3] x, float[3] v) => (float[2] y) { y = MatMul(x, v) }"
    )
    yield Obstacle(
        "matmul_add_bias",
        11,
        "(float[1,2] x) => (float[1,2] y){ a = MatMul(x, w) y = Add(a, b) }",
        weights={"w": noise(2, 2), "b": noise(2)},
    )


def control_and_indexing() -> Iterator[Obstacle]:
    branches = (
        "<then_branch = t () => (float[1,4,6,6] a) { a = Relu(x) },"
        " else_branch = e () => (float[1,4,6,6] b) { b = Neg(x) }>"
    )
    yield Obstacle(
        "if_constant", 11, SAME + f"{{ y = If(c) {branches} }}", weights={"c": np.array(True)}
    )
    yield Obstacle(
        "if_data",
        11,
        SAME + f"{{ s = ReduceSum<keepdims=0>(x) c = Greater(s, zero) y = If(c) {branches} }}",
        weights={"zero": np.array(0, np.float32)},
    )
    yield Obstacle(
        "loop_fixed",
        11,
        SAME + "{ y = Loop(n, c, x) <body = b (int64 i, bool go, float[1,4,6,6] v)"
        " => (bool again, float[1,4,6,6] u) { again = Identity(go) u = Tanh(v) }> }",
        weights={"n": np.array(3, np.int64), "c": np.array(True)},
    )
    yield Obstacle(
        "sequence_at",
        11,
        f"({X}) => (float[1,1,6,6] y){{ s = SplitToSequence<axis=1>(x) y = SequenceAt(s, i) }}",
        weights={"i": np.array(2, np.int64)},
    )
    yield Obstacle(
        "scatter_nd",
        11,
        f"({X}, float[2,6,6] u) => (float[1,4,6,6] y){{ y = ScatterND(x, i, u) }}",
        weights={"i": ints(0, 1, 0, 3).reshape(2, 2)},
    )
    yield Obstacle("non_zero", 11, f"({X}) => (int64[4,K] y) {{ r = Relu(x) y = NonZero(r) }}")
    yield Obstacle(
        "top_k",
        11,
        f"({X}) => (float[1,4,6,2] y, int64[1,4,6,2] i) {{ y, i = TopK(x, k) }}",
        weights={"k": ints(2)},
    )
    yield Obstacle(
        "range_of_shape",
        11,
        SAME + "{ s = Shape(x) n = Gather(s, three) r = Range(zero, n, one)"
        " f = Cast<to=1>(r) y = Add(x, f) }",
        weights={k: np.array(v, np.int64) for k, v in {"zero": 0, "one": 1, "three": 3}.items()},
    )
    yield Obstacle(
        "slice_data_bounds",
        11,
        f"({X}, float[1] b) => (float[1,4,6,K] y){{ e = Cast<to=7>(b) y = Slice(x, a, e, axes) }}",
        {"b": floats(4)},
        {"a": ints(1), "axes": ints(3)},
    )
    yield Obstacle("mod_float", 11, SAME + "{ y = Mod<fmod=1>(x, k) }", weights={"k": floats(0.75)})
    yield Obstacle(
        "mod_int",
        11,
        "(int32[1,4] i) => (int32[1,4] y) { y = Mod(i, k) }",
        {"i": np.array([[-7, 7, -1, 3]], np.int32)},
        {"k": np.array([3], np.int32)},
    )
    yield Obstacle(
        "cum_sum", 11, SAME + "{ y = CumSum(x, axis) }", weights={"axis": np.array(3, np.int64)}
    )
    yield Obstacle(
        "is_inf",
        11,
        "(float[1,4,1,1] x) => (float[1,4,1,1] y) { b = IsInf(x) y = Cast<to=1>(b) }",
        {"x": floats(1, np.inf, -np.inf, 0).reshape(1, 4, 1, 1)},
    )


def legacy_forms() -> Iterator[Obstacle]:
    # Every size is 4, so ignoring `axis` gives a wrong answer instead of a shape error.
    yield Obstacle(
        "legacy_add_axis",
        6,
        "(float[1,4,4,4] x) => (float[1,4,4,4] y){ y = Add<broadcast=1, axis=1>(x, b) }",
        weights={"b": noise(4)},
        expect=lambda x, b: x + b.reshape(4, 1, 1),
    )
    yield Obstacle(
        "invalid_add_no_broadcast",
        6,
        "(float[1,2] x) => (float[1,2] y){ a = MatMul(x, w) y = Add(a, b) }",
        weights={"w": noise(2, 2), "b": noise(2)},
        expect=lambda x, w, b: x @ w + b,
    )
    norm = SAME + "{ y = BatchNormalization<spatial=0>(x, s, b, m, v) }"
    yield Obstacle(
        "legacy_bn_spatial0",
        7,
        norm,
        expect=batch_norm,
        weights={k: 1 + noise(4, 6, 6, seed=i) ** 2 for i, k in enumerate("sbmv")},
    )
    # What MXNet's exporter wrote: spatial=0 with per-channel parameters.
    yield Obstacle("invalid_bn_spatial0_opset8", 8, norm, weights=NORM_WEIGHTS, expect=batch_norm)
    yield Obstacle("invalid_bn_spatial0_opset11", 11, norm, weights=NORM_WEIGHTS, expect=batch_norm)
    yield Obstacle(
        "legacy_upsample",
        9,
        f"({X}) => (float[1,4,12,12] y) {{ y = Upsample(x, s) }}",
        weights={"s": floats(1, 1, 2, 2)},
    )
    yield Obstacle(
        "legacy_upsample_explicit",
        9,
        f'({X}) => (float[1,4,12,12] y){{ y = Upsample<mode="nearest">(x, s) }}',
        weights={"s": floats(1, 1, 2, 2)},
    )
    yield Obstacle(
        "invalid_slice_mixed_index",
        11,
        f"({X}, float[1] b) => (float[1,4,6,K] y){{ e = Cast<to=6>(b) y = Slice(x, a, e, axes) }}",
        {"b": floats(4)},
        {"a": ints(1), "axes": ints(3)},
        expect=lambda x, **_: x[..., 1:4],
    )


GROUPS = (versions, new_operators, attributes, shapes_and_types, control_and_indexing, legacy_forms)
OBSTACLES = [obstacle for group in GROUPS for obstacle in group()]
