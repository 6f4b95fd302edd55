"""The layers on a GPU, under KERAS_BACKEND=jax: their speed, and what TF32 does to them."""

import jax
import keras
import numpy as np
from measuring import in_turn, print_table
from sklearn.datasets import load_breast_cancer
from sklearn.tree import DecisionTreeClassifier
from speed import CASES
from stepping import timed_pair, tree_model

from keras_softtree import SoftTree, set_routing, soften

BATCHES = (256, 8192)


def one_path_speedup(features, depth, linear, batch):
    model, calls = tree_model(features, depth, linear), {}
    x = jax.random.normal(jax.random.key(0), (batch, features))
    for routing in ("soft", "hard"):
        set_routing(model, routing)
        compiled = jax.jit(lambda x: model(x)).lower(x).compile()
        calls[routing] = lambda compiled=compiled: compiled(x).block_until_ready()
    times = in_turn(calls)
    return times["soft"] / times["hard"]


def speed(features, depth, linear):
    row = {"Inputs": features, "Depth": depth, "Leaves": "linear" if linear else "constant"}
    for batch in BATCHES:
        tree, dense = timed_pair(features, depth, linear, batch, rounds=51)
        row[f"Training at batch {batch}, times the baseline"] = tree["XLA"] / dense["XLA"]
    row["One path, times as fast"] = one_path_speedup(features, depth, linear, BATCHES[-1])
    return row


def tf32_change(layer, x):
    """The largest change that TF32 makes to the outputs, over their standard deviation."""
    with jax.default_matmul_precision("highest"):
        exact = np.asarray(layer(x))
    with jax.default_matmul_precision("tensorfloat32"):
        return f"{np.abs(np.asarray(layer(x)) - exact).max() / exact.std():.1e}"


def precision():
    x = np.random.default_rng(0).normal(size=(4096, 100)).astype("float32")
    offset = keras.initializers.RandomNormal(mean=1000, stddev=1)
    rows, labels = load_breast_cancer(return_X_y=True)
    rows = rows.astype("float32")
    layers = {
        "Dense(32)": (keras.layers.Dense(32), x),
        "Linear leaves": (SoftTree(units=1, linear_leaves=True), x),
        "Constant leaves near 1,000": (SoftTree(units=1, leaf_initializer=offset), x),
        "soften": (soften(DecisionTreeClassifier(max_depth=5).fit(rows, labels), rows), rows),
    }
    return [{"Layer": name, "Change by TF32": tf32_change(*case)} for name, case in layers.items()]


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    print(jax.devices()[0].device_kind, "JAX", jax.__version__, "Keras", keras.__version__)
    print_table([speed(*case) for case in CASES])
    print_table(precision())
