"""Reading a CSV against pandas, and `--head xgboost` against the same job in XGBoost itself.

That job is to read the file, hold out a fifth, fit, score and save. XGBoost gets the text columns
as pandas categories. Imports are not timed, and the two sides take turns.
"""

import argparse
import tempfile
from pathlib import Path

import made_up_tables
import pandas as pd
import xgboost
from measuring import in_turn, print_table
from sklearn.model_selection import train_test_split

from keras_softtree.data import load_dataset
from keras_softtree.progress import console
from keras_softtree.training import Settings, train


def stock_xgboost(path):
    frame = pd.read_csv(path)
    y = frame.pop("y")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    kind, y = (
        (xgboost.XGBRegressor, y) if y.dtype.kind == "f" else (xgboost.XGBClassifier, y == "high")
    )
    x, x_test, y, y_test = train_test_split(frame, y, test_size=0.2, random_state=0)
    model = kind(enable_categorical=True).fit(x, y)
    model.score(x_test, y_test)
    model.save_model(path.with_suffix(".json"))


def pandas_with_conversions(path):
    """`read_csv` leaves money, percentages and dates as text."""
    frame = pd.read_csv(path)
    return frame.assign(
        price=frame["price"].str.replace("[$,]", "", regex=True).astype(float),
        rate=frame["rate"].str.rstrip("%").astype(float),
        day=pd.to_datetime(frame["day"], format="%m/%d/%Y"),
    )


def measure(make, rows, folder, rounds):
    make(rows).to_csv(path := folder / "table.csv", index=False)
    settings = Settings(target="y", head="xgboost")
    jobs = {
        "pandas": lambda: pd.read_csv(path),
        "read": lambda: load_dataset(path, target="y"),
    }
    if make is made_up_tables.formatted:  # XGBoost could not use those columns as they are.
        jobs["converted"] = lambda: pandas_with_conversions(path)
    else:
        jobs["XGBoost"] = lambda: stock_xgboost(path)
        jobs["train"] = lambda: train(path, folder / "run", settings, overwrite=True)
    seconds = {name: ms / 1000 for name, ms in in_turn(jobs, rounds, calls=1).items()}
    return {
        "Table": make.__name__,
        "Rows": f"{rows:,}",
        "pandas, ms": round(1000 * seconds["pandas"]),
        "Reading / pandas": seconds["read"] / seconds["pandas"],
        "With its conversions": seconds["read"] / seconds["converted"]
        if "converted" in jobs
        else "",
        "XGBoost, s": seconds.get("XGBoost", ""),
        "train / XGBoost": seconds["train"] / seconds["XGBoost"] if "train" in jobs else "",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=5)
    asked, console.quiet = parser.parse_args(), True
    kinds = (made_up_tables.numbers, made_up_tables.mixed, made_up_tables.formatted)
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            [measure(make, n, Path(scratch), asked.rounds) for n in asked.rows for make in kinds]
        )
