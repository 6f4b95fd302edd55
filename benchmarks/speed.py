"""A tree against `Dense(h, "relu")` and `Dense(10)` with as many products, at batch 256."""

from measuring import print_table
from stepping import timed_pair

CASES = [(784, 5, True), (100, 5, True), (100, 8, True), (100, 5, False), (100, 10, False)]


def measure(features, depth, linear):
    tree, dense = timed_pair(features, depth, linear, rounds=151, calls=8)
    return {
        "Inputs": features,
        "Depth": depth,
        "Leaves": "linear" if linear else "constant",
        "Tree, ms": min(tree.values()),
        "Times the baseline": min(tree.values()) / min(dense.values()),
        **{f"Both with {way}": tree[way] / dense[way] for way in tree},
    }


if __name__ == "__main__":
    print_table([measure(*case) for case in CASES])
