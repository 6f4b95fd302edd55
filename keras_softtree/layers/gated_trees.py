"""What `SoftTree` and `SoftForest` share: their arguments, their gates and their leaves."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_softtree.defaults import MAX_DEPTH, MEMORY_LIMIT_GB
from keras_softtree.errors import InputError, check_integer, check_number
from keras_softtree.layers.constant_leaf import ConstantLeaf
from keras_softtree.layers.gate import DropConnectGate
from keras_softtree.layers.gathering import gather
from keras_softtree.layers.label_check import LabelCheck
from keras_softtree.layers.linear_leaf import LinearLeaf
from keras_softtree.layers.memory import check_memory
from keras_softtree.layers.routing import view_specs
from keras_softtree.layers.tensors import Shape, Tensor, feature_count, full_precision, keep_nan
from keras_softtree.layers.tree_layer import Mixture, TreeLayer
from keras_softtree.trees import TreeShape
from keras_softtree.trees.hierarchy import Hierarchy


class GatedTrees(TreeLayer):
    """One or more trees of one shape, with sigmoid gates. `SoftTree` describes the arguments."""

    routings, quantizations = ("soft", "hard"), None
    num_trees: int

    def __init__(
        self,
        *,
        depth: int | None = None,
        linear_leaves: bool = False,
        num_classes: int | None = None,
        units: int | None = None,
        activation: Any = None,
        keep_probability: float = 1.0,
        drop_mode: str = "dropconnect",
        temperature: float = 1.0,
        routing: str = "soft",
        exact_routing: bool = False,
        leaf_bias: bool | None = None,
        leaf_nodes: Sequence[int] | None = None,
        hierarchy: Any = None,
        class_names: Sequence[str] | None = None,
        gate_initializer: Any = "lecun_normal",
        leaf_initializer: Any = None,
        gate_regularizer: Any = None,
        leaf_regularizer: Any = None,
        memory_limit_gb: float = MEMORY_LIMIT_GB,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(routing, **kwargs)
        if hierarchy is None:
            self.shape = _tree_shape(5 if depth is None else depth, leaf_nodes)
        elif depth is leaf_nodes is None:
            self.groups = Hierarchy.read(hierarchy, class_names, num_classes or units)
            self.shape = self.groups.shape
            num_classes = num_classes or (None if units else self.shape.num_leaves)
        else:
            raise InputError("A `hierarchy` gives the tree its shape. Leave out `depth`.")
        self.depth = self.shape.depth
        self.num_classes, self.units = _output_kind(num_classes, units)
        self.activation = _activation(activation, self.num_classes)
        self.linear_leaves = bool(linear_leaves)
        self.leaf_bias = units is not None if leaf_bias is None else bool(leaf_bias)
        self.exact_routing = bool(exact_routing)
        self.memory_limit_gb = check_number("memory_limit_gb", memory_limit_gb, 0, ends="()")
        self.seed = seed

        shared: dict[str, Any] = {
            "seed": seed,
            "dtype": self.dtype_policy,
            "trainable": self.trainable,
        }
        self.gates = DropConnectGate(
            self.shape.num_gates * self.num_trees,
            keep_probability,
            drop_mode,
            temperature=temperature,
            kernel_initializer=gate_initializer,
            kernel_regularizer=gate_regularizer,
            name="gates",
            **shared,
        )
        self.leaves = (LinearLeaf if linear_leaves else ConstantLeaf)(
            self.shape.num_leaves * self.num_trees,
            self.num_classes or self.units,
            kernel_initializer=leaf_initializer or self.default_leaf_initializer(),
            kernel_regularizer=leaf_regularizer,
            name="leaves",
            **shared,
            **({"use_bias": self.leaf_bias} if linear_leaves else {}),
        )
        self.values_per_row = self.leaves.num_leaves * self.leaves.units
        if num_classes is units is None and keras.backend.backend() == "tensorflow":
            self.label_check = LabelCheck(lambda: getattr(self.leaves, "kernel", None))

    @abstractmethod
    def mix_rows(self, rows: Tensor, training: bool, hard: bool) -> Mixture:
        """The computation behind `mix`."""

    @abstractmethod
    def reach(self, rows: Tensor, training: bool) -> Tensor:
        """`(rows, leaves)` probabilities, or `(rows, trees, leaves)` in a forest."""

    @abstractmethod
    def walk(self, rows: Tensor) -> Tensor:
        """`(rows,)` leaves under hard routing, or `(rows, trees)` in a forest."""

    @abstractmethod
    def default_leaf_initializer(self) -> Any:
        """None leaves the choice to the kind of leaf."""

    def build(self, input_shape: Shape) -> None:
        self.check_memory(feature_count(self, input_shape), rows=0)
        for part in (self.gates, self.leaves):
            if not part.built:
                part.build(input_shape)

    def check_memory(self, features: int, rows: int) -> None:
        """Raise `InputError` if training on batches of `rows` would pass `memory_limit_gb`."""
        outputs, limit = self.leaves.units, self.memory_limit_gb
        check_memory(self.shape, self.num_trees, features, outputs, self.linear_leaves, rows, limit)

    def mix(self, rows: Tensor, training: bool, hard: bool) -> Mixture:
        if training and isinstance(rows.shape[0], int):
            self.check_memory(rows.shape[1], rows.shape[0])
        mixture = self.mix_rows(rows, training, hard)
        if hard and not self.linear_leaves:  # Hard gates send NaN to a leaf like any number.
            return mixture._replace(value=keep_nan(mixture.value, rows))
        return mixture

    @property
    def output_dtype(self) -> str:
        return str(self.variable_dtype if self.num_classes else self.compute_dtype)

    def activate(self, values: Tensor) -> Tensor:
        return self.activation(ops.cast(values, self.output_dtype))

    def view(self, name: str, rows: Tensor) -> Tensor:
        if name == "leaf_probabilities":
            return self.reach(rows, training=False)
        if name == "leaf_index":
            return self.walk(rows)
        if name == "gate_logits":
            return full_precision(self.gates(rows, logits=True))
        return gather(self.shape.paths, self.walk(rows))

    def view_specs(self) -> dict[str, tuple[Shape, str]]:
        return view_specs(
            self.shape, None if self.is_single_tree else self.num_trees, self.variable_dtype
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.leaves.units)

    def get_config(self) -> dict[str, Any]:
        gates, leaves = self.gates.get_config(), self.leaves.get_config()
        return {
            **super().get_config(),
            **self._shape_config(),
            "linear_leaves": self.linear_leaves,
            "num_classes": self.num_classes,
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            "keep_probability": gates["keep_probability"],
            "drop_mode": gates["drop_mode"],
            "temperature": gates["temperature"],
            "routing": self.routing,
            "exact_routing": self.exact_routing,
            "leaf_bias": self.leaf_bias,
            "gate_initializer": gates["kernel_initializer"],
            "leaf_initializer": leaves["kernel_initializer"],
            "gate_regularizer": gates["kernel_regularizer"],
            "leaf_regularizer": leaves["kernel_regularizer"],
            "memory_limit_gb": self.memory_limit_gb,
            "seed": self.seed,
        }

    def _shape_config(self) -> dict[str, Any]:
        if self.groups is not None:
            return {"hierarchy": self.groups.to_json()}
        leaf_nodes = None if self.shape.is_complete else list(self.shape.leaf_nodes)
        return {"depth": self.depth, "leaf_nodes": leaf_nodes}


def _tree_shape(depth: int, leaf_nodes: Sequence[int] | None) -> TreeShape:
    depth = check_integer("depth", depth, 1, MAX_DEPTH)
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


def _activation(asked: Any, num_classes: int | None) -> Any:
    if num_classes is None:
        return keras.activations.get(asked)
    if asked is not None and keras.activations.get(asked) is not keras.activations.softmax:
        raise InputError(
            f"Class probabilities come from a softmax. For `activation={asked!r}`, give `units` "
            "in place of `num_classes`."
        )
    return keras.activations.softmax
