"""Fit y = sin(x) with constant and with linear leaves, and plot both."""

import argparse
from pathlib import Path

import keras
import numpy as np
from matplotlib.figure import Figure

from keras_softtree import SoftTree


def main(out, epochs=100):
    x = np.random.default_rng(0).uniform(-4, 4, (512, 1)).astype("float32")
    grid = np.linspace(-4, 4, 200, dtype="float32")[:, None]
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.plot(grid, np.sin(grid), color="lightgrey", linewidth=6, label="sin(x)")

    errors = {}
    for leaves in ("constant", "linear"):
        model = keras.Sequential([SoftTree(depth=3, units=1, linear_leaves=leaves == "linear")])
        rate = keras.optimizers.schedules.CosineDecay(0.05, epochs * 16)
        model.compile(keras.optimizers.Adam(rate), "mse")
        model.fit(x, np.sin(x), epochs=epochs, verbose=0)
        fitted = model.predict(grid, verbose=0)
        errors[leaves] = float(np.sqrt(np.mean((fitted - np.sin(grid)) ** 2)))
        axes.plot(grid, fitted, label=f"{leaves} leaves, RMSE {errors[leaves]:.3f}")

    axes.legend()
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "sine.png")
    return errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/regression"))
    print("RMSE:", main(parser.parse_args().out))
