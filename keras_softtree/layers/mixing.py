"""Mixing the leaves by their probabilities, in either layout of `routing.py`."""

from typing import Any

from keras import ops

from keras_softtree.errors import InputError
from keras_softtree.layers.gradients import custom_gradient
from keras_softtree.layers.routing import path_probabilities
from keras_softtree.layers.tensors import Tensor, as_rows, full_precision, with_leading_axes
from keras_softtree.trees import TreeShape

# Up to this many outputs, multiplying and summing beats one matrix product for each tree.
_FEW_OUTPUTS = 2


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


def weighted_sum(probabilities: Tensor, leaves: Tensor) -> Tensor:
    """`(batch, outputs)` from `(batch, leaves)` and `(batch, leaves, outputs)`."""
    return ops.sum(ops.multiply(ops.expand_dims(probabilities, 2), full_precision(leaves)), axis=1)


def centred(kernel: Tensor) -> tuple[Tensor, Tensor]:
    """Constant `(leaves, outputs)` as deviations to mix, and their mean to add afterwards.

    Recent GPUs keep ten bits of each factor (TF32), and a large mean would use them all.
    """
    mean = ops.mean(kernel, axis=0)
    return kernel - mean, mean


def linear_leaves(rows: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """`(leaves, outputs, batch)`, in full precision."""
    leaves, outputs, features = kernel.shape
    products = ops.matmul(ops.reshape(kernel, (-1, features)), ops.transpose(rows))
    products = ops.reshape(products, (leaves, outputs, -1))
    return full_precision(products if bias is None else products + ops.expand_dims(bias, 2))


def mix_constants(reached: Tensor, kernel: Tensor) -> Tensor:
    """`(outputs, batch)` from `(leaves, batch)` and `(leaves, outputs)`."""

    # Padding makes a real copy of the small side, so that XLA never transposes the large one.
    @custom_gradient
    def forward(reached: Tensor, kernel: Tensor) -> tuple[Tensor, Any]:
        def backward(*arguments: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor]:
            upstream = arguments[0] if upstream is None else upstream
            by_row = ops.pad(ops.transpose(upstream), ((0, 0), (0, 1)))
            return ops.matmul(kernel, upstream), ops.matmul(reached, by_row)[:, :-1]

        return ops.matmul(ops.pad(ops.transpose(kernel), ((0, 1), (0, 0))), reached)[:-1], backward

    return forward(reached, ops.copy(kernel))  # TensorFlow takes no variable here.


def mix_constants_by_tree(reached: Tensor, kernel: Tensor) -> Tensor:
    """`(trees, outputs, batch)` from `(leaves, trees, batch)` and `(leaves, trees, outputs)`."""
    if kernel.shape[-1] <= _FEW_OUTPUTS:
        return ops.sum(ops.expand_dims(reached, 2) * ops.expand_dims(kernel, 3), axis=0)
    return ops.matmul(ops.transpose(kernel, (1, 2, 0)), ops.transpose(reached, (1, 0, 2)))
