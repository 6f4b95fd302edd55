"""A table's forest: soft trees for what is smooth, and boosted hard trees for sharp steps."""

from collections.abc import Sequence
from typing import Any, NoReturn, final

import keras
from keras import ops

from keras_softtree.layers.oblivious_trees import ObliviousTrees
from keras_softtree.layers.soft_forest import SoftForest
from keras_softtree.layers.table_features import TableFeatures
from keras_softtree.layers.tensors import Shape, Tensor, feature_count
from keras_softtree.layers.tree_layer import Mixture, TreeLayer

_PARTS: dict[str, Any] = {"features": TableFeatures, "soft": SoftForest, "hard": ObliviousTrees}


@final
@keras.saving.register_keras_serializable(package="keras_softtree")
class BoostedForest(TreeLayer):
    """`activation(soft(features(x)) + hard(x))`, for a table's numbers and category codes.

    The forest head makes it. The activation, the routing and views such as `leaf_index` are those
    of the soft trees. For two classes, the hard trees have one output: the second class's logit.
    """

    is_single_tree, routings = False, ("soft", "hard")
    quantizations = TableFeatures.quantizations

    def __init__(
        self, features: TableFeatures, soft: SoftForest, hard: ObliviousTrees, **kwargs: Any
    ) -> None:
        super().__init__(kwargs.pop("routing", "soft"), **{**kwargs, "dtype": "float32"})
        self.features, self.soft, self.hard = features, soft, hard
        self.activation, self.supports_jit = soft.activation, hard.supports_jit
        self.values_per_row = soft.values_per_row + hard.sizes["trees"] * hard.sizes["outputs"]

    def build(self, input_shape: Shape) -> None:
        feature_count(self, input_shape)
        if not self.soft.built:
            self.soft.build(self.features.compute_output_shape(input_shape))

    @property
    def output_dtype(self) -> str:
        return self.soft.output_dtype

    def mix(self, rows: Tensor, training: bool, hard: bool) -> Mixture:
        smooth, steps = self.soft.mix(self.features(rows), training, hard).value, self.hard(rows)
        if steps.shape[1] < smooth.shape[1]:
            steps = ops.pad(steps, ((0, 0), (1, 0)))
        return Mixture(smooth + steps)

    def activate(self, values: Tensor) -> Tensor:
        return self.soft.activate(values)

    def view(self, name: str, rows: Tensor) -> Tensor:
        return self.soft.view(name, self.features(rows))

    def view_specs(self) -> dict[str, tuple[Shape, str]]:
        return self.soft.view_specs()

    def splits(self) -> NoReturn:
        self.soft.splits()

    def with_leaves(self, leaves: Sequence[int]) -> NoReturn:
        self.soft.with_leaves(leaves)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self.soft.compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).get_config() for name in _PARTS}
        return {**super().get_config(), **parts, "routing": self.routing}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "BoostedForest":
        parts = {name: kind.from_config(config[name]) for name, kind in _PARTS.items()}
        return cls(**config | parts)
