import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from keras_softtree.estimators import SoftForestClassifier, SoftTreeClassifier, SoftTreeRegressor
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
