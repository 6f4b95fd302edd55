"""A tree as the paper writes it: one node at a time, by recursion."""

import keras
from keras import ops


def leaf_output(tree, x, leaf):
    kernel = tree.leaves.kernel[leaf]
    if not tree.linear_leaves:
        return kernel + 0 * x[:, :1]
    output = ops.matmul(x, ops.transpose(kernel))
    return output + tree.leaves.bias[leaf] if tree.leaf_bias else output


def gate_logit(tree, x, node):
    gate = tree.shape.gate_nodes.index(node)
    return ops.matmul(x, tree.gates.kernel[:, gate : gate + 1]) + tree.gates.bias[gate]


def finish(tree, mixture):
    return ops.softmax(mixture) if tree.num_classes else mixture


def mixture(tree, x):
    def output(node):
        if node in tree.shape.leaf_nodes:
            return leaf_output(tree, x, tree.shape.leaf_nodes.index(node))
        left = ops.sigmoid(gate_logit(tree, x, node))
        return left * output(2 * node + 1) + (1 - left) * output(2 * node + 2)

    x = ops.convert_to_tensor(x)
    return finish(tree, output(0))


def walk(tree, row):
    """The nodes that one row meets, and the answer at the last."""
    x, path = ops.convert_to_tensor(row[None]), [0]
    while path[-1] not in tree.shape.leaf_nodes:
        goes_left = ops.convert_to_numpy(gate_logit(tree, x, path[-1])).item() >= 0
        path.append(2 * path[-1] + (1 if goes_left else 2))
    return path, finish(tree, leaf_output(tree, x, tree.shape.leaf_nodes.index(path[-1])))[0]


def gradients(function, x, weights):
    """Of a scalar function of x, with respect to x and the weights, on any backend."""
    x = ops.convert_to_tensor(x)
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(x)
            value = function(x)
        return [tf.convert_to_tensor(g) for g in tape.gradient(value, [x, *weights])]
    if keras.backend.backend() == "torch":
        import torch

        return torch.autograd.grad(function(x.requires_grad_()), [x, *(w.value for w in weights)])
    import jax

    def stateless(values):
        with keras.StatelessScope(zip(weights, values[1:], strict=True)):
            return function(values[0])

    return jax.grad(stateless)([x, *(w.value for w in weights)])
