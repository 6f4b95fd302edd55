"""Dendrogram purity, against groups that people would name."""

import itertools
import statistics

import numpy as np

from keras_softtree.trees.shape import path_to

FASHION_GROUPS = [[0, 2, 4, 6], [5, 7, 9]]
"""Tops, and footwear."""

# Krizhevsky's twenty superclasses, as the superclass of each class in alphabetical order.
_SUPERCLASSES = """
4 1 14 8 0 6 7 7 18 3 3 14 9 18 7 11 3 9 7 11 6 11 5 10 7 6 13 15 3 15 0 11 1 10 12 14 16 9 11 5 5
19 8 8 15 13 14 17 18 10 16 4 17 4 2 0 17 4 18 17 10 3 2 12 12 16 12 1 9 19 2 10 0 1 16 12 9 13 15
13 16 19 2 4 6 19 5 5 8 19 18 1 2 15 6 0 17 8 14 13
"""
CIFAR_100_GROUPS = [np.flatnonzero(np.int_(_SUPERCLASSES.split()) == k).tolist() for k in range(20)]


def dendrogram_purity(shape, leaf, labels, groups):
    """Over the pairs of classes in a group: its share of the smallest subtree that holds both.

    Each class stands at the leaf that most of its rows reach.
    """
    homes = [np.bincount(leaf[labels == number]).argmax() for number in np.unique(labels)]
    paths = [set(path_to(shape.leaf_nodes[home])) for home in homes]
    shares = []
    for group in groups:
        for first, second in itertools.combinations(group, 2):
            top = max(paths[first] & paths[second])
            shares.append(statistics.fmean(k in group for k, own in enumerate(paths) if top in own))
    return 100 * statistics.fmean(shares)


def routing_purity(run, data, groups):
    from keras_softtree.data import load_split
    from keras_softtree.inference import open_model

    split, model = load_split(data, run.schema), open_model(run)
    leaf = np.concatenate([model(inputs).leaf for inputs, _ in split.batches()])
    return dendrogram_purity(run.model.layers[-1].shape, leaf, split.targets, groups)
