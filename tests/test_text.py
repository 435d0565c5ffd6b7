"""What the random cases of the operators on strings leave out."""

import numpy as np
import pytest
from cases import Case
from cases.text import ASSERTIONS, ATOMS, LETTERS, strings
from command import Refused
from compare import assert_none, difference
from models import batch, batch_in
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException
from oracle import run_in_onnxruntime


def matching(pattern, name="culprit"):
    texts = strings([start + end for start in ["", "a"] for end in ["", *LETTERS]])
    return Case(name, "RegexFullMatch", 20, [texts], {"pattern": pattern})


def test_each_piece_of_a_pattern_means_what_it_does_in_re2(onnxsmith):
    patterns = [*ATOMS, *(f"a?{assertion}.?" for assertion in ASSERTIONS)]
    model, inputs = batch([matching(pattern, f"n{at}") for at, pattern in enumerate(patterns)])
    results = zip(
        patterns, onnxsmith.run(model, inputs), run_in_onnxruntime(model, inputs), strict=True
    )
    assert_none(f"{pattern}: {found}" for pattern, *pair in results if (found := difference(*pair)))


INVALID = r"a)(b (a [a a** *a a{1001} a{2,1} [b-a] (?=a) (?x)a (a)\1 \u0061 \x6 [[:x:]] a\ "


@pytest.mark.parametrize("pattern", INVALID.split())
def test_what_re2_rejects_is_refused(onnxsmith, pattern):
    model, inputs = batch([matching(pattern)])
    with pytest.raises((Fail, RuntimeException), match="regex"):
        run_in_onnxruntime(model, inputs)
    with pytest.raises(Refused, match="RE2"):
        onnxsmith.run(model, inputs)


def test_any_white_space_separates(onnxsmith):
    """ONNX Runtime knows only the blank."""
    text = "\ta\n b\u00a0c\r\n"
    parts, _ = onnxsmith.run(*batch([Case("node", "StringSplit", 20, [strings([text])], {}, 2)]))
    assert parts.tolist() == [text.split()]


def test_a_split_is_not_padded_beyond_the_memory(onnxsmith):
    texts = strings(["-" * 100_000, *[""] * 100_000])
    with pytest.raises(Refused, match="too large"):
        onnxsmith.run(*batch([Case("node", "StringSplit", 20, [texts], {"delimiter": "-"}, 2)]))


def test_a_pool_must_hold_whole_grams(onnxsmith):
    lengths = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "mode": "TF"}
    pool = {"pool_int64s": [1, 2], "ngram_counts": [0, 1], "ngram_indexes": [0, 1]}
    with pytest.raises(Refused, match="2-grams"):
        onnxsmith.run(*batch([Case("node", "TfIdfVectorizer", 9, [np.array([1])], lengths | pool)]))


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+", "mincharnum": 2},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": "a|ab|abc"},
        {"tokenexp": "b*"},
        {"tokenexp": "."},
        {"tokenexp": "nothing"},
        {"separators": [""]},
        {"separators": [" ", "[,.]|, a"], "mincharnum": 2},
        {"separators": ["b|bc"]},
    ],
    ids=str,
)
def test_the_tokenizer_is_onnxruntimes(onnxsmith, attributes, mark):
    texts = strings(["abc, a größe.ab", "", "I  see 2 cabs", " "]).reshape(2, 2)
    attributes = {"mark": mark, "mincharnum": 1, "pad_value": "#", **attributes}
    model, inputs = batch_in("com.microsoft", [Case("node", "Tokenizer", 17, [texts], attributes)])
    assert not difference(onnxsmith.run(model, inputs), run_in_onnxruntime(model, inputs))
