"""The axes of a search, and the values on each."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeAlias

import keras_tuner

from keras_softtree.errors import InputError, listing
from keras_softtree.training import Settings

Space: TypeAlias = dict[str, list[Any]]

USUAL_VALUES: Space = {
    "depth": [3, 4, 5, 6],
    "z_dim": [50, 100, 200],
    "keep_probability": [0.5, 0.75, 1.0],
    "leaves": ["linear", "constant"],
    "drop_mode": ["dropconnect", "dropout"],
    "l2": [0.0, 1e-5, 1e-4, 1e-3],
    "learning_rate": [1e-3, 3e-3, 1e-2],
    "num_trees": [16, 32, 64, 128],
    "feature_fraction": [0.25, 0.5, 1.0],
    "row_fraction": [0.5, 0.75, 1.0],
    "min_leaf_rows": [1, 5, 20],
}
DEFAULT_AXES = ("depth", "z_dim", "keep_probability", "feature_fraction")

# These decide the rows, so trials that differed in them could not be ranked together.
_SHARED = (
    *("task", "target", "categorical", "ignore", "image_size", "validation_fraction"),
    *("seed", "recipe", "replicas", "teacher"),
)
AXES = tuple(field.name for field in fields(Settings) if field.name not in _SHARED)


def make_space(changes: Mapping[str, Any] | None, settings: Settings, images: bool) -> Space:
    """The default axes that apply and that `settings` leaves alone, with `changes` on top.

    A change is a list of values, one fixed value, or None for the axis's usual values.
    """
    raw = not images or settings.classic or settings.soften
    applies = {
        "z_dim": settings.backbone != "none" and not (settings.backbone is None and raw),
        "depth": settings.head not in ("mlp", "random-forest"),
        "keep_probability": settings.head == "tree",
        "feature_fraction": settings.head in ("forest", "random-forest", "xgboost"),
    }
    untouched = [
        name for name in DEFAULT_AXES if getattr(settings, name) == getattr(Settings, name)
    ]
    wanted = {**{name: None for name in untouched if applies[name]}, **(changes or {})}

    space = {}
    for name, values in wanted.items():
        if name not in AXES:
            raise InputError(f"'{name}' cannot be searched. The axes are: {listing(AXES, 99)}.")
        values = USUAL_VALUES.get(name, []) if values is None else values
        values = list(values) if isinstance(values, list | tuple | range) else [values]
        checked = [getattr(replace(settings, **{name: value}), name) for value in values]
        if not checked or not all(isinstance(value, str | int | float) for value in checked):
            raise InputError(f"The axis '{name}' needs numbers or words to try.")
        space[name] = list(dict.fromkeys(checked))
    if all(len(values) == 1 for values in space.values()):
        raise InputError("There is nothing to search: every axis is fixed. Add one with --space.")
    return space


def choose(hp: keras_tuner.HyperParameters, space: Space) -> dict[str, Any]:
    """Declare the axes on `hp`, and return its value on each."""
    return {
        name: hp.Choice(name, values) if len(values) > 1 else values[0]
        for name, values in space.items()
    }
