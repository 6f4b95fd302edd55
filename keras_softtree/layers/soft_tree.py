"""The soft decision tree."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_softtree.errors import InputError, check_choice, check_integer, check_number
from keras_softtree.layers import by_node
from keras_softtree.layers.constant_leaf import ConstantLeaf
from keras_softtree.layers.gate import DropConnectGate
from keras_softtree.layers.initializers import ClassPerLeaf
from keras_softtree.layers.linear_leaf import LinearLeaf
from keras_softtree.layers.memory import DEFAULT_LIMIT_GB, check_memory
from keras_softtree.layers.mixing import centred, path_probabilities, weighted_sum
from keras_softtree.layers.observing import Mixture, TreeCall, report
from keras_softtree.layers.tensors import (
    Shape,
    Tensor,
    as_rows,
    feature_count,
    full_precision,
    keep_nan,
    with_leading_axes,
)
from keras_softtree.layers.walking import walk
from keras_softtree.trees import MAX_DEPTH, TreeShape

ROUTINGS = ("soft", "hard")


@keras.saving.register_keras_serializable(package="keras_softtree")
class SoftTree(keras.Layer):
    """A soft decision tree: `sum(P(leaf | x) * leaf(x))`, then a softmax if it classifies.

    `P(leaf | x)` is the product of the gate probabilities on the way to the leaf. Like `Dense`,
    the layer maps `(batch, ..., features)` to `(batch, ..., outputs)`.

    Args:
        depth: Levels of gates, from 1 to 16. Depth 5 has 31 gates and 32 leaves.
        linear_leaves: Whether each leaf is a linear map of the input, or a constant.
        num_classes: Return probabilities of this many classes, in float32 under mixed precision.
        units: Return the raw mixture, of this size. With neither, there are ten classes.
        keep_probability: See `DropConnectGate`.
        drop_mode: See `DropConnectGate`.
        temperature: See `DropConnectGate`.
        routing: At inference, `"soft"` mixes all leaves and `"hard"` follows one path.
            Training always mixes.
        exact_routing: Choose the one path without matrix products, whose inputs recent GPUs round.
            It is slower, and matters if gates hold exact thresholds, as after `soften`.
        leaf_bias: Whether linear leaves have a bias. By default they do with `units`.
        leaf_nodes: For a pruned tree, the node numbers of its leaves.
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

    num_trees = 1
    is_one_tree = True

    def __init__(
        self,
        *,
        depth: int = 5,
        linear_leaves: bool = False,
        num_classes: int | None = None,
        units: int | None = None,
        keep_probability: float = 1.0,
        drop_mode: str = "dropconnect",
        temperature: float = 1.0,
        routing: str = "soft",
        exact_routing: bool = False,
        leaf_bias: bool | None = None,
        leaf_nodes: Sequence[int] | None = None,
        gate_initializer: Any = "lecun_normal",
        leaf_initializer: Any = None,
        gate_regularizer: Any = None,
        leaf_regularizer: Any = None,
        memory_limit_gb: float = DEFAULT_LIMIT_GB,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.depth = check_integer("depth", depth, 1, MAX_DEPTH)
        self.shape = _tree_shape(self.depth, leaf_nodes)
        self.num_classes, self.units = _output_kind(num_classes, units)
        self.linear_leaves = bool(linear_leaves)
        self.leaf_bias = units is not None if leaf_bias is None else bool(leaf_bias)
        self.routing, self.exact_routing = routing, bool(exact_routing)
        self.memory_limit_gb = check_number("memory_limit_gb", memory_limit_gb, 0, ends="()")
        self.seed = seed
        self.supports_masking = True

        self.gates = DropConnectGate(
            self.shape.num_gates * self.num_trees,
            keep_probability,
            drop_mode,
            temperature=temperature,
            kernel_initializer=gate_initializer,
            kernel_regularizer=gate_regularizer,
            seed=seed,
            dtype=self.dtype_policy,
            name="gates",
        )
        self.leaves = (LinearLeaf if linear_leaves else ConstantLeaf)(
            self.shape.num_leaves * self.num_trees,
            self.num_classes or self.units,
            kernel_initializer=leaf_initializer or self._default_leaf_initializer(),
            kernel_regularizer=leaf_regularizer,
            seed=seed,
            dtype=self.dtype_policy,
            name="leaves",
            **({"use_bias": self.leaf_bias} if linear_leaves else {}),
        )
        self.trainable = kwargs.get("trainable", True)  # Setting it reaches the parts too.

    @property
    def routing(self) -> str:
        return self._routing

    @routing.setter
    def routing(self, value: str) -> None:
        self._routing = check_choice("routing", value, ROUTINGS)

    def build(self, input_shape: Shape) -> None:
        self.check_memory(feature_count(self, input_shape), rows=0)
        for part in (self.gates, self.leaves):
            if not part.built:
                part.build(input_shape)

    def check_memory(self, features: int, rows: int) -> None:
        """Raise `InputError` if training on batches of `rows` would pass `memory_limit_gb`."""
        outputs, limit = self.leaves.units, self.memory_limit_gb
        check_memory(self.shape, self.num_trees, features, outputs, self.linear_leaves, rows, limit)

    def call(self, inputs: Tensor, training: bool | None = False, view: str = "outputs") -> Tensor:
        """Return the outputs. The methods below ask for their other views through `view`."""
        inputs = ops.cast(inputs, self.compute_dtype)
        rows = as_rows(inputs)
        if view == "outputs":
            return self._outputs(inputs, rows, training)
        if view == "leaf_probabilities":
            return with_leading_axes(self._probabilities(rows, training=False), inputs)
        leaf = self._leaf(rows)
        if view == "leaf_index":
            return with_leading_axes(leaf, inputs)
        paths = np.pad(
            np.array(self.shape.nodes, np.int32)[self.shape.ancestors.T], ((0, 0), (1, 0))
        )
        return with_leading_axes(ops.take(paths, leaf, axis=0), inputs)

    def leaf_probabilities(self, inputs: Tensor) -> Tensor:
        """`(batch, ..., leaves)`: the weight of each leaf in the mixture. Each row sums to 1."""
        return self(inputs, view="leaf_probabilities")

    def decision_path(self, inputs: Tensor) -> Tensor:
        """`(batch, ..., depth + 1)`: the node numbers met by taking the likelier branch.

        The root is first and the leaf last. In a pruned tree, a shorter path repeats its leaf.
        """
        return self(inputs, view="decision_path")

    def leaf_index(self, inputs: Tensor) -> Tensor:
        """`(batch, ...)`: the leaf at the end of `decision_path`, counted from 0 at the left."""
        return self(inputs, view="leaf_index")

    def _outputs(self, inputs: Tensor, rows: Tensor, training: bool | None) -> Tensor:
        if training and all(isinstance(size, int) for size in inputs.shape):
            self.check_memory(inputs.shape[-1], math.prod(inputs.shape[:-1]))
        mixture = self._mixture(rows, training)
        one_path = self.routing == "hard" and not training
        value = mixture.value
        if one_path and not self.linear_leaves:  # Hard gates send NaN to a leaf like any number.
            value = keep_nan(value, rows)
        outputs = with_leading_axes(value, inputs)
        if self.num_classes:
            outputs = keras.activations.softmax(outputs)
        else:
            outputs = ops.cast(outputs, self.compute_dtype)
        report(TreeCall(self, inputs, outputs, one_path, mixture))
        return outputs

    def _mixture(self, rows: Tensor, training: bool | None) -> Mixture:
        if training and self.shape.is_complete:
            return self._mixture_by_node(rows)
        if self.routing == "hard" and not training:
            return Mixture(full_precision(self.leaves.pick(rows, self._leaf(rows))))
        probabilities = self._probabilities(rows, training)
        if self.linear_leaves:
            leaves = self.leaves(rows)
            return Mixture(weighted_sum(probabilities, leaves), probabilities, leaves)
        kernel = full_precision(ops.convert_to_tensor(self.leaves.kernel))
        if self.num_classes:
            return Mixture(ops.matmul(probabilities, kernel), probabilities, kernel[None])
        deviations, mean = centred(kernel)
        return Mixture(ops.matmul(probabilities, deviations) + mean, probabilities, kernel[None])

    def _mixture_by_node(self, rows: Tensor) -> Mixture:
        reached = by_node.trainable_reach(by_node.gate_logits(rows, *self.gates.weights_for(True)))
        if self.linear_leaves:
            leaves = by_node.linear_leaves(rows, self.leaves.kernel, self.leaves.bias_or_none)
            value = ops.sum(ops.expand_dims(reached, 1) * leaves, axis=0)
            leaves = ops.transpose(leaves, (2, 0, 1))
        else:
            kernel = full_precision(ops.convert_to_tensor(self.leaves.kernel))
            value, leaves = by_node.mix_constants(reached, kernel), kernel[None]
        return Mixture(ops.transpose(value), ops.transpose(reached), leaves)

    def _leaf(self, rows: Tensor) -> Tensor:
        return walk(rows, self.gates, self.shape, self.exact_routing)

    def _default_leaf_initializer(self) -> Any:
        return ClassPerLeaf() if self.num_classes and not self.linear_leaves else None

    def _view_axes(self) -> list[int]:
        return []

    def _probabilities(self, rows: Tensor, training: bool | None) -> Tensor:
        logits = full_precision(self.gates(rows, training=training, logits=True))
        # `1 - sigmoid(z)` would round small probabilities to zero.
        return path_probabilities(ops.sigmoid(logits), ops.sigmoid(-logits), self.shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.leaves.units)

    def compute_output_spec(
        self, inputs: Tensor, training: bool | None = False, view: str = "outputs"
    ) -> Tensor:
        output_dtype = self.variable_dtype if self.num_classes else self.compute_dtype
        axes, dtype = {
            "outputs": ([self.leaves.units], output_dtype),
            "leaf_probabilities": (
                [*self._view_axes(), self.shape.num_leaves],
                self.variable_dtype,
            ),
            "decision_path": ([*self._view_axes(), self.depth + 1], "int32"),
            "leaf_index": (self._view_axes(), "int32"),
        }[view]
        return keras.KerasTensor((*inputs.shape[:-1], *axes), dtype)

    def get_config(self) -> dict[str, Any]:
        gates, leaves = self.gates.get_config(), self.leaves.get_config()
        return {
            **super().get_config(),
            "depth": self.depth,
            "linear_leaves": self.linear_leaves,
            "num_classes": self.num_classes,
            "units": self.units,
            "keep_probability": gates["keep_probability"],
            "drop_mode": gates["drop_mode"],
            "temperature": gates["temperature"],
            "routing": self.routing,
            **({"exact_routing": True} if self.exact_routing else {}),
            "leaf_bias": self.leaf_bias,
            "leaf_nodes": None if self.shape.is_complete else list(self.shape.leaf_nodes),
            "gate_initializer": gates["kernel_initializer"],
            "leaf_initializer": leaves["kernel_initializer"],
            "gate_regularizer": gates["kernel_regularizer"],
            "leaf_regularizer": leaves["kernel_regularizer"],
            "memory_limit_gb": self.memory_limit_gb,
            "seed": self.seed,
        }


def _tree_shape(depth: int, leaf_nodes: Sequence[int] | None) -> TreeShape:
    shape = TreeShape.complete(depth) if leaf_nodes is None else TreeShape(leaf_nodes)
    if shape.depth != depth:
        raise InputError(f"`leaf_nodes` make a tree of depth {shape.depth}, but `depth={depth}`.")
    return shape


def _output_kind(num_classes: int | None, units: int | None) -> tuple[Any, Any]:
    if units is None:
        return check_integer("num_classes", 10 if num_classes is None else num_classes, 2), None
    if num_classes is not None:
        raise InputError(
            "Give `num_classes` for class probabilities or `units` for raw outputs, not both. "
            f"Received: num_classes={num_classes!r}, units={units!r}."
        )
    return None, check_integer("units", units, 1)
