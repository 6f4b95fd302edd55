"""The path that explains a tree's answer."""

from typing import Any

import numpy as np
from keras import ops

from keras_softtree.layers.class_tree import ClassTree
from keras_softtree.layers.gathering import gather
from keras_softtree.layers.tensors import Tensor
from keras_softtree.layers.tree_layer import TreeCall


def answer_path(call: TreeCall, likelier_leaf: Tensor) -> dict[str, Tensor]:
    """In a class tree, the path to the predicted class. In others, the likelier branches.

    Returns its `answer_leaf` and, unless the tree is a classic one, the `steps`' probabilities.
    """
    tree: Any = call.tree
    leaf = likelier_leaf
    if "gate_logits" not in tree.view_specs():
        return {"answer_leaf": leaf}
    if isinstance(tree, ClassTree):
        leaf = gather(tree.groups.leaf_of, ops.argmax(call.outputs, axis=1))
    sides, gates = np.divmod(tree.shape.turns.T, tree.shape.num_gates)
    logits = ops.take_along_axis(tree.gate_logits(call.inputs), gather(gates, leaf), 1)
    signs = gather(np.array([1, -1, 0], np.float32)[sides], leaf)
    steps = ops.sigmoid(ops.cast(logits, "float32") * signs) * (2 - ops.abs(signs))
    return {"answer_leaf": leaf, "steps": steps}
