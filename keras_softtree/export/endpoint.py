"""A Keras model as a function from named inputs to named outputs."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.columns import behind_columns, columns_of
from keras_softtree.columns.column import UNKNOWN
from keras_softtree.data import Schema
from keras_softtree.errors import InputError
from keras_softtree.layers.finding import all_layers
from keras_softtree.layers.observing import observe_trees
from keras_softtree.readable import Readable
from keras_softtree.runs import Run
from keras_softtree.scoring.runtime import require_tensorflow

ModelOrRun: TypeAlias = keras.Model | str | os.PathLike[str]
Arrays = dict[str, np.ndarray]

INPUTS = "inputs"
"""The name of a model's only input."""


class Opened(NamedTuple):
    """A Keras model, with what is known of its data."""

    model: keras.Model
    class_names: Sequence[str] | None
    white: float | None
    schema: Schema | None = None
    """That of its run, if it is from one."""


def open_keras(model: ModelOrRun, class_names: Sequence[str] | None, white: float | None) -> Opened:
    require_tensorflow()
    if isinstance(model, keras.Model):
        return Opened(model.model if isinstance(model, Readable) else model, class_names, white)
    run = model if isinstance(model, Run) else Run(model)
    names = run.schema.class_names if class_names is None else class_names
    return Opened(run.model, names, run.schema.white, run.schema)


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


class Endpoint:
    """What an export computes.

    Attributes:
        model: The model or, for a table, the part of it that takes a matrix of codes.
        specs: The inputs, by name.
        schema: For a model with one input and one flat output, what `evaluate` needs to know.
        refuses_nan: Whether NaN is known to be a mistake. To other models it may mean "missing".
    """

    def __init__(
        self, opened: Opened, input_shape: Sequence[int] | None = None, scores_only: bool = False
    ) -> None:
        self._scores_only = scores_only
        model, class_names, white, stored = opened
        self.model, self.columns = behind_columns(model), columns_of(model)
        self.specs = _input_specs(self.model, input_shape)
        self.refuses_nan = stored is not None and self.columns is None
        first, *others = self.specs.values()
        self._white = white if not others and first.shape.rank == 4 else None
        sample, calls = self._run(self.probe(8))
        self.routes_hard = any(call.one_path for call in calls)
        self.class_names = _class_names(sample, class_names)
        self.schema = None
        if not others and tf.is_tensor(sample) and sample.shape.rank == 2:
            shape = tuple(first.shape[1:])
            found = Schema(shape, self._white, self.class_names, sample.shape[1], self.columns)
            self.schema = replace(stored, class_names=self.class_names) if stored else found

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        result, calls = self._run(inputs)
        if self.class_names is not None:
            outputs = {"probabilities": result}
            if not self._scores_only:  # A float argmax is no TFLite builtin.
                outputs["class_index"] = tf.math.top_k(result).indices[..., 0]
        elif isinstance(result, dict):
            outputs = dict(result)
        elif isinstance(result, list | tuple):
            names = getattr(self.model, "output_names", None)
            outputs = dict(
                zip(names or [f"value_{i}" for i in range(len(result))], result, strict=True)
            )
        else:
            outputs = {"value": result}
        if calls and not self._scores_only:
            outputs["leaf"] = calls[-1].tree.leaf_index(calls[-1].inputs)
        return outputs

    def probe(self, rows: int) -> Arrays:
        """Made-up inputs, for checking an export when there is no data."""
        random = np.random.default_rng(0)

        def draw(spec: tf.TensorSpec) -> np.ndarray:
            shape = (rows, *spec.shape[1:])
            if self.columns:
                codes = random.normal(size=shape) * 10 ** random.uniform(-1, 4, shape)
                for cells, column in zip(codes.T, self.columns, strict=True):
                    if column.categories is not None:
                        cells[:] = random.integers(UNKNOWN, len(column.categories), rows)
                return np.where(random.random(shape) < 0.1, np.nan, codes)
            if self._white:
                brightness = random.random((rows, 1, 1, 1))
                return np.rint(random.random(shape) * brightness * 255) * self._white / 255
            return (
                random.normal(size=shape)
                if spec.dtype.is_floating
                else random.integers(2, size=shape)
            )

        return {name: draw(s).astype(s.dtype.as_numpy_dtype) for name, s in self.specs.items()}

    def _run(self, inputs: dict[str, Any]) -> tuple[Any, list[Any]]:
        tensors = [tf.convert_to_tensor(inputs[name]) for name in self.specs]
        structure = self.model.input if isinstance(self.model, keras.Function) else None
        packed = (
            tensors[0] if structure is None else keras.tree.pack_sequence_as(structure, tensors)
        )
        with observe_trees() as calls:
            return self.model(packed, training=False), calls


def _input_specs(model: keras.Model, input_shape: Sequence[int] | None) -> dict[str, tf.TensorSpec]:
    if not model.built:
        raise InputError("The model has no weights yet. Train it, or load it, before exporting.")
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
                f"An export needs the full shape of one row, and '{name}' has {tuple(shape)}. "
                "Pass `input_shape`."
            )
        if dtype == "string":
            raise InputError(f"An export takes numbers, and the input '{name}' is a string.")
    return {name: tf.TensorSpec((None, *shape), dtype, name) for name, shape, dtype in found}


def _class_names(sample: Any, given: Sequence[str] | None) -> tuple[str, ...] | None:
    """A model classifies if it returns probabilities."""
    values = np.asarray(sample) if tf.is_tensor(sample) else np.zeros((1, 1))
    count = values.shape[-1]
    classifies = count > 1 and values.min() >= 0 and np.allclose(values.sum(axis=-1), 1, atol=1e-5)
    if given is None:
        return tuple(map(str, range(count))) if classifies else None
    if not classifies or len(given) != count:
        returns = f"{count} probabilities" if classifies else "something else"
        raise InputError(
            f"{len(given)} class names need a model that returns as many probabilities. "
            f"This one returns {returns}."
        )
    return tuple(map(str, given))
