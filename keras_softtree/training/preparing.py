"""Everything before the first step: loading the data, and making the head's trainer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from keras_softtree.data import Dataset, Schema, load_dataset
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError
from keras_softtree.extras import require_extra
from keras_softtree.heads import head_for, head_named
from keras_softtree.opening import keras_model_of
from keras_softtree.settings import BACKBONES, TABLE_CHOICES, Settings, is_preset
from keras_softtree.trainers.devices import choose_devices, claim_devices
from keras_softtree.trainers.trainer import Job, Trainer
from keras_softtree.training.dividing import balanced, divide, without_training_rows
from keras_softtree.training.hierarchies import hierarchy_for
from keras_softtree.training.resolving import inapplicable, refuse_unused, resolve

# With `fine_tune`, these are for the second stage. The first is as it would be without them all.
_OF_FINE_TUNING = (
    *("fine_tune", "epochs", "patience", "batch_size", "learning_rate", "mixed_precision"),
    *("shift", "flip", "cutout", "teacher", "distillation"),
)
_NOT_FOR_OWN_LOSS = ("boosting_rounds", "monotone", "loss", "quantile")


def load_for(data: Data | Dataset, settings: Settings, stored: Schema | None = None) -> Dataset:
    """Load DATA as these settings need it and, with a stored schema, as its run read it."""
    if extra := head_for(settings).extra:
        require_extra(extra)
    claim_devices(settings.replicas)
    if isinstance(data, Dataset):
        own = {"group": data.train.groups, "time": data.train.times, "test": data.test}
        if lacking := [name for name in own if settings.asks_for(name) and own[name] is None]:
            raise InputError(f"The data is loaded already. Give `{lacking[0]}` to load_dataset.")
        if stored and stored.is_legacy and data.schema.columns:
            columns = tuple(replace(column, legacy=True) for column in data.schema.columns)
            return replace(data, schema=replace(data.schema, columns=columns))
        return data
    task = settings.task or ("regression" if settings.loss or settings.quantile else None)
    dataset = load_dataset(
        data,
        regression=None if task is None else task == "regression",
        **_picture_sizes(settings),
        jpeg_draft=stored is None or stored.jpeg_draft,
        stored=stored,
        **{name: getattr(settings, name) for name in TABLE_CHOICES},
    )
    return dataset if settings.test is None else without_training_rows(dataset)


def prepare(
    dataset: Dataset,
    settings: Settings,
    callbacks: Sequence[Any] = (),
    loss: Any = None,
    may_use_xla: bool = True,
) -> Trainer:
    """Resolve the settings, and check that they can be trained."""
    refuse_unused(settings, inapplicable(settings, dataset))  # Before TensorFlow is imported.
    if loss is not None:
        refuse_unused(
            settings, {k: f"`{k}` cannot go with a Keras loss." for k in _NOT_FOR_OWN_LOSS}
        )
        settings = replace(settings, boosting_rounds=0)
    devices = choose_devices(settings.replicas)
    resolved = resolve(settings, dataset, devices.replicas)
    data = divide(dataset, resolved)
    data = balanced(data) if resolved.class_weight == "balanced" else data
    if resolved.quantile is not None:
        data = replace(data, schema=replace(data.schema, quantile=resolved.quantile))
    if settings.threshold == "auto" and not data.validation:
        raise InputError("`threshold='auto'` needs validation rows, and there are none.")
    for name in ("patience", "fine_tune"):
        if settings.asks_for(name) and not data.validation:
            raise InputError(f"`{name}` needs validation rows, and there are none.")
    if is_preset(resolved.backbone) and not resolved.pretrained:
        raise InputError("A preset is pretrained. To train it too, use `fine_tune=True`.")
    if not data.validation or (settings.patience is None and _stop_early(callbacks)):
        resolved = replace(resolved, patience=0)
    job = Job(resolved, data, devices, callbacks, loss, may_use_xla)
    if not resolved.pretrained:
        return _head_trainer(job)

    from keras_softtree.trainers.fine_tuning import FineTuner
    from keras_softtree.trainers.frozen import FrozenTrainer, on_features

    if not resolved.fine_tune:
        return FrozenTrainer(job, _head_trainer(on_features(job)))
    first = replace(settings.without(_OF_FINE_TUNING), pretrained=True)
    frozen = prepare(dataset, first, loss=loss, may_use_xla=may_use_xla)
    sharpened = replace(resolved, final_temperature=1.0)  # The first stage has done that.
    whole = _head_trainer(job._replace(settings=sharpened, data=frozen.job.data))
    return FineTuner(job._replace(data=frozen.job.data), frozen, whole)


def _head_trainer(job: Job) -> Trainer:
    job = job._replace(data=job.data.with_hierarchy(hierarchy_for(job)))
    return head_named(job.settings.head).trainer(job)


def _stop_early(callbacks: Sequence[Any]) -> bool:
    from keras.callbacks import EarlyStopping

    return any(isinstance(callback, EarlyStopping) for callback in callbacks)


def _picture_sizes(settings: Settings) -> dict[str, Any]:
    """The arguments of `load_dataset` that bring pictures to the size that the backbone takes."""
    size = settings.image_size
    if settings.backbone is None or settings.backbone in BACKBONES:
        return {"image_shape": size}
    if is_preset(settings.backbone):  # Smaller pictures are enlarged inside the model.
        from keras_softtree.models.hub import read_preprocessing

        return {"largest_size": size or read_preprocessing(settings.backbone).size}
    shape = getattr(keras_model_of(settings.backbone), "input_shape", [])[1:]
    fixed = len(shape) == 3 and all(isinstance(size, int) for size in shape)
    return {"image_shape": (*(size or shape[:2]), shape[2]) if fixed else size}
