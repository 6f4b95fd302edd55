"""Where in a tree its mistakes are made."""

import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from keras_softtree.trees import TreeShape
from keras_softtree.trees.hierarchy import Hierarchy
from keras_softtree.trees.shape import path_to

_SHARE_OF_ANSWERS = 0.05


@dataclass(frozen=True)
class Confusions:
    """Counts of rows. Nodes are given by number.

    A row takes a wrong turn at the last gate that still has a leaf of its class below it. A
    mistake with no wrong turn is its leaf's.
    """

    wrong_turns: Counter[int]
    """By gate, whether or not a leaf then mends it."""
    by_node: dict[int, Counter[tuple[int, int]]]
    """The mistakes of each node, by true and predicted class."""
    by_pair: dict[tuple[int, int], Counter[int]]
    """The same, the other way round."""
    leaves: dict[int, Counter[int]]
    """For each class, the leaves at which it was predicted."""


def find_confusions(
    shape: TreeShape,
    hierarchy: Hierarchy | None,
    leaf: np.ndarray,
    labels: np.ndarray,
    predicted: np.ndarray,
) -> Confusions:
    """Without a hierarchy, a class's leaves are those that give 5% or more of its predictions."""
    cases, counts = np.unique(np.c_[leaf, labels, predicted], axis=0, return_counts=True)
    found = Confusions(Counter(), defaultdict(Counter), defaultdict(Counter), defaultdict(Counter))
    for (end, _, answer), count in zip(cases.tolist(), counts.tolist(), strict=True):
        found.leaves[answer][shape.leaf_nodes[end]] += count
    if hierarchy is not None:
        own_leaves = {number: [int(own)] for number, own in enumerate(hierarchy.leaf_of)}
    else:
        own_leaves = {number: _main_leaves(shape, at) for number, at in found.leaves.items()}

    for (end, label, answer), count in zip(cases.tolist(), counts.tolist(), strict=True):
        node = _last_chance(shape, end, own_leaves.get(label, []))
        if node != shape.leaf_nodes[end]:
            found.wrong_turns[node] += count
        if answer != label:
            found.by_node[node][label, answer] += count
            found.by_pair[label, answer][node] += count
    return found


def _main_leaves(shape: TreeShape, answers: Counter[int]) -> list[int]:
    least = min(_SHARE_OF_ANSWERS * answers.total(), max(answers.values()))
    nodes = (node for node, count in answers.items() if count >= least)
    return sorted(shape.position[node] - shape.num_gates for node in nodes)


def _last_chance(shape: TreeShape, leaf: int, own_leaves: list[int]) -> int:
    """The deepest node on the way to `leaf` with one of `own_leaves` under it, or else the leaf."""
    for node in reversed(path_to(shape.leaf_nodes[leaf])):
        start, end = shape.spans[shape.position[node]]
        if bisect.bisect_left(own_leaves, start) < bisect.bisect_left(own_leaves, end):
            return node
    return shape.leaf_nodes[leaf]
