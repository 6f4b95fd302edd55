"""From settings and data to a model."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_softtree.columns import behind_columns, columns_of
from keras_softtree.data import Schema, Split
from keras_softtree.errors import InputError
from keras_softtree.layers import SoftForest, SoftTree, TableFeatures
from keras_softtree.layers.finding import all_layers, head_tree
from keras_softtree.layers.memory import weights_gb
from keras_softtree.layers.tensors import Tensor
from keras_softtree.models import assemble, conv_backbone, mlp_head, wide_resnet
from keras_softtree.models.backbones import project
from keras_softtree.runs import Run, load_keras_file
from keras_softtree.training import recipes
from keras_softtree.training.features import fit_features
from keras_softtree.training.settings import BACKBONES, Settings
from keras_softtree.trees import TreeShape

_STATISTICS_ROWS = 20_000
_FOREST_SETTINGS = ("num_trees", "feature_fraction", "row_fraction")


def input_statistics(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each input value, over a sample of the rows."""
    sample = split.sample(_STATISTICS_ROWS)
    first = sample.inputs(slice(1)).astype(np.float64)  # Keeps the sums small, so they are exact.
    total, squares = np.zeros((2, *first.shape[1:]))
    for inputs, _ in sample.batches():
        total += (inputs - first).sum(axis=0)
        squares += np.square(inputs - first).sum(axis=0)
    shift = total / len(sample)
    return first[0] + shift, np.maximum(squares / len(sample) - shift**2, 0)


class Fitted(NamedTuple):
    """What a model takes from its training rows before the first step."""

    preprocessing: Callable[[], keras.Layer]
    start: SoftTree | None = None
    """The softened CART whose shape and weights the head starts with."""


def fit_inputs(settings: Settings, schema: Schema, rows: Split) -> Fitted:
    if schema.columns is not None:
        style = "raw" if settings.classic else "binned" if settings.head == "forest" else "scaled"
        return Fitted(partial(TableFeatures, fit_features(rows, schema, style), name="features"))
    if settings.classic:
        return Fitted(keras.layers.Flatten)
    return Fitted(partial(recipes.input_scaling, settings, schema, *input_statistics(rows)))


def build_model(
    settings: Settings,
    schema: Schema,
    fitted: Fitted,
    *,
    policy: str = "float32",
    synchronized: bool = False,
) -> keras.Model:
    """Build the model that resolved settings describe. It takes raw inputs, or a table's codes."""
    with _dtype_policy(policy):
        stages: list[Any]
        if settings.backbone in BACKBONES:
            stages = [fitted.preprocessing(), partial(_backbone, settings, synchronized)]
        else:
            stages = [partial(_own_backbone, settings, synchronized)]
        head = partial(_head, settings, schema, fitted.start)
        return assemble(schema.input_shape, [*stages, head])


def own_model(model: str | keras.Model) -> keras.Model:
    """A fresh copy of a user's model, by way of a file, as the finished run will be opened."""
    if isinstance(model, str):
        return Run(model).model if Path(model).is_dir() else load_keras_file(Path(model))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{model.name}.keras")
        keras.saving.save_model(model, path)
        return load_keras_file(path)


def backbone_input_shape(settings: Settings) -> tuple[int, ...] | None:
    """The picture shape that the settings ask for, if any."""
    if settings.backbone is None or settings.backbone in BACKBONES:
        return settings.image_size
    shape = getattr(own_model(settings.backbone), "input_shape", [])[1:]
    fixed = len(shape) == 3 and all(isinstance(size, int) for size in shape)
    return (*(settings.image_size or shape[:2]), shape[2]) if fixed else settings.image_size


def build_teacher(
    settings: Settings, schema: Schema, mean: np.ndarray, spread: np.ndarray
) -> keras.Model | None:
    """The teacher, with its outputs standardised as the targets are."""
    if settings.teacher is None:
        return None
    is_run = isinstance(settings.teacher, str) and Path(settings.teacher).is_dir()
    if is_run and Run(settings.teacher).schema != schema:
        raise InputError(f"The teacher {settings.teacher} has other inputs or classes than DATA.")
    teacher = own_model(settings.teacher)
    if columns_of(teacher) != schema.columns:
        raise InputError("The teacher has other columns or categories than DATA.")
    outputs = _call_own(behind_columns(teacher), inputs := keras.Input(schema.input_shape))
    if tuple(outputs.shape[1:]) != (schema.outputs,):
        raise InputError(
            f"The teacher's outputs have shape {outputs.shape[1:]}, not ({schema.outputs},)."
        )
    scaling = keras.layers.Rescaling((1 / spread).tolist(), (-mean / spread).tolist())
    return keras.Model(inputs, scaling(outputs))


def unscale_head(model: keras.Model, mean: np.ndarray, spread: np.ndarray) -> None:
    """Make a head that was trained on standardised targets answer in the targets' own units."""
    head = model.layers[-1]
    part = head_tree(head).leaves if isinstance(head, SoftTree) else head
    offsets = part.bias if hasattr(part, "bias") else part.kernel
    if offsets is not part.kernel:
        kernel = part.kernel.numpy()
        part.kernel.assign(kernel * (spread[:, None] if kernel.ndim == 3 else spread))
    offsets.assign(offsets.numpy() * spread + mean)


@contextmanager
def _dtype_policy(name: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def _backbone(settings: Settings, synchronized: bool, inputs: Tensor) -> Tensor:
    shared: dict[str, Any] = {"dropout": settings.dropout, "synchronized": synchronized}
    if settings.backbone == "none":
        return project(keras.layers.Flatten()(inputs), 0, settings.dropout)
    if settings.backbone == "conv":
        if len(inputs.shape) == 4:
            _check_projection(settings, inputs)
        batch_norm = settings.recipe != "paper"
        return conv_backbone(inputs, settings.z_dim, batch_norm=batch_norm, **shared)
    return wide_resnet(inputs, settings.z_dim, width=int(settings.backbone[-1]), **shared)


def _check_projection(settings: Settings, inputs: Tensor) -> None:
    """The conv backbone's last layer grows with the image: two pools, then 32 channels."""
    needed = weights_gb(math.prod(side // 4 for side in inputs.shape[1:3]) * 32 * settings.z_dim)
    if needed > settings.memory_limit_gb:
        raise InputError(
            f"On rows of shape {inputs.shape[1:]}, the conv backbone needs about {needed:.3g} GB, "
            f"past the memory limit of {settings.memory_limit_gb:g} GB. Use smaller images or a "
            "WRN, or raise `memory_limit_gb`."
        )


def _own_backbone(settings: Settings, synchronized: bool, inputs: Tensor) -> Tensor:
    backbone = own_model(settings.backbone)
    backbone.name = "backbone"
    policy = keras.config.dtype_policy()
    for layer in all_layers(backbone):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = synchronized
        is_mixed = layer.dtype_policy.name.startswith("mixed_")
        if is_mixed or (layer.weights and layer.dtype_policy.name == "float32"):
            layer.dtype_policy = policy
    features = _call_own(backbone, inputs)
    if len(features.shape) == 4:
        features = keras.layers.GlobalAveragePooling2D()(features)
    return project(keras.layers.Flatten()(features), settings.z_dim, settings.dropout)


def _call_own(model: keras.Model, inputs: Tensor) -> Tensor:
    try:
        outputs = model(inputs)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"The model '{model.name}' cannot take rows of shape {inputs.shape[1:]}: "
            f"{' '.join(str(error).split())[:300]}"
        ) from error
    if not isinstance(outputs, keras.KerasTensor):
        raise InputError(f"The model '{model.name}' must return one tensor.")
    return outputs


def _head(settings: Settings, schema: Schema, start: SoftTree | None, features: Tensor) -> Tensor:
    if settings.head == "mlp":
        softmax = not settings.regression
        return mlp_head(features, settings.hidden_units, schema.outputs, softmax=softmax)
    penalised = settings.l1 or settings.l2
    shape = TreeShape.complete(settings.depth) if start is None else start.shape
    forest = {name: getattr(settings, name) for name in _FOREST_SETTINGS}
    kind = partial(SoftForest, **forest) if settings.head == "forest" else SoftTree
    tree = kind(
        depth=shape.depth,
        leaf_nodes=None if shape.is_complete else shape.leaf_nodes,
        linear_leaves=settings.leaves == "linear",
        num_classes=None if settings.regression else schema.outputs,
        units=schema.outputs if settings.regression else None,
        leaf_bias=settings.regression or settings.recipe != "paper" or settings.soften,
        keep_probability=settings.keep_probability,
        drop_mode=settings.drop_mode,
        temperature=settings.temperature,
        gate_regularizer=keras.regularizers.L1L2(settings.l1, settings.l2) if penalised else None,
        memory_limit_gb=settings.memory_limit_gb,
        name=settings.head,
    )
    tree.check_memory(features.shape[-1], settings.batch_size // settings.replicas)
    outputs = tree(features)
    if start is not None:
        tree.gates.set_weights([w * settings.temperature for w in start.gates.get_weights()])
        tree.leaves.set_weights(start.leaves.get_weights())
    return outputs
