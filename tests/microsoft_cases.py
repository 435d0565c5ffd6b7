"""Seeded random cases of the operators of com.microsoft that compute in floats."""

import numpy as np
from cases.draw import Draw, Generators, weight
from models import batch, batch_in
from oracle import run_in_onnxruntime

DOMAIN = "com.microsoft"
GENERATORS = Generators()
generates = GENERATORS.generates


def floats(d, *shape):
    return d.operand(d.numpy.normal(0, 0.6, shape).astype(np.float32))


def perhaps(d, *shape):
    return floats(d, *shape) if d.chance() else None


def integers(d, low, high, *shape, dtype=np.int32):
    return d.operand(d.numpy.integers(low, high + 1, shape, dtype))


def sizes(d, count):
    return d.shape(count, count, empty=False)


def option(d, *choices):
    return d.choice([None, *choices])


def standard(op_type, *operands, **attributes):
    """What a standard operator gives, where ONNX Runtime has a kernel only for accelerators."""
    case = Draw(op_type, 21, 0).case(*operands, **attributes)
    return run_in_onnxruntime(*batch([case]))[0]


@generates("Gelu", "BiasGelu", "FastGelu", "QuickGelu")
def gelu(d):
    x = floats(d, *d.shape(1, 3, empty=False))
    has_bias = d.op_type == "BiasGelu" or (d.op_type == "FastGelu" and d.chance())
    alpha = option(d, 1.0, -0.5) if d.op_type == "QuickGelu" else None
    return d.case(x, floats(d, x.shape[-1]) if has_bias else None, alpha=alpha)


@generates("BiasSplitGelu")
def bias_split_gelu(d):
    batch, tokens, half = sizes(d, 3)
    x, bias = floats(d, batch, tokens, 2 * half), floats(d, 2 * half)
    left, right = np.split(np.asarray(x + bias), 2, axis=2)
    return d.case(x, bias, expected=left * standard("Gelu", right.copy()))


@generates("BiasAdd")
def bias_add(d):
    shape = sizes(d, 3)
    x, bias, skip = floats(d, *shape), floats(d, shape[2]), floats(d, *shape)
    return d.case(x, bias, skip, expected=x + bias + skip)


def window(d, rank):
    return {
        "strides": option(d, [2] * rank),
        "dilations": option(d, [2] * rank),
        "pads": [d.randint(1, 2) for _ in range(2 * rank)],
        "group": d.randint(1, 2),
    }


@generates("FusedConv")
def fused_conv(d):
    rank = d.randint(1, 2)
    attributes = window(d, rank)
    groups = attributes["group"]
    x, w = floats(d, 2, 2 * groups, *[5] * rank), weight(floats(d, 3 * groups, 2, *[2] * rank))
    bias, shape = perhaps(d, 3 * groups), standard("Conv", x, w, **attributes).shape
    name, parameters = d.choice(
        [(name, None) for name in (None, "Relu", "Tanh", "Sigmoid")]
        + [("LeakyRelu", [0.3]), ("Clip", [-0.2, 0.4]), ("HardSigmoid", [0.4, 0.3])]
    )
    skip = perhaps(d, *shape)
    return d.case(x, w, bias, skip, activation=name, activation_params=parameters, **attributes)


@generates("NhwcConv")
def nhwc_conv(d):
    attributes = window(d, 2)
    groups = attributes["group"]
    x, w = floats(d, 2, 5, 4, 2 * groups), weight(floats(d, 3 * groups, 2, 3, 2))
    bias = perhaps(d, 3 * groups)
    y = standard("Conv", *[np.moveaxis(v, 3, 1).copy() for v in (x, w)], bias, **attributes)
    return d.case(x, w, bias, expected=np.moveaxis(y, 1, 3), **attributes)


@generates("GroupNorm")
def group_norm(d):
    groups, silu, is_last = d.randint(1, 3), d.randint(0, 1), option(d, 0, 1)
    x, scale, shift = floats(d, 2, 2 * groups, 3, 2), floats(d, 2 * groups), floats(d, 2 * groups)
    y = standard("GroupNormalization", x, scale, shift, num_groups=groups)
    y = y / (1 + np.exp(-y)) if silu else y
    x, y = (v if is_last == 0 else np.moveaxis(v, 1, 3).copy() for v in (x, y))
    return d.case(
        x, scale, shift, expected=y, groups=groups, activation=silu, channels_last=is_last
    )


@generates("GridSample")
def grid_sample(d):
    return d.case(
        floats(d, 2, 2, 4, 5),
        floats(d, 2, 3, 2, 2),
        mode=option(d, "bilinear", "nearest", "bicubic"),
        padding_mode=option(d, "zeros", "border", "reflection"),
        align_corners=option(d, 0, 1),
    )


@generates("FusedGemm")
def fused_gemm(d):
    rows, depth, columns = sizes(d, 3)
    flips = [option(d, 0, 1), option(d, 0, 1)]
    name, parameters = d.choice(
        [(name, []) for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")]
        + [(name, ["alpha"]) for name in ("LeakyRelu", "Elu", "ThresholdedRelu")]
        + [(name, ["alpha", "beta"]) for name in ("HardSigmoid", "ScaledTanh")]
        + [("ParametricSoftplus", ["alpha", "beta"]), ("Selu", ["alpha", "gamma"])]
    )
    return d.case(
        floats(d, *[rows, depth][:: -1 if flips[0] else 1]),
        floats(d, *[depth, columns][:: -1 if flips[1] else 1]),
        perhaps(d, *d.stretchable([rows, columns])),
        transA=flips[0],
        transB=flips[1],
        alpha=option(d, 0.5),
        beta=option(d, 2.0),
        activation=name,
        **{f"activation_{parameter}": d.uniform(0.1, 0.9) for parameter in parameters},
    )


@generates("FusedMatMul", "TransposeMatMul")
def fused_matmul(d):
    rows, depth, columns = sizes(d, 3)
    stack, attributes, operands = d.shape(0, 2, empty=False), {}, []
    for side, matrix in [("A", [rows, depth]), ("B", [depth, columns])]:
        attributes[f"trans{side}"] = flips = option(d, 0, 1)
        first, second = matrix[::-1] if flips else matrix
        if stack and d.op_type == "FusedMatMul" and d.chance(0.4):
            attributes[f"transBatch{side}"] = 1
            operands.append(floats(d, first, *stack, second))
        else:
            operands.append(floats(d, *stack, first, second) if stack or d.chance(0.8) else None)
    operands = [floats(d, depth) if x is None else x for x in operands]
    return d.case(*operands, alpha=option(d, 0.125), **attributes)


@generates("Trilu")
def trilu(d):
    diagonal = d.operand(np.array(d.randint(-2, 2))) if d.chance() else None
    return d.case(floats(d, *d.shape(2, 3, empty=False)), diagonal, upper=option(d, 0, 1))


@generates("ExpandDims")
def expand_dims(d):
    x = floats(d, *d.shape(1, 3, empty=False))
    return d.case(x, weight(d.randint(-x.ndim - 1, x.ndim), np.int32))


@generates("CDist")
def cdist(d):
    rows, columns, features = sizes(d, 3)
    metric = d.choice(["euclidean", "sqeuclidean"])
    return d.case(floats(d, rows, features), floats(d, columns, features) + 3, metric=metric)


@generates("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_layer_normalization(d):
    shape = [*sizes(d, 2), d.randint(4, 8)]
    skip = floats(d, *d.choice([shape, shape[1:], [1, *shape[1:]]]))
    biases = [perhaps(d, shape[2]) for _ in range(1 if "Simplified" in d.op_type else 2)]
    operands = floats(d, *shape), skip, floats(d, shape[2]), *biases
    return d.case(
        *operands,
        outputs=d.choice([1, 2] if "Simplified" in d.op_type else [1, 2, 4]),
        epsilon=option(d, 0.1),
    )


@generates("EmbedLayerNormalization")
def embed_layer_normalization(d):
    (batch, tokens), hidden, has_segments = sizes(d, 2), d.randint(4, 8), d.chance()
    lengths = d.numpy.integers(0, tokens + 1, [batch, 1])
    return d.case(
        integers(d, 0, 9, batch, tokens),
        integers(d, 0, 1, batch, tokens) if has_segments else None,
        floats(d, 10, hidden),
        floats(d, 6, hidden),
        floats(d, 2, hidden) if has_segments else None,
        floats(d, hidden),
        floats(d, hidden),
        option(d, np.int32(np.arange(tokens) < lengths), integers(d, 0, 1, batch, tokens)),
        integers(d, 0, 5, d.choice([1, batch]), tokens) if d.chance() else None,
        outputs=d.randint(2, 3),
        epsilon=option(d, 0.1),
    )


def padding_mask(d, batch, queries, keys, has_starts):
    """Each query sees the first key or the last, since the scores of a masked row are rounded."""
    flags = d.numpy.integers(0, 2, d.choice([[batch, keys], [batch, queries, keys]]), np.int32)
    flags[..., 0] = 1
    ends = d.numpy.integers(1, keys + 1, batch, np.int32)
    starts = d.numpy.integers(0, ends, dtype=np.int32) * has_starts
    return option(d, flags, flags, ends, np.concatenate([ends, starts]) if has_starts else ends)


def attending(d, heads):
    return {"num_heads": heads, "scale": option(d, 0.3), "mask_filter_value": option(d, -3.0)}


def score_bias(d, batch, heads, queries, keys):
    return perhaps(d, d.choice([1, batch]), d.choice([1, heads]), queries, keys)


@generates("Attention")
def attention(d):
    batch, tokens, width, heads, features = sizes(d, 5)
    earlier, is_causal = option(d, 1, 3), option(d, 0, 1)
    value_features = features if earlier else d.choice([features, features + 1])
    widths = [heads * features, heads * features, heads * value_features]
    keys = tokens + (earlier or 0)
    return d.case(
        floats(d, batch, tokens, width),
        floats(d, width, sum(widths)),
        floats(d, sum(widths)),
        padding_mask(d, batch, tokens, keys, has_starts=not is_causal),
        floats(d, 2, batch, heads, earlier, features) if earlier else None,
        None if earlier else score_bias(d, batch, heads, tokens, keys),
        outputs=2 if earlier else 1,
        unidirectional=is_causal,
        qkv_hidden_sizes=widths if value_features != features or d.chance() else None,
        **attending(d, heads),
    )


@generates("MultiHeadAttention")
def multi_head_attention(d):
    if d.chance(0.15):
        return stacked_multi_head_attention(d)
    batch, queries, heads, features = sizes(d, 4)
    earlier, new = option(d, None, 1, 3), d.choice([queries, d.size(empty=False)])
    is_split = not earlier and d.chance(0.3)
    value_features = features if earlier or is_split else d.choice([features, features + 1])
    keys = new + (earlier or 0)

    def operand(features):
        split = [batch, heads, new, features]
        return floats(d, *(split if is_split else [batch, new, heads * features]))

    return d.case(
        floats(d, batch, queries, heads * features),
        operand(features),
        operand(value_features),
        perhaps(d, heads * (2 * features + value_features)),
        padding_mask(d, batch, queries, keys, has_starts=False),
        score_bias(d, batch, heads, queries, keys),
        *[floats(d, batch, heads, earlier, features) if earlier else None for _ in range(2)],
        outputs=3 if earlier else 1,
        unidirectional=option(d, 0, 1),
        **attending(d, heads),
    )


def stacked_multi_head_attention(d):
    """Only accelerators take stacked operands, so they are judged apart."""
    batch, tokens, heads, features = sizes(d, 4)
    stack = np.asarray(floats(d, batch, tokens, heads, 3, features))
    apart = [stack[:, :, :, index].reshape(batch, tokens, -1) for index in range(3)]
    [y] = run_in_onnxruntime(*model_of([d.case(*apart, num_heads=heads)]))
    operands = [stack] if d.chance() else [apart[0], stack[:, :, :, 1:].copy()]
    return d.case(*operands, expected=y, num_heads=heads)


@generates("GroupQueryAttention")
def group_query_attention(d):
    key_heads, features = d.randint(1, 2), d.choice([16, 32])
    heads, stage = key_heads * d.randint(1, 3), d.choice(["prompt", "token", "chunk"])
    batch, tokens = 1 if stage == "chunk" else d.randint(1, 3), d.randint(2, 4)
    if stage == "prompt":
        lengths = d.numpy.integers(1, tokens + 1, batch)
    else:
        tokens = 1 if stage == "token" else tokens
        lengths = tokens + d.numpy.integers(1, 5, batch)
    longest = max(tokens, int(lengths.max()))
    held = d.choice([longest - tokens, longest + 2])
    has_past, rotates = stage != "prompt" or d.chance(), d.chance()
    widths = [heads * features, key_heads * features, key_heads * features]
    new = [floats(d, batch, tokens, width) for width in widths]
    table = [12, d.choice([8, features // 2])]
    is_causal = option(d, 1, 1, 0)
    # What a padding token sees through a window is not specified.
    may_have_window = is_causal != 0 and lengths.min() >= tokens
    return d.case(
        *(new if d.chance() else [np.concatenate(new, axis=2), None, None]),
        *[floats(d, batch, key_heads, held, features) if has_past else None for _ in range(2)],
        d.operand(np.int32(lengths - 1)),
        d.operand(np.array(longest, np.int32)),
        *[weight(floats(d, *table)) if rotates else None for _ in range(2)],
        integers(d, 0, 11, batch, tokens, dtype=np.int64) if rotates and d.chance(0.3) else None,
        score_bias(d, batch, heads, tokens, longest) if d.chance() else None,
        floats(d, heads) if d.chance(0.2) else None,
        outputs=3,
        num_heads=heads,
        kv_num_heads=key_heads,
        causal=is_causal,
        do_rotary=int(rotates),
        rotary_interleaved=option(d, 0, 1),
        local_window_size=option(d, -1, 1, 2, 3) if may_have_window else None,
        scale=option(d, 0.3),
        softcap=option(d, 0.5),
        smooth_softmax=option(d, -1, 0, 1),
    )


@generates("RotaryEmbedding")
def rotary_embedding(d):
    batch, heads, tokens, pairs = sizes(d, 4)
    turning, is_packed = d.choice([pairs, d.randint(1, pairs)]), d.chance()
    shape = [batch, tokens, heads * 2 * pairs] if is_packed else [batch, heads, tokens, 2 * pairs]
    is_whole = turning == pairs and d.chance()
    return d.case(
        floats(d, *shape),
        integers(d, 0, 4, *d.choice([[1], [batch, tokens]]), dtype=np.int64),
        floats(d, 9, turning),
        floats(d, 9, turning),
        interleaved=option(d, 0, 1),
        num_heads=option(d, heads) if is_whole else heads,
        rotary_embedding_dim=None if is_whole else 2 * turning,
    )


def model_of(cases, results=None):
    model, inputs = batch_in(DOMAIN, cases, results)
    for node in model.graph.node:
        if node.op_type.startswith("Skip") and len(node.output) == 2:
            # The statistics in between are for training.
            node.output[1:1] = ["", ""]
    return model, inputs
