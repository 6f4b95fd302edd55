"""The models that a user gives to training: a backbone of their own or from a hub, or a teacher."""

import tempfile
from functools import lru_cache
from pathlib import Path

import keras

from keras_softtree.conversion.last_layer import ends_in_head, split_head
from keras_softtree.data import Schema
from keras_softtree.errors import InputError, one_line
from keras_softtree.layers.tensors import Tensor
from keras_softtree.models.hub import hub_backbone
from keras_softtree.models.loaded import link_of
from keras_softtree.opening import find_model, keras_model_of
from keras_softtree.runs import Run
from keras_softtree.runs.keras_file import compiled_loss
from keras_softtree.settings import Resolved, is_preset


def fresh_copy(model: str | keras.Model) -> keras.Model:
    """A model in memory is copied through a file, which shows that the run will load."""
    if isinstance(model, str):
        return keras_model_of(model)
    with tempfile.TemporaryDirectory() as folder:
        keras.saving.save_model(model, path := Path(folder, f"{model.name}.keras"))
        return keras_model_of(path)


def call_on(model: keras.Model, inputs: Tensor) -> Tensor:
    try:
        outputs = model(inputs)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"The model '{model.name}' cannot take rows of shape {inputs.shape[1:]}: "
            f"{one_line(error)}"
        ) from error
    if not isinstance(outputs, keras.KerasTensor):
        raise InputError(f"The model '{model.name}' must return one tensor.")
    return outputs


def as_vectors(features: Tensor) -> Tensor:
    """Feature maps are averaged, and anything else is flattened."""
    if len(features.shape) == 4:
        features = keras.layers.GlobalAveragePooling2D()(features)
    return keras.layers.Flatten()(features)


def is_classifier(source: str | keras.Model) -> bool:
    """Whether a model is a run, ends in a softmax or a tree, or was compiled to classify."""
    return _is_classifier(source, _version(source))


def pretrained_backbone(settings: Resolved, schema: Schema) -> keras.Model:
    """A frozen model from raw inputs to features. The trials of a search all get the same one."""
    source = settings.backbone
    return _pretrained(source, _version(source), schema, settings.image_size)


def _version(source: str | keras.Model) -> int:
    """A number that changes when the model does."""
    if not isinstance(source, str):
        return hash((source.compiled, *(weights.tobytes() for weights in source.get_weights())))
    path = Path(source).expanduser()
    return hash(tuple(file.stat().st_mtime_ns for file in (path, *path.glob("*")) if file.exists()))


@lru_cache(1)
def _is_classifier(source: str | keras.Model, version: int) -> bool:
    model, found = keras_model_of(source), find_model(source)
    loss = compiled_loss(found) if isinstance(found, Path) else getattr(found, "loss", None)
    return isinstance(found, Run) or ends_in_head(model) or link_of(model, loss) is not None


@lru_cache(1)
def _pretrained(
    source: str | keras.Model, version: int, schema: Schema, size: tuple[int, int] | None
) -> keras.Model:
    if is_preset(source):
        body = hub_backbone(source, schema, size)
    else:
        body = fresh_copy(source)
        body = split_head(body)[0] if is_classifier(source) else body
    body.name = "body"
    inputs = keras.Input(schema.input_shape)
    backbone = keras.Model(inputs, as_vectors(call_on(body, inputs)), name="backbone")
    backbone.trainable = False
    return backbone
