"""The recipe of "Convolutional Soft Decision Trees". The data's shape picks its set-up."""

from typing import Any

from keras_softtree.recipes.default import epochs_for
from keras_softtree.recipes.recipe import Recipe
from keras_softtree.recipes.rules import always, when
from keras_softtree.settings import Resolved


def _colour(schema: Any) -> bool:
    return bool(schema.is_image and schema.input_shape[2] != 1)


def _like_imagenet(schema: Any) -> bool:
    return _colour(schema) and schema.outputs > 100


def _like_cifar(schema: Any) -> bool:
    return _colour(schema) and not _like_imagenet(schema)


_OVERRIDES = (
    when(lambda c: c.schema.is_image, backbone="conv"),
    # The paper has none of these.
    always(cutout=0, dropout=0, weight_decay=0, patience=0, feature_fraction=1),
    when(lambda c: "depth" in c.options, hierarchy="none"),
    always(information_gain=0, path_loss=0, tree_loss=0, temperature=1, final_temperature=1),
    # As for MNIST and Fashion-MNIST.
    always(batch_size=256, epochs=100, learning_rate=0.01, keep_probability=0.5),
    when(lambda c: _colour(c.schema), batch_size=128, shift=4, flip=True),
    when(
        lambda c: _like_cifar(c.schema),
        epochs=lambda c: epochs_for(64_000, c),
        learning_rate=0.1,
        weight_decay=1e-4,
    ),
    when(lambda c: _like_imagenet(c.schema), epochs=40, validation_fraction=0),
)


def _schedule(settings: Resolved, schema: Any, steps_per_epoch: int) -> Any:
    from keras.optimizers import schedules

    rate = settings.learning_rate
    if _like_cifar(schema):  # A boundary is the last step at the old rate, and steps count from 0.
        return schedules.PiecewiseConstantDecay([31999, 47999], [rate, rate / 10, rate / 100])
    factor = 0.2 if _like_imagenet(schema) else 1.0
    return schedules.ExponentialDecay(rate, 10 * steps_per_epoch, factor, staircase=True)


def _optimizer(settings: Resolved, learning_rate: Any, undecayed: list[Any]) -> Any:
    from keras.optimizers import SGD

    return SGD(learning_rate, momentum=0.9, name="optimizer")


def _image_scaling(settings: Resolved, schema: Any, mean: Any, variance: Any) -> tuple[Any, Any]:
    return mean if _colour(schema) else 0.0, schema.pixel_max or 1.0


PAPER = Recipe(
    overrides=_OVERRIDES,
    schedule=_schedule,
    optimizer=_optimizer,
    decays_in_loss=True,  # `SGD(weight_decay=)` would bypass the momentum.
    image_scaling=_image_scaling,
    batch_norm=False,
    leaf_bias=False,
    shared_steps=False,
)
