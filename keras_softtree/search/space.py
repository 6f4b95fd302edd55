"""The axes of a search, the values on each, and the settings of each trial."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import keras_tuner

from keras_softtree.data import Dataset
from keras_softtree.errors import InputError, listing
from keras_softtree.heads import head_for, head_name
from keras_softtree.settings import OPTIONS, Settings
from keras_softtree.training.dividing import divide
from keras_softtree.training.resolving import (
    NEEDS,
    inapplicable,
    inapplicable_to_all,
    refuse_unused,
    resolve,
)

Space: TypeAlias = dict[str, list[Any]]

AXES = tuple(name for name, option in OPTIONS.items() if option.search is not None)

# Which options apply depends on these.
_DECIDING = ("head", "backbone", "pretrained", "fine_tune", "soften", "hierarchy")


@dataclass(frozen=True, eq=False)
class SearchPlan:
    dataset: Dataset
    settings: Settings
    """What all trials share."""
    space: Space

    def settings_for(self, values: Mapping[str, Any]) -> Settings:
        """A trial's settings, without the options that its own head or backbone does not take."""
        fixed = {name: values[0] for name, values in self.space.items() if len(values) == 1}
        settings = replace(self.settings, **fixed | dict(values))
        return settings.without(inapplicable(settings, self.dataset))

    def split(self) -> Dataset:
        """The data with the validation rows that all trials share."""
        data = divide(self.dataset, resolve(self.settings_for({}), self.dataset))
        if not data.validation:
            raise InputError("A search is ranked on validation rows, and there are none.")
        return data


def axis_values(name: str, values: Any) -> list[Any]:
    """From a list of values, one fixed value, or None for the axis's usual values."""
    if name not in AXES:
        raise InputError(f"'{name}' cannot be searched. The axes are: {listing(AXES, 99)}.")
    values = OPTIONS[name].search if values is None else values
    values = values if isinstance(values, list | tuple | range) else [values]
    checked = [OPTIONS[name].kind.check(name, value) for value in values]
    if not checked or not all(isinstance(value, str | int | float) for value in checked):
        raise InputError(f"The axis '{name}' needs numbers or words to try.")
    return list(dict.fromkeys(checked))


def make_space(
    changes: Mapping[str, Any] | None, settings: Settings, dataset: Dataset | None
) -> Space:
    """The head's axes that apply and that `settings` leaves open, with `changes` on top.

    Until the data is known, the axes that depend on it are left out.
    """
    asked = {name: axis_values(name, values) for name, values in (changes or {}).items()}
    given = settings.given()
    for name in asked.keys() & given.keys():
        if asked[name] != [given[name]]:
            raise InputError(f"`{name}` is both fixed and in the `space`. Choose one.")
    if "head" not in asked:  # The axes that were asked for may decide the default head.
        first = replace(settings, **{name: values[0] for name, values in asked.items()})
        settings = replace(settings, head=head_name(first, dataset and dataset.schema))
    unused = dict.fromkeys(NEEDS, "") if dataset is None else _never_used(settings, asked, dataset)
    axes = head_for(settings).search_axes
    space = {
        name: axis_values(name, None) for name in axes if name not in {*given, *unused}
    } | asked
    if dataset is not None:
        refuse_unused(settings, unused)
        for name, values in asked.items():
            for value in values:
                refuse_unused(Settings(**{name: value}), unused)
        if all(len(values) == 1 for values in space.values()):
            raise InputError(
                "There is nothing to search: every axis is fixed. Add one with `space`."
            )
    return space


def _never_used(settings: Settings, asked: Space, dataset: Dataset) -> dict[str, str]:
    """The options that apply to no trial."""
    names = [name for name in _DECIDING if name in asked]
    trials = (
        replace(settings, **dict(zip(names, values, strict=True)))
        for values in itertools.product(*(asked[name] for name in names))
    )
    return inapplicable_to_all(trials, dataset)


def choose(hp: keras_tuner.HyperParameters, space: Space) -> dict[str, Any]:
    """Declare the axes on `hp`, and return its value on each."""
    return {
        name: hp.Choice(name, values) if len(values) > 1 else values[0]
        for name, values in space.items()
    }
