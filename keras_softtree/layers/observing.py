"""Seeing what the trees inside any model computed, without changing the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from keras_softtree.layers.tensors import Tensor


class Mixture(NamedTuple):
    """What a tree mixes. The parts are there in training."""

    value: Tensor
    """`(rows, outputs)`, before any softmax."""
    probabilities: Tensor = None
    """`(rows, leaves)`."""
    leaves: Tensor = None
    """`(rows, leaves, outputs)`, with one row that stands for all if the leaves are constant."""
    members: tuple[Tensor, Tensor] | None = None
    """In a forest, each tree's share `(rows, trees)` and value `(rows, trees, outputs)`."""


class TreeCall(NamedTuple):
    tree: Any
    inputs: Tensor
    outputs: Tensor
    one_path: bool
    mixture: Mixture | None = None


# A context variable, because each replica of a `tf.distribute` strategy runs in its own thread.
_calls: ContextVar[list[TreeCall] | None] = ContextVar("tree_calls", default=None)


@contextmanager
def observe_trees() -> Iterator[list[TreeCall]]:
    """Yield a list that collects the tree calls made inside the block, in order."""
    calls: list[TreeCall] = []
    token = _calls.set(calls)
    try:
        yield calls
    finally:
        _calls.reset(token)


def report(call: TreeCall) -> None:
    if (calls := _calls.get()) is not None:
        calls.append(call)
