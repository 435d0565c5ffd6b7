"""The operators of `ai.onnx.ml` that take or give maps, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from command import Refused
from compare import difference
from models import declared, model_of
from onnx import TensorProto, helper, numpy_helper
from oracle import run_in_onnxruntime

FLOAT, INT64, STRING = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING


def model_with(op_type, x, y_type, **attributes):
    node = helper.make_node(op_type, [x.name], ["y"], domain="ai.onnx.ml", **attributes)
    model = model_of([node], [x], [helper.make_value_info("y", y_type)], [], 17)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    return model


def map_type(key, value):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))


def from_map(op_type, key, value, result, entries, **attributes):
    """A model that makes a row of a map, and its input as a message."""
    x = helper.make_value_info("x", map_type(key, value))
    model = model_with(op_type, x, helper.make_tensor_type_proto(result, [1, None]), **attributes)
    dtype = helper.tensor_dtype_to_np_dtype(value)
    items = [numpy_helper.from_array(np.array(item, dtype)) for item in entries.values()]
    values = helper.make_sequence("values", onnx.SequenceProto.TENSOR, items)
    keys = [each.encode() if key == STRING else each for each in entries]
    return model, [helper.make_map("x", key, keys, values)]


def assert_gives(onnxsmith, model, inputs, expected):
    assert not onnxsmith.check(model)
    assert not difference(onnxsmith.run(model, inputs)[0], expected)


@pytest.mark.parametrize("result", [FLOAT, INT64, STRING])
@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
def test_cast_map(onnxsmith, result, form):
    entries = {4: -2.0, 0: 1e10, 2: 0.1 if result == STRING else 7.0}
    cast_to = f"TO_{TensorProto.DataType.Name(result)}"
    attributes = {"cast_to": cast_to, "map_form": form, "max_map": 6}
    model, inputs = from_map("CastMap", INT64, FLOAT, result, entries, **attributes)
    [expected] = run_in_onnxruntime(model, [entries])
    assert_gives(onnxsmith, model, inputs, expected)

    # ONNX Runtime's Python interface takes no map of strings. These stand for the same numbers.
    texts = {
        key: f"{value:f}" if result == STRING else f"{value:.0f}" for key, value in entries.items()
    }
    assert_gives(
        onnxsmith, *from_map("CastMap", INT64, STRING, result, texts, **attributes), expected
    )


@pytest.mark.parametrize(
    ("cause", "entries", "max_map"),
    [
        ("out of range", {-1: "1"}, 2),
        ("out of range", {2: "1"}, 2),
        ("no number", {0: "one"}, 2),
        ("too large", {0: "1"}, 2**62),
    ],
)
def test_a_map_that_cannot_be_cast_is_refused(onnxsmith, cause, entries, max_map):
    sparse = {"map_form": "SPARSE", "max_map": max_map}
    with pytest.raises(Refused, match=cause):
        onnxsmith.run(*from_map("CastMap", INT64, STRING, FLOAT, entries, **sparse))


@pytest.mark.parametrize(
    ("key", "entries"),
    [(STRING, {"c": 0.5, "a": 2.0, "unknown": 3.0}), (INT64, {7: 0.1, -1: 4.0})],
)
def test_dict_vectorizer(onnxsmith, key, entries):
    words = {"string_vocabulary": [*"acba"]} if key == STRING else {"int64_vocabulary": [7, 0, -1]}
    model, inputs = from_map("DictVectorizer", key, FLOAT, FLOAT, entries, **words)
    assert_gives(onnxsmith, model, inputs, *run_in_onnxruntime(model, [entries]))


def test_a_missing_string_is_empty(onnxsmith):
    model, inputs = from_map(
        "DictVectorizer", INT64, STRING, STRING, {2: "b"}, int64_vocabulary=[1, 2]
    )
    assert_gives(onnxsmith, model, inputs, np.array([["", "b"]], object))


def test_an_empty_map_gives_zeros(onnxsmith):
    model, inputs = from_map("DictVectorizer", INT64, FLOAT, FLOAT, {}, int64_vocabulary=[1, 2])
    assert_gives(onnxsmith, model, inputs, np.zeros((1, 2), np.float32))


@pytest.mark.parametrize("labels", [[5, -1, 2], ["b", "a", "c"], [1, 2, 1]])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (0, 3)])
def test_zip_map(onnxsmith, labels, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    key, name = (STRING, "strings") if isinstance(labels[0], str) else (INT64, "int64s")
    y_type = helper.make_sequence_type_proto(map_type(key, FLOAT))
    model = model_with("ZipMap", declared("x", x), y_type, **{f"classlabels_{name}": labels})
    assert not onnxsmith.check(model)
    result = onnxsmith.fix(model, "--opset", 13, inputs=[x] if x.size else None)
    assert result.graph.node == model.graph.node
    [actual], [expected] = onnxsmith.run(result, [x]), run_in_onnxruntime(model, [x])
    spelled = {label: label.encode() if key == STRING else label for label in labels}
    assert actual == [{spelled[label]: score for label, score in row.items()} for row in expected]
