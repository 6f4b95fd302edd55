"""Classes that come in families: class k belongs to family k % families."""

import keras
import numpy as np

from keras_softtree.trees.hierarchy import Hierarchy
from tests.helpers import normal


def families(classes=6, count=2, each=30, features=12, noise=0.8):
    y = np.arange(classes * each) % classes
    centres = 3 * normal(count, features, seed=1)[np.arange(classes) % count]
    centres += 0.7 * normal(classes, features, seed=2)
    return centres[y] + noise * normal(len(y), features, seed=3), y


def has_the_families(pairs, count=2):
    hierarchy = Hierarchy.read(pairs)
    nodes = [set(hierarchy.classes_at(node).tolist()) for node in hierarchy.shape.gate_nodes]
    return all(set(range(first, len(nodes) + 1, count)) in nodes for first in range(count))


def fitted(model, x, y, **options):
    model.compile(
        keras.optimizers.Adam(0.03), keras.losses.SparseCategoricalCrossentropy(**options)
    )
    model.fit(x, y, epochs=4, verbose=0)
    return model
