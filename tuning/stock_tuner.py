"""Search the paper's depths and L2 penalties on raw pixels, with a stock Keras Tuner tuner."""

import argparse

import keras_tuner

from keras_softtree.search import SoftTreeHyperModel
from keras_softtree.training import Settings


def main(data, out, epochs, max_trials):
    space = {"depth": range(1, 6), "l2": None, "keep_probability": 1.0}
    model = SoftTreeHyperModel(data, Settings(backbone="none"), space)
    tuner = keras_tuner.BayesianOptimization(model, "val_accuracy", max_trials, directory=out)
    tuner.search(epochs=epochs)
    return model.settings_for(tuner.get_best_hyperparameters()[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--max-trials", type=int, default=12)
    print("Pass these to `train`:", main(**vars(parser.parse_args())))
