"""`--input-shape` on a model with baked sizes must give what an export at the new sizes gives."""

import numpy as np
import pytest
from compare import assert_none, difference
from oracle import assert_equivalent, run_in_onnxruntime
from sketch import INT64, Sketch, codes, random_inputs

WIDTH, HEADS, DEPTH = 12, 3, 4


def classifier(batch):
    s = Sketch(11)
    features = s.Conv(s.input("x", [batch, 1, 5, 5]), s.weight(2, 1, 3, 3))
    return s.model(s.MatMul(s.Reshape(features, [batch, 18]), s.weight(18, 5)))


def flattened(batch):
    s = Sketch(9)
    return s.model(s.Softmax(s.Reshape(s.input("x", [batch, 2, 3]), [batch, -1])))


def attention(batch, length):
    """With a table of positions, a padding mask and a causal mask, as in a language model."""
    s = Sketch()
    x, mask = s.input("x", [batch, length, WIDTH]), s.input("mask", [batch, length], INT64)
    x = s.Add(x, s.Gather(s.weight(20, WIDTH), np.arange(length)[None]))
    rows = s.Reshape(x, [batch * length, WIDTH])

    def heads(seed, order):
        projected = s.Gemm(rows, s.weight(WIDTH, WIDTH, seed=seed))
        return s.Transpose(s.Reshape(projected, [batch, length, HEADS, DEPTH]), perm=order)

    scores = s.MatMul(heads("q", [0, 2, 1, 3]), heads("k", [0, 2, 3, 1]))
    mask = s.Expand(s.Reshape(mask, [batch, 1, 1, length]), [batch, 1, length, length])
    scores = s.Add(scores, s.Mul(s.Cast(mask, to=1), -5.0))
    scores = s.Where(np.tri(length, dtype=bool)[None, None], scores, -1e9)
    mixed = s.Transpose(s.MatMul(s.Softmax(scores), heads("v", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return s.model(s.Add(x, s.Reshape(mixed, [batch, length, WIDTH])))


def merged_heads(batch, length):
    """As torch.nn.MultiheadAttention has it: the batch comes second, and joins the heads."""
    s = Sketch()
    x = s.Transpose(s.input("x", [batch, length, WIDTH]), perm=[1, 0, 2])
    heads = s.Transpose(s.Reshape(x, [length, batch * HEADS, DEPTH]), perm=[1, 0, 2])
    scores = s.Softmax(s.MatMul(heads, s.Transpose(heads, perm=[0, 2, 1])))
    mixed = s.Transpose(s.MatMul(scores, heads), perm=[1, 0, 2])
    projected = s.Gemm(s.Reshape(mixed, [length * batch, WIDTH]), s.weight(WIDTH, WIDTH))
    return s.model(s.Transpose(s.Reshape(projected, [length, batch, WIDTH]), perm=[1, 0, 2]))


def patches(batch, height, width):
    """A class token, tokens that become an image again, and a Resize to a skip connection."""
    s = Sketch(13)
    x, (rows, columns) = s.input("x", [batch, 3, height, width]), (height // 2, width // 2)
    grid = s.Conv(x, s.weight(4, 3, 2, 2), strides=[2, 2])
    tokens = s.Reshape(grid, [batch, 4, rows * columns])
    token = np.broadcast_to(np.arange(4.0)[:, None], (batch, 4, 1))
    tokens = s.Softmax(s.Concat(token, tokens, axis=2))
    grid = s.Reshape(s.Slice(tokens, [1], [2**62], [2]), [batch, 4, rows, columns])
    return s.model(s.Concat(x, s.Resize(grid, "", "", [batch, 4, height, width]), axis=1))


def indexed_mask(batch, length):
    """A mask that is indexed and compared by `arange`, and token types that are all 0."""
    s = Sketch()
    x, count = s.input("x", [batch, length]), np.arange(length)
    places = np.stack(np.meshgrid(np.arange(batch), count, indexing="ij"), -1)[:, None, None]
    causal = s.LessOrEqual(count.reshape(1, 1, 1, -1), count.reshape(1, 1, -1, 1))
    types = s.Gather(s.weight(2), np.zeros((batch, length), np.int64))
    masked = s.Where(causal, s.GatherND(s.Add(x, types), places), 0.0)
    return s.model(s.MatMul(masked, masked))


def windows(batch, length):
    """Only the weight says which part of the split axis grows."""
    s = Sketch()
    parts = s.Reshape(s.input("x", [batch, length]), [batch * length // 2, 2])
    return s.model(s.Reshape(s.MatMul(parts, s.weight(2, 2)), [batch, length]))


def filled(batch, length):
    s = Sketch()
    x = s.input("x", [batch, length, 2])
    ramp = s.Reshape(s.Cast(s.Range(0, length, 1), to=1), [length, 1])
    tiled = s.Tile(s.weight(1, 1, 2), [batch, length, 1])
    return s.model(s.Concat(s.Add(x, ramp), tiled, s.ConstantOfShape([batch, length, 1]), axis=2))


def recurrent(batch):
    s = Sketch()
    x, state = s.input("x", [4, batch, 3]), np.zeros((1, batch, 2))
    y = s.LSTM(x, s.weight(1, 8, 3), s.weight(1, 8, 2), "", "", state, state, hidden_size=2)
    return s.model(s.Reshape(y, [4, batch, 2]))


CHANGES = [
    (classifier, [1], [4]),
    (classifier, [2], [1]),
    (flattened, [1], [3]),
    (attention, [1, 6], [2, 6]),
    (attention, [1, DEPTH], [HEADS, 7]),
    (attention, [HEADS, HEADS], [1, 5]),
    (merged_heads, [1, 5], [2, 7]),
    (merged_heads, [2, HEADS], [HEADS, 2]),
    (patches, [1, 8, 8], [2, 6, 12]),
    (patches, [2, 8, 12], [3, 8, 12]),
    (indexed_mask, [1, 5], [2, 7]),
    (indexed_mask, [2, 5], [3, 4]),
    (windows, [1, 8], [3, 6]),
    (filled, [1, 5], [2, 3]),
    (filled, [3, 5], [2, 7]),
    (recurrent, [1], [3]),
]


def shapes_of(ports):
    return {port.name: [it.dim_value for it in port.type.tensor_type.shape.dim] for port in ports}


def flags_for(shapes):
    return [f"--input-shape={name}={','.join(map(str, shape))}" for name, shape in shapes.items()]


def assert_same(result, intended):
    assert_equivalent(result, intended, [random_inputs(intended)])


@pytest.mark.parametrize(("export", "old", "new"), CHANGES)
def test_fixed_sizes_are_followed(onnxsmith, export, old, new):
    intended = export(*new)
    flags = flags_for(shapes_of(intended.graph.input))
    result, report = onnxsmith.fix_with_report(export(*old), "--strict", *flags)
    assert result, report
    assert set(codes(report)) == {"baked-size"}
    assert_same(result, intended)
    assert shapes_of(result.graph.output) == shapes_of(intended.graph.output)
    assert "Shape" not in {node.op_type for node in result.graph.node}


@pytest.mark.parametrize(("export", "old", "new"), CHANGES)
def test_axes_become_dynamic(onnxsmith, export, old, new):
    marks = [102, 104, 106][: len(old)]
    words = {mark: f"axis{mark}" for mark, a, b in zip(marks, old, new, strict=False) if a != b}
    marked = export(
        *(mark if mark in words else size for mark, size in zip(marks, old, strict=True))
    )
    shapes = shapes_of(marked.graph.input)
    flags = flags_for({name: [words.get(it, it) for it in shape] for name, shape in shapes.items()})
    result, report = onnxsmith.fix_with_report(export(*old), "--strict", *flags)
    assert result, report
    for sizes in old, new:
        assert_same(result, export(*sizes))


def test_a_batch_that_is_dynamic_only_by_declaration_is_followed(onnxsmith):
    model = classifier(1)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    assert_same(onnxsmith.fix(model, "--input-shape=x=3x1x5x5"), classifier(3))


def test_a_size_that_a_weight_fixes_is_refused(onnxsmith):
    for shape in "x=1x1x7x7", "x=1,1,height,5":
        result, report = onnxsmith.fix_with_report(classifier(1), "--input-shape", shape)
        assert result is None
        assert codes(report) == ["baked-size"]
        assert report["diagnostics"][0]["node"]["op_type"] == "MatMul"


@pytest.mark.parametrize(
    "node",
    [lambda s, x: s.Add(x, s.weight(8)), lambda s, x: s.Slice(x, [4], [6], [1])],
    ids=["stretched", "emptied"],
)
def test_a_size_that_fits_only_by_accident_is_refused(onnxsmith, node):
    s = Sketch()
    model = s.model(node(s, s.input("x", [2, 8])))
    result, report = onnxsmith.fix_with_report(model, "--input-shape=2x1")
    assert result is None
    assert codes(report) == ["baked-size"]


@pytest.mark.parametrize(
    ("operator", "operands", "first_reading"),
    [
        ("Reshape", [[4, 2]], lambda x: x.reshape(-1, 2)),
        ("Gather", [7], lambda x: x[:, -1]),
        ("Slice", [[0], [8], [1]], lambda x: x),
        ("Slice", [[-1], [-9], [1], [-1]], lambda x: x[:, ::-1]),
        ("Slice", [[7], [-9], [1], [-1]], lambda x: x[:, ::-1]),
    ],
)
def test_two_readings_are_refused(onnxsmith, operator, operands, first_reading):
    s = Sketch()
    attributes = {"axis": 1} if operator == "Gather" else {}
    model = s.model(getattr(s, operator)(s.input("x", [1, 8]), *operands, **attributes))
    result, report = onnxsmith.fix_with_report(model, "--input-shape=1x16")
    assert result is None
    assert "ambiguous-size" in codes(report)
    result = onnxsmith.fix(model, "--input-shape=1x16", "--ignore=ambiguous-size")
    x = random_inputs(result)["x"]
    assert_none([difference(run_in_onnxruntime(result, [x])[0], first_reading(x))])


def test_items_that_interact_are_reported(onnxsmith):
    s = Sketch()
    rows = s.Reshape(s.input("x", [1, 2, 3]), [1, 6])
    model = s.model(s.Sub(rows, s.ReduceMean(rows)))
    result, report = onnxsmith.fix_with_report(model, "--input-shape=4x2x3")
    assert result
    assert "batch-interaction" in codes(report)
    assert onnxsmith.fix_with_report(model, "--input-shape=4x2x3", "--strict")[0] is None
