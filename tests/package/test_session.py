"""`InferenceSession`, beside ONNX Runtime's."""

import pickle

import numpy as np
import onnx
import onnxruntime
import onnxsmith
import pytest
import samples
from compare import assert_none, difference
from networks import NETWORKS
from oracle import run_in_onnxruntime
from sketch import random_inputs

X = np.float32([[1, 2], [3, -4]])
ML = ', "ai.onnx.ml" : 1'


def both(model):
    serialized = model.SerializeToString()
    return onnxsmith.InferenceSession(serialized), onnxruntime.InferenceSession(serialized)


def test_it_describes_a_model_as_onnxruntime_does():
    model = samples.parsed(
        """about (float[n,?,3] x, int64 k, seq(double[2]) items, optional(bool[1]) flag,
                  map(string, float) table, float[2] w)
            => (float[n,?,3] y, seq(map(int64, float)) scores) <float[2] w = {1, 2}> {
            y = Relu (x)
            scores = ai.onnx.ml.ZipMap <classlabels_int64s = [4, 5]> (w)
        }""",
        imports=ML,
    )
    bare = model.SerializeToString()
    model.producer_name, model.domain, model.doc_string = "maker", "org.own", "a model"
    model.model_version, model.graph.doc_string = 3, "a graph"
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    for ours, theirs in [both(model), both(onnx.ModelProto.FromString(bare))]:
        for side in ("get_inputs", "get_outputs", "get_overridable_initializers"):
            a, b = (
                [(p.name, p.type, p.shape) for p in getattr(it, side)()] for it in (ours, theirs)
            )
            assert a == b
        for field, value in vars(ours.get_modelmeta()).items():
            assert value == getattr(theirs.get_modelmeta(), field), field
        assert ours.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("names", [None, [], ["best"], ("best", "y", "best")])
def test_outputs_are_chosen_by_name(names):
    ours, theirs = both(samples.dense())
    assert not difference(ours.run(names, {"x": X}), theirs.run(names, {"x": X}))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "spelled",
    [
        np.asfortranarray,
        unaligned,
        np.ndarray.tolist,
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(int).tolist(),
    ],
)
def test_an_input_may_lie_in_any_order(spelled):
    ours, theirs = both(samples.dense())
    assert not difference(ours.run(None, {"x": spelled(X)}), theirs.run(None, {"x": X}))


def test_strings_sequences_and_maps():
    model = samples.parsed(
        """g (string[n] words, seq(float[?]) items, map(string, float) table, float[1,2] p)
            => (string[n] same, seq(float[?]) again, float[1,2] row, seq(map(int64, float)) z) {
            same = Identity (words)
            again = Identity (items)
            row = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (table)
            z = ai.onnx.ml.ZipMap <classlabels_int64s = [4, 5]> (p)
        }""",
        imports=ML,
    )
    ours, theirs = both(model)
    for words in (["größe", ""], np.array(["größe", ""]), np.array(["größe", ""], object)):
        feed = {"words": words, "items": [X[0], X[1, :1]], "table": {"b": 2.0}, "p": X[:1]}
        actual, expected = ours.run(None, feed), theirs.run(None, feed)
        assert not difference(actual[:3], expected[:3])
        assert actual[3] == expected[3] == [{4: 1.0, 5: 2.0}]


def test_an_input_may_be_filled_anew_between_runs():
    model = samples.parsed("""g (float[12] x, int64[2] sizes, int64[n] picks)
            => (float[?,?] y, float[n] z) <int64 one = {1}> {
        more = Add (sizes, one)
        flat = Relu (x)
        y = Reshape (flat, more)
        z = Gather (flat, picks)
    }""")
    ours, theirs = both(model)
    feed = {"x": np.float32(range(12)), "sizes": np.int64([2, 3]), "picks": np.int64([0, 5])}
    for sizes in ([2, 3], [1, 5], [3, 2]):
        feed["sizes"][:], feed["picks"][:] = sizes, sizes
        feed["x"] += 1
        assert not difference(ours.run(None, feed), theirs.run(None, feed))


def test_outputs_share_no_memory():
    model = samples.parsed("""g (float[2] x) => (float[2] same, float[2] w, float[2] y, float[2] z)
        <float[2] w = {1, 2}> { same = Identity (x)  y = Add (x, w)  z = Identity (y) }""")
    session, x = onnxsmith.InferenceSession(model), np.float32([5, 6])
    for _ in range(2):
        for output, expected in zip(session.run(None, {"x": x}), [5, 1, 6, 6], strict=True):
            assert output[0] == expected
            output[:] = -1


def test_the_file_may_be_written_again(tmp_path):
    w = onnx.numpy_helper.from_array(np.ones((4096, 16), np.float32), "w")
    model = samples.parsed("g (int64[1] i) => (float[1,16] y) { y = Gather (w, i) }")
    model.graph.initializer.append(w)
    onnx.save(model, tmp_path / "m.onnx")
    session = onnxsmith.InferenceSession(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes(bytes(model.ByteSize()))
    assert session.run(None, {"i": [4000]})[0].sum() == 16


@pytest.mark.parametrize("network", NETWORKS)
def test_a_pickle_carries_the_model_and_the_options(network, tmp_path):
    model, path = network(0), tmp_path / "m.onnx"
    feed = random_inputs(model)
    expected = run_in_onnxruntime(model, feed)
    onnx.save(model, path, save_as_external_data=True, size_threshold=64)
    options = onnxsmith.SessionOptions(intra_op_num_threads=3)
    stored = pickle.dumps(onnxsmith.InferenceSession(path, options))
    for file in tmp_path.iterdir():
        file.unlink()
    session = pickle.loads(stored)
    assert session.get_session_options().intra_op_num_threads == 3
    assert_none([difference(session.run(None, feed), expected, 1e-4)])


def test_options():
    theirs = onnxruntime.SessionOptions()
    theirs.intra_op_num_threads = 1
    with pytest.warns(onnxsmith.ReportWarning, match="no CUDAExecutionProvider"):
        session = onnxsmith.InferenceSession(
            samples.dense(), theirs, [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
        )
    assert session.get_session_options().intra_op_num_threads == 1
    options = onnxsmith.SessionOptions(keep=["product", "y"])
    options.graph_optimization_level = onnxsmith.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxsmith.InferenceSession(samples.dense(), options)
    assert [it.name for it in session.get_outputs()] == ["y", "best", "product"]
    assert session.run(["product"], {"x": X})[0].tolist() == [[-7, 8, -9], [19, -26, 33]]
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


@pytest.mark.parametrize(
    ("names", "feed", "kind", "words"),
    [
        (None, {"z": X}, ValueError, r"no input z; it takes x: float\[n,2\]"),
        (None, {"z": [1]}, ValueError, "no input z"),
        (None, {}, ValueError, "input x is missing"),
        (None, {"x": X.astype(float)}, ValueError, r"takes float\[n,2\], and was given double"),
        (None, {"x": X[0]}, ValueError, "wrong shape"),
        (None, {"x": None}, TypeError, r"'x' must be a tensor\(float\)"),
        (None, {"x": {"a": 1}}, TypeError, r"'x' must be a tensor\(float\)"),
        (None, {"x": [[1, 2], [3]]}, ValueError, r"'x' must be a tensor\(float\)"),
        (None, {"x": X.astype("datetime64[s]")}, TypeError, "datetime64"),
        (None, {"x": [["a", "b"]]}, ValueError, "wrong element type"),
        (None, {0: X}, ValueError, "name is a string"),
        (None, [X], TypeError, "a dictionary by name"),
        (["q"], {"x": X}, ValueError, "no output q; it gives y, best"),
        ("y", {"x": X}, TypeError, "a list of names"),
    ],
)
def test_a_wrong_call_says_what_was_expected(names, feed, kind, words):
    with pytest.raises(kind, match=words):
        onnxsmith.InferenceSession(samples.dense()).run(names, feed)


def test_a_list_is_never_rounded_or_wrapped():
    session = onnxsmith.InferenceSession(
        samples.parsed("g (uint8[n] x) => (uint8[n] y) { y = Identity (x) }")
    )
    assert session.run(None, {"x": []})[0].shape == (0,)
    for wrong, kind in [([1.5], TypeError), ([256], ValueError), ([-1], ValueError)]:
        with pytest.raises(kind, match="uint8"):
            session.run(None, {"x": wrong})


def test_a_failing_node_is_named():
    model = samples.parsed("g (float[2] x, int64 i) => (float y) { [pick] y = Gather (x, i) }")
    with pytest.raises(RuntimeError, match="pick"):
        onnxsmith.InferenceSession(model).run(None, {"x": X[0], "i": 9})
    with pytest.raises(onnxsmith.RefusedError, match="onnxsmith fix"):
        onnxsmith.InferenceSession(samples.EXAMPLES / "face.onnxtxt")


def test_an_optional_input_may_be_left_out():
    text = "g (optional(float[2]) x) => (bool has) { has = OptionalHasElement (x) }"
    ours, theirs = both(samples.parsed(text, 18))
    assert ours.run(None, {}) == theirs.run(None, {}) == [False]
