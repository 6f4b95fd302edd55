"""From labels as a source has them to a model's class numbers or regression targets."""

from collections.abc import Iterable

import numpy as np

from keras_softtree.data.schema import Schema
from keras_softtree.data.source import Labels
from keras_softtree.errors import InputError, listing
from keras_softtree.names import numbers_by_name


def find_classes(labels: Labels, where: str) -> tuple[str, ...]:
    """The class names of training labels: the source's own, or else the sorted values."""
    values = _class_values(labels, where)
    is_indexed = _is_indexed(labels, values)
    present = (np.bincount(values).nonzero()[0] if is_indexed else np.unique(values)).tolist()
    if values.dtype.kind == "i" and present[0] < 0 and present != [-1, 1]:
        raise InputError(
            f"The label {present[0]} in {where} is outside the classes, which count from 0. "
            "Leave out unlabelled rows."
        )
    names = tuple(labels.names if is_indexed else map(str, present))  # type: ignore[arg-type]
    if len(present) < 2:
        only = names[present[0]] if is_indexed else present[0]
        raise InputError(f"There is a single class, '{only}', in {where}. Two or more are needed.")
    if len(present) > max(20, len(values) * 0.9):
        raise InputError(
            f"Nearly every row in {where} has a label of its own ({len(present):,} in "
            f"{len(values):,} rows). For a numeric target, set the task to regression."
        )
    return names


def has_rare_class(sizes: Iterable[int]) -> bool:
    """Whether one class has more than four times the rows of another that has any."""
    present = [size for size in sizes if size]
    return bool(present and max(present) > 4 * min(present))


def are_numbered(labels: Labels) -> bool:
    """Whether the source gives each class both a name and a number."""
    return labels.names is not None and labels.numbered and labels.values.dtype.kind not in "US"


def encode(labels: Labels, schema: Schema, where: str) -> np.ndarray:
    """Targets as `Split` holds them."""
    if not schema.is_classification:
        targets = regression_targets(labels, where, np.float64 if schema.origin else np.float32)
        if targets.shape[1] != schema.outputs:
            raise InputError(
                f"The targets in {where} have {targets.shape[1]} columns, and the model has "
                f"{schema.outputs} outputs."
            )
        return targets
    values = _class_values(labels, where)
    classes = schema.class_names or ()
    indexed = _is_indexed(labels, values)
    if indexed and tuple(labels.names or ()) == classes:
        return values.astype(np.int32)
    present, inverse = np.unique(values, return_inverse=True)
    names = [labels.names[v] if labels.names and indexed else str(v) for v in present.tolist()]
    numbers = numbers_by_name(names, classes)
    if labels.numbered and values.dtype.kind == "i":
        numbers = _numbers_by_position(labels, present.tolist(), numbers, schema, where)
    if unknown := [name for name, number in zip(names, numbers, strict=True) if number is None]:
        unnamed = classes == tuple(map(str, range(len(classes)))) and not unknown[0].isdecimal()
        hint = " Name those of a plain Keras model with `class_names`." if unnamed else ""
        raise InputError(
            f"There are labels outside the classes in {where}: {listing(unknown)}. "
            f"The classes are: {listing(classes)}.{hint}"
        )
    return np.array(numbers, np.int32)[inverse]


def regression_targets(labels: Labels, where: str, dtype: type = np.float32) -> np.ndarray:
    if labels.names is not None or labels.values.dtype.kind not in "buif":
        raise InputError(f"Regression needs numeric targets, and there are classes in {where}.")
    with np.errstate(over="ignore"):
        targets: np.ndarray = labels.values.astype(dtype).reshape(len(labels.values), -1)
    if not np.isfinite(targets).all():
        raise InputError(f"There are NaN or infinite targets in {where}.")
    return targets


def _numbers_by_position(
    labels: Labels, present: list[int], by_name: list[int | None], schema: Schema, where: str
) -> list[int | None]:
    """Numeric labels as class numbers, where one side has names and the other only numbers.

    That happens with one set from TFDS and from an `.npz`. In any other case, `by_name` stands.
    """
    classes = schema.class_names or ()
    by_position = [value if 0 <= value < len(classes) else None for value in present]
    nameless = all(number is None for number in by_name)
    if labels.names is not None:
        unnamed_model = classes == tuple(map(str, range(len(labels.names))))
        return by_position if nameless and unnamed_model else by_name
    if schema.numbered_classes and None in by_name:
        return by_position
    if schema.numbered_classes:
        unclear = None not in by_position and by_position != by_name
    else:
        unclear = nameless and not any(name.isdigit() for name in classes)
    if unclear:
        raise InputError(
            f"The labels in {where} are numbers, and nothing says which of the model's classes "
            f"({listing(classes)}) each stands for. Give the labels as names, or add an array "
            "`class_names` that has the name of label 0 first."
        )
    return by_name


def _is_indexed(labels: Labels, values: np.ndarray) -> bool:
    return labels.names is not None and values.dtype.kind == "i"


def _class_values(labels: Labels, where: str) -> np.ndarray:
    """One integer or string for each row."""
    values = labels.values
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        values = values.argmax(axis=1)
    if values.ndim != 1 or values.dtype.kind not in "buifUS":
        raise InputError(
            f"The labels in {where} must be one number or string for each row, or one-hot. "
            f"They have shape {values.shape} and type {values.dtype}."
        )
    if values.dtype.kind in "US":
        return np.strings.strip(np.strings.decode(values) if values.dtype.kind == "S" else values)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"There are NaN or infinite labels in {where}.")
    if values.dtype.kind == "f" and (values % 1).any():
        raise InputError(
            f"The label {values[values % 1 != 0][0]:g} in {where} is not a class number. "
            "For a numeric target, set the task to regression."
        )
    values = values.astype(np.int64, copy=False)
    if labels.names is not None:
        outside = values[(values < 0) | (values >= len(labels.names))]
        if outside.size:
            raise InputError(
                f"The label {outside[0]} in {where} is outside the {len(labels.names)} classes, "
                "which count from 0."
            )
    return values
