"""The default soft forest against default XGBoost, and CART against its softened self.

Each argument is FILE:TARGET. A quarter of the rows is held out by each seed, which also seeds
the training. XGBoost gets all the other rows, and our models give up a tenth of them to validate.
"""

import argparse
import statistics
import tempfile
import time

import numpy as np
import pandas as pd
import xgboost
from measuring import print_table
from sklearn.model_selection import train_test_split

from keras_softtree.data import load_dataset
from keras_softtree.inference import evaluate
from keras_softtree.progress import console
from keras_softtree.scoring import headline
from keras_softtree.training import Settings, train


def ours(rows, test, settings):
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        run = train(rows, folder, settings)
        return headline(evaluate(run, test)), time.monotonic() - began


def stock_xgboost(frame, target, rows, test, regression):
    x = pd.get_dummies(frame.drop(columns=target)).to_numpy("float32")
    y = frame[target].to_numpy() if regression else pd.factorize(frame[target], sort=True)[0]
    model = (xgboost.XGBRegressor if regression else xgboost.XGBClassifier)()
    predicted = model.fit(x[rows], y[rows]).predict(x[test])
    if regression:
        return float(np.sqrt(np.mean((predicted - y[test]) ** 2)))
    return 100 * float(np.mean(predicted != y[test]))


def measure(path, target, seed):
    frame = pd.read_csv(path, skipinitialspace=True).dropna(subset=target).reset_index(drop=True)
    regression = load_dataset(frame, target=target).schema.class_names is None
    rows, test = train_test_split(frame.index, test_size=0.25, random_state=seed)
    parts, shared = (
        (frame.loc[rows], frame.loc[test]),
        {"target": target, "seed": seed, "test_fraction": 0},
    )
    forest, seconds = ours(*parts, Settings(head="forest", **shared))
    return {
        "XGBoost": stock_xgboost(frame, target, rows, test, regression),
        "Soft forest": forest,
        "Its seconds": seconds,
        "CART": ours(*parts, Settings(head="cart", **shared))[0],
        "Softened": ours(*parts, Settings(soften=True, **shared))[0],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    asked, lines = parser.parse_args(), []
    console.quiet = True
    for table in asked.tables:
        path, target = table.rsplit(":", 1)
        runs = [measure(path, target, seed) for seed in asked.seeds]
        means = {name: statistics.fmean(run[name] for run in runs) for name in runs[0]}
        ratios = [run["Soft forest"] / run["XGBoost"] for run in runs]
        lines.append(
            {
                "Table": path.rsplit("/", 1)[-1],
                **{name: f"{value:.5g}" for name, value in means.items()},
                "Forest / XGBoost": f"{means['Soft forest'] / means['XGBoost']:.3f}",
                "Each split": ", ".join(f"{ratio:.2f}" for ratio in ratios),
            }
        )
    print_table(lines)
