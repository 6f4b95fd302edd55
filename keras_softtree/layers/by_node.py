"""Soft routing with one row for each node, and the batch along the last axis.

Every level is then a block of whole rows, which makes training much faster under XLA. A tree
at inference keeps the batch first, since TFLite quantises only products that have it there.
"""

from typing import Any

from keras import ops

from keras_softtree.layers.tensors import Tensor, full_precision

# Up to this many outputs, multiplying and summing beats one matrix product for each tree.
_FEW_OUTPUTS = 2


def gate_logits(rows: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """`(gates, batch)`, in full precision."""
    # XLA has a slow product for a transposed left side. Joining the bias makes it a real copy.
    weights = ops.concatenate([ops.transpose(kernel), ops.expand_dims(bias, 1)], axis=1)
    extended = ops.concatenate([rows, ops.ones_like(rows[:, :1])], axis=1)
    return full_precision(ops.matmul(weights, ops.transpose(extended)))


def linear_leaves(rows: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """`(leaves, outputs, batch)`, in full precision."""
    leaves, outputs, features = kernel.shape
    products = ops.matmul(ops.reshape(kernel, (-1, features)), ops.transpose(rows))
    products = ops.reshape(products, (leaves, outputs, -1))
    return full_precision(products if bias is None else products + ops.expand_dims(bias, 2))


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


def mix_constants(reached: Tensor, kernel: Tensor) -> Tensor:
    """`(outputs, batch)` from `(leaves, batch)` and `(leaves, outputs)`."""

    # Padding makes a real copy of the small side, so that XLA never transposes the large one.
    @ops.custom_gradient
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
