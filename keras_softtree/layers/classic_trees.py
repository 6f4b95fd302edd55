"""Trees that scikit-learn or XGBoost grew, as a layer."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, final

import keras
import numpy as np
from keras import ops

from keras_softtree.errors import InputError, check_choice, listing
from keras_softtree.layers.gathering import gather
from keras_softtree.layers.tensors import (
    Shape,
    Tensor,
    feature_count,
    is_present,
    is_sparse,
)
from keras_softtree.layers.tree_layer import Mixture, TreeLayer
from keras_softtree.trees import TreeShape
from keras_softtree.trees.conditions import Condition, Term
from keras_softtree.trees.nodes import Nodes, layout
from keras_softtree.trees.splits import HardSplits

LINKS = ("identity", "sigmoid", "exp", "softmax", "two_classes", "sorted")


@final
@keras.saving.register_keras_serializable(package="keras_softtree")
class ClassicTrees(TreeLayer):
    """A decision tree, random forest or boosted model, made by `from_sklearn` or `from_xgboost`.

    It computes `link(offset + the sum of the leaves reached)`. It maps `(batch, ..., features)`,
    with NaN for missing values, to `(batch, ..., outputs)` in float32. It has nothing to train.

    Args:
        sizes: The counts of `features`, `trees`, `nodes`, distinct leaf `values`, their `width`,
            the `sums` that they are added into, and the `depth`. Trees of width 1 take turns
            at the sums.
        ties_left: Whether a value equal to its threshold goes left.
        link: One of `LINKS`. `"two_classes"` gives both probabilities from one logit, and
            `"sorted"` keeps quantiles from crossing.
        feature_names: If the trees were grown on named columns, their names in order.
        zero_is_missing: Whether zeros are missing values too, as the entries that a sparse
            matrix leaves out are to XGBoost.
    """

    routings, output_dtype = ("hard",), "float32"
    quantizations = ()  # They would move the thresholds.

    def __init__(
        self,
        sizes: dict[str, int],
        ties_left: bool,
        link: str,
        feature_names: Sequence[str] | None = None,
        zero_is_missing: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__("hard", **{**kwargs, "dtype": "float32"})
        self.sizes, self.ties_left = dict(sizes), ties_left
        self.link = check_choice("link", link, LINKS)
        self.feature_names = None if feature_names is None else list(map(str, feature_names))
        self.zero_is_missing = zero_is_missing
        self.values_per_row = sizes["trees"] * sizes["width"]
        # TensorFlow keeps int32 variables on the CPU, where XLA on a GPU cannot read them.
        self.supports_jit = keras.backend.backend() != "tensorflow"

        def table(name: str, dtype: str, *shape: int) -> Any:
            return self.add_weight(shape, "zeros", dtype, trainable=False, name=name)

        nodes = sizes["nodes"]
        self.roots = table("roots", "int32", sizes["trees"])
        # For each node: where to go if the value is missing, low, and high. A leaf stays.
        self.branches = table("branches", "int32", 3 * nodes)
        self.feature = table("feature", "int32", nodes)
        self.threshold = table("threshold", "float32", nodes)
        self.value_row = table("value_row", "int32", nodes)
        self.values = table("values", "float32", sizes["values"], sizes["width"])
        self.offset = table("offset", "float32", sizes["sums"])
        self.is_single_tree = sizes["trees"] == 1 and sizes["depth"] > 0
        if self.is_single_tree:
            self.leaf_number = table("leaf_number", "int32", nodes)

    @classmethod
    def from_nodes(
        cls,
        trees: Sequence[Nodes],
        features: int,
        offset: np.ndarray,
        ties_left: bool,
        link: str,
        scale: float = 1.0,
        **options: Any,
    ) -> "ClassicTrees":
        """`scale` multiplies the leaves. A forest is large, so each array is made once, in turn."""
        levels = ([level.astype(np.int32) for level in tree.levels()] for tree in trees)
        kept, depths = zip(*((np.concatenate(own), len(own) - 1) for own in levels), strict=True)
        starts = np.cumsum([0, *map(len, kept)])

        def joined(own: Callable[..., np.ndarray], dtype: str, each: int = 1) -> np.ndarray:
            whole = np.empty(each * starts[-1], dtype)
            for tree, nodes, start in zip(trees, kept, starts, strict=False):
                whole[each * start : each * (start + len(nodes))] = own(tree, nodes, start)
            return whole

        def at_gates(name: str) -> Callable[[Nodes, np.ndarray, int], np.ndarray]:
            return lambda tree, nodes, _: np.where(tree.left >= 0, getattr(tree, name), 0)[nodes]

        is_leaf = joined(lambda tree, nodes, _: tree.left[nodes] < 0, "bool")
        ends = (
            tree.value[nodes[tree.left[nodes] < 0]] for tree, nodes in zip(trees, kept, strict=True)
        )
        values, value_row = _distinct_rows(
            np.concatenate([(scale * x).astype(np.float32) for x in ends])
        )
        count = len(is_leaf)
        sizes = {"features": int(features), "trees": len(trees), "nodes": count}
        sizes |= {"depth": max(depths), "values": len(values), "width": values.shape[1]}
        layer = cls(sizes | {"sums": len(offset)}, ties_left, link, **options)
        layer.roots.assign(starts[:-1].astype(np.int32))
        layer.branches.assign(joined(_branches, "int32", 3))
        layer.feature.assign(joined(at_gates("feature"), "int32"))
        layer.threshold.assign(joined(at_gates("threshold"), "float32"))
        rows = np.zeros(count, np.int32)
        rows[is_leaf] = value_row
        layer.value_row.assign(rows)
        layer.values.assign(values)
        layer.offset.assign(offset.astype(np.float32))
        layer.build((None, features))
        if layer.is_single_tree:
            shape, places = layer._layout()
            numbers = np.zeros(count, np.int32)
            numbers[[places[node] for node in shape.leaf_nodes]] = np.arange(shape.num_leaves)
            layer.leaf_number.assign(numbers)
        return layer

    def build(self, input_shape: Shape) -> None:
        if feature_count(self, input_shape) != self.sizes["features"]:
            raise InputError(
                f"These trees were grown on {self.sizes['features']:,} features. "
                f"Received: {input_shape[-1]:,}."
            )

    def __call__(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # Only XGBoost sends ties right, and only it reads a sparse matrix otherwise than as zeros.
        if is_sparse(inputs) and not self.ties_left and not self.zero_is_missing:
            raise InputError(
                "XGBoost takes the entries that a sparse matrix leaves out for missing values, and "
                "this layer would take them for zeros. Pass `sparse=True` to `from_xgboost`."
            )
        inputs = inputs.toarray() if hasattr(inputs, "toarray") else self.in_order(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def in_order(self, inputs: Any) -> Any:
        """A DataFrame as an array, with its columns found by name. Other inputs pass through."""
        if not hasattr(inputs, "columns"):
            return inputs
        if self.feature_names is not None:
            inputs = inputs.rename(columns=str)
            if missing := [name for name in self.feature_names if name not in inputs.columns]:
                raise InputError(f"These trees need columns named {listing(missing)}.")
            inputs = inputs[self.feature_names]
        return np.asarray(inputs, np.float32)

    def mix(self, rows: Tensor, training: bool, hard: bool) -> Mixture:
        leaves = gather(self.values, gather(self.value_row, self._walk(rows)))
        sums = self.sizes["sums"]
        by_round = ops.reshape(leaves, (-1, self.values_per_row // sums, sums))
        return Mixture(ops.sum(by_round, axis=1) + self.offset)

    def activate(self, values: Tensor) -> Tensor:
        if self.link == "two_classes":
            return ops.sigmoid(ops.concatenate([-values, values], axis=-1))
        if self.link == "sorted":
            return -ops.top_k(-values, self.sizes["sums"])[0]
        return values if self.link == "identity" else getattr(ops, self.link)(values)

    def view(self, name: str, rows: Tensor) -> Tensor:
        leaf = gather(self.leaf_number, self._walk(rows)[:, 0])
        return leaf if name == "leaf_index" else ops.one_hot(leaf, self.sizes["nodes"] // 2 + 1)

    def view_specs(self) -> dict[str, tuple[Shape, str]]:
        if not self.is_single_tree:
            return {}
        leaves = self.sizes["nodes"] // 2 + 1
        return {"leaf_index": ((), "int32"), "leaf_probabilities": ((leaves,), "float32")}

    def splits(self) -> HardSplits:
        shape, places = self._layout()
        gates = [places[node] for node in shape.gate_nodes]
        missing, left, _ = ops.convert_to_numpy(self.branches).reshape(-1, 3)[gates].T
        feature, threshold = (
            ops.convert_to_numpy(w)[gates] for w in (self.feature, self.threshold)
        )
        limits = threshold if self.ties_left else np.nextafter(threshold, -np.inf)
        terms = map(
            Term,
            feature.tolist(),
            [1.0] * len(gates),
            np.where(missing == left, -np.inf, np.inf).tolist(),
        )
        conditions = (
            Condition((term,), limit)
            for term, limit in zip(terms, np.nan_to_num(limits).tolist(), strict=True)
        )
        ends = gather(self.value_row, np.array([places[n] for n in shape.leaf_nodes], np.int32))
        values = self.activate(gather(self.values, ends) + self.offset)
        return HardSplits(
            shape,
            dict(zip(shape.gate_nodes, conditions, strict=True)),
            ops.convert_to_numpy(values),
            self.feature_names,
        )

    def with_leaves(self, leaves: Sequence[int]) -> NoReturn:
        raise InputError(
            "Pruning is for soft trees. To get a smaller CART, train it with a lower depth, more "
            "rows in each leaf, or a lower stopping purity."
        )

    def _layout(self) -> tuple[TreeShape, dict[int, int]]:
        """A single tree's shape, and the place in the arrays of each of its node numbers."""
        return layout(ops.convert_to_numpy(self.branches).reshape(-1, 3)[:, 1:])

    def _walk(self, rows: Tensor) -> Tensor:
        """`(rows, trees)`: the place of the leaf that each row reaches in each tree."""
        present = is_present(rows)
        if self.zero_is_missing:
            present = ops.logical_and(present, ops.not_equal(rows, 0))
        # Cells are gathered from one flat list, as `take_along_axis` does not convert to TFLite.
        numbers = ops.reshape(ops.where(present, rows, 0.0), (-1,))
        present = ops.reshape(ops.cast(present, "int32"), (-1,))
        row = ops.expand_dims(ops.arange(ops.shape(rows)[0], dtype="int32"), 1)
        node, first_cell = ops.zeros_like(row) + self.roots, row * self.sizes["features"]
        for _ in range(self.sizes["depth"]):
            cell = first_cell + gather(self.feature, node)
            value, threshold = gather(numbers, cell), gather(self.threshold, node)
            high = ops.cast(value > threshold if self.ties_left else value >= threshold, "int32")
            branch = gather(present, cell) * (1 + high)
            node = gather(self.branches, 3 * node + branch)
        return node

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], 2 if self.link == "two_classes" else self.sizes["sums"])

    def get_config(self) -> dict[str, Any]:
        own = {"sizes": self.sizes, "ties_left": self.ties_left, "link": self.link}
        optional = {"feature_names": self.feature_names, "zero_is_missing": self.zero_is_missing}
        return {**super().get_config(), **own, **{k: v for k, v in optional.items() if v}}


def _branches(tree: Nodes, nodes: np.ndarray, start: int) -> np.ndarray:
    place = np.zeros(len(tree.left), np.int32)
    place[nodes] = own = start + np.arange(len(nodes))
    left, right = (
        np.where(tree.left[nodes] >= 0, place[c[nodes]], own) for c in (tree.left, tree.right)
    )
    return np.asarray(np.c_[np.where(tree.missing_left[nodes], left, right), left, right].ravel())


def _distinct_rows(leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those, and each leaf's place among them. Most leaves of a forest hold a single class."""
    rows = leaves.view(f"V{leaves[0].nbytes}").ravel()
    distinct = np.unique(rows)
    return distinct.view(np.float32).reshape(len(distinct), -1), np.searchsorted(
        distinct, rows
    ).astype(np.int32)
