"""The parts of the report that are about classes: each one's entry, and which are mixed up."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from keras_softtree.explain.description import TreeDescription
from keras_softtree.names import one_line
from keras_softtree.trees.shape import path_to

_MOST_MATRIX_CLASSES = 26
_RANKED_PAIRS = 15
_NODE_PAIRS = 5
_MOST_LISTED_PAIRS = 12_000


def node_mistakes(tree: TreeDescription, node: int) -> dict[str, Any]:
    """How many rows a node gets wrong, and the commonest kinds."""
    confusions, names = tree.confusions, tree.source.schema.class_names or ()
    pairs = confusions.by_node.get(node, Counter()) if confusions else Counter()
    commonest = pairs.most_common(_NODE_PAIRS)
    return {
        "wrong_turns": confusions.wrong_turns[node] if confusions else 0,
        "mistakes": pairs.total(),
        "pairs": [(count, *(one_line(names[k]) for k in pair)) for pair, count in commonest],
        "other_mistakes": pairs.total() - sum(count for _, count in commonest),
    }


def class_sections(tree: TreeDescription) -> dict[str, Any]:
    confusions, names = tree.confusions, tree.source.schema.class_names
    if not (confusions and names):
        return {"classes": [], "ranked_pairs": [], "matrix": None}
    ranked = sorted(confusions.by_pair, key=lambda pair: -confusions.by_pair[pair].total())
    taken_for = defaultdict(list)
    for pair in ranked:
        taken_for[pair[0]].append(pair)
    sizes = np.bincount(tree.split.targets, minlength=len(names))
    most = max(5, _MOST_LISTED_PAIRS // len(names))

    def entry(number: int) -> dict[str, Any]:
        counts = [confusions.by_pair[pair].total() for pair in taken_for[number]]
        leaves = confusions.leaves.get(number, Counter()).most_common()
        return {
            "name": names[number],
            "groups": _groups(tree, number),
            "rows": int(sizes[number]),
            "mistakes": sum(counts),
            "leaves": [(_link(tree, node), count) for node, count in leaves],
            "pairs": [_pair(tree, pair) for pair in taken_for[number][:most]],
            "other_mistakes": sum(counts[most:]),
        }

    entries = [entry(number) for number in range(len(names))]
    return {
        "classes": sorted(entries, key=lambda own: -own["mistakes"] / max(own["rows"], 1)),
        "ranked_pairs": [_pair(tree, pair) for pair in ranked[:_RANKED_PAIRS]],
        "matrix": _matrix(tree, entries) if len(names) <= _MOST_MATRIX_CLASSES else None,
    }


def _groups(tree: TreeDescription, number: int) -> list[str]:
    if (hierarchy := tree.source.schema.hierarchy) is None:
        return []
    path = path_to(hierarchy.shape.leaf_nodes[hierarchy.leaf_of[number]])
    return [hierarchy.names[node] for node in path if node in hierarchy.names]


def _link(tree: TreeDescription, node: int) -> tuple[int, str]:
    words = tree.title(node)
    if node in tree.nodes and (heading := tree.heading(node)):
        is_gate = tree.nodes[node].gain is not None
        words = heading if is_gate else f"{words} ({heading})"
    return tree.drawn(node), one_line(words, 80)


def _pair(tree: TreeDescription, pair: tuple[int, int]) -> dict[str, Any]:
    assert tree.confusions is not None
    names, nodes = tree.source.schema.class_names or (), tree.confusions.by_pair[pair]
    return {
        "truth": one_line(names[pair[0]]),
        "prediction": one_line(names[pair[1]]),
        "count": nodes.total(),
        "places": [(_link(tree, node), count) for node, count in nodes.most_common()],
    }


def _matrix(tree: TreeDescription, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """In the order of the leaves, so that classes which are mixed up lie near the diagonal."""
    assert tree.confusions is not None
    hierarchy, by_pair = tree.source.schema.hierarchy, tree.confusions.by_pair
    order = hierarchy.classes.tolist() if hierarchy else range(len(entries))
    largest = max((nodes.total() for nodes in by_pair.values()), default=1)

    def cell(truth: int, prediction: int) -> dict[str, Any]:
        if truth == prediction:
            return {"right": entries[truth]["rows"] - entries[truth]["mistakes"]}
        if not (nodes := by_pair.get((truth, prediction))):
            return {}
        shade = (nodes.total() / largest) ** 0.5
        return _pair(tree, (truth, prediction)) | {"shade": shade}

    return [
        {"name": entries[truth]["name"], "cells": [cell(truth, other) for other in order]}
        for truth in order
    ]
