"""Taking a classifier apart into its last layer and all that comes before."""

from typing import Any

import keras

from keras_softtree.errors import InputError, one_line
from keras_softtree.layers import Readable, TreeLayer
from keras_softtree.layers.tensors import Tensor

# By name, since the classes of `keras.ops` are not public.
_SQUASHING = ("Activation", "Softmax", "LogSoftmax", "Sigmoid")


def as_graph(model: keras.Model, batch: Any) -> keras.Model:
    """A trained model as a functional or Sequential one. A subclass is traced for a batch."""
    model = model.model if isinstance(model, Readable) else model
    if not isinstance(model, keras.Model) or not model.built:
        raise InputError("This needs a trained Keras model.")
    if _is_graph(model):
        return model

    def placeholder(rows: Any) -> Tensor:
        dtype = keras.backend.standardize_dtype(rows.dtype)
        return keras.Input(rows.shape[1:], dtype=None if "float" in dtype else dtype)

    inputs = keras.tree.map_structure(placeholder, batch)
    try:
        return keras.Model(inputs, model.call(inputs), name=model.name)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The `call` of '{model.name}' must use only layers and keras.ops: {one_line(error)}"
        ) from error


def split_head(model: keras.Model) -> tuple[keras.Model, Any]:
    """The model up to its last layer, with the same weights, and that layer.

    The layer may lie inside a nested model. An activation after it is left out.
    """
    if len(model.outputs) > 1:
        raise InputError(f"This needs a model with one output, not {len(model.outputs)}.")
    cut = _tail(model)

    def skip_or_call(layer: keras.Layer, *arguments: Tensor, **options: Any) -> Tensor:
        if layer not in cut:
            return layer(*arguments, **options)
        if isinstance(layer, keras.Sequential):
            outputs = arguments[0]
            for inner in layer.layers:
                outputs = skip_or_call(inner, outputs)
            return outputs
        if isinstance(layer, keras.Model):
            body = keras.models.clone_model(layer, None, lambda same: same, skip_or_call)
            return arguments[0] if body.outputs[0] is body.inputs[0] else body(*arguments)
        return arguments[0] if arguments else options["inputs"]

    if isinstance(model, keras.Sequential):
        inputs = keras.Input(batch_shape=model.inputs[0].shape, dtype=model.inputs[0].dtype)
        return keras.Model(inputs, skip_or_call(model, inputs)), cut[-1]
    return keras.models.clone_model(model, None, lambda same: same, skip_or_call), cut[-1]


def ends_in_head(model: keras.Model) -> bool:
    """Whether a model's last layer is a tree, or gives a softmax."""
    return any(
        isinstance(layer, TreeLayer)
        or type(layer).__name__ in ("Softmax", "LogSoftmax")
        or getattr(layer, "activation", None) is keras.activations.softmax
        for layer in _tail(model)
    )


def _is_graph(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.Sequential | keras.Function)


def _tail(layer: keras.Layer) -> list[Any]:
    """The model, the activations at its end, and so on inwards to its last other layer."""
    if not _is_graph(layer):
        return [layer]
    tail = [layer]
    for inner in reversed(layer.operations if isinstance(layer, keras.Function) else layer.layers):
        if type(inner).__name__ not in _SQUASHING:
            return tail + _tail(inner)
        tail.append(inner)
    return tail
