"""The gates of a single tree as NumPy arrays, for explaining it. Gates are in position order."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from keras_softtree.trees.shape import TreeShape


class LinearSplits(NamedTuple):
    """A row goes left with probability `sigmoid(features @ kernel + bias)`."""

    shape: TreeShape
    kernel: np.ndarray
    bias: np.ndarray


class ThresholdSplits(NamedTuple):
    """A row goes left if one of its features is below a threshold."""

    shape: TreeShape
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    ties_left: bool
    feature_names: Sequence[str] | None


class PooledSplits(NamedTuple):
    """A row goes left with the share of the gate's probability that its left classes have."""

    shape: TreeShape


Splits: TypeAlias = LinearSplits | ThresholdSplits | PooledSplits
