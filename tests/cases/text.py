"""Operators on strings."""

import itertools

import numpy as np

from cases.draw import generates, weight

# Fragments that RE2 and other dialects read differently, among ordinary ones.
ESCAPES = r"\d \D \w \W \s \S \pL \p{Greek} \p{^Greek} \PL \pN \. \< \141 \x61 \x{3bb} \C"
CLASSES = r"[a-c] [^a] [[a] []a] [a-] [a&&b] [+--] [\d-a] [^\W] [[:alpha:]] [[:^digit:]~~]"
GROUPS = r"\Qa.\E a{,2} (a|b) (?i:A) (?i:É) (?s:.) (?P<n>b) (?:a|)"
ATOMS = [*"ab1.é{}]-<& ", *ESCAPES.split(), *CLASSES.split(), *GROUPS.split()]
ASSERTIONS = ["^", "$", r"\b", r"\B", "(?i)", "(?m)", "|"]
REPETITIONS = ["", "", "*", "+", "?", "*?", "{2}", "{0,2}", "{1,}"]
LETTERS = "abA1é٣λ .-<&[]{~\n\v\u00a0"
WORDS = ["a", "A", "b", "größer", "GRÖßER", "ΟΔΟΣ", "οδοσ", "İ", "ᾳ", "a b", ""]


def strings(values, shape=-1):
    return np.array(values, object).reshape(shape)


def picked(draw, pool, shape):
    return strings(draw.choices(pool, k=int(np.prod(shape))), shape)


@generates("StringConcat")
def string_concat(draw):
    shape = draw.shape()
    parts = [draw.tensor(draw.stretchable(shape), object) for _ in range(2)]
    return draw.case(*map(draw.operand, parts))


@generates("RegexFullMatch")
def regex_full_match(draw):
    def piece():
        if draw.chance(0.2):
            return draw.choice(ASSERTIONS)
        return draw.choice(ATOMS) + draw.choice(REPETITIONS)

    texts = ["", "a{,2}", *LETTERS, *map("".join, itertools.product(LETTERS, repeat=2))]
    pattern = "".join(piece() for _ in range(draw.randint(1, 3)))
    return draw.case(strings(texts, draw.choice([-1, (1, -1)])), pattern=pattern)


@generates("StringSplit")
def string_split(draw):
    texts = ["".join(draw.choices("ab  --é", k=draw.randint(0, 7))) for _ in range(9)]
    # The number of parts depends on the data.
    draw.has_computed_parameter = True
    return draw.case(
        draw.operand(picked(draw, texts, draw.shape(most=3))),
        outputs=2,
        delimiter=draw.maybe("delimiter", "", " ", "-", "--", "é"),
        maxsplit=draw.maybe("maxsplit", 0, 1, 2, 100),
    )


@generates("StringNormalizer")
def string_normalizer(draw):
    stopwords = draw.maybe("stopwords", draw.sample(WORDS, 2), WORDS)
    draw.has_computed_parameter = stopwords is not None
    words = picked(draw, WORDS, [draw.randint(1, 8)])
    return draw.case(
        # ONNX's inference rejects a matrix whose first axis has a name, and a weight's has none.
        weight(words[None]) if draw.chance(0.3) else words,
        case_change_action=draw.maybe("case_change_action", "LOWER", "UPPER", "NONE"),
        is_case_sensitive=draw.maybe("is_case_sensitive", 0, 1),
        # ONNX Runtime needs the locale to be installed.
        locale=draw.choice(["C", "C.UTF-8", "C.UTF-8"]),
        stopwords=stopwords,
    )


@generates("TfIdfVectorizer")
def tf_idf_vectorizer(draw):
    pool, starts, gram_count = [], [], 0
    for length in (1, 2, 3):
        candidates = list(itertools.product(range(3), repeat=length))
        grams = draw.sample(candidates, draw.randint(length == 3, 3 * length))
        starts.append(len(pool))
        pool += itertools.chain(*grams)
        gram_count += len(grams)
    columns = draw.sample(range(gram_count), gram_count)
    if draw.chance(0.3):
        columns[0] = columns[-1]
    tokens = draw.numpy.integers(0, 4, [draw.size(False), draw.randint(0, 12)][draw.randrange(2) :])
    dtype, shortest = draw.dtype(), draw.randint(1, 3)
    is_text = dtype.kind == "O"
    return draw.case(
        draw.operand(tokens.astype(str).astype(object) if is_text else tokens.astype(dtype)),
        mode=draw.choice(["TF", "IDF", "TFIDF"]),
        min_gram_length=shortest,
        max_gram_length=draw.randint(shortest, 3),
        max_skip_count=draw.choice([0, 1, 2, 20]),
        ngram_counts=starts,
        ngram_indexes=columns,
        pool_strings=list(map(str, pool)) if is_text else None,
        pool_int64s=None if is_text else pool,
        weights=draw.maybe("weights", [draw.random() for _ in columns]),
    )
