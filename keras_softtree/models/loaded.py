"""Any Keras model, together with what is known or can be found out about its data."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_softtree.columns import UNKNOWN, consistent
from keras_softtree.data.schema import INPUTS, Schema, check_class_names
from keras_softtree.errors import InputError
from keras_softtree.layers.column_codes import behind_columns, table_fields
from keras_softtree.layers.finding import all_layers, find_trees, record_calls
from keras_softtree.layers.readable.objective import objective_of
from keras_softtree.layers.tensors import Tensor
from keras_softtree.layers.tree_layer import TreeCall


class LoadedModel:
    """A model to score, explain or export. `opening.load_model` describes the arguments.

    Attributes:
        model: The model or, for a table, the part of it that takes a matrix of codes.
        inputs: The shape and dtype of each input, by name.
        link: Turns a classifier's outputs into one probability for each class.
        class_names: None unless it classifies.
        schema: None unless it has one input and one flat output.
        refuses_nan: Whether NaN is known to be a mistake. To other models it may mean "missing".
    """

    def __init__(
        self,
        model: keras.Model,
        stored: Schema | None,
        link: Callable[[Tensor], Tensor] | None,
        class_names: Sequence[str] | None,
        pixel_max: float | None,
        target: str | None,
        input_shape: Sequence[int] | None,
    ) -> None:
        self.model, self._table = behind_columns(model), table_fields(model)
        self.columns = self._table["columns"]
        self.inputs, self.trees = _inputs(self.model, input_shape), find_trees(self.model)
        self.link = link or _unchanged
        self.refuses_nan = stored is not None and not stored.is_table
        self.schema, self.class_names = stored, stored.class_names if stored else None
        if stored is None:
            self._infer(class_names)
        if self.schema is not None:
            self.schema = self.schema.overridden(class_names, pixel_max, target)
            self.class_names = self.schema.class_names

    def flat_schema(self) -> Schema:
        if self.schema is None:
            raise InputError("This needs a model with one input and one flat output.")
        return self.schema

    def forward(self, inputs: dict[str, Any]) -> tuple[Any, list[TreeCall]]:
        """The model's own outputs, and the calls of its trees."""
        tensors = [ops.convert_to_tensor(inputs[name]) for name in self.inputs]
        structure = self.model.input if isinstance(self.model, keras.Function) else None
        packed = (
            tensors[0] if structure is None else keras.tree.pack_sequence_as(structure, tensors)
        )
        with record_calls(self.trees) as calls:
            return self.model(packed, training=False), calls

    def probe(self, rows: int) -> dict[str, np.ndarray]:
        """Made-up inputs, for when there is no data."""
        random = np.random.default_rng(0)

        def draw(spec: keras.KerasTensor) -> np.ndarray:
            shape = (rows, *spec.shape[1:])
            if self.columns:
                codes = random.normal(size=shape) * 10 ** random.uniform(-1, 4, shape)
                for cells, column in zip(codes.T, self.columns, strict=True):
                    if column.categories is not None:
                        cells[:] = random.integers(UNKNOWN, len(column.categories), rows)
                return consistent(self.columns, np.where(random.random(shape) < 0.1, np.nan, codes))
            if self.schema and self.schema.pixel_max:
                brightness = random.random((rows, 1, 1, 1))
                return (
                    np.rint(random.random(shape) * brightness * 255) * self.schema.pixel_max / 255
                )
            if keras.backend.is_float_dtype(spec.dtype):
                return random.normal(size=shape)
            return random.integers(2, size=shape)

        return {name: draw(spec).astype(spec.dtype) for name, spec in self.inputs.items()}

    def _infer(self, class_names: Sequence[str] | None) -> None:
        """A model classifies if it returns probabilities."""
        with in_float32(self.model):
            outputs, calls = self.forward(self.probe(8))
        single = ops.is_tensor(outputs)
        if single and _are_probabilities(ops.convert_to_numpy(outputs)):
            self.link = _unchanged  # Whatever the loss says.
        values = ops.convert_to_numpy(self.link(outputs)) if single else np.zeros((1, 1))
        count, classifies = values.shape[-1], _are_probabilities(values)
        if classifies or class_names is not None:
            names = [str(number) for number in range(count)] if class_names is None else class_names
            self.class_names = check_class_names(names, count if classifies else None)
        first, *others = self.inputs.values()
        if single and not others and values.ndim == 2:
            shape = tuple(first.shape[1:])
            pixel_max = _rescaled_from(self.model) if len(shape) == 3 else None
            self.schema = Schema(shape, pixel_max, self.class_names, count, **self._table)
            if classifies and calls and calls[-1].outputs is outputs:
                self.schema = replace(self.schema, hierarchy=calls[-1].tree.groups)


def _are_probabilities(values: np.ndarray) -> bool:
    return values.shape[-1] > 1 and values.min() >= 0 and np.allclose(values.sum(-1), 1, atol=1e-5)


def _unchanged(outputs: Tensor) -> Tensor:
    return outputs


def _normalised(scores: Tensor) -> Tensor:
    """As Keras's cross-entropy reads scores that are not logits."""
    return scores / ops.sum(scores, axis=-1, keepdims=True)


def link_of(
    model: keras.Model, loss: Any, assume_logits: bool = False
) -> Callable[[Tensor], Tensor] | None:
    """What makes class probabilities of logits or of one sigmoid, if the model returns those."""
    activation = getattr(model.layers[-1], "activation", None) if model.layers else None
    with suppress(ValueError, TypeError, AttributeError):  # A custom loss, or several outputs.
        stock = keras.losses.deserialize(loss) if isinstance(loss, dict) else loss
        objective = objective_of(activation, stock)
        if objective.task == "classes":
            return ops.softmax if objective.from_logits else _normalised
        uncompiled_sigmoid = loss is None and activation is keras.activations.sigmoid
        if (objective.task == "labels" or uncompiled_sigmoid) and model.outputs[0].shape[-1] == 1:
            squash = ops.sigmoid if objective.from_logits else _unchanged
            return lambda yes: ops.concatenate([1 - squash(yes), squash(yes)], axis=-1)
    return ops.softmax if assume_logits and loss is None else None


@contextmanager
def in_float32(model: keras.Model) -> Iterator[None]:
    """Switch mixed-precision layers to float32 inside the block. TFLite cannot convert them."""
    mixed = [
        (layer, layer.dtype_policy)
        for layer in all_layers(model)
        if layer.dtype_policy.name.startswith("mixed_")
    ]
    try:
        for layer, _ in mixed:
            layer.dtype_policy = "float32"
        yield
    finally:
        for layer, policy in mixed:
            layer.dtype_policy = policy


def _rescaled_from(model: keras.Model) -> float | None:
    """255, if the model starts by scaling pixels of that range to 0..1 or -1..1."""
    first = next((x for x in model.layers if not isinstance(x, keras.layers.InputLayer)), None)
    scale = first.scale if isinstance(first, keras.layers.Rescaling) else None
    return 255 if isinstance(scale, float) and round(255 * scale, 4) in (1, 2) else None


def _inputs(model: keras.Model, input_shape: Sequence[int] | None) -> dict[str, keras.KerasTensor]:
    if not model.built:
        raise InputError("The model has no weights yet. Train it, or load it, first.")
    inputs = getattr(model, "inputs", None) or []
    if len(inputs) > 1:
        found = [(re.sub(r"\W", "_", x.name), x.shape[1:], x.dtype) for x in inputs]
    elif inputs:
        found = [(INPUTS, input_shape or inputs[0].shape[1:], inputs[0].dtype)]
    else:
        built_for = (model.get_build_config() or {}).get("input_shape") or (None, None)
        found = [(INPUTS, input_shape or built_for[1:], "float32")]
    for name, shape, dtype in found:
        if not all(isinstance(size, int) for size in shape):
            raise InputError(
                f"This needs the full shape of one row, and '{name}' has {tuple(shape)}. Give the "
                "model a keras.Input of fixed shape or, to export it in Python, pass `input_shape`."
            )
        if dtype == "string":
            raise InputError(f"This needs a model that takes numbers, and '{name}' is a string.")
    return {name: keras.KerasTensor((None, *shape), dtype) for name, shape, dtype in found}
