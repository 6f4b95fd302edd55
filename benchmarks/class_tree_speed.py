"""`ClassTree` against `Dense(classes, "softmax")` on 512 inputs: training, TFLite and memory."""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import keras
import numpy as np
from measuring import in_turn, print_table
from one_path import in_tflite
from stepping import plain_dense, steps, timed

from keras_softtree import ClassTree, induce_hierarchy, set_routing

FEATURES = 512


def models(classes):
    """The dense head, and both kinds of tree. The hierarchy is induced, so it is not balanced."""
    random = np.random.default_rng(classes)
    x = random.normal(size=(classes, 16)) @ random.normal(size=(16, FEATURES))
    dense = plain_dense(FEATURES, classes)
    hierarchy = induce_hierarchy(dense, x.astype("float32"), np.arange(classes))
    trees = (ClassTree(hierarchy, gates) for gates in ("pooled", "linear"))
    return [dense, *(keras.Sequential([keras.Input((FEATURES,)), tree]) for tree in trees)]


def training(classes):
    dense, *trees = timed(models(classes), rounds=101, calls=8)
    row = {"Classes": classes, "Dense, ms": min(dense.values())}
    for gates, tree in zip(("Pooled", "Linear"), trees, strict=True):
        row[f"{gates}, times Dense"] = min(tree.values()) / min(dense.values())
        row[f"{gates}, both without XLA"] = tree["no XLA"] / dense["no XLA"]
    return row


def one_path(classes, balanced, folder):
    dense, _, tree = models(classes)
    if balanced:
        tree = keras.Sequential([keras.Input((FEATURES,)), ClassTree([*range(classes)], "linear")])
    set_routing(tree, "hard")
    rows = np.random.default_rng(0).normal(size=(256, FEATURES)).astype("float32")
    sides = {"dense": dense, "tree": tree}
    ms = in_turn(
        {side: in_tflite(model, rows, folder) for side, model in sides.items()}, calls=1000
    )
    return {
        "Classes": classes,
        "Hierarchy": "balanced" if balanced else "induced",
        "Depth": tree.layers[-1].depth,
        "Dense in TFLite, µs": 1000 * ms["dense"],
        "One path, times as fast": ms["dense"] / ms["tree"],
    }


def peak_mb(classes, kind):
    """The rise in a new process's peak, from inducing the hierarchy to a training pass."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    steps(models(classes)[kind], 256)["no XLA"]()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1000


def memory(classes):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pooled, linear = pool.map(peak_mb, [classes] * 2, (1, 2))
    return {"Classes": classes, "Pooled, MB": pooled, "Linear, MB": linear}


if __name__ == "__main__":
    print_table([memory(classes) for classes in (10_000, 20_000, 40_000)])
    print_table([training(classes) for classes in (100, 1000)])
    with tempfile.TemporaryDirectory() as scratch:
        cases = [(100, False), (1000, False), (10_000, False), (10_000, True)]
        print_table([one_path(*case, Path(scratch)) for case in cases])
