"""The model wrapper that adds the readability terms to any compiled loss."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_softtree.defaults import FOREST_TERMS, HIERARCHY_TERMS, TermWeights, tree_terms
from keras_softtree.errors import InputError, check_number
from keras_softtree.layers.class_tree import ClassTree
from keras_softtree.layers.finding import forget_compiled, record_calls, soft_trees
from keras_softtree.layers.readable import terms
from keras_softtree.layers.readable.objective import Objective, objective_of
from keras_softtree.layers.readable.targets import AsLoss, check_labels, row_targets, row_weights
from keras_softtree.layers.soft_tree import SoftTree
from keras_softtree.layers.tensors import Tensor, as_rows
from keras_softtree.layers.tree_layer import Mixture
from keras_softtree.trees.hierarchy import Hierarchy


@keras.saving.register_keras_serializable(package="keras_softtree")
class Readable(keras.Model):
    """Trains a model so that its tree's routing is meaningful.

    Compile and fit it in place of the model. The two share their weights. `save`, `save_weights`
    and `export` write the plain model, the first two with the optimizer's state. Validation losses
    leave out the added terms.

    Args:
        model: Any model whose output comes from a `SoftTree` or a `SoftForest`. A `ClassTree`
            needs no added terms, so only a teacher applies to it.
        hierarchy: Gives the model's `SoftTree` a leaf for each class. See `ClassTree`. Unless the
            tree has that shape already, its own weights start afresh.
        class_names: The classes in order, if `hierarchy` has names in place of numbers.
        hierarchy_loss: For a tree with a hierarchy, the weight of the gates' cross-entropy on the
            way to each row's own class, 0.3 by default. Such a tree has a path loss of 3 by
            default, and no information gain.
        information_gain: Weight of `H(class | node)` or, for regression, of the variance within
            nodes. It makes nodes pure. By default 2, or 0.5 for constant leaves, or 0.05 for
            regression.
        path_loss: Weight of each leaf's own loss. It makes one path as good as the mixture. By
            default 2, or 0 for constant leaves that classify.
        tree_loss: For a `SoftForest`, the weight of each tree's own loss, 9 by default. It keeps
            the trees from compensating for each other's errors, which overfits. A forest has no
            information gain or leaf balance, and by default no path loss.
        leaf_balance: Weight of a penalty on uneven use of the leaves.
        teacher: A model to imitate, which takes the same inputs. It is not trained.
        distillation: Weight of the divergence from the teacher.
        distillation_temperature: How much both models' probabilities are softened for that.

    >>> from keras_softtree import SoftTree
    >>> model = Readable(keras.Sequential([keras.Input((4,)), SoftTree(num_classes=3)]))
    >>> model.compile("adam", "sparse_categorical_crossentropy")
    """

    def __init__(
        self,
        model: keras.Model,
        *,
        hierarchy: Any = None,
        class_names: Sequence[str] | None = None,
        hierarchy_loss: float | None = None,
        information_gain: float | None = None,
        path_loss: float | None = None,
        tree_loss: float | None = None,
        leaf_balance: float = 0.0,
        teacher: keras.Model | None = None,
        distillation: float = 1.0,
        distillation_temperature: float = 2.0,
    ) -> None:
        super().__init__(name=f"readable_{model.name}", autocast=False)
        for name in ("compute_loss", "train_step"):
            if not getattr(type(model), name).__module__.startswith("keras."):
                raise InputError(f"Readable would ignore the `{name}` of '{model.name}'.")
        self.model = model
        asked = {
            "information_gain": information_gain,
            "path_loss": path_loss,
            "tree_loss": tree_loss,
            "hierarchy_loss": hierarchy_loss,
        }
        given = {k: check_number(k, weight, 0) for k, weight in asked.items() if weight is not None}
        self.leaf_balance = check_number("leaf_balance", leaf_balance, 0)
        self.distillation = check_number("distillation", distillation, 0)
        self.distillation_temperature = check_number(
            "distillation_temperature", distillation_temperature, 0, ends="()"
        )
        asks_for_terms = any([*given.values(), leaf_balance, hierarchy is not None])
        terms_off = information_gain == path_loss == 0 and not asks_for_terms
        tree = soft_trees(model)[-1] if not terms_off or _ends_in_tree(model) else None
        if isinstance(tree, ClassTree):
            if asks_for_terms:
                raise InputError("A ClassTree takes no `hierarchy` here, and no added terms.")
            tree = None
        if tree and hierarchy is not None:
            _reshape(model, tree, Hierarchy.read(hierarchy, class_names, tree.leaves.units))
        self._state = _Untracked(tree, teacher, given)
        weights = self.term_weights
        if tree and not tree.is_single_tree and (weights.information_gain or leaf_balance):
            raise InputError("Information gain and leaf balance are for a tree, not a forest.")
        if tree and tree.is_single_tree and weights.tree_loss:
            raise InputError("`tree_loss` is for a forest, not a single tree.")
        if tree and weights.hierarchy_loss and tree.groups is None:
            raise InputError("`hierarchy_loss` needs a tree with a `hierarchy`.")
        self.table = None
        if tree and tree.is_single_tree and self._adds_terms:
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
        """The wrapped model builds itself when it is first called."""

    input_shape = property(lambda self: self.model.input_shape)
    output_shape = property(lambda self: self.model.output_shape)
    output_names = property(lambda self: self.model.output_names)

    @property
    def objective(self) -> Objective:
        head = self._state.tree or self.model.layers[-1]
        return objective_of(getattr(head, "activation", None), getattr(self, "loss", None))

    @property
    def term_weights(self) -> TermWeights:
        """Those that were given, or else the defaults for the tree and the compiled loss."""
        tree, defaults = self._state.tree, TermWeights()
        if tree and tree.groups:
            defaults = HIERARCHY_TERMS
        elif tree and tree.is_single_tree:
            classes = {"classes": tree.leaves.units, "labels": 2}.get(self.objective.task)
            defaults = tree_terms(classes, tree.linear_leaves, tree.shape.num_leaves)
        elif tree:
            defaults = FOREST_TERMS
        return defaults._replace(**self._state.given)

    @property
    def _adds_terms(self) -> bool:
        return any([*self.term_weights, self.leaf_balance])

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        tree, objective = self._state.tree, self.objective
        if tree and objective.task == "classes" and isinstance(y, np.ndarray):
            check_labels(y, tree.leaves.units, objective)
        return super().fit(x, y, *args, **kwargs)

    def call(self, inputs: Any, training: bool | None = False) -> Any:
        if not self._adds_terms:
            return self.model(inputs, training=training)
        if training and not self.compiled:
            raise InputError(
                "Readable adds its terms only to its own loss. Wrap the outermost model, and "
                "compile the wrapper."
            )
        with record_calls([self._state.tree]) as calls:
            outputs = self.model(inputs, training=training)
        if training and (not calls or outputs is not calls[-1].outputs):
            raise InputError("Readable needs a model whose one output is that of a SoftTree.")
        if ops.is_tensor(outputs):
            self._state.remember(outputs, calls[-1].mixture if training else None)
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
        mixture = self._state.mixture_of(y_pred) if training and self._adds_terms else None
        teacher, objective = self._state.teacher if self.distillation else None, self.objective
        if not training or (mixture is None and teacher is None):
            return loss
        weights = row_weights(y, y_pred, sample_weight, objective)
        added = []
        if mixture is not None:
            added += self._tree_terms(mixture, *row_targets(y, y_pred, objective), weights)
        if teacher is not None:
            added.append(self.distillation * self._imitation(y_pred, teacher(x)))
        total = AsLoss(name="terms", reduction=objective.reduction, dtype="float32")
        by_row = sum(added)
        return loss + ops.cast(total(by_row, by_row, weights), loss.dtype)

    def _tree_terms(
        self, mixture: Mixture, y: Tensor, targets: Tensor, weights: Tensor
    ) -> list[Tensor]:
        tree, objective = self._state.tree, self.objective
        gain, path_loss, tree_loss, hierarchy_loss = self.term_weights
        reach, added = ops.cast(mixture.probabilities, "float32"), []
        if gain or self.leaf_balance:
            table = self._updated_table(terms.leaf_table(reach, targets, weights))
            if gain:
                added.append(
                    gain * terms.impurity(reach, targets, table, tree.shape, objective.task)
                )
            # Lopsided first splits use up the depth that a large branch needs for its classes.
            # So balance the last level that has room for two classes or more in each node.
            level = min(tree.leaves.units.bit_length() - 2, tree.depth)
            if gain and level > 0 and objective.task == "classes":
                added.append(gain / 2 * terms.imbalance(reach, table, tree.shape, level))
            if self.leaf_balance:
                imbalance = terms.imbalance(reach, table, tree.shape, tree.depth)
                added.append(self.leaf_balance * imbalance)
        if hierarchy_loss:
            if objective.task != "classes":
                raise InputError("A `hierarchy` needs one class for each row, and a loss for that.")
            logits = ops.cast(mixture.logits, "float32")
            added.append(hierarchy_loss * terms.wrong_turns(logits, targets, tree.groups))
            # The path loss would push the gates to certainty. It only trains the leaves here.
            reach = ops.stop_gradient(reach)
        own_loss = partial(terms.expected_loss, y, targets, objective, tree.activation)
        if path_loss:
            added.append(path_loss * own_loss(reach, mixture.leaves))
        if tree_loss and mixture.members is not None:
            added.append(tree_loss * own_loss(*mixture.members))
        return added

    def _updated_table(self, batch_table: Tensor) -> Tensor:
        assert self.table is not None
        rows = ops.expand_dims(ops.stop_gradient(batch_table), 0)
        # JAX sees the whole batch in one program, and refuses `synchronized`.
        synchronized = keras.backend.backend() == "tensorflow"
        replica_mean, _ = ops.moments(rows, axes=[0], synchronized=synchronized)
        # More classes need more batches for the same number of rows in each cell.
        remembered_batches = min(max(batch_table.shape[1] - 1, 10), 200)
        table = ops.stop_gradient(self.table * (1 - 1 / remembered_batches) + replica_mean)
        self.table.assign(table)
        return table

    def _imitation(self, outputs: Tensor, taught: Tensor) -> Tensor:
        if taught.shape[-1] != outputs.shape[-1]:
            raise InputError(
                f"The teacher has {taught.shape[-1]} outputs, and the model {outputs.shape[-1]}."
            )
        outputs, taught = (as_rows(ops.cast(rows, "float32")) for rows in (outputs, taught))
        objective = self.objective
        if objective.task != "classes":
            return terms.squared_error(outputs, ops.stop_gradient(taught))
        student = ops.softmax(outputs) if objective.from_logits else outputs
        return terms.distillation(student, ops.stop_gradient(taught), self.distillation_temperature)

    def get_config(self) -> dict[str, Any]:
        """For `keras.saving.save_model` and pickling, which keep the wrapper but not a teacher."""
        model = keras.saving.serialize_keras_object(self.model)
        return {"model": model, "leaf_balance": self.leaf_balance, **self._state.given}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Readable":
        return cls(**config | {"model": keras.saving.deserialize_keras_object(config["model"])})

    def get_build_config(self) -> dict[str, Any]:
        return {"input_shape": None}  # Makes loading call `build` before it restores the optimizer.

    def save(self, *args: Any, **kwargs: Any) -> Any:
        with self._training_state_on_model():
            return self.model.save(*args, **kwargs)

    def export(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.export(*args, **kwargs)

    def save_weights(self, *args: Any, **kwargs: Any) -> Any:
        with self._training_state_on_model():
            return self.model.save_weights(*args, **kwargs)

    def load_weights(self, *args: Any, **kwargs: Any) -> Any:
        with self._training_state_on_model():
            return self.model.load_weights(*args, **kwargs)

    def _loadable_config(self) -> dict[str, Any]:
        """Empty if it names a custom loss or metric, without which the file could not be loaded."""
        try:
            keras.saving.deserialize_keras_object(config := self.get_compile_config())
        except (TypeError, ValueError):
            return {}
        return dict(config)

    @contextmanager
    def _training_state_on_model(self) -> Iterator[None]:
        """Keras saves whatever it finds among a model's attributes, and skips unknown entries."""
        attributes = vars(self.model)
        lent: dict[str, Any] = {"readable": _Table(self.table)}
        if self.compiled:
            lent |= {"optimizer": self.optimizer, "get_compile_config": self._loadable_config}
        before = {name: attributes[name] for name in lent if name in attributes}
        attributes.update(lent)
        try:
            yield
        finally:
            for name in lent:
                del attributes[name]
            attributes.update(before)


class _Untracked:
    """What `Readable` holds without Keras counting it among its layers and weights."""

    def __init__(self, tree: Any, teacher: keras.Model | None, given: dict[str, float]) -> None:
        self.tree, self.given = tree, given
        self.teacher = None if teacher is None else partial(teacher, training=False)
        self._mixtures: dict[int, tuple[Any, Mixture | None]] = {}

    def remember(self, outputs: Tensor, mixture: Mixture | None) -> None:
        """Keep a mixture while its outputs exist. Keras gives `compute_loss` only the outputs."""
        key, mixtures = id(outputs), self._mixtures
        mixtures[key] = (weakref.ref(outputs, lambda _: mixtures.pop(key, None)), mixture)

    def mixture_of(self, outputs: Tensor) -> Mixture | None:
        if id(outputs) not in self._mixtures:
            raise InputError(
                "Readable.compute_loss needs the very tensor that this model returned, to find the "
                "routing behind it. For the loss without the added terms, pass training=False."
            )
        return self._mixtures[id(outputs)][1]


class _Table(keras.Layer):
    """Puts the running table of a `Readable` into a weights file. A plain model's file has none."""

    def __init__(self, table: keras.Variable | None) -> None:
        super().__init__(name="readable")
        self._tables = lambda: [] if table is None else [table]

    def save_own_variables(self, store: Any) -> None:
        for table in self._tables():
            store["table"] = table

    def load_own_variables(self, store: Any) -> None:
        for table in self._tables():
            if "table" in list(store.keys()):
                table.assign(store["table"])


def _reshape(model: keras.Model, tree: Any, hierarchy: Hierarchy) -> None:
    if not isinstance(tree, SoftTree):
        raise InputError("A `hierarchy` is for a single tree, not a forest.")
    changes = hierarchy.pairs != tree.hierarchy
    tree.take_shape(hierarchy)
    forget_compiled(model, "predict_function", "test_function", "train_function")
    if changes and (stale := getattr(model, "optimizer", None)) is not None and stale.built:
        # It has state for the old weights, with which a saved model would not load.
        model.optimizer = type(stale).from_config(stale.get_config())
        model.optimizer.build(model.trainable_variables)


def _ends_in_tree(model: keras.Model) -> bool:
    return "soft" in getattr(model.layers[-1], "routings", ())
