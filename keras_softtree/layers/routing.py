"""Routing: from gates to the probability of each leaf, or to the one leaf that a row reaches.

Soft routing has two layouts. `path_probabilities` keeps the batch first, since TFLite quantizes
only products that have it there. `reach` has one row for each node and the batch last, so that
every level is a contiguous block, which makes training much faster under XLA.
"""

from typing import Any

import numpy as np
from keras import ops

from keras_softtree.layers.gathering import gather
from keras_softtree.layers.gradients import custom_gradient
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

    @custom_gradient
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
    top_gates = set(shape.gate_nodes[: shape.levels[DENSE_LEVELS].start])
    top = TreeShape({2 * gate + side for gate in top_gates for side in (1, 2)} - top_gates)
    ends = np.array([shape.position[node] for node in top.leaf_nodes], np.int32)
    end = _walk_densely(rows, kernel, bias, top, exact)
    return _walk_by_levels(rows, kernel, bias, shape, ends, end, DENSE_LEVELS)[0]


def walk_with_probability(
    rows: Tensor, kernel: Tensor, bias: Tensor, shape: TreeShape
) -> tuple[Tensor, Tensor]:
    """Each row's leaf and its probability, from the gates on its path alone."""
    root = ops.zeros_like(rows[:, 0], "int32")
    leaf, logits = _walk_by_levels(rows, kernel, bias, shape, np.zeros(1, np.int32), root, 0)
    turns = ops.sigmoid(ops.abs(full_precision(ops.stack(logits, axis=1))))
    idle_levels = (shape.turns == 2 * shape.num_gates).sum(axis=0)  # Each has given a half.
    excess = ops.cast(gather((np.log(2) * idle_levels).astype(np.float32), leaf), turns.dtype)
    return leaf, ops.exp(ops.sum(ops.log(turns), axis=1) + excess)


def _walk_by_levels(
    rows: Tensor,
    kernel: Tensor,
    bias: Tensor,
    shape: TreeShape,
    starts: np.ndarray,
    start: Tensor,
    level: int,
) -> tuple[Tensor, list[Tensor]]:
    """From the positions `starts[start]` on a level: each row's leaf, and the logits on the way.

    At batch 1, the number of ops decides the time. So a row that has reached its leaf stays at an
    idle gate with no weights, and the leaf is looked up once, from the branches that were taken.
    """
    extended, weights = _with_bias(rows, kernel, bias)  # A level then needs a single gather.
    idle = shape.num_gates
    weights = ops.pad(weights, ((0, 1), (0, 0)))
    left, right = shape.children[: idle + 1].T  # The first leaf's position is the idle gate's.
    ends = np.concatenate([left, right, starts])
    gate_at, leaf_at = np.minimum(ends, idle), np.maximum(ends - idle, 0)
    branches, logits = [start + 2 * len(left)], []
    for _ in range(level, shape.depth):
        gate = gather(gate_at, branches[-1])
        logits.append(ops.sum(extended * gather(weights, gate), axis=1))
        branches.append(ops.where(logits[-1] < 0, gate + len(left), gate))
    return ops.sum(gather(leaf_at, ops.stack(branches, axis=1)), axis=1), logits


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
