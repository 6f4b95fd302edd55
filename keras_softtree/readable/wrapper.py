"""The model wrapper that adds the readability terms to any compiled loss."""

from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_softtree.errors import InputError, check_number
from keras_softtree.layers import SoftForest, SoftTree
from keras_softtree.layers.finding import find_trees, head_tree
from keras_softtree.layers.observing import TreeCall, observe_trees
from keras_softtree.layers.tensors import Tensor, as_rows
from keras_softtree.readable import terms

# Carries the tree's values from `call` to `compute_loss`, separately for each replica's thread.
_pending: ContextVar[TreeCall | None] = ContextVar("pending_tree_call", default=None)


class Weights(NamedTuple):
    information_gain: float = 0.0
    path_loss: float = 0.0
    tree_loss: float = 0.0


FOREST_WEIGHTS = Weights(tree_loss=9.0)


def tree_weights(classes: int | None, linear_leaves: bool, leaves: int) -> Weights:
    """The default weights of the terms, for a single tree."""
    if classes is None:  # Weak, so that linear leaves keep the variance that they can explain.
        return Weights(0.05, 2.0)
    if linear_leaves:
        return Weights(2.0, 2.0)
    # Constant leaves need their gates to stay soft while the classes are parted, and the path
    # loss hardens them early. With too few leaves, only a mixture can name every class.
    return Weights(0.5 if leaves >= classes else 0.0)


@keras.saving.register_keras_serializable(package="keras_softtree")
class Readable(keras.Model):
    """Trains a model so that its tree's routing means something.

    Compile and fit it in place of the model. The two share their weights, and `save`,
    `save_weights`, `load_weights` and `export` act on the plain model. Validation losses leave
    out the added terms.

    Args:
        model: Any model whose output comes from a `SoftTree`.
        information_gain: Weight of `H(class | node)` or, for regression, of the variance within
            nodes. It makes nodes pure. By default 2, or 0.5 for constant leaves, or 0.05 for
            regression.
        path_loss: Weight of each leaf's own loss. It makes one path as good as the mixture. By
            default 2, or 0 for constant leaves that classify.
        tree_loss: For a `SoftForest`, the weight of each tree's own loss, 9 by default. It keeps
            the trees from making up for each other's errors, which overfits. A forest has no
            information gain or leaf balance, and by default no path loss.
        leaf_balance: Weight of a penalty on uneven use of the leaves.
        teacher: A model to imitate, which takes the same inputs. It is not trained.
        distillation: Weight of the divergence from the teacher.
        distillation_temperature: How much both models' probabilities are softened for that.

    >>> model = Readable(keras.Sequential([keras.Input((4,)), SoftTree(num_classes=3)]))
    >>> model.compile("adam", "sparse_categorical_crossentropy")
    """

    def __init__(
        self,
        model: keras.Model,
        *,
        information_gain: float | None = None,
        path_loss: float | None = None,
        tree_loss: float | None = None,
        leaf_balance: float = 0.0,
        teacher: keras.Model | None = None,
        distillation: float = 1.0,
        distillation_temperature: float = 2.0,
    ) -> None:
        super().__init__(name=f"readable_{model.name}", autocast=False)
        self.model = model
        asked = (information_gain, path_loss, tree_loss)
        self.information_gain, self.path_loss, self.tree_loss = (
            check_number(name, usual if weight is None else weight, 0)
            for name, weight, usual in zip(Weights._fields, asked, _usual(model), strict=True)
        )
        self.leaf_balance = check_number("leaf_balance", leaf_balance, 0)
        self.distillation = check_number("distillation", distillation, 0)
        self.distillation_temperature = check_number(
            "distillation_temperature", distillation_temperature, 0, ends="()"
        )
        # Behind `partial`, Keras does not take the teacher's weights for ours.
        self._teach = None if teacher is None else partial(teacher, training=False)
        self._row_mean = _RowMean(name="row_mean", dtype="float32")
        self.table = None
        self._adds_terms = any(
            [self.information_gain, self.path_loss, self.tree_loss, leaf_balance]
        )
        tree: Any = head_tree(model) if self._adds_terms else None
        if isinstance(tree, SoftForest):
            if self.information_gain or leaf_balance:
                raise InputError("Information gain and leaf balance are for a tree, not a forest.")
        elif self.tree_loss:
            raise InputError("`tree_loss` is for a forest, not a single tree.")
        elif self._adds_terms:
            self.table = self.add_weight(
                name="leaf_table",
                shape=(tree.shape.num_leaves, tree.leaves.units + 1),
                initializer="zeros",
                dtype="float32",
                trainable=False,
                autocast=False,
                aggregation="only_first_replica",
            )
        self.built = model.built

    def build(self, input_shape: Any) -> None:
        """Nothing to do: the model builds itself when it is first called."""

    def call(self, inputs: Any, training: bool | None = False) -> Any:
        with observe_trees() as calls:
            outputs = self.model(inputs, training=training)
        if training and self._adds_terms:
            if not calls or outputs is not calls[-1].outputs:
                raise InputError("Readable needs a model whose one output is that of a SoftTree.")
            _pending.set(calls[-1])
        return outputs

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        call = _pending.get()
        _pending.set(None)
        if not training:
            return loss
        outputs = as_rows(ops.cast(y_pred, "float32"))
        weights = _row_weights(sample_weight, y_pred)
        added = []
        if call is not None:
            added += self._tree_terms(call, self._targets(y, call.tree, y_pred), weights)
        if self._teach is not None:
            added.append(self.distillation * self._imitation(outputs, self._teach(x)))
        if not added:
            return loss
        return loss + self._row_mean(weights, sum(added) * weights)

    def _tree_terms(self, call: TreeCall, targets: Tensor, weights: Tensor) -> list[Tensor]:
        assert call.mixture is not None
        tree, mixture = call.tree, call.mixture
        reach = ops.cast(mixture.probabilities, "float32")
        classes = tree.num_classes is not None
        gain, added = self.information_gain, []
        if gain or self.leaf_balance:
            table = self._updated_table(terms.leaf_table(reach, targets, weights))
            if gain:
                added.append(gain * terms.impurity(reach, targets, table, tree.shape, classes))
            # Lopsided first splits use up the depth that a large branch needs to part its classes.
            # So even out the last level that has room for two classes or more in each node.
            level = min((tree.num_classes or 1).bit_length() - 2, tree.depth)
            if gain and level > 0:
                added.append(gain / 2 * terms.imbalance(reach, table, tree.shape, level))
            if self.leaf_balance:
                added.append(
                    self.leaf_balance * terms.imbalance(reach, table, tree.shape, tree.depth)
                )
        if self.path_loss:
            leaves = ops.cast(mixture.leaves, "float32")
            added.append(self.path_loss * terms.path_loss(reach, targets, leaves, classes))
        if self.tree_loss and mixture.members is not None:
            shares, members = (ops.cast(part, "float32") for part in mixture.members)
            added.append(self.tree_loss * terms.path_loss(shares, targets, members, classes))
        return added

    def _updated_table(self, batch_table: Tensor) -> Tensor:
        assert self.table is not None
        rows = ops.expand_dims(ops.stop_gradient(batch_table), 0)
        replica_mean, _ = ops.moments(rows, axes=[0], synchronized=_may_have_replicas())
        # More classes need more batches for the same number of rows in each cell.
        remembered_batches = min(max(batch_table.shape[1] - 1, 10), 200)
        table = ops.stop_gradient(self.table * (1 - 1 / remembered_batches) + replica_mean)
        self.table.assign(table)
        return table

    def _targets(self, y: Tensor, tree: SoftTree, y_pred: Tensor) -> Tensor:
        width = tree.leaves.units
        if tree.num_classes is None and self._classifies():
            raise InputError(
                "Readable takes a tree with `units` for regression. To classify, give the tree "
                "`num_classes`, and use a loss with from_logits=False."
            )
        if tree.num_classes and (len(y.shape) < len(y_pred.shape) or y.shape[-1] != width):
            return ops.one_hot(ops.cast(ops.reshape(y, (-1,)), "int32"), width, dtype="float32")
        return ops.reshape(ops.cast(y, "float32"), (-1, width))

    def _classifies(self) -> bool:
        name = getattr(self.loss, "__name__", None) or str(self.loss)
        return any(word in name.lower() for word in ("crossentropy", "hinge", "bce", "cce", "kl_d"))

    def _imitation(self, outputs: Tensor, taught: Tensor) -> Tensor:
        if taught.shape[-1] != outputs.shape[-1]:
            raise InputError(
                f"The teacher has {taught.shape[-1]} outputs, and the model {outputs.shape[-1]}."
            )
        taught = ops.stop_gradient(as_rows(ops.cast(taught, "float32")))
        temperature = self.distillation_temperature
        return terms.distillation(outputs, taught, temperature, self._classifies())

    def get_config(self) -> dict[str, Any]:
        """For `keras.saving.save_model` and pickling, which keep the wrapper but not a teacher."""
        return {
            "model": keras.saving.serialize_keras_object(self.model),
            "information_gain": self.information_gain,
            "path_loss": self.path_loss,
            "tree_loss": self.tree_loss,
            "leaf_balance": self.leaf_balance,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Readable":
        return cls(**config | {"model": keras.saving.deserialize_keras_object(config["model"])})

    def get_build_config(self) -> dict[str, Any]:
        return {"input_shape": None}  # Makes loading call `build` before it restores the optimizer.

    def save(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.save(*args, **kwargs)

    def save_weights(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.save_weights(*args, **kwargs)

    def load_weights(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.load_weights(*args, **kwargs)

    def export(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.export(*args, **kwargs)


class _RowMean(keras.losses.Loss):
    """Averages values as Keras averages a loss, which includes its scaling across replicas."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return y_pred


def _usual(model: keras.Model) -> Weights:
    if not (trees := find_trees(model)):
        return Weights(2.0, 2.0)  # Unless they are turned off, the missing tree is then named.
    if isinstance(tree := trees[-1], SoftForest):
        return FOREST_WEIGHTS
    return tree_weights(tree.num_classes, tree.linear_leaves, tree.shape.num_leaves)


def _row_weights(sample_weight: Tensor, outputs: Tensor) -> Tensor:
    weights = ops.ones_like(outputs[..., 0], dtype="float32")
    if (mask := getattr(outputs, "_keras_mask", None)) is not None:
        weights = weights * ops.cast(mask, "float32")
    if sample_weight is not None:
        given = ops.cast(sample_weight, "float32")
        if len(given.shape) > len(weights.shape):
            given = given[..., 0]
        weights = weights * given[(..., *[None] * (len(weights.shape) - len(given.shape)))]
    return ops.reshape(weights, (-1,))


def _may_have_replicas() -> bool:
    # JAX sees the whole batch in one program, and refuses the option.
    return bool(keras.backend.backend() == "tensorflow")
