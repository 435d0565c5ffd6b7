"""`diff --against`, with ONNX Runtime in the part of the device."""

import numpy as np
import onnx
import pytest
from written import changed, convolutions, parse, renamed, tensors_of

X = np.random.default_rng(1).standard_normal((1, 4, 6, 5), np.float32)


def dump_of(model):
    return {"x": X} | tensors_of(model, {"x": X})


@pytest.fixture
def against(onnxsmith, tmp_path):
    def run(dump, *flags, model=None):
        onnx.save(model or convolutions(), tmp_path / "m.onnx")
        np.savez(tmp_path / "dump.npz", **dump)
        code, report = onnxsmith.report("diff", "m.onnx", "--against", "dump.npz", *flags)
        assert code == {"same": 0, None: 2}.get(report.get("verdict"), 1)
        return report

    return run


def channels_last(x):
    return x.transpose(0, 2, 3, 1)


FORMS = {
    "plain": (lambda x: x, []),
    "float16": (lambda x: x.astype(np.float16), []),
    "flat": (np.ravel, []),
    "squeezed": (np.squeeze, []),
    "nhwc": (channels_last, ["--channels-last"]),
    "flat nhwc": (lambda x: channels_last(x).ravel(), ["--channels-last"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_dump_hide_nothing(against, tmp_path, form):
    convert, flags = FORMS[form]
    np.savez(tmp_path / "in.npz", x=X)
    for model, first in [(convolutions(), None), (changed(convolutions(), "w1", 0.5), "c1")]:
        dump = {name: convert(x) for name, x in dump_of(model).items()}
        report = against(dump, "--inputs", "in.npz", *flags)
        assert (report["first_difference"], len(report["layers"])) == (first, 11)
        assert report["verdict"] == ("differs" if first else "same")


def test_each_layer_has_its_cosine_and_error(against):
    right, wrong = dump_of(convolutions()), dump_of(changed(convolutions(), "w1", 0.5))
    layers = against(wrong)["layers"]
    assert [layer["name"] for layer in layers] == list(right)[1:]
    for layer in layers:
        a, b = right[layer["name"]], wrong[layer["name"]]
        cosine = np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)
        assert layer["cosine"] == pytest.approx(cosine, abs=1e-5)
        assert layer["difference"] == pytest.approx(np.abs(a - b).max() / np.abs(a).max(), abs=1e-5)
    assert against(wrong, "--tolerance", "0.9")["verdict"] == "same"


def test_a_layout_is_never_guessed(against):
    dump = dump_of(convolutions())
    report = against(dump | {"r1": channels_last(dump["r1"]).ravel()})
    assert report["first_difference"] == "r1"
    assert "--channels-last" in next(it for it in report["layers"] if not it["agrees"])["note"]


def test_names_with_slashes_replaced_in_a_folder(onnxsmith, tmp_path):
    onnx.save(renamed(convolutions(), "/net/layer.1/"), tmp_path / "m.onnx")
    (tmp_path / "dump").mkdir()
    for name, x in dump_of(changed(convolutions(), "w1", 0.5)).items():
        np.save(tmp_path / "dump" / f"_net_layer_1_{name}.npy", x)
    _, report = onnxsmith.report("diff", "m.onnx", "--against", "dump")
    assert (report["first_difference"], report["unmatched"]) == ("/net/layer.1/c1", [])


def test_an_activation_fused_under_the_name_of_its_convolution(against):
    dump = dump_of(convolutions())
    assert against({"x": X, "c0": dump["r0"], "y": dump["y"]})["verdict"] == "same"
    assert against({"x": X, "c0": dump["r1"], "y": dump["y"]})["first_difference"] == "c0"


def test_what_is_missing_is_not_taken_to_agree(against):
    dump = dump_of(convolutions())
    assert against({"x": X})["verdict"] == "not-compared"
    assert against({"x": X, "c0": dump["c0"], "output0": -dump["y"]})["verdict"] == "not-compared"
    assert against({"x": X, "c0": dump["c0"]})["missing_outputs"] == ["y"]
    assert "lacks the input x" in against({"y": dump["y"]})["error"]["message"]


def test_random_tensors_are_skipped(against):
    model = parse("""g (float[1,4,6,5] x) => (float[1,4,6,5] y) {
        a = Abs (x) noise = RandomNormalLike (x) y = Add (a, noise) }""")
    report = against(dump_of(model), model=model)
    assert (report["verdict"], report["skipped"]) == ("not-compared", ["noise", "y"])


def test_integers_of_another_type_must_be_equal(against):
    model = parse("""g (float[1,4,6,5] x) => (int64[1] y) <int64[1] k = {100000}> {
        a = Size (x) y = Add (a, k) }""")
    for dtype in (np.int32, np.float32):
        assert against({"x": X, "y": np.array([100120], dtype)}, model=model)["verdict"] == "same"
        assert against({"x": X, "y": np.array([100121], dtype)}, model=model)["first_difference"]
