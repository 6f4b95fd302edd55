"""Hard routing: one path from the root to a leaf, for a whole batch at once."""

import bisect

from keras import ops

from keras_softtree.layers.gate import DropConnectGate
from keras_softtree.layers.tensors import Tensor
from keras_softtree.trees import TreeShape

# Near the root, one product with all the gates is faster than gathering each row's own.
DENSE_LEVELS = 6


def walk(rows: Tensor, gates: DropConnectGate, shape: TreeShape) -> list[Tensor]:
    """Return each row's position (see `TreeShape`) at every level, root first. Ties go left."""
    dense_gates = bisect.bisect_left(shape.gate_nodes, 2**DENSE_LEVELS - 1)
    top_logits = ops.matmul(rows, gates.kernel[:, :dense_gates]) + gates.bias[:dense_gates]
    top_turns = ops.cast(top_logits < 0, "int32")
    first_turn = ops.arange(ops.shape(rows)[0], dtype="int32") * dense_gates
    flat_turns = ops.reshape(top_turns, (-1,))
    gate_rows = ops.transpose(gates.kernel) if shape.depth > DENSE_LEVELS else None

    path = [ops.zeros_like(first_turn)]
    for level in range(shape.depth):
        dense = level < DENSE_LEVELS
        gate = position = path[-1]
        if not shape.is_complete:  # A row that is at its leaf reads any gate, and stays there.
            gate = ops.minimum(position, (dense_gates if dense else shape.num_gates) - 1)
        if dense:
            right = ops.take(flat_turns, first_turn + gate, axis=0)
        else:
            logit = ops.sum(rows * ops.take(gate_rows, gate, axis=0), axis=1)
            right = ops.cast(logit + ops.take(gates.bias, gate, axis=0) < 0, "int32")
        branch = 2 * position + right
        path.append(
            branch + 1 if shape.is_complete else ops.take(shape.children.ravel(), branch, axis=0)
        )
    return path
