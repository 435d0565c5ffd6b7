"""Cases of the recurrent layers, of attention, and of linear algebra beyond one product."""

import string

import numpy as np
import onnxruntime
from onnx import TensorProto

from cases.draw import generates
from cases.reference import by_reference, expecting, in_precision


def small(d, shape, dtype):
    """Numbers whose sums of products stay near 1, where half precision meets its tolerance."""
    return d.operand(np.asarray(d.numpy.normal(0, 0.4, shape)).astype(dtype))


def sometimes(d, shape, dtype):
    return small(d, shape, dtype) if d.chance() else None


# With the number of parameters that each takes.
ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], 0),
    **dict.fromkeys(["LeakyRelu", "Elu"], 1),
    **dict.fromkeys(["Affine", "ScaledTanh", "HardSigmoid"], 2),
}


def activations(d, count):
    if d.chance():
        return {}
    # ONNX Runtime's RNN gives each direction a parameter, whether it takes one or not.
    names = d.choices(list(ACTIVATIONS), k=count)
    names = names[:1] * count if d.op_type == "RNN" else names
    alphas, betas = (
        [d.choice([0.25, 0.5]) for name in names if ACTIVATIONS[name] > index] or None
        for index in range(2)
    )
    return {"activations": names, "activation_alpha": alphas, "activation_beta": betas}


@generates("RNN", "GRU", "LSTM")
def recurrent(d):
    gates, functions, states = {"RNN": (1, 1, 1), "GRU": (3, 2, 1), "LSTM": (4, 3, 2)}[d.op_type]
    direction = d.choice([None, "forward", "reverse", "bidirectional", "bidirectional"])
    passes, dtype = 1 + (direction == "bidirectional"), d.dtype()
    steps, batch, width, hidden = d.shape(4, 4, empty=False)
    lengths = d.numpy.integers(0, steps + 1, batch, np.int32)
    lengths[d.randrange(batch)] = d.randint(1, steps)
    case = d.case(
        small(d, [steps, batch, width], dtype),
        small(d, [passes, gates * hidden, width], dtype),
        small(d, [passes, gates * hidden, hidden], dtype),
        sometimes(d, [passes, 2 * gates * hidden], dtype),
        d.operand(lengths) if d.chance() else None,
        *[sometimes(d, [passes, batch, hidden], dtype) for _ in range(states)],
        sometimes(d, [passes, 3 * hidden], dtype) if d.op_type == "LSTM" else None,
        outputs=d.randint(2 if d.opset == 1 else 1, 1 + states),
        direction=direction,
        hidden_size=hidden,
        clip=d.maybe("clip", 0.25),
        input_forget=d.maybe("input_forget", 0, 1),
        linear_before_reset=d.maybe("linear_before_reset", 0, 1),
        **activations(d, functions * passes),
    )
    # ONNX's reference lacks most features, and ONNX Runtime all but one type and one layout.
    model, feeds = in_precision(case, 14, np.float32)
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    if d.has("output_sequence"):
        case.attributes["output_sequence"] = 1
    if d.maybe("layout", 1):
        case.attributes["layout"] = 1
        for index, x in enumerate(case.operands):
            if index in (0, 5, 6) and x is not None:
                case.operands[index] = x.swapaxes(0, 1).copy()
        results = [results[0].transpose(2, 0, 1, 3), *(y.swapaxes(0, 1) for y in results[1:])]
    return expecting(case, results)


def attention_mask(d, scores, dtype):
    keys = d.randint(1, scores[3]) if d.opset >= 24 and d.chance(0.3) else scores[3]
    # The reference takes the number of queries from the mask.
    shape = [*d.stretchable(scores[:2]), scores[2], keys]
    if d.chance():
        return d.operand(d.tensor(shape, bool))
    return d.operand(np.where(d.tensor(shape, bool), small(d, shape, dtype), -np.inf).astype(dtype))


@generates("Attention")
def attention(d):
    dtype, is_packed = d.dtype(), d.chance()
    batch, queries, keys, features, value_features = d.shape(5, 5, empty=False)
    key_heads = d.randint(1, 3)
    heads = key_heads * d.randint(1, 3)

    def operand(heads, tokens, features):
        packed = [batch, tokens, heads * features]
        return small(d, packed if is_packed else [batch, heads, tokens, features], dtype)

    cache = d.choice([None, "past", "padded" if d.opset >= 24 else None])
    earlier = d.size() if cache == "past" else 0
    past = [small(d, [batch, key_heads, earlier, n], dtype) for n in (features, value_features)]
    mask = attention_mask(d, [batch, heads, queries, earlier + keys], dtype)
    outputs = 1 if cache == "padded" else d.choice([3, 4] if cache else [1, 1, 3, 4])
    mode, is_causal = d.maybe("qk_matmul_output_mode", 0, 1, 2, 3), d.maybe("is_causal", 0, 1, 1)
    return by_reference(
        d.case(
            operand(heads, queries, features),
            operand(key_heads, keys, features),
            operand(key_heads, keys, value_features),
            mask if d.chance() else None,
            *(past if cache == "past" else [None, None]),
            d.operand(d.numpy.integers(0, keys + 1, batch)) if cache == "padded" else None,
            outputs=outputs,
            q_num_heads=heads if is_packed else None,
            kv_num_heads=key_heads if is_packed else None,
            is_causal=is_causal,
            left_window_size=d.maybe("left_window_size", -1, 0, 2),
            right_window_size=None if is_causal else d.maybe("right_window_size", -1, 0, 1),
            scale=d.maybe("scale", 0.5, 1.0),
            # The reference caps the scores that the specification calls raw.
            softcap=d.maybe("softcap", 0.0, 0.5) if mode or outputs < 4 else None,
            softmax_precision=d.maybe("softmax_precision", TensorProto.FLOAT, TensorProto.DOUBLE),
            qk_matmul_output_mode=mode,
        )
    )


@generates("RotaryEmbedding")
def rotary_embedding(d):
    dtype, is_packed = d.dtype(), d.chance()
    batch, heads, tokens, pairs = d.shape(4, 4, empty=False)
    turning = d.choice([pairs, d.randint(1, pairs)])
    shape = [batch, tokens, heads * 2 * pairs] if is_packed else [batch, heads, tokens, 2 * pairs]
    positions = d.operand(d.numpy.integers(0, 7, [batch, tokens])) if d.chance() else None
    table = [batch, tokens, turning] if positions is None else [7, turning]
    return by_reference(
        d.case(
            *[small(d, sizes, dtype) for sizes in (shape, table, table)],
            positions,
            num_heads=heads if is_packed else None,
            interleaved=d.maybe("interleaved", 0, 1),
            rotary_embedding_dim=2 * turning if turning < pairs or d.chance() else None,
        )
    )


@generates("CausalConvWithState")
def causal_conv_with_state(d):
    dtype, dilation = d.dtype(), d.maybe("dilation", 1, 2, 3)
    batch, channels, taps = d.shape(3, 3, empty=False)
    return by_reference(
        d.case(
            small(d, [batch, channels, d.size()], dtype),
            small(d, [channels, 1, taps], dtype),
            sometimes(d, [channels], dtype),
            sometimes(d, [batch, channels, (taps - 1) * (dilation or 1)], dtype),
            outputs=2,
            activation=d.maybe("activation", "none", "silu", "swish"),
            dilation=dilation,
        )
    )


@generates("LinearAttention")
def linear_attention(d):
    dtype, rule = d.dtype(), d.maybe("update_rule", "linear", "gated", "delta", "gated_delta")
    batch, rows, columns = d.shape(3, 3, empty=False)
    tokens, key_heads = d.size(), d.randint(1, 2)
    value_heads = d.maybe("v_num_heads", key_heads, 2 * key_heads)
    query_heads = key_heads if value_heads else key_heads * d.randint(1, 3)
    heads = value_heads or key_heads

    def operand(width):
        return small(d, [batch, tokens, width], dtype)

    return by_reference(
        d.case(
            *map(operand, [query_heads * rows, key_heads * rows, heads * columns]),
            sometimes(d, [batch, heads, rows, columns], dtype),
            operand(d.choice([heads, heads * rows])) if "gated" in (rule or "gated") else None,
            operand(d.choice([heads, 1])) if "delta" in (rule or "delta") else None,
            outputs=d.randint(2, 3 if d.opset >= 29 else 2),
            q_num_heads=query_heads,
            kv_num_heads=key_heads,
            v_num_heads=value_heads,
            update_rule=rule,
            scale=d.maybe("scale", 0.0, 0.5),
            chunk_size=d.maybe("chunk_size", 2),
        )
    )


@generates("Einsum")
def einsum(d):
    dtype, letters = d.dtype(), d.sample(string.ascii_letters, d.randint(1, 6))
    sizes = {letter: d.size() for letter in letters}
    stack = d.shape(0, 2) if d.chance(0.3) else None
    terms, operands = [], []
    for _ in range(d.choice([1, 2, 2, 2, 3, 4])):
        count = d.randint(0, min(4, len(letters)))
        own = d.choices(letters, k=count) if d.chance(0.3) else d.sample(letters, count)
        stretched = {letter for letter in letters if d.chance(0.1)}
        shape = [1 if letter in stretched else sizes[letter] for letter in own]
        if stack is not None and d.chance(0.8):
            at = d.randint(0, count)
            own.insert(at, "...")
            shape[at:at] = [1 if d.chance(0.2) else size for size in stack]
        terms.append("".join(own))
        # Whole numbers keep the sums exact, in whatever order they are taken.
        lowest = 0 if np.dtype(dtype).kind == "u" else -1
        operands.append(d.operand(np.asarray(d.numpy.integers(lowest, 2, shape)).astype(dtype)))
    equation = d.choice([",", ", "]).join(terms)
    if d.chance(0.7):
        used = [letter for letter in letters if letter in equation]
        output = d.sample(used, d.randint(0, len(used))) + ["..."] * ("..." in equation)
        equation += "->" + "".join(d.sample(output, len(output)))
    expected = np.einsum(equation, *[np.asarray(x).astype(np.int64) for x in operands])
    return expecting(d.case(*operands, equation=equation), [expected])


@generates("Det")
def det(d):
    side = d.size(empty=False)
    x = small(d, [*d.shape(0, 2), side, side], d.dtype())
    d.needs(11, side > 3)
    return expecting(d.case(x), [np.linalg.det(np.asarray(x, np.float64))])


@generates("GroupedMatMul")
def grouped_matmul(d):
    dtype, groups, transposed = d.dtype(), d.size(empty=False), d.maybe("transB", 0, 1)
    rows, depth, columns, selections = d.shape(4, 4)
    x = small(d, [rows, depth], dtype)
    weights = small(d, [groups, columns, depth] if transposed else [groups, depth, columns], dtype)
    chosen = d.numpy.integers(0, groups, [rows, selections]).astype(d.dtype(2))
    bias = sometimes(d, [groups, columns], dtype)
    wide = [np.asarray(x, np.float64), np.asarray(weights, np.float64)[chosen]]
    y = np.einsum("mk,msnk->msn" if transposed else "mk,mskn->msn", *wide)
    y += 0 if bias is None else np.asarray(bias, np.float64)[chosen]
    return expecting(d.case(x, weights, d.operand(chosen), bias, transB=transposed), [y])
