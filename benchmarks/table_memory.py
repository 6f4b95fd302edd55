"""Peak memory of a default random forest against scikit-learn's, and of many estimator fits.

Each figure is from a process of its own. "Start-up" is the memory after the imports.
"""

import argparse
import gc
import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import made_up_tables
import pandas as pd
from measuring import print_table
from sklearn import ensemble
from sklearn.model_selection import GridSearchCV, train_test_split


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def stock_forest(path):
    start, frame = peak_mb(), pd.read_csv(path)
    y = frame.pop("y")
    kind = (
        ensemble.RandomForestRegressor if y.dtype.kind == "f" else ensemble.RandomForestClassifier
    )
    x, x_test, y, y_test = train_test_split(pd.get_dummies(frame), y, test_size=0.2)
    kind(n_jobs=-1).fit(x, y).score(x_test, y_test)
    return start, peak_mb()


def our_forest(path):
    import keras  # noqa: F401

    from keras_softtree.training import Settings, train

    start = peak_mb()
    train(path, path.parent / "run", Settings(target="y", head="random-forest"), overwrite=True)
    return start, peak_mb()


def many_fits(head, rounds=10, fits=20):
    """The peak after each search of `fits` fits."""
    from keras_softtree import estimators

    frame, peaks = made_up_tables.mixed(400), []
    x, y = frame.drop(columns="y"), frame["y"]
    for _ in range(rounds):
        grid = {"depth": [2, 3], "random_state": range(fits // 4)}
        GridSearchCV(getattr(estimators, head)(epochs=3), grid, cv=2, refit=False).fit(x, y)
        gc.collect()
        peaks.append(peak_mb())
    return peaks


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def forests(make, rows):
    with tempfile.TemporaryDirectory() as folder:
        apart(write, make, rows, path := Path(folder, "table.csv"))
        (their_start, theirs), (our_start, ours) = (
            apart(f, path) for f in (stock_forest, our_forest)
        )
    return {
        "Table": make.__name__,
        "Rows": f"{rows:,}",
        "scikit-learn, MB": round(theirs),
        "Ours, MB": round(ours),
        "Ratio": ours / theirs,
        "Start-up aside": (ours - our_start) / (theirs - their_start),
    }


def write(make, rows, path):
    make(rows).to_csv(path, index=False)


def estimator(name):
    peaks = apart(many_fits, name)
    return {
        "Estimator": name,
        "After 20 fits, MB": round(peaks[0]),
        "After 200, MB": round(peaks[-1]),
        "MB a fit": (peaks[-1] - peaks[0]) / 180,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["forest", "fits"])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--tables", nargs="+", default=["numbers", "mixed"])
    asked = parser.parse_args()
    if asked.part == "forest":
        kinds = [getattr(made_up_tables, name) for name in asked.tables]
        print_table([forests(make, rows) for rows in asked.rows for make in kinds])
    else:
        print_table(list(map(estimator, ("SoftTreeClassifier", "SoftForestClassifier"))))
