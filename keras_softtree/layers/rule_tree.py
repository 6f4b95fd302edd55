"""A hard tree whose gates are short conditions, as a layer."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, final

import keras
import numpy as np
from keras import ops

from keras_softtree.errors import InputError
from keras_softtree.layers.gathering import gather
from keras_softtree.layers.tensors import Shape, Tensor, feature_count, is_present
from keras_softtree.layers.tree_layer import Mixture, TreeLayer
from keras_softtree.trees.conditions import MISSING, Condition, Term, shape_of
from keras_softtree.trees.splits import HardSplits

_NO_TERM = Term(0, 0.0, members=())


def _floats(values: np.ndarray) -> Tensor:
    return ops.array(values.astype(np.float32))


@final
@keras.saving.register_keras_serializable(package="keras_softtree")
class RuleTree(TreeLayer):
    """The model of `--head rules`. A row goes left if a weighted sum of a few cells is low enough.

    It maps `(batch, ..., features)`, with NaN for missing values, to the value of one leaf. The
    conditions are part of its config, so they keep their decimals. It has nothing to train.

    Args:
        gates: The `Condition` at each node number.
        outputs: The size of a leaf's value. The weight `values` has a row for each leaf.
    """

    routings, output_dtype, is_single_tree = ("hard",), "float32", True
    quantizations = ()  # They would move the limits.

    def __init__(
        self, gates: Mapping[int, Condition] | Iterable[Any], outputs: int, **kwargs: Any
    ) -> None:
        super().__init__("hard", **{**kwargs, "dtype": "float32"})
        pairs: Any = gates.items() if isinstance(gates, Mapping) else gates
        self._gates = tuple(sorted((node, Condition.from_json(gate)) for node, gate in pairs))
        self.shape, self.values_per_row = shape_of(dict(self._gates)), outputs
        size = (self.shape.num_leaves, outputs)
        self.values = self.add_weight(size, "zeros", trainable=False, name="values")

    def build(self, input_shape: Shape) -> None:
        last = max(term.column for _, gate in self._gates for term in gate.terms)
        if feature_count(self, input_shape) <= last:
            raise InputError(f"These rules read feature {last}. Received: {input_shape[-1]:,}.")

    def mix(self, rows: Tensor, training: bool, hard: bool) -> Mixture:
        return Mixture(gather(self.values, self._leaf(rows)))

    def activate(self, values: Tensor) -> Tensor:
        return values

    def view(self, name: str, rows: Tensor) -> Tensor:
        leaf = self._leaf(rows)
        return leaf if name == "leaf_index" else ops.one_hot(leaf, self.shape.num_leaves)

    def view_specs(self) -> dict[str, tuple[Shape, str]]:
        leaves = self.shape.num_leaves
        return {"leaf_index": ((), "int32"), "leaf_probabilities": ((leaves,), "float32")}

    def splits(self) -> HardSplits:
        return HardSplits(self.shape, dict(self._gates), ops.convert_to_numpy(self.values))

    def with_leaves(self, leaves: Sequence[int]) -> NoReturn:
        raise InputError("Pruning is for soft trees. To get fewer rules, train with a lower depth.")

    def _leaf(self, rows: Tensor) -> Tensor:
        shape = self.shape
        right = ops.reshape(ops.cast(self._goes_right(rows), "int32"), (-1,))
        first_gate = ops.arange(ops.shape(rows)[0], dtype="int32") * shape.num_gates
        place = ops.zeros_like(first_gate)
        for _ in range(shape.depth):
            side = gather(right, first_gate + ops.minimum(place, shape.num_gates - 1))
            place = gather(shape.children.ravel(), 2 * place + side)
        return place - shape.num_gates

    def _goes_right(self, rows: Tensor) -> Tensor:
        """`(rows, gates)`. Sums are taken from a typical row, where float32 loses the least."""
        gates = [gate for _, gate in self._gates]
        count = max(len(gate.terms) for gate in gates)
        terms = [t for gate in gates for t in (*gate.terms, *[_NO_TERM] * count)[:count]]
        weight, fill = np.array([(term.weight, term.fill) for term in terms]).T
        is_set = np.array([term.members is not None for term in terms])
        is_alone = np.repeat([gate.is_threshold for gate in gates], count)
        centre = np.where(is_set | is_alone, 0, fill).astype(np.float32)
        bounds = [gate.bound for gate in gates] - (weight * centre).reshape(-1, count).sum(axis=1)

        cells = ops.take(rows, np.array([term.column for term in terms], np.int32), axis=1)
        present = is_present(cells)
        values = ops.where(present, cells - _floats(centre), _floats(fill - centre))
        tables = [term.table() for term in terms]
        ends = np.cumsum([len(table) for table in tables], dtype=np.int32)
        zeros = np.r_[0, ends[:-1]].astype(np.int32) - MISSING
        codes = ops.minimum(ops.maximum(values, -1.0), _floats(ends - 1 - zeros))
        places = ops.cast(ops.where(present, codes, float(MISSING)), "int32") + ops.array(zeros)
        flags = gather(_floats(np.concatenate(tables)), places)
        products = ops.where(is_set, flags, values) * _floats(weight)
        sums = ops.sum(ops.reshape(products, (-1, len(gates), count)), axis=2)
        return sums > _floats(bounds)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.values_per_row)

    def get_config(self) -> dict[str, Any]:
        gates = json.loads(json.dumps(self._gates))
        return {**super().get_config(), "gates": gates, "outputs": self.values_per_row}
