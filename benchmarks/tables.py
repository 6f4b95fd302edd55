"""Our forest and rules against CatBoost, LightGBM, XGBoost and CART, each at its defaults.

    python benchmarks/tables.py TARGETS.csv --compare forest rules

TARGETS.csv has the columns file, target and task, and the files lie beside it. Each seed holds out
a quarter of the rows, and seeds the models, which are trained in turn on the rest. A forest gives
up a tenth of those to validate. Forests are judged by log loss or RMSE. Rules and CART have a depth
of 4, and are judged by error or RMSE. CART is scikit-learn's, on one-hot categories.

On the first seed, the forest and XGBoost also predict 100,000 rows of a DataFrame, twice.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from measuring import print_table
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from keras_softtree import estimators
from keras_softtree.scoring.calibration import calibration_error


def as_categories(x):
    """The peers read no dates, so they get those that are spelled like 1/31/2011 as days."""
    x = x.copy()
    for name in x.select_dtypes(exclude="number"):
        dates = pd.to_datetime(x[name], format="%m/%d/%Y", errors="coerce")
        days = (dates - dates.min()).dt.days
        x[name] = days if dates.notna().all() else x[name].fillna("?").astype("category")
    return x.set_axis([f"x{index}" for index in range(x.shape[1])], axis=1)


def one_hot(x):
    return pd.get_dummies(as_categories(x))


def catboost_options(x):
    categories = list(x.select_dtypes("category"))
    return {"cat_features": categories, "verbose": False, "allow_writing_files": False}


# A classifier, a regressor, how it takes the columns, and its options for those.
MODELS = {
    "CatBoost": (CatBoostClassifier, CatBoostRegressor, as_categories, catboost_options),
    "LightGBM": (LGBMClassifier, LGBMRegressor, as_categories, lambda x: {"verbose": -1}),
    "XGBoost": (XGBClassifier, XGBRegressor, as_categories, lambda x: {"enable_categorical": True}),
    "Forest": (
        estimators.SoftForestClassifier,
        estimators.SoftForestRegressor,
        pd.DataFrame,
        lambda x: {},
    ),
    "CART": (DecisionTreeClassifier, DecisionTreeRegressor, one_hot, lambda x: {"max_depth": 4}),
    "CART by entropy": (
        partial(DecisionTreeClassifier, criterion="entropy"),
        DecisionTreeRegressor,
        one_hot,
        lambda x: {"max_depth": 4},
    ),
    "Rules": (
        estimators.RuleTreeClassifier,
        estimators.RuleTreeRegressor,
        pd.DataFrame,
        lambda x: {},
    ),
}
# The baseline comes first, and ours last.
COMPARISONS = {
    "forest": ["CatBoost", "LightGBM", "XGBoost", "Forest"],
    "rules": ["CART", "CART by entropy", "Rules"],
}


def seconds_to_predict(model, rows):
    began = time.monotonic()
    getattr(model, "predict_proba", model.predict)(rows)
    return time.monotonic() - began


def measure(name, x, y, regression, seed, by_error, times_predicting):
    """The test loss, the seconds to fit, the calibration error, and two times to predict."""
    *kinds, convert, options = MODELS[name]
    x, test, y, truth = train_test_split(convert(x), y, test_size=0.25, random_state=seed)
    began = time.monotonic()
    model = kinds[regression](random_state=seed, **options(x)).fit(x, y)
    seconds = time.monotonic() - began
    calibration, predicting = np.nan, [np.nan] * 2
    if regression:
        loss = root_mean_squared_error(truth, model.predict(test))
    elif by_error:
        loss = 100 * np.mean(model.predict(test) != truth)
    else:
        loss = log_loss(truth, chances := model.predict_proba(test))
        calibration = calibration_error(chances.max(axis=1), chances.argmax(axis=1) == truth)
    if times_predicting and name in ("XGBoost", "Forest"):
        many = test.sample(100_000, replace=True, random_state=0)
        predicting = [seconds_to_predict(model, many) for _ in range(2)]
    return loss, seconds, calibration, *predicting


def compare(path, comparison, seeds):
    names, lines, ratios, others = COMPARISONS[comparison], [], [], []
    by_error = comparison == "rules"
    for file, target, task in pd.read_csv(path)[["file", "target", "task"]].to_numpy():
        frame = pd.read_csv(path.parent / file, skipinitialspace=True).dropna(subset=target)
        x, y, regression = frame.drop(columns=target), frame[target], task == "regression"
        y = y.to_numpy() if regression else pd.factorize(y, sort=True)[0]
        runs = np.array(
            [
                [measure(n, x, y, regression, s, by_error, s == seeds[0]) for n in names]
                for s in seeds
            ]
        )
        losses, seconds, calibration = runs[..., :3].mean(axis=0).T
        ratios.append([*(losses / losses[0]), seconds[-1] / seconds[0]])
        lines.append(
            {"Table": file.split(".")[0], "Rows": f"{len(frame):,}"}
            | {
                name: f"{loss:,.0f}" if loss >= 1000 else f"{loss:.4g}"
                for name, loss in zip(names, losses, strict=True)
            }
            | {"Ratio": f"{ratios[-1][-2]:.3f}"}
            | {"Each split": ", ".join(f"{own[-1] / own[0]:.2f}" for own in runs[..., 0])}
            | {"Seconds": f"{seconds[-1]:.1f}", f"{names[0]}'s": f"{seconds[0]:.2g}"}
        )
        if not by_error:
            first, second = runs[0, -1, 3:] / runs[0, names.index("XGBoost"), 3:]
            lines[-1]["Predicting ÷ XGBoost"] = f"{second:.1f} ({first:.1f} at first)"
            others.append([first, second, *calibration])
    print_table(lines)
    if others:
        first, second, *calibration = np.transpose(others)
        for title, values in (("first", first), ("second", second)):
            print(f"Our {title} prediction over XGBoost's: {statistics.geometric_mean(values):.2f}")
        for name, values in zip(names, calibration, strict=True):
            print(f"{name}'s calibration error, as a mean: {np.nanmean(values):.2f} points")
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    for name, mean in zip([*names, "Our time"], means, strict=True):
        print(f"{name} over {names[0]}'s, as a geometric mean: {mean:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", type=Path)
    parser.add_argument("--compare", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    asked = parser.parse_args()
    for comparison in asked.compare:
        compare(asked.targets, comparison, asked.seeds)
