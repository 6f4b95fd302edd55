"""Routing: from gates to the probability of each leaf, or to the one leaf that a row reaches.

Soft routing has two layouts. `path_probabilities` keeps the batch first, since TFLite quantizes
only products that have it there. `reach` has one row for each node and the batch last, so that
every level is a contiguous block, which makes training much faster under XLA.
"""

from typing import Any

import numpy as np
from keras import ops

from keras_softtree.layers.gathering import gather
from keras_softtree.layers.tensors import Shape, Tensor, full_precision
from keras_softtree.trees import TreeShape

# Near the root, one product with all the gates is faster than gathering each row's own.
DENSE_LEVELS = 6


def path_probabilities(left: Tensor, right: Tensor, shape: TreeShape) -> Tensor:
    """`(batch, leaves)` from the `(batch, gates)` probabilities of each turn.

    Products, not sums of logarithms: TFLite's log-sigmoid overflows, and quantises far worse.
    """
    if not shape.is_complete:
        turns = ops.concatenate([left, right, ops.ones_like(left[:, :1])], axis=1)
        reached = ops.take(turns, shape.turns[0], axis=1)
        for level_turns in shape.turns[1:]:
            reached = reached * ops.take(turns, level_turns, axis=1)
        return reached
    reached = ops.concatenate([left[:, :1], right[:, :1]], axis=1)
    for level in range(1, shape.depth):
        width = 2**level
        gates = slice(width - 1, 2 * width - 1)
        # `stack` would do, but TFLite's CPU delegate does not take it.
        halves = [ops.reshape(reached * turn[:, gates], (-1, width, 1)) for turn in (left, right)]
        reached = ops.reshape(ops.concatenate(halves, axis=2), (-1, 2 * width))
    return reached


def gate_logits(rows: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """`(gates, batch)`, in full precision."""
    # XLA has a slow product for a transposed left side. Joining the bias makes it a real copy.
    extended, weights = _with_bias(rows, kernel, bias)
    return full_precision(ops.matmul(weights, ops.transpose(extended)))


def reach(left: Tensor) -> Tensor:
    """`(leaves, columns)` of a complete tree, from its `(gates, columns)` chances of going left."""
    reached, width = ops.ones_like(left[:1]), 1
    while 2 * width <= left.shape[0]:
        to_left = reached * left[width - 1 : 2 * width - 1]
        halves = [ops.expand_dims(half, 1) for half in (to_left, reached - to_left)]
        width *= 2
        reached = ops.reshape(ops.concatenate(halves, axis=1), (width, -1))
    # XLA would repeat a last concatenation for each of its users. A product fuses into them.
    right = ops.convert_to_tensor([[0], [1]], left.dtype)
    turns = ops.expand_dims(left[width - 1 :], 1) * (1 - 2 * right) + right
    return ops.reshape(ops.expand_dims(reached, 1) * turns, (2 * width, -1))


def trainable_reach(logits: Tensor) -> Tensor:
    """`reach(sigmoid(logits))`, with a gradient that needs one pass up the tree.

    Let s be a node's sum, over the leaves below it, of their reach times their gradient. Then the
    gradient of its logit is `s(left child) - s * P(left)`.
    """

    @ops.custom_gradient
    def forward(logits: Tensor) -> tuple[Tensor, Any]:
        left = ops.sigmoid(logits)
        reached = reach(left)

        def backward(*arguments: Tensor, upstream: Tensor = None) -> Tensor:
            sums = reached * (arguments[0] if upstream is None else upstream)
            levels: list[Tensor] = []
            while width := sums.shape[0] // 2:
                children = ops.reshape(sums, (width, 2, -1))
                if len(levels) == 1:  # A reduction stops XLA from redoing these sums at each level.
                    sums = ops.sum(children, axis=1)
                else:
                    sums = children[:, 0] + children[:, 1]
                levels.append(children[:, 0] - sums * left[width - 1 : 2 * width - 1])
            return ops.concatenate(levels[::-1], axis=0)

        return reached, backward

    return forward(logits)


def walk(rows: Tensor, kernel: Tensor, bias: Tensor, shape: TreeShape, exact: bool) -> Tensor:
    """Return the leaf that each row reaches, counted from 0 at the left. Ties go left."""
    if shape.depth <= DENSE_LEVELS:
        return _walk_densely(rows, kernel, bias, shape, exact)
    first_deep = shape.levels[DENSE_LEVELS].start
    top_gates = set(shape.gate_nodes[:first_deep])
    top = TreeShape({2 * gate + side for gate in top_gates for side in (1, 2)} - top_gates)
    position = _walk_densely(rows, kernel, bias, top, exact)
    if shape.is_complete:
        position = position + first_deep
    else:
        positions = np.array([shape.position[node] for node in top.leaf_nodes], np.int32)
        position = gather(positions, position)

    positions, _ = _walk_by_levels(rows, kernel, bias, shape, position, DENSE_LEVELS)
    return positions[-1] - shape.num_gates


def walk_with_probability(
    rows: Tensor, kernel: Tensor, bias: Tensor, shape: TreeShape
) -> tuple[Tensor, Tensor]:
    """Each row's leaf and its probability, from the gates on its path alone."""
    root = ops.zeros_like(rows[:, 0], "int32")
    positions, logits = _walk_by_levels(rows, kernel, bias, shape, root, 0)
    turns = ops.sigmoid(ops.abs(full_precision(ops.stack(logits, axis=1))))
    at_leaf = ops.cast(ops.stack(positions[:-1], axis=1) >= shape.num_gates, turns.dtype)
    chance = ops.exp(ops.sum(ops.log(turns) * (1 - at_leaf), axis=1))
    return positions[-1] - shape.num_gates, chance


def _walk_by_levels(
    rows: Tensor, kernel: Tensor, bias: Tensor, shape: TreeShape, position: Tensor, level: int
) -> tuple[list[Tensor], list[Tensor]]:
    """From positions on a level down to the leaves: the positions met, and their gates' logits."""
    extended, weights = _with_bias(rows, kernel, bias)  # A level then needs a single gather.
    positions, logits = [position], []
    for _ in range(level, shape.depth):
        # A row that is already at its leaf reads any gate, and stays there.
        gate = position if shape.is_complete else ops.minimum(position, shape.num_gates - 1)
        logits.append(ops.sum(extended * gather(weights, gate), axis=1))
        if shape.is_complete:
            position = 2 * position + 1 + ops.cast(logits[-1] < 0, "int32")
        else:
            left, right = (gather(side, position) for side in shape.children.T)
            position = ops.where(logits[-1] < 0, right, left)
        positions.append(position)
    return positions, logits


def view_specs(shape: TreeShape, forest: int | None, dtype: str) -> dict[str, tuple[Shape, str]]:
    """The views of the routing of one soft tree, or of a forest of so many."""
    trees = () if forest is None else (forest,)
    return {
        **({} if trees else {"gate_logits": ((shape.num_gates,), dtype)}),
        "leaf_probabilities": ((*trees, shape.num_leaves), dtype),
        "decision_path": ((*trees, shape.depth + 1), "int32"),
        "leaf_index": (trees, "int32"),
    }


def _with_bias(rows: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """The rows with a column of ones, and `(gates, features + 1)` weights that end in the bias."""
    return (
        ops.concatenate([rows, ops.ones_like(rows[:, :1])], axis=1),
        ops.concatenate([ops.transpose(kernel), ops.expand_dims(bias, 1)], axis=1),
    )


def _walk_densely(
    rows: Tensor, kernel: Tensor, bias: Tensor, shape: TreeShape, exact: bool
) -> Tensor:
    """Decide every gate, then pick the one leaf whose path has no wrong turn."""
    count = shape.num_gates
    kernel = kernel[:, :count]
    sums = ops.sum(ops.expand_dims(rows, 2) * kernel, axis=1) if exact else ops.matmul(rows, kernel)
    goes_right = sums + bias[:count] < 0
    on_path = np.zeros((2 * count + 1, shape.num_leaves), "float32")
    on_path[shape.turns, np.arange(shape.num_leaves)] = 1
    left, right = on_path[:count], on_path[count:-1]
    fit = ops.subtract(ops.matmul(ops.cast(goes_right, "float32"), right - left), right.sum(axis=0))
    # `top_k`, because a float `argmax` is not a TFLite builtin.
    return ops.cast(ops.reshape(ops.top_k(fit, 1)[1], (-1,)), "int32")
