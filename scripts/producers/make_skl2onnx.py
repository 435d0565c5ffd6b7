"""Fits pipelines on scikit-learn's bundled data, and converts them with skl2onnx."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import guess_data_type
from sklearn import (
    calibration,
    cluster,
    compose,
    datasets,
    decomposition,
    ensemble,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import is_classifier
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

from .case import Array, Arrays, make


@dataclass(frozen=True)
class Data:
    x: Array
    y: Array

    def astype(self, dtype: Any) -> "Data":
        return replace(self, x=self.x.astype(dtype))


def bundled(name: str) -> Data:
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))[:300]
    return Data(x[order].astype(np.float32), y[order])


def sentences() -> Data:
    """No corpus is bundled, so the lines of the data sets' descriptions are one."""
    lines = [
        (line.strip(), name)
        for name in ("iris", "wine", "digits", "breast_cancer")
        for line in getattr(datasets, f"load_{name}")().DESCR.splitlines()
        if len(line.split()) > 3
    ]
    x, y = np.random.default_rng(0).permutation(np.array(lines)).T
    return Data(x, y)


def estimators() -> Iterator[tuple[str, Any, Data, dict[str, Any]]]:
    """Each with its data and the converter's options."""
    iris, wine, cancer = bundled("iris"), bundled("wine"), bundled("breast_cancer")
    digits, diabetes, lines = bundled("digits"), bundled("diabetes"), sentences()
    named = replace(iris, y=np.array(["setosa", "versicolor", "virginica"])[iris.y])
    holes = replace(wine, x=np.where(np.random.rand(*wine.x.shape) < 0.1, np.nan, wine.x))
    coded = replace(wine, x=np.hstack([wine.x[:, :2].round(), wine.x[:, 2:]]))
    words = replace(wine, x=np.char.add("class ", wine.x[:, :2].astype(int).astype(str)))
    logistic = linear_model.LogisticRegression

    def scaled(*steps: Any) -> Any:
        return make_pipeline(preprocessing.StandardScaler(), *steps)

    def one_hot() -> Any:
        return preprocessing.OneHotEncoder(handle_unknown="ignore")

    # The ml operators treat two classes apart from more, so the classifiers get both.
    for suffix, data in ("binary", cancer), ("multi", named):
        classifiers = {
            "logistic": scaled(logistic()),
            "forest": ensemble.RandomForestClassifier(15, max_depth=5),
            "boosting": ensemble.GradientBoostingClassifier(n_estimators=15),
            "svc": scaled(svm.SVC(probability=True)),
            "knn": scaled(neighbors.KNeighborsClassifier(weights="distance")),
            "mlp": scaled(neural_network.MLPClassifier((16, 8), max_iter=60)),
        }
        for name, estimator in classifiers.items():
            yield f"{name}-{suffix}", estimator, data, {}
            yield f"{name}-{suffix}-zipmap", estimator, data, {"zipmap": True}
        yield f"tree-{suffix}", tree.DecisionTreeClassifier(), data, {}
        yield f"svc-scores-{suffix}", scaled(svm.SVC(kernel="poly")), data, {}
        yield f"linear-svc-{suffix}", svm.LinearSVC(), data, {}
        yield f"ridge-{suffix}", scaled(linear_model.RidgeClassifier()), data, {}
        yield f"sgd-{suffix}", scaled(linear_model.SGDClassifier("log_loss")), data, {}
        yield f"adaboost-{suffix}", ensemble.AdaBoostClassifier(n_estimators=5), data, {}
        boosting = ensemble.GradientBoostingClassifier(n_estimators=15)
        yield f"boosting-raw-{suffix}", boosting, data, {"raw_scores": True}
    yield "logistic-double", scaled(logistic()), wine.astype(np.float64), {}
    yield "forest-integers", ensemble.ExtraTreesClassifier(10), digits.astype(np.int64), {}
    yield "histogram-boosting", ensemble.HistGradientBoostingClassifier(max_iter=10), holes, {}
    yield "boosting-regressor", ensemble.GradientBoostingRegressor(n_estimators=20), diabetes, {}
    yield "isolation-forest", ensemble.IsolationForest(n_estimators=4), wine, {}
    yield "svr", svm.SVR(), diabetes, {}
    yield "one-class-svm", scaled(svm.OneClassSVM()), wine, {}
    yield "knn-regressor", neighbors.KNeighborsRegressor(), diabetes, {}
    yield "knn-cdist", neighbors.KNeighborsRegressor(), diabetes, {"optim": "cdist"}
    yield "naive-bayes", naive_bayes.GaussianNB(), wine, {}
    isotonic = calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), method="isotonic", cv=2)
    yield "calibrated", isotonic, wine, {}
    yield "pca-kmeans", make_pipeline(decomposition.PCA(8), cluster.KMeans(5)), digits, {}
    yield "mixture", mixture.GaussianMixture(3), iris, {"score_samples": True}
    for name, dtype in ("float", np.float32), ("double", np.float64):
        process = gaussian_process.GaussianProcessRegressor(alpha=0.1, optimizer=None)
        yield f"gaussian-process-{name}", process, diabetes.astype(dtype), {}
    features = [preprocessing.PolynomialFeatures(), preprocessing.Normalizer()]
    yield "imputer", make_pipeline(impute.SimpleImputer(), *features), holes, {}
    yield "knn-imputer", impute.KNNImputer(), holes, {}
    yield "bins", preprocessing.KBinsDiscretizer(encode="onehot-dense"), iris, {}
    columns = [(one_hot(), [0, 1]), (preprocessing.MinMaxScaler(), [2, 3, 5])]
    table = make_pipeline(compose.make_column_transformer(*columns), logistic())
    yield "columns", table, coded, {}
    yield "columns-zipmap", table, coded, {"zipmap": True}
    columns = [(one_hot(), [0]), (preprocessing.OrdinalEncoder(), [1])]
    table = make_pipeline(compose.make_column_transformer(*columns), logistic())
    yield "columns-of-strings", table, words, {}
    # The default locale, en_US, is not installed everywhere.
    bigrams = text.TfidfVectorizer(ngram_range=(1, 2))
    yield "tfidf", make_pipeline(bigrams, logistic()), lines, {"locale": "C"}
    yield "counts", text.CountVectorizer(stop_words=["the", "of"]), lines, {"locale": "C"}


def convert(estimator: Any, data: Data, options: dict[str, Any], path: Path) -> Arrays:
    np.random.seed(0)
    # The last rows are unseen, so that no distance to a neighbour is zero but for rounding.
    estimator.fit(data.x[:-20], data.y[:-20])
    rows = data.x[-20:].reshape(20, -1)
    ((_, kind),) = guess_data_type(rows)
    kind.shape = [None, rows.shape[1]]
    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    # LinearSVC has no probabilities, and refuses the option.
    if is_classifier(estimator) and not isinstance(steps[-1], svm.LinearSVC):
        options = {"zipmap": False, **options}
    # Each option goes to the step that knows it.
    by_step: dict[int, dict[str, Any]] = {}
    for key, value in options.items():
        by_step.setdefault(id(steps[0 if key == "locale" else -1]), {})[key] = value
    model = convert_sklearn(
        estimator, "model", [("x", kind)], options=by_step, target_opset={"": 18, "ai.onnx.ml": 3}
    )
    onnx.save(model, path)
    return {"x": rows}


def main(folder: str, _zoo: str) -> None:
    np.random.seed(0)
    for name, estimator, data, options in estimators():
        make(Path(folder, name), partial(convert, estimator, data, options))
