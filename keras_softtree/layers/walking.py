"""Hard routing: one path from the root to a leaf, for a whole batch at once."""

import bisect

import numpy as np
from keras import ops

from keras_softtree.layers.gate import DropConnectGate
from keras_softtree.layers.tensors import Tensor
from keras_softtree.trees import TreeShape

# Near the root, one product with all the gates is faster than gathering each row's own.
DENSE_LEVELS = 6


def walk(rows: Tensor, gates: DropConnectGate, shape: TreeShape, exact: bool) -> Tensor:
    """Return the leaf that each row reaches, counted from 0 at the left. Ties go left."""
    if shape.depth <= DENSE_LEVELS:
        return _walk_densely(rows, gates, shape, exact)
    first_deep = 2**DENSE_LEVELS - 1
    top_gates = set(shape.gate_nodes[: bisect.bisect_left(shape.gate_nodes, first_deep)])
    top = TreeShape({2 * gate + side for gate in top_gates for side in (1, 2)} - top_gates)
    position = _walk_densely(rows, gates, top, exact)
    if shape.is_complete:
        position = position + first_deep
    else:
        positions = np.array([shape.position[node] for node in top.leaf_nodes], np.int32)
        position = ops.take(positions, position)

    # With the bias as one more weight, a level needs a single gather.
    weights = ops.concatenate([ops.transpose(gates.kernel), ops.expand_dims(gates.bias, 1)], axis=1)
    extended = ops.concatenate([rows, ops.ones_like(rows[:, :1])], axis=1)
    for _ in range(DENSE_LEVELS, shape.depth):
        # In a pruned tree, a row that is already at its leaf reads any gate, and stays there.
        gate = position if shape.is_complete else ops.minimum(position, shape.num_gates - 1)
        logit = ops.sum(extended * ops.take(weights, gate, axis=0), axis=1)
        branch = 2 * position + ops.cast(logit < 0, "int32")
        position = branch + 1 if shape.is_complete else ops.take(shape.children.ravel(), branch)
    return position - shape.num_gates


def _walk_densely(rows: Tensor, gates: DropConnectGate, shape: TreeShape, exact: bool) -> Tensor:
    """Decide every gate, then pick the one leaf whose path has no wrong turn."""
    count = shape.num_gates
    kernel = gates.kernel[:, :count]
    sums = ops.sum(ops.expand_dims(rows, 2) * kernel, axis=1) if exact else ops.matmul(rows, kernel)
    goes_right = sums + gates.bias[:count] < 0
    on_path = np.zeros((2 * count + 1, shape.num_leaves), "float32")
    on_path[shape.turns, np.arange(shape.num_leaves)] = 1
    left, right = on_path[:count], on_path[count:-1]
    fit = ops.subtract(ops.matmul(ops.cast(goes_right, "float32"), right - left), right.sum(axis=0))
    # `top_k`, because a float `argmax` is no TFLite builtin.
    return ops.cast(ops.reshape(ops.top_k(fit, 1)[1], (-1,)), "int32")
