"""The soft decision tree."""

from collections.abc import Sequence
from typing import Any, final

import keras
from keras import ops

from keras_softtree.layers import mixing, routing
from keras_softtree.layers.gated_trees import GatedTrees
from keras_softtree.layers.initializers import ClassPerLeaf
from keras_softtree.layers.tensors import Tensor, full_precision
from keras_softtree.layers.tree_layer import Mixture
from keras_softtree.trees.hierarchy import Hierarchy
from keras_softtree.trees.pruning import keep_leaves
from keras_softtree.trees.splits import LinearSplits


@final
@keras.saving.register_keras_serializable(package="keras_softtree")
class SoftTree(GatedTrees):
    """A soft decision tree, in which each gate sends an input both ways, with two probabilities.

    It computes `activation(sum(P(leaf | x) * leaf(x)))`, where `P(leaf | x)` is the product of the
    gate probabilities on the way to the leaf. Like `Dense`, it maps `(batch, ..., features)` to
    `(batch, ..., outputs)`.

    Args:
        depth: Levels of gates, from 1 to 16. The default of 5 has 31 gates and 32 leaves.
        linear_leaves: Whether each leaf is a linear map of the input, or a constant.
        num_classes: Return probabilities of this many classes, in float32 under mixed precision.
        units: Return this many outputs, as `Dense` does. With neither, there are ten classes.
        activation: With `units`, a Keras activation such as `"sigmoid"`. By default there is none.
        keep_probability: See `DropConnectGate`.
        drop_mode: See `DropConnectGate`.
        temperature: See `DropConnectGate`.
        routing: At inference, `"soft"` mixes all leaves and `"hard"` follows one path.
            Training always mixes.
        exact_routing: Choose the one path without matrix products, whose inputs recent GPUs round.
            It is slower, and matters if gates hold exact thresholds, as after `soften`.
        leaf_bias: Whether linear leaves have a bias. By default they do with `units`.
        leaf_nodes: For a pruned tree, the node numbers of its leaves.
        hierarchy: In place of `depth`, give the tree a leaf for each class. See `ClassTree`. Only
            `Readable` teaches the gates to send each class to its leaf.
        class_names: See `ClassTree`.
        gate_initializer: For the gates' kernel.
        leaf_initializer: For the leaves' kernel.
        gate_regularizer: For the gates' kernel.
        leaf_regularizer: For the leaves' kernel.
        memory_limit_gb: Refuse a tree that would need more than this to train.
        seed: Makes the initial weights and the masks repeatable.

    >>> model = keras.Sequential([keras.Input((4,)), SoftTree(depth=3, num_classes=2)])
    >>> model.output_shape
    (None, 2)
    """

    is_single_tree, num_trees = True, 1

    def mix_rows(self, rows: Tensor, training: bool, hard: bool) -> Mixture:
        if training and self.shape.is_complete and self.groups is None:
            return self._mix_by_node(rows)
        if hard:
            return Mixture(full_precision(self.leaves.pick(rows, self.walk(rows))))
        logits, probabilities = self._route(rows, training)
        if self.linear_leaves:
            leaves = self.leaves(rows)
            value = mixing.weighted_sum(probabilities, leaves)
        else:
            kernel = full_precision(ops.convert_to_tensor(self.leaves.kernel))
            deviations, mean = (kernel, None) if self.num_classes else mixing.centred(kernel)
            value, leaves = ops.matmul(probabilities, deviations), kernel[None]
            value = value if mean is None else value + mean
        return Mixture(value, probabilities, leaves, logits=logits)

    def _mix_by_node(self, rows: Tensor) -> Mixture:
        reached = routing.trainable_reach(routing.gate_logits(rows, *self.gates.weights_for(True)))
        if self.linear_leaves:
            leaves = mixing.linear_leaves(rows, self.leaves.kernel, self.leaves.bias_or_none)
            value = ops.sum(ops.expand_dims(reached, 1) * leaves, axis=0)
            leaves = ops.transpose(leaves, (2, 0, 1))
        else:
            kernel = full_precision(ops.convert_to_tensor(self.leaves.kernel))
            value, leaves = mixing.mix_constants(reached, kernel), kernel[None]
        return Mixture(ops.transpose(value), ops.transpose(reached), leaves)

    def reach(self, rows: Tensor, training: bool) -> Tensor:
        return self._route(rows, training)[1]

    def _route(self, rows: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        logits = full_precision(self.gates(rows, training=training, logits=True))
        # `1 - sigmoid(z)` would round small probabilities to zero.
        turns = ops.sigmoid(logits), ops.sigmoid(-logits)
        return logits, routing.path_probabilities(*turns, self.shape)

    def walk(self, rows: Tensor) -> Tensor:
        kernel, bias = (ops.cast(w, self.compute_dtype) for w in self.gates.weights)
        return routing.walk(rows, kernel, bias, self.shape, self.exact_routing)

    def default_leaf_initializer(self) -> Any:
        classifies = self.activation is keras.activations.softmax
        return ClassPerLeaf() if classifies and not self.linear_leaves else None

    def splits(self) -> LinearSplits:
        kernel, bias = (w / self.gates.temperature for w in self.gates.get_weights())
        return LinearSplits(self.shape, kernel, bias)

    def with_leaves(self, leaves: Sequence[int]) -> "SoftTree":
        leaves = sorted(leaves)
        shape, gates = keep_leaves(self.shape, leaves)
        config = self.get_config()
        if len(leaves) < self.shape.num_leaves:
            config |= {"depth": shape.depth, "leaf_nodes": shape.leaf_nodes, "hierarchy": None}
        smaller: SoftTree = SoftTree.from_config(config)
        smaller.build((None, self.gates.kernel.shape[0]))
        smaller.gates.set_weights([weight[..., gates] for weight in self.gates.get_weights()])
        smaller.leaves.set_weights([weight[leaves] for weight in self.leaves.get_weights()])
        return smaller

    def take_shape(self, hierarchy: Hierarchy) -> None:
        """Become the tree of a hierarchy. Unless it is that already, its weights start afresh."""
        if hierarchy.pairs != self.hierarchy:
            shape = {"depth": None, "leaf_nodes": None, "hierarchy": hierarchy}
            fresh = SoftTree.from_config(self.get_config() | shape)
            if self.built:
                fresh.build((None, self.gates.kernel.shape[0]))
            # The user's model must keep this layer, and Keras lets a built layer gain no others.
            for own, new in ((self.gates, fresh.gates), (self.leaves, fresh.leaves)):
                new.trainable = own.trainable
                object.__setattr__(own, "__dict__", vars(new))
            self.values_per_row = fresh.values_per_row
        self.groups, self.shape, self.depth = hierarchy, hierarchy.shape, hierarchy.shape.depth
