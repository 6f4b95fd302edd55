"""The interface of every tree layer. Scoring, explaining, pruning and exporting use only this."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_softtree.errors import InputError, check_choice
from keras_softtree.layers.tensors import Shape, Tensor, as_dense, as_rows, with_leading_axes
from keras_softtree.trees.hierarchy import Hierarchy
from keras_softtree.trees.splits import Splits


class Mixture(NamedTuple):
    """A tree's value before its activation, and the parts of it that were computed."""

    value: Tensor
    """`(rows, outputs)`."""
    probabilities: Tensor = None
    """`(rows, leaves)`."""
    leaves: Tensor = None
    """`(rows, leaves, outputs)`, or `(1, leaves, outputs)` if the leaves are constant."""
    members: tuple[Tensor, Tensor] | None = None
    """In a forest, each tree's share `(rows, trees)` and value `(rows, trees, outputs)`."""
    logits: Tensor = None
    """`(rows, gates)`. A `SoftTree` with a hierarchy always gives them when it mixes."""


class TreeCall(NamedTuple):
    tree: "TreeLayer"
    inputs: Tensor
    outputs: Tensor
    hard: bool
    """Whether each row followed one path."""
    mixture: Mixture


class Recorders(threading.local):
    """The lists that collect a layer's calls. Each replica's thread has its own."""

    def __init__(self) -> None:
        self.lists: list[list[TreeCall]] = []


class TreeLayer(keras.Layer, ABC):
    """The base class of `SoftTree`, `ClassTree`, `SoftForest` and converted classic trees.

    Like `Dense`, a tree layer maps `(batch, ..., features)` to `(batch, ..., outputs)`. The
    abstract methods take `rows`, a dense `(rows, features)` tensor in the compute dtype.

    Attributes:
        is_single_tree: Whether the layer is one tree, which can be explained node by node.
        routings: The values that `routing` can take.
        quantizations: The TFLite quantizations that keep its answers, or None for all.
        values_per_row: How many leaf values one row can need in memory.
        groups: The `Hierarchy` of a tree that has a leaf for each class, or else None.
    """

    is_single_tree: bool
    routings: tuple[str, ...]
    quantizations: tuple[str, ...] | None
    values_per_row: int
    groups: Hierarchy | None = None

    def __init__(self, routing: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.routing, self.recorders, self.supports_masking = routing, Recorders(), True

    @property
    @abstractmethod
    def output_dtype(self) -> str: ...

    @abstractmethod
    def mix(self, rows: Tensor, training: bool, hard: bool) -> Mixture:
        """Mix the leaves or, with `hard`, take the leaf at the end of each row's path."""

    @abstractmethod
    def activate(self, values: Tensor) -> Tensor:
        """Turn the value of a mixture or a leaf into the layer's output."""

    @abstractmethod
    def view(self, name: str, rows: Tensor) -> Tensor:
        """Compute one of `view_specs`."""

    @abstractmethod
    def view_specs(self) -> dict[str, tuple[Shape, str]]:
        """For each method such as `leaf_index`: its shape for one row, and its dtype."""

    @abstractmethod
    def splits(self) -> Splits:
        """The gates of a single tree."""

    @abstractmethod
    def with_leaves(self, leaves: Sequence[int]) -> "TreeLayer":
        """A new tree with only these leaves, and the gates that choose between them."""

    @property
    def hierarchy(self) -> list[Any] | None:
        """Nested pairs of class numbers, if the tree has a leaf for each class."""
        return None if self.groups is None else self.groups.pairs

    @property
    def routing(self) -> str:
        return self._routing

    @routing.setter
    def routing(self, value: str) -> None:
        self._routing = check_choice("routing", value, self.routings)

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        inputs, hard = as_dense(inputs, self.compute_dtype), self.routing == "hard" and not training
        mixture = self.mix(as_rows(inputs), bool(training), hard)
        outputs = self.activate(with_leading_axes(mixture.value, inputs))
        for calls in self.recorders.lists:
            calls.append(TreeCall(self, inputs, outputs, hard, mixture))
        return outputs

    def leaf_probabilities(self, inputs: Tensor) -> Tensor:
        """`(batch, ..., leaves)`: the weight of each leaf in the mixture. Each row sums to 1."""
        return self(inputs, view="leaf_probabilities")

    def leaf_index(self, inputs: Tensor) -> Tensor:
        """`(batch, ...)`: the leaf that the likelier branches lead to, from 0 at the left."""
        return self(inputs, view="leaf_index")

    def decision_path(self, inputs: Tensor) -> Tensor:
        """`(batch, ..., depth + 1)`: the node numbers met by taking the likelier branch.

        The root is first and the leaf last. A shorter path repeats its leaf.
        """
        return self(inputs, view="decision_path")

    def gate_logits(self, inputs: Tensor) -> Tensor:
        """`(batch, ..., gates)`, breadth first: each gate's log-odds of going left."""
        return self(inputs, view="gate_logits")

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.groups is not None:
            store["class_nodes"] = self._class_nodes()

    def load_own_variables(self, store: Any) -> None:
        # All hierarchies of the same classes have weights of the same shapes.
        stored = {name: store[name] for name in list(store.keys())}
        nodes = stored.pop("class_nodes", None)
        if nodes is not None and not np.array_equal(nodes, self._class_nodes()):
            raise InputError(f"These weights are for another hierarchy than that of '{self.name}'.")
        super().load_own_variables(stored)

    def _class_nodes(self) -> np.ndarray:
        groups = self.groups
        return np.array(groups.shape.leaf_nodes)[groups.leaf_of] if groups else np.empty(0)

    def __call__(self, inputs: Tensor, *args: Any, view: str | None = None, **kwargs: Any) -> Any:
        # A functional model can store only calls of a layer, so it stores `tree.leaf_index(z)`
        # as `tree(z, view="leaf_index")`. That is part of the format of `.keras` files.
        if view is None:
            return super().__call__(inputs, *args, **kwargs)
        if view not in self.view_specs():
            raise InputError(f"The layer '{self.name}' has no {view}.")
        symbolic = keras.backend.is_keras_tensor(inputs)
        inputs = inputs if symbolic else as_dense(inputs, self.compute_dtype)
        if not self.built:
            self.build(tuple(inputs.shape))
        if inputs.shape[-1] != (features := self.input_spec.axes[-1]):
            raise InputError(f"The tree takes {features} features. Received: {inputs.shape[-1]}.")
        if symbolic:
            return keras.Operation.symbolic_call(self, inputs, view=view)
        return with_leading_axes(self.view(view, as_rows(inputs)), inputs)

    def compute_output_spec(
        self, inputs: Tensor, training: bool | None = False, view: str | None = None
    ) -> Tensor:
        if view is not None:
            axes, dtype = self.view_specs()[view]
            return keras.KerasTensor((*inputs.shape[:-1], *axes), dtype)
        shape = self.compute_output_shape(inputs.shape)
        return keras.KerasTensor(shape, self.output_dtype)
