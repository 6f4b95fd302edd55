"""Limits and defaults that the layers share with `Settings`, which must not import Keras."""

from typing import NamedTuple

MAX_DEPTH = 16
MAX_RULE_OUTPUTS = 256
DROP_MODES = ("dropconnect", "dropout")
GATE_KINDS = ("pooled", "linear")
MEMORY_LIMIT_GB = 4.0
HUB_PREFIX = "hf://"


class TermWeights(NamedTuple):
    """The weights of the terms that `Readable` adds to the loss."""

    information_gain: float = 0.0
    path_loss: float = 0.0
    tree_loss: float = 0.0
    hierarchy_loss: float = 0.0


FOREST_TERMS = TermWeights(tree_loss=9.0)
HIERARCHY_TERMS = TermWeights(path_loss=3.0, hierarchy_loss=0.3)


def tree_terms(classes: int | None, linear_leaves: bool, leaves: int) -> TermWeights:
    """The default weights for a single tree. `classes` is None for regression."""
    if classes is None:  # Weak, so that linear leaves keep the variance that they can explain.
        return TermWeights(0.05, 2.0)
    if linear_leaves:
        return TermWeights(2.0, 2.0)
    # Constant leaves need soft gates until the classes are separated, and the path loss hardens
    # gates early. With fewer leaves than classes, only a mixture can predict every class.
    return TermWeights(0.5 if leaves >= classes else 0.0)
