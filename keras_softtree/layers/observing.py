"""Seeing what the trees inside any model computed, without changing the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from keras_softtree.layers.tensors import Tensor


class TreeCall(NamedTuple):
    """One call of a tree. `probabilities` and `leaves` are None under hard routing."""

    tree: Any
    inputs: Tensor
    probabilities: Tensor
    """`(rows, leaves)`."""
    leaves: Tensor
    """`(rows, leaves, outputs)`, with one row that stands for all if the leaves are constant."""
    outputs: Tensor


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
