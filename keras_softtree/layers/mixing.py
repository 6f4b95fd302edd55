"""Soft routing: from gate probabilities to a mixture of leaves."""

from keras import ops

from keras_softtree.errors import InputError
from keras_softtree.layers.tensors import Tensor, as_rows, full_precision, with_leading_axes
from keras_softtree.trees import TreeShape


def mix_leaves(gates: Tensor, leaves: Tensor) -> Tensor:
    """Mix the leaves of a complete tree: a node returns `g * left + (1 - g) * right`.

    Args:
        gates: `(batch, ..., 2**depth - 1)` probabilities of going left, breadth first.
        leaves: `(batch, ..., 2**depth, outputs)` values, from left to right.

    Returns:
        `(batch, ..., outputs)`.

    >>> float(mix_leaves(ops.array([[0.25]]), ops.array([[[4.0], [8.0]]]))[0, 0])
    7.0
    """
    gates, leaves = (x if ops.is_tensor(x) else ops.array(x) for x in (gates, leaves))
    count = leaves.shape[-2] if len(leaves.shape) == len(gates.shape) + 1 >= 3 else None
    if not count or count < 2 or count.bit_count() != 1 or gates.shape[-1] != count - 1:
        raise InputError(
            "mix_leaves takes gates of shape (batch, 2**depth - 1) and leaves of shape "
            f"(batch, 2**depth, outputs). Received: {tuple(gates.shape)} and {tuple(leaves.shape)}."
        )
    left = full_precision(as_rows(gates))
    probabilities = path_probabilities(left, 1 - left, TreeShape.complete(count.bit_length() - 1))
    return with_leading_axes(weighted_sum(probabilities, as_rows(leaves, 2)), gates)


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


def weighted_sum(probabilities: Tensor, leaves: Tensor) -> Tensor:
    """`(batch, outputs)` from `(batch, leaves)` and `(batch, leaves, outputs)`."""
    return ops.sum(ops.multiply(ops.expand_dims(probabilities, 2), full_precision(leaves)), axis=1)


def centred(kernel: Tensor) -> tuple[Tensor, Tensor]:
    """Constant `(leaves, outputs)` as deviations to mix, and their mean to add afterwards.

    Recent GPUs keep ten bits of each factor (TF32), and a large mean would use them all.
    """
    mean = ops.mean(kernel, axis=0)
    return kernel - mean, mean
