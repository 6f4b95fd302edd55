"""A tree with one leaf for each class."""

from collections.abc import Sequence
from typing import Any, final

import keras
import numpy as np
from keras import ops

from keras_softtree.defaults import GATE_KINDS
from keras_softtree.errors import InputError, check_choice
from keras_softtree.layers import class_routing, routing
from keras_softtree.layers.gathering import gather
from keras_softtree.layers.tensors import Shape, Tensor, feature_count, full_precision, keep_nan
from keras_softtree.layers.tree_layer import Mixture, TreeLayer
from keras_softtree.trees.hierarchy import Hierarchy
from keras_softtree.trees.splits import LinearSplits, PooledSplits, Splits


@final
@keras.saving.register_keras_serializable(package="keras_softtree")
class ClassTree(TreeLayer):
    """A classifier in which a class's probability is the product of the gates on its path.

    It maps `(batch, ..., features)` to `(batch, ..., classes)` probabilities, and has no more
    weights than `Dense(classes)`.

    Args:
        hierarchy: Nested lists of class numbers, as from `induce_hierarchy`. `{name: [...]}` names
            a group. A group of more than two is halved, in the order given.
        gates: With `"pooled"`, each class has a logit, as in `Dense`, and a gate weighs the
            classes on its left against those on its right. The products then equal the softmax.
            With `"linear"`, each gate is one hyperplane, so one path costs only its own gates.
        class_names: The classes in order, if `hierarchy` has names in place of numbers.
        routing: At inference, `"soft"` gives every class its product. `"hard"` follows the
            likelier branches to one class, which gets its product. The others share the rest.
        kernel_initializer: For the kernel, which has a column for each class, or each linear gate.
        kernel_regularizer: For the kernel.

    >>> model = keras.Sequential([keras.Input((4,)), ClassTree([[0, 2], 1], gates="linear")])
    >>> model.output_shape, model.count_params()
    ((None, 3), 10)
    """

    is_single_tree, routings, quantizations = True, ("soft", "hard"), None
    groups: Hierarchy

    def __init__(
        self,
        hierarchy: Any,
        gates: str = "pooled",
        *,
        class_names: Sequence[str] | None = None,
        routing: str = "soft",
        kernel_initializer: Any = "glorot_uniform",
        kernel_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(routing, **kwargs)
        self.groups = Hierarchy.read(hierarchy, class_names)
        self.shape, self.depth = self.groups.shape, self.groups.shape.depth
        self.num_classes = self.values_per_row = self.shape.num_leaves
        self.gates = check_choice("gates", gates, GATE_KINDS)
        self.activation = keras.activations.softmax
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)

    def build(self, input_shape: Shape) -> None:
        start = np.zeros(self.num_classes)
        if self.gates == "linear":  # All classes start equally likely, whatever their depth.
            sizes = np.diff(self.shape.spans)[self.shape.children[: self.shape.num_gates], 0]
            start = np.log(sizes[:, 0] / sizes[:, 1])
        self.kernel = self.add_weight(
            name="kernel",
            shape=(feature_count(self, input_shape), len(start)),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
        )
        self.bias = self.add_weight(
            name="bias",
            shape=start.shape,
            initializer=lambda _, dtype: ops.convert_to_tensor(start.astype("float32"), dtype),
        )

    @property
    def output_dtype(self) -> str:
        return str(self.variable_dtype)

    def mix(self, rows: Tensor, training: bool, hard: bool) -> Mixture:
        if hard:
            return Mixture(self._one_path(rows))
        if self.gates == "pooled":
            return Mixture(self.activation(self._logits(rows)))
        if not training:  # Products, which convert and quantize as logarithms do not.
            return Mixture(ops.take(self._reach(rows), self.groups.leaf_of, axis=1))
        logits = routing.gate_logits(rows, *self._kernel_and_bias())
        logarithms = class_routing.log_reach(logits, self.shape, self.groups.leaf_of)
        # The softmax only takes the exponential, but it lets Keras's losses find the logarithms.
        return Mixture(self.activation(ops.transpose(logarithms)))

    def activate(self, values: Tensor) -> Tensor:
        return values

    def view(self, name: str, rows: Tensor) -> Tensor:
        if name == "leaf_probabilities":
            return self._reach(rows)
        if name == "gate_logits":
            return self._gate_logits(rows)
        leaf, _ = self._walk(rows)
        return leaf if name == "leaf_index" else gather(self.shape.paths, leaf)

    def view_specs(self) -> dict[str, tuple[Shape, str]]:
        return routing.view_specs(self.shape, None, self.variable_dtype)

    def splits(self) -> Splits:
        if self.gates == "pooled":
            return PooledSplits(self.shape)
        return LinearSplits(self.shape, *self.get_weights())

    def with_leaves(self, leaves: Sequence[int]) -> "ClassTree":
        if len(leaves) < self.num_classes:
            raise InputError("A class tree needs every leaf, since each is a class.")
        same: ClassTree = ClassTree.from_config(self.get_config())
        same.build((None, self.kernel.shape[0]))
        same.set_weights(self.get_weights())
        return same

    def _kernel_and_bias(self) -> tuple[Tensor, Tensor]:
        return ops.cast(self.kernel, self.compute_dtype), ops.cast(self.bias, self.compute_dtype)

    def _logits(self, rows: Tensor) -> Tensor:
        kernel, bias = self._kernel_and_bias()
        return full_precision(ops.add(ops.matmul(rows, kernel), bias))

    def _gate_logits(self, rows: Tensor) -> Tensor:
        if self.gates == "linear":
            return self._logits(rows)
        by_leaf = gather(ops.transpose(self._logits(rows)), self.groups.classes)
        left, right = class_routing.gate_sides(by_leaf, self.shape, class_routing.log_add)
        return ops.transpose(left - right)

    def _reach(self, rows: Tensor) -> Tensor:
        logits = self._logits(rows)
        if self.gates == "pooled":
            return ops.take(ops.softmax(logits), self.groups.classes, axis=1)
        return routing.path_probabilities(ops.sigmoid(logits), ops.sigmoid(-logits), self.shape)

    def _walk(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The leaf that the likelier branches lead to, and its probability."""
        if self.gates == "linear":
            return routing.walk_with_probability(rows, *self._kernel_and_bias(), self.shape)
        reach = ops.transpose(self._reach(rows))
        left, right = class_routing.gate_sides(reach, self.shape, ops.add)
        leaf = class_routing.descend(right > left, self.shape)
        return leaf, class_routing.own_values(reach, leaf)

    def _one_path(self, rows: Tensor) -> Tensor:
        (leaf, chance), count = self._walk(rows), self.num_classes
        # A long, doubtful path may be less likely than 1 / classes. Its class must still lead.
        own = keep_nan(ops.maximum(ops.expand_dims(chance, 1), 1.001 / count), rows)
        others, batch = (1 - own) / (count - 1), ops.shape(rows)[0]
        # TFLite takes longer over `one_hot` than over the whole walk. The ones are whole numbers,
        # since it would misread the zeros between quantized values.
        cells = ops.stack([ops.arange(batch, dtype="int32"), gather(self.groups.classes, leaf)], 1)
        chosen = ops.scatter(cells, ops.ones_like(leaf), (batch, count))
        return others + ops.cast(chosen, own.dtype) * (own - others)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.num_classes)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "hierarchy": self.groups.to_json(),
            "gates": self.gates,
            "routing": self.routing,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }
