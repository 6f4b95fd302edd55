"""Passes up and down a tree of any shape, in time and memory that grow in step with its nodes.

Tensors have one row for each node, in position order, and the batch last. Each level is then one
gather of whole rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from keras_softtree.layers.gathering import gather
from keras_softtree.layers.gradients import custom_gradient
from keras_softtree.layers.tensors import Tensor
from keras_softtree.trees import TreeShape


def gate_sides(
    leaves: Tensor, shape: TreeShape, combine: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """`(gates, batch)` twice: the leaves' values combined over each gate's left and right side."""
    lefts, rights, below = [], [], None
    for level in reversed(shape.levels):
        children = shape.children[level.start : level.stop]
        ends = children[children >= shape.num_gates] - shape.num_gates
        nodes = gather(leaves, ends) if len(ends) else below
        if below is not None and len(ends):
            nodes = ops.concatenate([below, nodes], axis=0)
        # `nodes` has this level's children by position: first the gates, and then the leaves.
        rows = np.searchsorted(np.sort(children, axis=None), children).astype(np.int32)
        lefts.append(gather(nodes, rows[:, 0]))
        rights.append(gather(nodes, rows[:, 1]))
        below = combine(lefts[-1], rights[-1])
    return _joined(lefts[::-1]), _joined(rights[::-1])


def log_add(first: Tensor, second: Tensor) -> Tensor:
    """`log(exp(first) + exp(second))` in TFLite's builtin ops, with a true gradient at ties."""
    larger = ops.stop_gradient(ops.maximum(first, second))
    return larger + ops.log(ops.exp(first - larger) + ops.exp(second - larger))


def log_reach(logits: Tensor, shape: TreeShape, leaves: np.ndarray) -> Tensor:
    """The logarithms of some leaves' probabilities, from `(gates, batch)` logits.

    `leaves` has every leaf once, in the order wanted. The gradient needs one pass up the tree.
    """
    children = shape.children[: shape.num_gates]
    parent, side = np.zeros((2, len(shape.nodes)), np.int32)
    parent[children], side[children] = np.arange(shape.num_gates)[:, None], np.arange(2)

    def turned(lefts: Tensor, logits: Tensor, nodes: np.ndarray, first_gate: int) -> Tensor:
        # log sigmoid(-z) is log sigmoid(z) - z.
        gates, right = parent[nodes] - first_gate, side[nodes, None].astype(np.float32)
        own = gather(logits, gates) * ops.convert_to_tensor(right, logits.dtype)
        return gather(lefts, gates) - own

    @custom_gradient
    def forward(logits: Tensor) -> tuple[Tensor, Any]:
        turns = ops.minimum(logits, 0) - ops.log(1 + ops.exp(-ops.abs(logits)))
        lefts = [turns[:1]]  # For each gate, the logarithm for its left child.
        for above, level in zip(shape.levels, shape.levels[1:], strict=False):
            own = logits[above.start : above.stop]
            reached = turned(lefts[-1], own, np.array(level), above.start)
            lefts.append(reached + turns[level.start : level.stop])

        def backward(*arguments: Tensor, upstream: Tensor = None) -> Tensor:
            upstream = arguments[0] if upstream is None else upstream
            by_leaf = gather(upstream, np.argsort(leaves).astype(np.int32))
            left, right = gate_sides(by_leaf, shape, ops.add)
            return left - (left + right) * ops.sigmoid(logits)

        return turned(_joined(lefts), logits, leaves + shape.num_gates, 0), backward

    return forward(logits)


def descend(goes_right: Tensor, shape: TreeShape) -> Tensor:
    """`(batch,)` leaves, from the `(gates, batch)` decisions of all gates."""
    turns = ops.cast(goes_right, "int32")
    position = ops.zeros_like(turns[0])
    for _ in range(shape.depth):  # A row that is at its leaf reads any gate, and stays there.
        turn = own_values(turns, ops.minimum(position, shape.num_gates - 1))
        position = gather(shape.children.ravel(), 2 * position + turn)
    return position - shape.num_gates


def own_values(values: Tensor, nodes: Tensor) -> Tensor:
    """`values[nodes[i], i]`. `take_along_axis` would not convert to TFLite."""
    count = ops.shape(values)[1]
    return gather(ops.reshape(values, (-1,)), nodes * count + ops.arange(count, dtype="int32"))


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else ops.concatenate(parts, axis=0)
