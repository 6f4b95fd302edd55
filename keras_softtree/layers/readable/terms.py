"""The terms that `Readable` adds to the loss. Each returns one value for each row.

`reach` is `(rows, leaves)` leaf probabilities. `targets` is `(rows, outputs)`: class
probabilities or regression values. `table` is `(leaves, outputs + 1)`: the sum of the targets
that reached each leaf and, last, the weight that did.

The gradient of a conditional entropy or variance with respect to `reach` does not pass through
the table, so the table can be a constant gathered over many batches. A single batch, with fewer
rows than there are classes, would make every leaf look pure.
"""

from typing import Any

import numpy as np
from keras import ops

from keras_softtree.layers.readable.objective import Objective, Task
from keras_softtree.layers.tensors import Tensor
from keras_softtree.trees import TreeShape
from keras_softtree.trees.hierarchy import Hierarchy

_EPSILON = 1e-7


def leaf_table(reach: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    columns = ops.concatenate([targets, ops.ones_like(targets[:, :1])], axis=1)
    return ops.matmul(ops.transpose(reach), columns * ops.expand_dims(weights, 1))


def impurity(reach: Tensor, targets: Tensor, table: Tensor, shape: TreeShape, task: Task) -> Tensor:
    """Its mean is `H(class | node)` in nats or, for regression, the variance within nodes.

    That is taken at the leaves, and its average over the levels above is added. The leaves
    alone would let a class scatter over both sides of the root, to be sorted out at the bottom.
    """
    above = shape.depth - 1
    weights = np.array([1 / max(above, 1)] * above + [1], "float32")[:, None, None]
    ancestors = shape.ancestors.ravel()
    nodes = ops.segment_sum(ops.tile(table, (shape.depth, 1)), ancestors, len(shape.nodes))
    means = nodes[:, :-1] / (nodes[:, -1:] + _EPSILON)

    def along_paths(values: Tensor) -> Tensor:
        by_level = (shape.depth, shape.num_leaves, -1)
        return ops.sum(
            ops.multiply(ops.reshape(ops.take(values, ancestors, 0), by_level), weights), 0
        )

    def surprise(targets: Tensor, means: Tensor) -> Tensor:
        return -ops.matmul(targets, ops.transpose(along_paths(ops.log(means + _EPSILON))))

    if task == "classes":
        cost = surprise(targets, means)
    elif task == "labels":
        noes = surprise(1 - targets, ops.maximum(1 - means, 0))
        cost = (surprise(targets, means) + noes) / targets.shape[1]
    else:  # Expanding the square about the overall mean keeps its parts small.
        centre = ops.sum(table[:, :-1], axis=0) / (ops.sum(table[:, -1]) + _EPSILON)
        targets, means = targets - centre, means - centre
        cost = (
            float(weights.sum()) * ops.sum(ops.square(targets), axis=1, keepdims=True)
            - 2 * ops.matmul(targets, ops.transpose(along_paths(means)))
            + ops.sum(along_paths(ops.square(means)), axis=1)
        ) / targets.shape[1]
    return ops.sum(reach * cost, axis=1)


def imbalance(reach: Tensor, table: Tensor, shape: TreeShape, level: int) -> Tensor:
    """Its mean is the divergence of one level's shares of the rows from equal shares, in nats."""
    ancestors = shape.ancestors[level - 1]
    use = ops.segment_sum(table[:, -1], ancestors, len(shape.nodes))
    excess = use * len(set(ancestors.tolist())) / (ops.sum(use) + _EPSILON)
    return ops.sum(reach * ops.take(ops.log(excess + _EPSILON), ancestors), axis=1)


def wrong_turns(logits: Tensor, targets: Tensor, hierarchy: Hierarchy) -> Tensor:
    """`-log P(the class's own leaf)`: the cross-entropy of the gates on the way to it."""
    shape, leaf = hierarchy.shape, hierarchy.leaf_of[:, None]
    starts, ends = shape.spans[shape.children[: shape.num_gates].T.ravel()].T
    on_path = ((starts <= leaf) & (leaf < ends)).astype("float32")
    costs = ops.softplus(ops.concatenate([-logits, logits], axis=1))
    return ops.sum(ops.matmul(targets, on_path) * costs, axis=1)


def expected_loss(
    y: Tensor, targets: Tensor, objective: Objective, activation: Any, shares: Tensor, parts: Tensor
) -> Tensor:
    """The expected loss of answering from one part, a leaf or a tree, drawn by its share.

    `shares` is `(rows, parts)`, and `parts` is `(rows or 1, parts, outputs)`. A loss that gives one
    number for a whole batch is replaced by cross-entropy or the squared error.
    """
    shares, parts = ops.cast(shares, "float32"), ops.cast(parts, "float32")
    count, width = parts.shape[1:]
    if objective.row_loss is not None:
        values = ops.reshape(parts + ops.expand_dims(ops.zeros_like(shares), 2), (-1, width))
        cost = objective.row_loss(ops.repeat(y, count, axis=0), activation(values))
        if rank := len(cost.shape):
            cost = ops.mean(cost, axis=tuple(range(1, rank))) if rank > 1 else cost
            return ops.sum(shares * ops.reshape(ops.cast(cost, "float32"), (-1, count)), axis=1)
    targets = ops.expand_dims(targets, 1)
    if objective.task == "classes":
        cost = -ops.sum(targets * ops.log_softmax(parts, axis=-1), axis=-1)
    else:
        cost = squared_error(targets, activation(parts))
    return ops.sum(shares * cost, axis=1)


def distillation(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Hinton, Vinyals and Dean's divergence between softened class probabilities.

    The teacher's rows are read as logits unless they are probabilities.
    """
    are_probabilities = ops.logical_and(
        ops.min(teacher) >= 0, ops.max(ops.abs(ops.sum(teacher, axis=-1) - 1)) < 0.02
    )
    logits = ops.where(are_probabilities, ops.log(ops.maximum(teacher, 1e-30)), teacher)
    wanted = ops.log_softmax(logits / temperature, axis=-1)
    given = ops.log_softmax(ops.log(student + 1e-30) / temperature, axis=-1)
    return temperature**2 * ops.sum(ops.exp(wanted) * (wanted - given), axis=-1)


def squared_error(first: Tensor, second: Tensor) -> Tensor:
    return ops.mean(ops.square(first - second), axis=-1)
