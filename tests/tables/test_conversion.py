import keras
import numpy as np
import pandas as pd
import pytest
import xgboost
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from scipy.sparse import csr_matrix
from sklearn import ensemble, linear_model, tree

from keras_softtree import InputError, from_sklearn, from_xgboost, set_routing, soften
from keras_softtree.export import export
from tests.helpers import array, normal

SOURCES = {
    "cart": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, {}),
    "forest": (
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        {"n_estimators": 5},
    ),
    "xgboost": (xgboost.XGBClassifier, xgboost.XGBRegressor, {"n_estimators": 8}),
}


def data(classes, gaps=True):
    x = normal(300, 4)
    x[:, 3] = np.sign(x[:, 3]) * (x[:, 1] > 0)  # Gives thresholds of exactly zero.
    x[:, 2] = np.sign(x[:, 2])
    y = x[:, 0] * x[:, 1] + x[:, 2] + x[:, 3]
    if gaps:  # In the other columns, values are missing only after training.
        x[y > 1.5, 0] = x[::9, 1] = np.nan
    return x, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y


def hard_rows(layer, x):
    """Rows with a value on each threshold, just beside it, or missing."""
    gates = np.flatnonzero(array(layer.branches)[1::3] != array(layer.branches)[2::3])
    feature, threshold = array(layer.feature)[gates], array(layer.threshold)[gates]
    feature, threshold = (np.tile(a[np.isfinite(threshold)], 8) for a in (feature, threshold))
    beside = [np.where(threshold, np.nextafter(threshold, end), 0) for end in (-np.inf, np.inf)]
    parts = []
    for values in (threshold, *beside, np.nan):
        parts.append(np.resize(x, (len(feature), x.shape[1])))
        parts[-1][np.arange(len(feature)), feature] = values
    return np.concatenate(parts)


def answers(source, x):
    predict = getattr(source, "predict_proba", source.predict)
    return predict(x).reshape(len(x), -1)


@pytest.mark.parametrize("classes", [2, 5, 0])
@pytest.mark.parametrize("kind", SOURCES)
def test_a_converted_model_matches_its_source_in_keras_tflite_and_onnx(kind, classes, tmp_path):
    classifier, regressor, options = SOURCES[kind]
    x, y = data(classes)
    source = (classifier if classes else regressor)(random_state=0, **options).fit(x, y)
    layer = (from_xgboost if kind == "xgboost" else from_sklearn)(source)
    keras.Sequential([keras.Input((4,)), layer]).save(tmp_path / "m.keras")
    model, rows = keras.saving.load_model(tmp_path / "m.keras"), hard_rows(layer, x)
    assert_allclose(array(model(rows)), answers(source, rows), atol=1e-5, rtol=0)

    interpreter = Interpreter(str(export(model, tmp_path / "m.tflite", "tflite").path))
    found = interpreter.get_signature_runner()(inputs=rows)
    assert_allclose(
        found["probabilities" if classes else "value"], answers(source, rows), atol=1e-5, rtol=0
    )
    portable = InferenceSession(export(model, tmp_path / "m.onnx", "onnx").path)
    (found,) = portable.run(["probabilities" if classes else "value"], {"inputs": rows})
    assert_allclose(found, answers(source, rows), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "count:poisson"},
        {"objective": "reg:logistic"},
        {"objective": "binary:logistic"},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]},
        {"num_parallel_tree": 2, "subsample": 0.5},
        {"early_stopping_rounds": 2},
    ],
    ids=str,
)
def test_other_xgboost_regressors(options):
    x, y = data(3)
    unrelated = [(x[:50], y[50:100] / 3)]
    source = xgboost.XGBRegressor(n_estimators=9, **options)
    source.fit(x, y / 3, eval_set=unrelated, verbose=False)
    x[:9, 0], x[9:18, 2] = -np.inf, np.inf
    assert_allclose(array(from_xgboost(source)(x)), answers(source, x), atol=1e-5)


def test_sorted_quantiles_and_infinity_survive_tflite(tmp_path):
    x, y = data(0)
    layer = from_xgboost(xgboost.XGBRegressor(n_estimators=2).fit(x, np.c_[y, -y, y / 2]))
    x[:9, 0] = -np.inf
    expected, layer.link = np.sort(array(layer(x))), "sorted"
    path = export(keras.Sequential([keras.Input((4,)), layer]), tmp_path / "m", "tflite").path
    assert_allclose(
        Interpreter(str(path)).get_signature_runner()(inputs=x)["value"], expected, 1e-5
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_a_booster_gives_probabilities(classes):
    x, y = data(classes)
    objective = "multi:softmax" if classes > 2 else "binary:logistic"
    source = xgboost.XGBClassifier(n_estimators=3, objective=objective).fit(x, y)
    assert_allclose(array(from_xgboost(source.get_booster())(x)), answers(source, x), atol=1e-5)


def test_what_a_sparse_matrix_leaves_out_is_missing_to_xgboost(tmp_path):
    x, y = data(0, gaps=False)
    source = xgboost.XGBRegressor(n_estimators=5).fit(matrix := csr_matrix(x), y)
    assert np.abs(source.predict(matrix) - source.predict(x)).max() > 0.1
    plain, sparse = (
        keras.Sequential([keras.Input((4,)), from_xgboost(source, sparse=flag)])
        for flag in (False, True)
    )
    sparse.save(tmp_path / "m.keras")
    restored = keras.saving.load_model(tmp_path / "m.keras")
    assert_allclose(restored.predict(matrix, verbose=0), source.predict(matrix)[:, None], atol=1e-5)
    for call in (plain.layers[0], plain.predict):
        with pytest.raises(InputError, match="sparse=True"):
            call(matrix)


@pytest.mark.parametrize("kind", ["cart", "xgboost"])
def test_named_columns_are_found_by_name(kind, tmp_path):
    x, y = data(2)
    frame = pd.DataFrame(x, columns=["age", "mass", "sex", "ward"])
    source = SOURCES[kind][0](max_depth=3).fit(frame, y)
    layer = (from_xgboost if kind == "xgboost" else from_sklearn)(source)
    keras.Sequential([keras.Input((4,)), layer]).save(tmp_path / "m.keras")
    layer = keras.saving.load_model(tmp_path / "m.keras").layers[0]
    assert_allclose(array(layer(frame.iloc[:, ::-1])), answers(source, frame), atol=1e-5)
    with pytest.raises(InputError, match="columns named sex"):
        layer(frame.rename(columns={"sex": "gender"}))


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize(
    "change",
    [
        lambda x: np.where(x, np.nextafter(x, np.float32(9)), x),
        lambda x: np.where(x, np.nextafter(x, np.float32(-9)), x),
        lambda x: np.nan_to_num(x, nan=0.0, posinf=np.inf, neginf=-np.inf),
    ],
    ids=["ties go right", "ties go left", "missing is zero"],
)
def test_a_library_that_starts_to_answer_otherwise_is_refused(kind, change, monkeypatch):
    _, regressor, options = SOURCES[kind]
    source = regressor(random_state=0, **options).fit(*data(0))
    predict = source.predict
    monkeypatch.setattr(source, "predict", lambda x, **kw: predict(change(np.float32(x)), **kw))
    with pytest.raises(InputError, match=r"cannot be converted.*probe rows"):
        (from_xgboost if kind == "xgboost" else from_sklearn)(source)


@pytest.mark.parametrize("kind", ["cart", "forest"])
def test_categorical_splits_are_refused(kind):
    source, x = SOURCES[kind][0](), np.arange(40)[:, None] % 8
    if "categorical_features" not in source.get_params():
        pytest.skip("They came with scikit-learn 1.10. `make test-install` runs this.")
    source.set_params(categorical_features=[0]).fit(x, x[:, 0] % 2)
    for convert in (from_sklearn, lambda source: soften(source, x)):
        with pytest.raises(InputError, match="categorical splits"):
            convert(source)


def test_size_follows_the_nodes_and_not_the_depth():
    x = np.arange(60.0)[:, None]
    source = tree.DecisionTreeClassifier().fit(x, np.arange(60) % 2)
    layer = from_sklearn(source)
    assert (source.get_depth(), layer.count_params() < 1000) == (59, True)
    assert_allclose(array(layer(x)), answers(source, x))


def test_a_branch_stops_once_it_is_pure_enough():
    x, y = np.arange(20.0)[:, None], [0] * 4 + [1] + [0] * 5 + [1] * 10
    layer = from_sklearn(tree.DecisionTreeClassifier().fit(x, y), stop_purity=0.9)
    assert layer.sizes["nodes"] == 3
    assert_allclose(array(layer(x[4:5])), [[0.9, 0.1]])


@pytest.mark.parametrize(
    ("convert", "source", "message"),
    [
        (
            from_sklearn,
            ensemble.GradientBoostingClassifier(n_estimators=1),
            "GradientBoostingClassifier is not",
        ),
        (from_sklearn, linear_model.Ridge(), "Ridge is not"),
        (from_xgboost, linear_model.Ridge(), "Ridge is not"),
        (from_xgboost, xgboost.XGBRegressor(n_estimators=1, booster="gblinear"), "gblinear"),
        (from_xgboost, xgboost.XGBRegressor(n_estimators=1, booster="dart", one_drop=1), "dart"),
        (from_xgboost, xgboost.XGBRegressor(n_estimators=1, missing=0), "missing=0"),
        (from_xgboost, xgboost.XGBClassifier(n_estimators=1, objective="binary:hinge"), "hinge"),
        (lambda s: soften(s, normal(3, 4)), ensemble.RandomForestRegressor(2), "single tree"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*booster=.* is deprecated")
def test_other_kinds_are_refused_by_name(convert, source, message):
    with pytest.raises(InputError, match=message):
        convert(source.fit(*data(2, gaps=False)))


@pytest.mark.parametrize("classes", [3, 0])
def test_a_softened_tree_starts_at_its_source_and_improves(classes):
    x, y = data(classes, gaps=False)
    source = SOURCES["cart"][not classes](max_depth=4, min_samples_leaf=15, random_state=0).fit(
        x, y
    )
    model = keras.Sequential([keras.Input((4,)), soften(source, x, linear_leaves=True)])
    rows = hard_rows(from_sklearn(source), x)
    rows = rows[~np.isnan(rows).any(axis=1)]
    assert_allclose(array(model(rows)), answers(source, rows), atol=1e-4)

    model.compile(
        keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy" if classes else "mse"
    )
    before = model.evaluate(x, y, verbose=0)
    model.fit(x, y, epochs=15, verbose=0)
    set_routing(model, "soft")
    assert model.evaluate(x, y, verbose=0) < 0.7 * before
