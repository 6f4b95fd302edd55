"""A tree's training pass at batch 256, against `Dense(10)` and against as many products."""

import keras
from measuring import print_table
from stepping import CLASSES, dense_model, plain_dense, timed, tree_model

from keras_softtree import SoftTree

CASES = [(784, 5, True), (100, 5, True), (100, 8, True), (100, 5, False), (100, 10, False)]
FASHION = [[8, [5, [7, 9]]], [[1, 3], [[0, 6], [2, 4]]]]


def measure(shape, linear, model, same_products):
    features = model.input_shape[1]
    tree, dense, plain = timed([model, same_products, plain_dense(features)], rounds=151, calls=8)
    return {
        "Inputs": features,
        "Depth": shape,
        "Leaves": "linear" if linear else "constant",
        "Tree, ms": min(tree.values()),
        "Times Dense(10)": min(tree.values()) / min(plain.values()),
        "Times the same products": min(tree.values()) / min(dense.values()),
        **{f"Both with {way}": tree[way] / dense[way] for way in tree},
    }


def with_hierarchy():
    tree = SoftTree(hierarchy=FASHION, linear_leaves=True)
    hidden = keras.layers.Dense(CLASSES - 1 + CLASSES**2, "relu")
    heads = ([tree], [hidden, keras.layers.Dense(CLASSES, "softmax")])
    return measure("hierarchy", True, *(keras.Sequential([keras.Input((100,)), *h]) for h in heads))


if __name__ == "__main__":
    rows = [measure(*case[1:], tree_model(*case), dense_model(*case)) for case in CASES]
    print_table([with_hierarchy(), *rows])
