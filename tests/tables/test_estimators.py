import gc
import pickle

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from keras_softtree.estimators import SoftForestClassifier, SoftTreeClassifier, SoftTreeRegressor
from keras_softtree.trainers import learner
from tests.tables.loans import loans
from tests.tables.pets import pets

X = pets()[["mass (kg)", "coat", "age"]]


def test_a_search_over_a_pipeline_on_a_data_frame_then_pickle():
    forest = SoftForestClassifier(num_trees=8, epochs=20, random_state=0)
    grid = {"softforestclassifier__depth": [3]}
    search = GridSearchCV(make_pipeline(FunctionTransformer(), forest), grid, cv=2)
    search.fit(X.astype({"coat": "category"}), pets()["kind"])
    assert search.best_score_ > 0.95
    new = pets(seed=1)[X.columns].replace({"wool": "scales"})
    copy = pickle.loads(pickle.dumps(search))
    assert_array_equal(copy.predict_proba(new), search.predict_proba(new))
    assert set(copy.best_estimator_[-1].model_.input) == set(X.columns)


def test_weights_count_as_repeated_rows():
    x, y = np.tile([[0.0], [1.0]], (400, 1)), np.repeat([0, 1], 400)
    tree = SoftTreeClassifier(depth=1, epochs=15, validation_fraction=0, random_state=0)
    tree.fit(x, y, sample_weight=np.where(y, 3, 1))
    assert_allclose(tree.predict_proba(x[:2])[:, 1], 0.75, atol=0.03)


def test_fitting_is_repeatable_quiet_and_leaves_the_global_generator_alone(capsys):
    np.random.seed(7)
    expected = np.random.RandomState(7).random()
    fits = [
        SoftTreeRegressor(depth=2, epochs=15, random_state=3).fit(X.to_numpy(), pets()["price"])
        for _ in "ab"
    ]
    assert np.random.random() == expected
    assert_array_equal(*(fitted.predict(X.to_numpy()) for fitted in fits))
    assert fits[0].score(X.to_numpy(), pets()["price"]) > 0.95
    assert fits[0].history_[-1]["validation_rmse"] == pytest.approx(0, abs=6000)
    assert capsys.readouterr() == ("", "")


def test_class_weights_a_validation_set_and_importances():
    x = np.random.default_rng(0).normal(size=(900, 3))
    y = np.where(x[:, 1] + x[:, 2] > 2, "rare", "usual")
    options = {"depth": 1, "epochs": 8, "random_state": 0}
    fits = [
        SoftTreeClassifier(class_weight=weight, **options).fit(
            x[:600, :2], y[:600], X_val=x[600:, :2], y_val=y[600:]
        )
        for weight in (None, "balanced")
    ]
    plain, weighed = ((fit.predict(x[:, :2]) == "rare")[y == "rare"].mean() for fit in fits)
    assert plain < 0.5 < 0.7 < weighed
    errors = [row["validation_error_percent"] for row in fits[0].history_]
    assert pytest.approx(100 - 100 * fits[0].score(x[600:, :2], y[600:])) in errors
    assert fits[1].feature_importances_[1] > 0.8
    assert fits[1].feature_importances_.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="classes that `y` lacks: new"):
        fits[0].fit(x, y, X_val=x[:1], y_val=["new"])


def test_several_targets_and_sparse_input():
    x = sparse.random(300, 4, density=0.5, random_state=0, format="csr")
    dense = x.toarray()
    labels = np.c_[dense[:, 0] > 0, np.digitize(dense[:, 1], [0.01, 0.5])]
    tree = SoftTreeClassifier(depth=2, epochs=15, random_state=0).fit(x, labels)
    assert [p.shape for p in tree.predict_proba(x)] == [(300, 2), (300, 3)]
    assert_array_equal(tree.predict(x), tree.predict(dense))
    assert (tree.predict(x) == labels).mean() > 0.85

    values = np.c_[1e9 + dense[:, 0], dense[:, 1]]
    tree = SoftTreeRegressor(depth=1, epochs=25, random_state=0).fit(x, values)
    assert_allclose(tree.predict(x), values, atol=0.1, rtol=0)


def test_a_data_frame_is_read_as_a_table_is():
    x, y = loans()[["amount", "rate", "opened"]], loans()["due"]
    tree = SoftTreeRegressor(depth=1, epochs=10, random_state=0).fit(x, y)
    assert tree.score(x, y) > 0.95
    assert (len(tree.feature_importances_), tree.feature_importances_.argmax()) == (3, 0)


def test_a_fit_leaves_no_graph_behind_and_compiles_nothing(monkeypatch):
    def graphs():
        SoftForestClassifier(num_trees=2, depth=2, epochs=1).fit(X, pets()["kind"])
        gc.collect()
        return sum(type(thing).__name__ == "FuncGraph" for thing in gc.get_objects())

    def function(*args, jit_compile=None, stock=tf.function, **kwargs):
        assert not jit_compile
        return stock(*args, **kwargs)

    monkeypatch.setattr(learner, "_FEWEST_XLA_STEPS", 0)
    monkeypatch.setattr(tf, "function", function)
    assert graphs() >= graphs()
