"""scikit-learn's `X` and `sample_weight`, as the package's tables and weights."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from keras_softtree.data.tables.files import open_table
from keras_softtree.data.tables.table import MAX_CELLS, Table, Wanted
from keras_softtree.errors import InputError


def as_table(estimator: BaseEstimator, X: Any, reset: bool) -> Table:
    """Check `X` as scikit-learn does. An array's columns are named x0, x1 and so on."""
    if isinstance(X, pd.DataFrame):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    else:
        options = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": 1 + reset}
        X = validate_data(estimator, X, reset=reset, accept_sparse="csc", **options)
        if sparse.issparse(X) and X.shape[0] * X.shape[1] > MAX_CELLS:
            raise InputError(
                f"A sparse X is expanded, and {X.shape} is past the limit of {MAX_CELLS:,} cells. "
                "Reduce its columns first, for example with TruncatedSVD."
            )
        X = pd.DataFrame(X.toarray() if sparse.issparse(X) else X).infer_objects()
    names = getattr(estimator, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])])
    return open_table(X.set_axis(names, axis=1), Wanted())


def as_weights(sample_weight: Any, rows: int, name: str) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name=name)
    if weights.shape != (rows,):
        raise InputError(f"`{name}` must have shape ({rows},). It has {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise InputError("Sample weights must not be negative, or all zero.")
    return np.asarray(weights)
