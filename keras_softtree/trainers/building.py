"""Building the model that is trained by gradient descent."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras

from keras_softtree.errors import InputError
from keras_softtree.layers.finding import all_layers
from keras_softtree.layers.memory import weights_gb
from keras_softtree.layers.tensors import Tensor
from keras_softtree.models import assemble, conv_backbone, fast_backbone, wide_resnet
from keras_softtree.models.backbones import project
from keras_softtree.settings import BACKBONES, Resolved
from keras_softtree.trainers.given_models import (
    as_vectors,
    call_on,
    fresh_copy,
    pretrained_backbone,
)
from keras_softtree.trainers.trainer import Job

_WHITENING_VALUES = 2_000_000


def build_model(
    job: Job,
    preprocessing: Callable[[], keras.Layer],
    head: Callable[[Tensor], Tensor],
    *,
    policy: str = "float32",
    synchronized: bool = False,
) -> keras.Model:
    """A new model that takes raw inputs, or a table's codes."""
    with _dtype_policy(policy):
        stages: list[Any]
        if job.settings.backbone in BACKBONES:
            stages = [scaling := preprocessing(), partial(_backbone, job, scaling, synchronized)]
        elif job.settings.fine_tune:
            stages = [_unfrozen(job, synchronized), preprocessing(), partial(_flat, job.settings)]
        else:
            stages = [partial(_own_backbone, job.settings, synchronized)]
        return assemble(job.data.schema.input_shape, [*stages, head])


@contextmanager
def _dtype_policy(name: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def _flat(settings: Resolved, inputs: Tensor) -> Tensor:
    return project(keras.layers.Flatten()(inputs), settings.z_dim, settings.dropout)


def _backbone(job: Job, scaling: keras.Layer, synchronized: bool, inputs: Tensor) -> Tensor:
    settings = job.settings
    shared: dict[str, Any] = {"dropout": settings.dropout, "synchronized": synchronized}
    if settings.backbone == "none":
        return _flat(settings, inputs)
    if settings.backbone == "fast":
        rows = job.data.train.sample(math.ceil(_WHITENING_VALUES / job.data.schema.input_size))
        sample = keras.ops.convert_to_numpy(scaling(rows.inputs()))
        return fast_backbone(inputs, settings.z_dim, sample=sample, **shared)
    if settings.backbone == "conv":
        if job.data.schema.is_image:
            _check_projection(settings, inputs)
        return conv_backbone(inputs, settings.z_dim, batch_norm=job.recipe.batch_norm, **shared)
    return wide_resnet(inputs, settings.z_dim, width=int(settings.backbone[-1]), **shared)


def _check_projection(settings: Resolved, inputs: Tensor) -> None:
    """The conv backbone's last layer grows with the image: two pools, then 32 channels."""
    needed = weights_gb(math.prod(side // 4 for side in inputs.shape[1:3]) * 32 * settings.z_dim)
    if needed > settings.memory_limit_gb:
        raise InputError(
            f"On rows of shape {inputs.shape[1:]}, the conv backbone needs about {needed:.3g} GB, "
            f"past the memory limit of {settings.memory_limit_gb:g} GB. Use smaller images or a "
            "WRN, or raise `memory_limit_gb`."
        )


def _own_backbone(settings: Resolved, synchronized: bool, inputs: Tensor) -> Tensor:
    backbone = _to_train(settings.backbone, synchronized)
    return project(as_vectors(call_on(backbone, inputs)), settings.z_dim, settings.dropout)


def _unfrozen(job: Job, synchronized: bool) -> keras.Model:
    """Batch norm stays frozen. New statistics would undo what the head has learnt."""
    backbone = _to_train(pretrained_backbone(job.settings, job.data.schema), synchronized)
    backbone.trainable = True
    for layer in all_layers(backbone):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
    return backbone


def _to_train(source: str | keras.Model, synchronized: bool) -> keras.Model:
    """A copy of a backbone, in this run's precision."""
    backbone = fresh_copy(source)
    backbone.name = "backbone"
    policy = keras.config.dtype_policy()
    for layer in all_layers(backbone):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = synchronized
        is_mixed = layer.dtype_policy.name.startswith("mixed_")
        if is_mixed or (layer.weights and layer.dtype_policy.name == "float32"):
            layer.dtype_policy = policy
    return backbone
