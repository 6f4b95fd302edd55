"""Search the values that the paper tried: its depths, sizes of z, leaves and gate regularisers."""

import argparse

from keras_softtree.search import tune
from keras_softtree.training import Settings

SPACE = {
    "depth": [3, 4, 5],
    "z_dim": [50, 100, 200],
    "leaves": ["linear", "constant"],
    "keep_probability": [0.25, 0.4, 0.5, 0.6, 0.75],
    "drop_mode": ["dropconnect", "dropout"],
}


def main(data, out, epochs, max_trials):
    settings = Settings(backbone="conv", epochs=epochs)
    return tune(data, out, settings, SPACE, max_trials=max_trials, resume=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--max-trials", type=int, default=12)
    print("Best:", main(**vars(parser.parse_args())).best.metrics["trial"])
