"""The gates of a single tree as NumPy arrays, for explaining it. Gates are in position order."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from keras_softtree.trees.conditions import Gates
from keras_softtree.trees.shape import TreeShape


class LinearSplits(NamedTuple):
    """A row goes left with probability `sigmoid(features @ kernel + bias)`."""

    shape: TreeShape
    kernel: np.ndarray
    bias: np.ndarray


class HardSplits(NamedTuple):
    """A row goes left if a condition on its features holds, and gets the value of one leaf."""

    shape: TreeShape
    gates: Gates
    values: np.ndarray
    """`(leaves, outputs)`."""
    feature_names: Sequence[str] | None = None


class PooledSplits(NamedTuple):
    """A row goes left with the share of the gate's probability that its left classes have."""

    shape: TreeShape


Splits: TypeAlias = LinearSplits | HardSplits | PooledSplits
