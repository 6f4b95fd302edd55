"""How the time of `explain` grows with a table's rows and columns. Imports are not timed."""

import tempfile
import time
from pathlib import Path

import made_up_tables
from measuring import print_table

from keras_softtree.explain import explain_run
from keras_softtree.progress import console
from keras_softtree.training import Settings, train

HEADS = {"tree": {"epochs": 1}, "forest": {"epochs": 1}, "xgboost": {}}
SIZES = [(100_000, 10), (1_000_000, 10), (5000, 100), (5000, 400), (5000, 1600)]


def measure(rows, columns, folder):
    """The table to explain is new to the run, so every row counts."""
    made_up_tables.numbers(rows, columns).to_csv(path := folder / "table.csv", index=False)
    line = {"Rows": f"{rows:,}", "Columns": f"{columns:,}"}
    for head, options in HEADS.items():
        settings = Settings(target="y", head=head, **options)
        run = train(
            made_up_tables.numbers(3000, columns, 1), folder / "r", settings, overwrite=True
        )
        began = time.perf_counter()
        explain_run(run, path, folder / "report.html")
        line[f"{head}, s"] = time.perf_counter() - began
    return line


if __name__ == "__main__":
    console.quiet = True
    with tempfile.TemporaryDirectory() as scratch:
        print_table([measure(*size, Path(scratch)) for size in SIZES])
