"""Small networks with the layers of real ones, at seeded and awkward sizes."""

import random

from sketch import Sketch


def activation(s, choose, x):
    forms = [s.Relu, s.HardSwish, s.Tanh, lambda x: s.Clip(x, 0.0, 0.5), s.Gelu, s.Identity]
    return choose.choice([*forms, lambda x: s.Mul(x, s.Sigmoid(x))])(x)


def image_network(seed):
    s, choose = Sketch(20), random.Random(seed)
    x = s.input("x", [choose.randint(1, 2), 3, choose.randint(12, 23), choose.randint(12, 23)])
    channels = 3

    def conv(x, inputs, outputs, kernel, group=1, **attributes):
        weight = s.weight(outputs, inputs // group, kernel, kernel, seed=seed)
        return s.Conv(x, weight, s.weight(outputs), group=group, **attributes)

    for block in range(2):
        wide = 2 * choose.choice([3, 8, 17, 27, 36])
        pads = [choose.randint(1, 2) for _ in range(4)]
        x = conv(x, channels, wide, 3, pads=pads, strides=[choose.randint(1, 2)] * 2)
        statistics = [s.weight(wide, seed=it) for it in "abc"]
        x = activation(s, choose, s.BatchNormalization(x, *statistics, [1.5] * wide))
        gap = choose.randint(1, 2)
        y = conv(x, wide, wide, 3, choose.choice([1, 2, wide]), pads=[gap] * 4, dilations=[gap] * 2)
        gate = s.HardSigmoid(conv(s.GlobalAveragePool(y), wide, wide, 1))
        y = conv(s.Mul(activation(s, choose, y), gate), wide, wide, 1)
        x, channels = activation(s, choose, s.Add(x, y)), wide
        if block == 0:
            pool = choose.choice([s.MaxPool, s.AveragePool])
            x = pool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=seed % 2)
    larger = s.ConvTranspose(x, s.weight(channels, 5, 2, 2), s.weight(5), strides=[2, 2])
    joined = s.Concat(larger, s.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="linear"), axis=1)
    features = s.Flatten(s.GlobalAveragePool(joined))
    return s.model(s.Gemm(features, s.weight(7, channels + 5), s.weight(7), transB=1), joined)


def transformer(seed):
    s, choose = Sketch(20), random.Random(seed)
    heads, depth, length = choose.randint(1, 3), choose.choice([5, 16, 24]), choose.randint(1, 37)
    width = heads * depth
    tokens = s.input("tokens", [2, length], 7)
    mask = s.Mul(s.Cast(s.input("mask", [2, 1, 1, length], 7), to=1), -5.0)

    def linear(x, inputs, outputs, name):
        return s.Add(
            s.MatMul(x, s.weight(inputs, outputs, seed=name)), s.weight(outputs, seed=name)
        )

    def split(x, name, order):
        parts = s.Reshape(linear(x, width, width, name), [0, 0, heads, depth])
        return s.Transpose(parts, perm=order)

    x = s.Add(s.Gather(s.weight(11, width), tokens), s.weight(length, width, seed="places"))
    x = s.LayerNormalization(x, s.weight(width), s.weight(width, seed=1))
    scores = s.MatMul(split(x, "q", [0, 2, 1, 3]), split(x, "k", [0, 2, 3, 1]))
    shares = s.Softmax(s.Add(s.Div(scores, 0.3), mask))
    mixed = s.Transpose(s.MatMul(shares, split(x, "v", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = s.Add(x, linear(s.Reshape(mixed, [0, 0, -1]), width, width, "o"))
    hidden = activation(s, choose, linear(x, width, 150, "up"))
    return s.model(s.Add(linear(hidden, 150, width, "down"), x))


def speech_network(seed):
    s, choose = Sketch(20), random.Random(seed)
    x, hidden = s.input("x", [2, 5, choose.randint(6, 30)]), choose.choice([3, 16, 19])
    x = activation(s, choose, s.Conv(x, s.weight(18, 5, 3), s.weight(18), pads=[2, 0]))
    cell, gates, extras = [(s.LSTM, 4, {}), (s.GRU, 3, {"linear_before_reset": 1}), (s.RNN, 1, {})][
        seed % 3
    ]
    direction, passes = choose.choice([("forward", 1), ("bidirectional", 2)])
    rows = gates * hidden
    weights = s.weight(passes, rows, 18), s.weight(passes, rows, hidden), s.weight(passes, 2 * rows)
    steps = s.Transpose(x, perm=[2, 0, 1])
    outputs = cell(steps, *weights, outputs=2, hidden_size=hidden, direction=direction, **extras)
    return s.model(*outputs)


NETWORKS = [image_network, transformer, speech_network]
