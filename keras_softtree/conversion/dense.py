"""A classifier that ends in `Dense`, as one that ends in a `ClassTree` with the same answers."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_softtree.columns import distinct
from keras_softtree.conversion.induction import batches, induce, with_first
from keras_softtree.conversion.last_layer import as_graph, split_head
from keras_softtree.errors import InputError
from keras_softtree.layers import ClassTree
from keras_softtree.trees.groups import numbered, parse

_TOLERANCE, _HALF_PRECISION_TOLERANCE = 1e-5, 2e-2


def from_dense(
    model: keras.Model,
    x: Any,
    y: Any = None,
    *,
    hierarchy: Any = None,
    class_names: Sequence[str] | None = None,
) -> keras.Model:
    """A model with the same class probabilities, whose last layer is a pooled `ClassTree`.

    Nothing is trained. The tree gets a copy of the dense layer's weights, and the two models share
    all other layers. The result is checked against `model` on the first batch.

    Args:
        model: A model that ends in `Dense`, with a softmax or as logits.
            One unit, with a sigmoid or as a logit, gives two classes.
        x: As for `induce_hierarchy`.
        y: As for `induce_hierarchy`.
        hierarchy: Your own groups, as for `ClassTree`. The data splits those of more than two.
        class_names: The classes in order, if `hierarchy` has names in place of numbers.
    """
    return convert_dense(model, batches(x, y), hierarchy, class_names)


def convert_dense(
    model: keras.Model,
    rows: Iterable[tuple[Any, Any]],
    hierarchy: Any,
    class_names: Sequence[str] | None,
) -> keras.Model:
    first, rows = with_first(rows)
    model = as_graph(model, first)
    body, dense = split_head(model)
    if not isinstance(dense, keras.layers.Dense) or dense.quantization_mode:
        raise InputError(
            f"This needs a model that ends in an unquantized Dense layer, and '{model.name}' ends "
            f"in a {type(dense).__name__}."
        )
    kernel = ops.convert_to_numpy(dense.kernel)
    bias = ops.convert_to_numpy(dense.bias) if dense.use_bias else np.zeros(dense.units)
    if dense.units == 1:
        kernel, bias = np.c_[0 * kernel, kernel], np.r_[0, bias]
    names = None if class_names is None else distinct(map(str, class_names))
    if names is not None and len(names) != len(bias):
        raise InputError(f"There are {len(names)} `class_names` for {len(bias)} classes.")
    group = None if hierarchy is None else numbered(parse(hierarchy), names, len(bias))

    found = induce(model, rows, group)
    name = distinct([*(layer.name for layer in body.layers), "class_tree"])[-1]
    tree = ClassTree(found, name=name, dtype=dense.dtype_policy, trainable=dense.trainable)
    converted = keras.Model(body.input, tree(body.outputs[0]), name=model.name)
    tree.set_weights([kernel, bias])
    _check(model, converted, first, dense.compute_dtype)
    return converted


def _check(model: keras.Model, converted: keras.Model, inputs: Any, dtype: str) -> None:
    outputs, found = (
        ops.cast(keras.tree.flatten(each(inputs, training=False))[0], "float32")
        for each in (model, converted)
    )
    if outputs.shape[-1] == 1:
        found, readings = found[..., 1:], [outputs, ops.sigmoid(outputs)]
    else:
        readings = [outputs, ops.softmax(outputs)]
    gap = min(float(ops.convert_to_numpy(ops.max(ops.abs(found - own)))) for own in readings)
    if not gap <= (_HALF_PRECISION_TOLERANCE if "16" in dtype else _TOLERANCE):
        raise InputError(
            f"'{model.name}' cannot be converted: its outputs are neither the logits of its last "
            f"Dense layer nor their softmax. The probabilities would differ by {gap:.2g}."
        )
