"""Heads on CIFAR-100, over several seeds. DATA is the `.npz` from `cifar100_features.py`."""

import argparse
from pathlib import Path

import numpy as np
from measuring import means, print_table
from purity import CIFAR_100_GROUPS, routing_purity
from questions import trust

from keras_softtree.converting import convert
from keras_softtree.data import load_split
from keras_softtree.inference import evaluate, open_model
from keras_softtree.training import Settings, train


def measure(data, out, seed):
    def trained(name, **options):
        return train(data, out / f"{name}{seed}", Settings(seed=seed, **options), resume=True)

    def converted(name, **options):
        dense = trained(name, head="mlp", hidden_units=0, **options)
        tree = convert(dense, data, out / f"{name}{seed}-converted")
        x = load_split(data, dense.schema).inputs()
        gap = np.abs(open_model(dense)(x).outputs - open_model(tree)(x).outputs).max()
        error = dense.metrics["test"]["error_percent"]
        print(f"{name}, seed {seed}: {error:.2f}% error; converting moves outputs by {gap:.2g}.")
        return tree

    runs = {
        "Dense, converted": converted("dense"),
        "Regularised dense, converted": converted("regularised", weight_decay=0.3, dropout=0.25),
        "Class tree, pooled": trained("pooled"),
        "Class tree, linear": trained("linear", gates="linear"),
    }
    return {name: figures(run, data) for name, run in runs.items()}


def figures(run, data):
    test = evaluate(run, data, min_probability=0.9)
    return {
        "Error": test["error_percent"],
        "Lost on one path": test["one_path_error_percent"] - test["error_percent"],
        "Dendrogram purity": routing_purity(run, data, CIFAR_100_GROUPS),
        **trust(test),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True, help="A new folder.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    asked = parser.parse_args()
    by_seed = {seed: measure(asked.data, asked.out, seed) for seed in asked.seeds}
    for head in by_seed[asked.seeds[0]]:
        rows = [{"Seed": seed, **heads[head]} for seed, heads in by_seed.items()]
        print(f"\n{head}")
        print_table([*rows, means(rows)])
