"""Many soft trees in one computation."""

import math
from collections.abc import Sequence
from random import getrandbits
from types import ModuleType
from typing import Any, NoReturn, final

import keras
import numpy as np
from keras import ops

from keras_softtree.errors import InputError, check_integer, check_number
from keras_softtree.layers import mixing, routing
from keras_softtree.layers.gated_trees import GatedTrees
from keras_softtree.layers.tensors import Shape, Tensor, feature_count, full_precision
from keras_softtree.layers.tree_layer import Mixture

# Large enough that rows which differ a little fall into unrelated bags.
_BAG_KEY_SCALE = 1000


@final
@keras.saving.register_keras_serializable(package="keras_softtree")
class SoftForest(GatedTrees):
    """The mean of many soft trees, then the activation.

    All trees share one `gates` and one `leaves` layer, in which unit `node * num_trees + tree` is
    that tree's. `leaf_probabilities`, `decision_path` and `leaf_index` have an axis of trees after
    the batch's. Hard routing takes one path in each tree, and is no faster than mixing.

    Args:
        num_trees: Number of trees.
        feature_fraction: The share of the features that each tree sees. The subsets are drawn
            once, and saved as the weight `feature_subsets`.
        row_fraction: The share of the training rows that each tree learns from. A row's values
            decide its trees, so they are the same in every epoch unless a layer before changes
            them. At inference, all trees answer.
        kwargs: The arguments of `SoftTree`, except `leaf_nodes`, `hierarchy` and `exact_routing`.

    >>> forest = SoftForest(num_trees=8, depth=3, num_classes=2, feature_fraction=0.5)
    >>> keras.Sequential([keras.Input((4,)), forest]).output_shape
    (None, 2)
    """

    is_single_tree = False

    def __init__(
        self,
        *,
        num_trees: int = 32,
        feature_fraction: float = 1.0,
        row_fraction: float = 1.0,
        **kwargs: Any,
    ) -> None:
        self.num_trees = check_integer("num_trees", num_trees, 1)
        self.feature_fraction = check_number("feature_fraction", feature_fraction, 0, 1, "(]")
        self.row_fraction = check_number("row_fraction", row_fraction, 0, 1, "(]")
        for name in ("leaf_nodes", "hierarchy"):
            if kwargs.get(name) is not None:
                raise InputError(f"The trees of a forest are complete, so it takes no `{name}`.")
        if kwargs.get("exact_routing"):
            raise InputError("`exact_routing` is for a single tree, not a forest.")
        super().__init__(**kwargs)

    def build(self, input_shape: Shape) -> None:
        features = feature_count(self, input_shape)
        self.check_memory(features, rows=0)
        # `keras.utils.set_random_seed` seeds Python's generator, which Keras's own layers use.
        random = np.random.default_rng(getrandbits(32) if self.seed is None else self.seed)

        def fixed(name: str, values: np.ndarray) -> Any:
            def start(shape: Shape, dtype: str) -> Tensor:
                return ops.convert_to_tensor(values.astype(np.float32), dtype)

            return self.add_weight(values.shape, start, trainable=False, name=name)

        if self.feature_fraction < 1:
            count = math.ceil(self.feature_fraction * features)
            chosen = np.tile(np.arange(features) < count, (self.num_trees, 1))
            subsets = random.permuted(chosen, axis=1).T
            self.feature_subsets = fixed("feature_subsets", subsets)
            # Weights outside the subsets start at zero and get no gradient, so `gates` and
            # `leaves` also work alone. The others are scaled up to give logits of the usual size.
            scales = subsets * math.sqrt(features / count)
            self.gates.initial_scale = self._laid_out("gates", scales, np)
            if self.linear_leaves:
                self.leaves.initial_scale = self._laid_out("leaves", scales, np)
        if self.row_fraction < 1:
            keys = random.normal(0, _BAG_KEY_SCALE, (features + 1, self.num_trees))
            self.bag_keys = fixed("bag_keys", keys)
        super().build(input_shape)

    def bags(self, rows: Tensor) -> Tensor:
        """`(rows, trees)`: 1 where a tree learns from a row, and 0 where it does not."""
        if self.row_fraction == 1:
            return ops.repeat(ops.ones_like(rows[:, :1], "float32"), self.num_trees, axis=1)
        keys = ops.cast(self.bag_keys, "float32")
        angle = ops.matmul(ops.cast(ops.stop_gradient(rows), "float32"), keys[1:]) + keys[0]
        drawn = ops.cast(ops.cos(angle) > math.cos(math.pi * self.row_fraction), "float32")
        return drawn + (1 - ops.max(drawn, axis=1, keepdims=True))  # A row in no bag is in all.

    def default_leaf_initializer(self) -> Any:
        return None  # The other trees make up for one that cannot separate two classes.

    def mix_rows(self, rows: Tensor, training: bool, hard: bool) -> Mixture:
        leaves, trees, outputs = self.shape.num_leaves, self.num_trees, self.leaves.units
        reached = self._reach_by_node(rows, training, hard)
        mean = None
        if self.linear_leaves:
            kernel = self._masked("leaves", self.leaves.kernel)
            values = mixing.linear_leaves(rows, kernel, self.leaves.bias_or_none)
            by_tree = ops.reshape(values, (leaves, trees, outputs, -1))
            members = ops.sum(ops.expand_dims(reached, 2) * by_tree, axis=0)
            values = ops.transpose(values, (2, 0, 1))
        else:
            kernel = full_precision(ops.convert_to_tensor(self.leaves.kernel))
            values = ops.expand_dims(kernel, 0)
            if not training and not self.num_classes:
                kernel, mean = mixing.centred(kernel)
            by_tree = ops.reshape(kernel, (leaves, trees, outputs))
            members = mixing.mix_constants_by_tree(reached, by_tree)
        if not training:
            value = ops.transpose(ops.mean(members, axis=0))
            return Mixture(value if mean is None else value + mean)
        bags = ops.cast(self.bags(rows), members.dtype)
        shares = bags / ops.sum(bags, axis=1, keepdims=True)
        by_row = ops.transpose(shares)
        return Mixture(
            ops.transpose(ops.sum(members * ops.expand_dims(by_row, 1), axis=0)),
            ops.transpose(ops.reshape(reached * by_row, (leaves * trees, -1))),
            values,
            (shares, ops.transpose(members, (2, 0, 1))),
        )

    def reach(self, rows: Tensor, training: bool) -> Tensor:
        return ops.transpose(self._reach_by_node(rows, training, hard=False), (2, 1, 0))

    def walk(self, rows: Tensor) -> Tensor:
        numbers = np.arange(self.shape.num_leaves, dtype="float32")[:, None, None]
        chosen = ops.cast(self._reach_by_node(rows, False, hard=True), "float32")
        return ops.cast(ops.transpose(ops.sum(ops.multiply(chosen, numbers), axis=0)), "int32")

    def _reach_by_node(self, rows: Tensor, training: bool, hard: bool) -> Tensor:
        """`(leaves, trees, batch)`."""
        kernel, bias = self.gates.weights_for(training)
        logits = routing.gate_logits(rows, self._masked("gates", kernel), bias)
        logits = ops.reshape(logits, (self.shape.num_gates, -1))
        if training:
            reached = routing.trainable_reach(logits)
        else:
            left = ops.cast(logits >= 0, logits.dtype) if hard else ops.sigmoid(logits)
            reached = routing.reach(left)
        return ops.reshape(reached, (self.shape.num_leaves, self.num_trees, -1))

    def _masked(self, part: str, kernel: Tensor) -> Tensor:
        if self.feature_fraction == 1:
            return kernel
        subsets = ops.cast(self.feature_subsets, kernel.dtype)
        return ops.multiply(kernel, self._laid_out(part, subsets, ops))

    def _laid_out(self, part: str, by_tree: Tensor, arrays: ModuleType) -> Tensor:
        """`(features, trees)` factors, repeated to fit a part's kernel by NumPy or `keras.ops`."""
        if part == "gates":
            return arrays.tile(by_tree, (1, self.shape.num_gates))
        by_leaf = arrays.tile(arrays.transpose(by_tree), (self.shape.num_leaves, 1))
        return arrays.expand_dims(by_leaf, 1)

    def splits(self) -> NoReturn:
        raise InputError("A forest cannot be read node by node.")

    def with_leaves(self, leaves: Sequence[int]) -> NoReturn:
        raise InputError("A forest cannot be pruned.")

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_trees": self.num_trees,
            "feature_fraction": self.feature_fraction,
            "row_fraction": self.row_fraction,
        }
