"""Seeded random nodes of `ai.onnx.ml` that take and give tensors."""

import itertools

import numpy as np
from onnx import numpy_helper

ML_GENERATORS = {}
NUMBERS = [np.float32, np.float32, np.float64, np.int32, np.int64]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
COMPARISONS = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
# Thresholds and features share these, so that they are often equal.
LEVELS = [-2.0, -1.0, -0.5, 0.0, 0.1, 1.0, 2.0]
FEATURES = 3


def generates(op_type, *versions):
    def register(generator):
        ML_GENERATORS.update({(op_type, version): generator for version in versions or [1]})
        return generator

    return register


def floats(draw, count, spread=1.0):
    return [draw.uniform(-spread, spread) for _ in range(count)]


def rows(draw, types=NUMBERS, vector=True):
    shape = [FEATURES] if vector and draw.chance(0.15) else [draw.randint(1, 8), FEATURES]
    return draw.tensor(shape, draw.choice(types))


def labels(draw, count, integers="classlabels_ints"):
    chosen = draw.sample(range(20), count)
    return {integers: chosen} if draw.chance() else {"classlabels_strings": list(map(str, chosen))}


def transform(draw):
    """Without PROBIT, which needs probabilities."""
    return draw.choice([None, *TRANSFORMS[:-1]])


@generates("ArrayFeatureExtractor")
def array_feature_extractor(draw):
    x = draw.tensor(draw.shape(1, empty=False), draw.choice([*NUMBERS, object]))
    indices = draw.numpy.integers(0, x.shape[-1], draw.shape(0, 2, empty=False))
    return draw.case(x, draw.operand(np.asarray(indices)))


@generates("FeatureVectorizer")
def feature_vectorizer(draw):
    count, dtype = draw.size(False), draw.choice(NUMBERS)
    xs = [draw.tensor([count, *draw.shape(1, 2, False)], dtype) for _ in range(draw.randint(1, 3))]
    return draw.case(*xs, inputdimensions=[draw.randint(1, 6) for _ in xs])


@generates("Binarizer")
def binarizer(draw):
    x = draw.tensor(draw.shape(), np.float32).round()
    return draw.case(np.asarray(x), threshold=draw.choice([None, 1.0, -0.5]))


@generates("Imputer")
def imputer(draw):
    x, count = rows(draw, [np.int64]), draw.choice([1, FEATURES])
    if draw.chance():
        values = draw.sample(range(9), count)
        return draw.case(x, imputed_value_int64s=values, replaced_value_int64=draw.randint(-1, 1))
    x = np.where(x > 2, np.nan, x).astype(np.float32)
    missing = draw.choice([0.0, 1.0, np.nan])
    return draw.case(x, imputed_value_floats=floats(draw, count), replaced_value_float=missing)


@generates("Normalizer")
def normalizer(draw):
    x = rows(draw)
    x[0] *= draw.randrange(2)
    return draw.case(x, norm=draw.choice(["MAX", "L1", "L2"]))


@generates("Scaler")
def scaler(draw):
    count = draw.choice([1, FEATURES])
    return draw.case(rows(draw), offset=floats(draw, count), scale=floats(draw, count))


@generates("OneHotEncoder")
def one_hot_encoder(draw):
    x = draw.tensor(draw.shape(), draw.choice([np.float32, np.float64, np.int64, object]))
    if x.dtype == object:
        return draw.case(x, cats_strings=draw.choices(["", "a", "größer"], k=3))
    return draw.case(x, cats_int64s=draw.choices(range(-2, 3), k=4))


def two_way_case(draw, **attributes):
    x = draw.tensor(draw.shape(), draw.choice([np.int64, object]))
    defaults = {"default_int64": 9, "default_string": "none"} if draw.chance() else {}
    return draw.case(x, **attributes, **defaults)


@generates("CategoryMapper")
def category_mapper(draw):
    texts, numbers = draw.choices(["", "a", "größer"], k=3), draw.choices(range(-2, 3), k=3)
    return two_way_case(draw, cats_strings=texts, cats_int64s=numbers)


@generates("LabelEncoder", 1, 2, 4)
def label_encoder(draw):
    if draw.opset == 1:
        return two_way_case(draw, classes_strings=draw.choices(["", "a", "größer"], k=3))
    pools = {"string": ["", "a", "b", "größer"], "int64": [-1, 0, 3, 2**60], "float": LEVELS[:4]}
    types = {"string": object, "int64": np.int64, "float": np.float32}
    if draw.opset == 4:
        pools["float"][0] = np.nan
    key, value = draw.choices(sorted(pools), k=2)
    attributes = {f"default_{value}": draw.choice([None, pools[value][1]])}
    for side, kind in [("keys", key), ("values", value)]:
        entries = draw.sample(pools[kind], 3)
        if draw.opset == 4 and draw.chance():
            attributes[f"{side}_tensor"] = numpy_helper.from_array(np.array(entries, types[kind]))
        else:
            attributes[f"{side}_{kind}s"] = entries
    x = draw.numpy.choice(np.array(pools[key], types[key]), draw.shape(1))
    return draw.case(x, **attributes)


@generates("LinearRegressor")
def linear_regressor(draw):
    targets, is_probit = draw.randint(1, 3), draw.chance(0.2)
    return draw.case(
        rows(draw, [np.float32]),
        targets=targets,
        coefficients=floats(draw, targets * FEATURES, 0.01 if is_probit else 1),
        intercepts=[0.2, 0.8, 0.3][:targets] if is_probit or draw.chance() else None,
        post_transform="PROBIT" if is_probit else transform(draw),
    )


@generates("LinearClassifier")
def linear_classifier(draw):
    scores = draw.randint(1, 4)
    return draw.case(
        rows(draw),
        outputs=2,
        coefficients=floats(draw, scores * FEATURES),
        intercepts=floats(draw, scores),
        multi_class=draw.randrange(2),
        post_transform=transform(draw),
        **labels(draw, max(scores, 2)),
    )


def machine(draw, vectors):
    return {
        "kernel_type": draw.choice(["LINEAR", "POLY", "RBF", "SIGMOID"]),
        "kernel_params": [draw.uniform(0.05, 0.2), draw.random(), float(draw.randint(1, 4))],
        "support_vectors": floats(draw, vectors * FEATURES) or None,
        "post_transform": transform(draw),
    }


@generates("SVMRegressor")
def svm_regressor(draw):
    vectors = draw.randint(0, 4)
    return draw.case(
        rows(draw, [np.float32]),
        n_supports=vectors,
        coefficients=floats(draw, vectors or FEATURES),
        rho=floats(draw, 1),
        one_class=draw.choice([None, 0, 1]),
        **machine(draw, vectors),
    )


@generates("SVMClassifier")
def svm_classifier(draw):
    classes, is_linear = draw.randint(2, 4), draw.chance(0.2)
    sizes = [] if is_linear else [draw.randint(1, 3) for _ in range(classes)]
    pairs, is_calibrated = classes * (classes - 1) // 2, not is_linear and draw.chance()
    return draw.case(
        rows(draw),
        outputs=2,
        vectors_per_class=sizes or None,
        coefficients=floats(draw, sum(sizes) * (classes - 1) or classes * FEATURES),
        rho=floats(draw, 1 if is_linear else pairs),
        prob_a=floats(draw, pairs) if is_calibrated else None,
        prob_b=floats(draw, pairs) if is_calibrated else None,
        **machine(draw, sum(sizes)),
        **labels(draw, classes),
    )


def tree_rows(draw, types):
    dtype = np.dtype(draw.choice(types))
    levels = [*LEVELS, np.nan] if dtype.kind == "f" else LEVELS
    return draw.numpy.choice(levels, [draw.randint(1, 12), FEATURES]).astype(dtype)


def columns(prefix, names, table):
    return {
        f"{prefix}_{name}": list(column)
        for name, column in zip(names.split(), zip(*table, strict=True), strict=True)
    }


def trees_by_id(draw, prefix, votes):
    """`votes` gives the targets and weights of one leaf."""
    nodes, cast = [], []

    def grow(tree, ids, depth):
        own = next(ids)
        nodes.append(node := [tree, own, "LEAF", 0, 0.0, 0, 0, 0])
        if depth and draw.chance(0.8):
            test = draw.choice(COMPARISONS), draw.randrange(FEATURES), draw.choice(LEVELS)
            node[2:] = *test, draw.randrange(2), *(grow(tree, ids, depth - 1) for _ in range(2))
        else:
            cast.extend((tree, own, *vote) for vote in votes())
        return own

    for tree in range(draw.randint(1, 4)):
        grow(tree, itertools.count(), 3)
    names = "treeids nodeids modes featureids values missing_value_tracks_true"
    attributes = columns("nodes", f"{names} truenodeids falsenodeids", nodes)
    return attributes | columns(prefix, "treeids nodeids ids weights", cast)


def tree_case(draw, types, outputs=1, **attributes):
    x = tree_rows(draw, types)
    if draw.opset == 3 and x.dtype == np.float64:
        for name in ("nodes_values", "base_values", "class_weights", "target_weights"):
            if values := attributes.pop(name, None):
                attributes[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(values))
    return draw.case(x, outputs=outputs, **attributes)


@generates("TreeEnsembleRegressor", 1, 3)
def tree_ensemble_regressor(draw):
    targets, has_base = draw.randint(1, 3), draw.chance()

    def votes():
        # ONNX Runtime drops the base value of a target that gets no vote.
        chosen = draw.sample(range(targets), targets if has_base else draw.randint(1, targets))
        return [(target, draw.uniform(-1, 1)) for target in chosen]

    return tree_case(
        draw,
        [np.float32, np.float64],
        n_targets=targets,
        aggregate_function=draw.choice([None, "SUM", "AVERAGE", "MIN", "MAX"]),
        base_values=floats(draw, targets) if has_base else None,
        post_transform=transform(draw),
        **trees_by_id(draw, "target", votes),
    )


@generates("TreeEnsembleClassifier", 1, 3)
def tree_ensemble_classifier(draw):
    classes, lone, least = draw.choice([2, 2, 3, 4]), draw.choice([0, 0, 1]), draw.choice([0, -1])

    def votes():
        chosen = [lone] if classes == 2 else draw.sample(range(classes), draw.randint(1, classes))
        # Tenths make ties, which the rounding of the sum decides.
        return [(target, draw.randint(3 * least, 3) / 10) for target in chosen]

    return tree_case(
        draw,
        NUMBERS,
        outputs=2,
        base_values=draw.choice([None, floats(draw, classes if classes > 2 else 1 - lone) or None]),
        post_transform=transform(draw),
        **trees_by_id(draw, "class", votes),
        **labels(draw, classes, "classlabels_int64s"),
    )


@generates("TreeEnsemble", 5)
def tree_ensemble(draw):
    x, targets = tree_rows(draw, [np.float32, np.float64]), draw.randint(1, 3)
    nodes, leaves, members = [], [], []

    def grow(depth, is_root=False):
        if not is_root and (depth == 0 or draw.chance(0.2)):
            leaves.append((draw.randrange(targets), draw.uniform(-1, 1)))
            return len(leaves) - 1, 1
        own, mode = len(nodes), draw.randrange(7)
        nodes.append([mode, draw.randrange(FEATURES), draw.choice(LEVELS), draw.randrange(2)])
        if mode == 6:
            members.extend([*draw.sample(range(-2, 3), draw.randint(1, 3)), np.nan])
        nodes[own] += [*grow(depth - 1), *grow(depth - 1)]
        return own, 0

    roots = [grow(3, is_root=True)[0] for _ in range(draw.randint(1, 3))]
    names = "modes featureids splits missing_value_tracks_true"
    attributes = columns("nodes", f"{names} truenodeids trueleafs falsenodeids falseleafs", nodes)
    attributes |= columns("leaf", "targetids weights", leaves) | {"membership_values": members}
    for name in ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values"):
        values = np.array(attributes[name], np.uint8 if name == "nodes_modes" else x.dtype)
        attributes[name] = numpy_helper.from_array(values) if values.size else None
    return draw.case(
        # ONNX Runtime tests only whole numbers for membership.
        np.trunc(x) if members else x,
        n_targets=targets,
        tree_roots=roots,
        aggregate_function=draw.choice([None, 0, 1, 2, 3]),
        post_transform=draw.choice([None, 0, 1, 2, 3]),
        **attributes,
    )
