"""scikit-learn's own checks. Each fits a model or several, so they are too slow for `make test`."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from keras_softtree import estimators

EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": (
        "Repeated rows change the batches and the validation split, so the two fits agree only "
        "on average."
    )
    for kind in ("dense", "sparse")
}
SMALL = {"depth": 2, "epochs": 4, "learning_rate": 0.2, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("default")


@parametrize_with_checks(
    [
        estimators.SoftTreeClassifier(**SMALL),
        estimators.SoftTreeRegressor(**SMALL),
        estimators.SoftForestClassifier(num_trees=3, boosting_rounds=10, **SMALL),
        estimators.SoftForestRegressor(num_trees=3, boosting_rounds=10, **SMALL),
        estimators.RuleTreeClassifier(depth=2, random_state=0),
        estimators.RuleTreeRegressor(depth=2, random_state=0),
    ],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
