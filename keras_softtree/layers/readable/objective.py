"""What a model is trained for, as far as the terms of `Readable` need to know."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import keras
from keras import losses

from keras_softtree.errors import InputError

_CROSS_ENTROPIES = (
    *(losses.SparseCategoricalCrossentropy, losses.sparse_categorical_crossentropy),
    *(losses.CategoricalCrossentropy, losses.categorical_crossentropy),
)
_IN_NEWER_KERAS = (
    *("SparseCategoricalFocalCrossentropy", "sparse_categorical_focal_crossentropy"),
    *("CategoricalGeneralizedCrossEntropy", "categorical_generalized_cross_entropy"),
)
_FOR_CLASSES = (
    *_CROSS_ENTROPIES,
    *(losses.CategoricalFocalCrossentropy, losses.categorical_focal_crossentropy),
    *(losses.KLDivergence, losses.kl_divergence),
    *(getattr(losses, name) for name in _IN_NEWER_KERAS if hasattr(losses, name)),
)
_FOR_LABELS = (
    *(losses.BinaryCrossentropy, losses.binary_crossentropy),
    *(losses.BinaryFocalCrossentropy, losses.binary_focal_crossentropy),
)
_SQUARED_ERRORS = (losses.MeanSquaredError, losses.mean_squared_error)
_ACROSS_ROWS = (losses.CTC, losses.ctc, losses.Circle, losses.circle)

Task = Literal["classes", "labels", "values"]
"""One class for each row, a yes or no for each output, or regression."""


class Objective(NamedTuple):
    task: Task
    row_loss: Callable[..., Any] | None = None
    """The loss of each row. None for plain cross-entropy or squared error, which are inlined."""
    from_logits: bool = False
    ignore_class: int | None = None
    reduction: str | None = "sum_over_batch_size"


def objective_of(activation: Any, compiled_loss: Any) -> Objective:
    """Read the task from the head's activation, or else from which of Keras's losses is used."""
    loss = losses.get(next(iter(keras.tree.flatten(compiled_loss)), None))
    is_object = isinstance(loss, losses.Loss)
    options = loss.get_config() if is_object else {}

    def is_among(kinds: tuple[Any, ...]) -> bool:
        return any(kind in kinds for kind in (loss, *type(loss).__mro__))

    if is_among(_ACROSS_ROWS):
        raise InputError(
            "Readable needs one target for each row, which CTC and circle losses do not have."
        )
    softmax, linear = (
        activation is a for a in (keras.activations.softmax, keras.activations.linear)
    )
    # After these activations, Keras only warns of `from_logits=True`.
    squashed = softmax or activation is keras.activations.sigmoid
    from_logits = bool(options.get("from_logits")) and not squashed
    exact_kind = type(loss) if is_object else loss
    task: Task
    if softmax or is_among(_FOR_CLASSES):
        task = "classes"
        plain = exact_kind in _CROSS_ENTROPIES and not options.get("label_smoothing")
        inlined = plain and (linear if from_logits else softmax)
    else:
        task = "labels" if is_among(_FOR_LABELS) else "values"
        inlined = exact_kind in _SQUARED_ERRORS and linear
    return Objective(
        task,
        None if inlined else loss.call if is_object else loss,
        from_logits,
        options.get("ignore_class"),
        options.get("reduction", "sum_over_batch_size"),
    )
