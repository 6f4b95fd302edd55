"""Time and peak memory of the default forest, on made-up CSV files of growing length."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import print_table, softtree


def measure(rows, folder):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 8)).round(4)).add_prefix("x")
    frame["town"] = random.choice([f"town {number}" for number in range(20)], rows)
    frame["y"] = frame["x0"] * frame["x1"] + np.sin(frame["x2"])
    frame.to_csv(folder / "table.csv", index=False)
    options = ["--target", "y", "--head", "forest", "--epochs", 2, "--overwrite"]
    seconds, memory = softtree("train", folder / "table.csv", "--out", folder / "run", *options)
    epoch = pd.read_csv(folder / "run" / "history.csv")["seconds"].diff().iloc[-1]
    return {"Rows": f"{rows:,}", "Second epoch, s": epoch, "Command, s": seconds, "GB": memory}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table([measure(rows, Path(scratch)) for rows in (50_000, 500_000)])
