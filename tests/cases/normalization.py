"""The normalisations other than BatchNormalization and LayerNormalization, and the losses."""

import numpy as np

from cases.draw import generates


def standardised(x, axes, epsilon):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def per_channel(parameter, x):
    repeated = np.repeat(parameter.astype(np.float64), x.shape[1] // len(parameter))
    return repeated.reshape(-1, *[1] * (x.ndim - 2))


@generates("InstanceNormalization", "GroupNormalization")
def instance_normalization(d):
    groups, dtype, epsilon = d.randint(1, 3), d.dtype(), d.maybe("epsilon", 0.25)
    channels = groups * (d.randint(1, 3) if d.has("num_groups") else 1)
    x = d.tensor([d.size(empty=False), channels, 5, *d.shape(0, 2, empty=False)], dtype)
    count = channels if d.opset >= 21 else groups
    scale, bias = (d.parameter(d.tensor([count], dtype), dtype=dtype) for _ in range(2))
    y = standardised(x.reshape(len(x), groups, -1), 2, epsilon or 1e-5).reshape(x.shape)
    return d.case(
        d.operand(x),
        scale,
        bias,
        epsilon=epsilon,
        num_groups=groups if d.has("num_groups") else None,
        stash_type=d.maybe("stash_type", 1),
        expected=(y * per_channel(scale, x) + per_channel(bias, x)).astype(dtype),
    )


@generates("RMSNormalization")
def rms_normalization(d):
    x, epsilon = d.data(1, empty=False), d.maybe("epsilon", 0.25)
    axis = d.maybe("axis", d.axis(x.ndim), d.axis(x.ndim))
    axes = tuple(range((-1 if axis is None else axis) % x.ndim, x.ndim))
    row = list(x.shape[axes[0] :])
    scale = d.operand(d.tensor(d.choice([row, d.stretchable(row)]), x.dtype))
    wide = x.astype(np.float64)
    y = wide / np.sqrt((wide**2).mean(axes, keepdims=True) + (epsilon or 1e-5))
    expected = (y * scale.astype(np.float64)).astype(x.dtype)
    return d.case(x, scale, axis=axis, epsilon=epsilon, expected=expected)


@generates("LpNormalization")
def lp_normalization(d):
    x = d.tensor(d.shape(1), d.dtype())
    x[:1] *= d.randint(0, 1)
    axis, p = d.maybe("axis", d.axis(x.ndim)), d.maybe("p", 1, 2)
    wide = x.astype(np.float64)
    norm = (np.abs(wide) ** (p or 2)).sum(-1 if axis is None else axis, keepdims=True)
    expected = wide / np.where(norm == 0, 1, norm) ** (1 / (p or 2))
    return d.case(d.operand(x), axis=axis, p=p, expected=expected.astype(x.dtype))


@generates("MeanVarianceNormalization")
def mean_variance_normalization(d):
    x = d.tensor([d.randint(3, 4) for _ in range(4)], d.dtype())
    axes, epsilon = d.maybe("axes", d.axes(4, 2), d.axes(4, 2)), d.maybe("epsilon", 0.25)
    wide, over = x.astype(np.float64), tuple(axes or [0, 2, 3])
    y = (wide - wide.mean(over, keepdims=True)) / (wide.std(over, keepdims=True) + (epsilon or 0))
    return d.case(d.operand(x), axes=axes, epsilon=epsilon, expected=y.astype(x.dtype))


@generates("LRN")
def lrn(d):
    x, size = d.data(4, 4, empty=False), d.choice([1, 3, 3, 5])
    if d.opset > 1 and d.chance():
        # ONNX Runtime takes neither another rank nor an even size.
        x, size = d.tensor(d.shape(2, 5, empty=False), np.float32), d.randint(1, 6)
    alpha, beta, bias = d.maybe("alpha", 0.5, 2.0), d.maybe("beta", 0.5), d.maybe("bias", 2.0)
    wide = x.astype(np.float64)
    near = [wide[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] for c in range(x.shape[1])]
    sums = np.stack([(part**2).sum(1) for part in near], 1)
    y = wide / ((bias or 1) + (alpha or 1e-4) / size * sums) ** (beta or 0.75)
    return d.case(x, size=size, alpha=alpha, beta=beta, bias=bias, expected=y.astype(x.dtype))


@generates("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(d):
    scores = d.data(2, empty=False)
    dtype, classes = scores.dtype, scores.shape[1]
    labels = d.numpy.integers(0, classes, scores[:, 0].shape).astype(d.dtype(1))
    ignored, reduction = d.maybe("ignore_index", 1, -100), d.maybe("reduction", "none", "sum")
    if ignored:
        labels[d.numpy.random(labels.shape) < 0.3] = ignored
        labels.flat[0] = 0
    weights = d.numpy.uniform(0.5, 2, classes).astype(dtype) if d.chance() else None

    logs, has_softmax = scores.astype(np.float64), d.op_type == "SoftmaxCrossEntropyLoss"
    if has_softmax:
        logs = logs - np.log(np.exp(logs).sum(1, keepdims=True))
    kept = np.where(labels == ignored, 0, labels)
    shares = (labels != ignored) * (1 if weights is None else weights.astype(np.float64)[kept])
    losses = -np.take_along_axis(logs, kept[:, None], 1)[:, 0] * shares
    y = {"none": losses, "sum": losses.sum(), None: losses.sum() / shares.sum()}[reduction]
    outputs = d.randint(1, 1 + has_softmax)
    case = d.case(
        scores,
        d.operand(labels),
        weights,
        outputs=outputs,
        ignore_index=ignored,
        reduction=reduction,
    )
    case.expected = [np.asarray(result).astype(dtype) for result in (y, logs)[:outputs]]
    return case
