"""From what the user asked for to what a run trains with."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from keras_softtree.data import Dataset
from keras_softtree.data.dataset import held_out_rows
from keras_softtree.data.labels import has_rare_class
from keras_softtree.data.symmetry import is_mirror_symmetric
from keras_softtree.errors import InputError, check_choice, listing
from keras_softtree.heads import HEADS, head_name, heads_that_take
from keras_softtree.recipes import DEFAULTS, RECIPES
from keras_softtree.recipes.rules import Need, frozen, raw
from keras_softtree.settings import BACKBONES, OPTIONS, Resolved, Settings, is_preset

_IMAGES = Need(lambda c: c.schema.is_image, "applies only to images")
_CLASSES = Need(lambda c: c.schema.is_classification, "does not apply to regression")

NEEDS = {
    "backbone": Need(lambda c: not c.schema.is_table, "does not apply to a table"),
    "z_dim": Need(lambda c: not raw(c), "applies only with a backbone"),
    "distillation": Need(lambda c: c.teacher is not None, "applies only with a `teacher`"),
    **dict.fromkeys(("label_smoothing", "hierarchy", "class_weight"), _CLASSES),
    "threshold": Need(
        lambda c: len(c.schema.class_names or ()) == 2, "applies only to two classes"
    ),
    "test_fraction": Need(
        lambda c: c.schema.is_table and not c.has_test, "applies only to a table with no `test`"
    ),
    "last_rows": Need(
        lambda c: c.schema.is_table and not c.time, "applies only to a table, and not with `time`"
    ),
    "boosting_rounds": Need(lambda c: c.schema.is_table, "applies only to a table"),
    "image_size": _IMAGES,
    **dict.fromkeys(
        ("shift", "flip", "cutout"),
        Need(
            lambda c: c.schema.is_image and not frozen(c),
            "applies only to images, and after a pretrained backbone only with `fine_tune=True`",
        ),
    ),
    "teacher": Need(
        lambda c: not frozen(c), "applies after a pretrained backbone only with `fine_tune=True`"
    ),
    "pretrained": Need(
        lambda c: c.backbone not in BACKBONES, "applies only to a backbone of your own or a preset"
    ),
    "fine_tune": Need(lambda c: c.pretrained, "applies only to a `pretrained` backbone"),
}
"""What some options need, whatever the head."""


def inapplicable(settings: Settings, dataset: Dataset) -> dict[str, str]:
    """The options that would have no effect, given or not, each with a sentence that says why."""
    case = _Case(settings, dataset, 1)
    return {name: sentence for name in OPTIONS if (sentence := case.obstacle(name))}


def inapplicable_to_all(variants: Iterable[Settings], dataset: Dataset) -> dict[str, str]:
    """The options that would have no effect in any of the variants, with the first's reasons."""
    first, *others = (inapplicable(settings, dataset) for settings in variants)
    return {name: why for name, why in first.items() if all(name in other for other in others)}


def of_other_heads(head: str) -> dict[str, str]:
    """The part of `inapplicable` that needs no data."""
    return {
        name: f"`{name}` does not apply to the head '{head}', only to {listing(heads)}."
        for name in OPTIONS
        if (heads := heads_that_take(name)) and head not in heads
    }


def refuse_unused(settings: Settings, unused: dict[str, str]) -> None:
    if sentences := [sentence for name, sentence in unused.items() if settings.asks_for(name)]:
        raise InputError(" ".join(sentences))


def resolve(settings: Settings, dataset: Dataset, devices: int = 1) -> Resolved:
    """Refuse options that do not apply, and choose those that were left out."""
    refuse_unused(settings, inapplicable(settings, dataset))
    if settings.task not in (None, dataset.schema.task):
        raise InputError(f"The task is {settings.task}, but the data was loaded for the other.")
    case = _Case(settings, dataset, devices)
    values = {name: getattr(case, name) for name in OPTIONS}
    if size := values["batch_size"]:
        # Every batch is full and splits evenly: an uneven one is weighted wrongly across replicas.
        values["batch_size"] = math.ceil(min(size, case.rows) / case.replicas) * case.replicas
    return Resolved(**values)


class _Case:
    """What rules read. Each setting is worked out on demand, so rules can refer to each other."""

    def __init__(self, settings: Settings, dataset: Dataset, devices: int) -> None:
        self.schema, self.devices = dataset.schema, devices
        self.all_rows, self.has_validation = len(dataset.train), bool(dataset.validation)
        self._dataset = dataset
        self.head = head_name(settings, self.schema)
        self._head, self._of_other_heads = HEADS[self.head], of_other_heads(self.head)
        self.options = self._head.options
        recipe = RECIPES[check_choice("recipe", settings.recipe or "default", RECIPES)]
        self.given, self._rules = settings.given(), (*DEFAULTS, *self._head.defaults)
        self._rules += recipe.overrides if "recipe" in self._head.options else ()

    @property
    def has_test(self) -> bool:
        return bool(self._dataset.test)

    @property
    def is_ordered(self) -> bool:
        """Whether the rows are in an order that the split does not follow."""
        return self._dataset.order is not None and not self.group

    @cached_property
    def has_rare_class(self) -> bool:
        return has_rare_class(np.bincount(self._dataset.train.targets))

    @cached_property
    def is_mirror_symmetric(self) -> bool:
        return is_mirror_symmetric(self._dataset.train)

    @cached_property
    def backbone_is_trained(self) -> bool:
        if self.backbone in BACKBONES or is_preset(self.backbone):
            return is_preset(self.backbone)
        from keras_softtree.trainers.given_models import is_classifier

        return is_classifier(self.backbone)

    @property
    def total_rows(self) -> int:
        return max(1, self.all_rows - held_out_rows(self.test_fraction, self.all_rows))

    @property
    def rows(self) -> int:
        return max(1, self.total_rows - held_out_rows(self.validation_fraction, self.total_rows))

    def obstacle(self, name: str) -> str | None:
        if name in self._of_other_heads:
            return self._of_other_heads[name]
        needs = (NEEDS.get(name), self._head.needs.get(name))
        return next((f"`{name}` {n.reason}." for n in needs if n and not n.holds(self)), None)

    def __getattr__(self, name: str) -> Any:
        if name not in OPTIONS:
            raise AttributeError(name)
        if self.obstacle(name):
            return OPTIONS[name].off
        if name in self.given:
            return self.given[name]
        for rule in reversed(self._rules):
            if name in rule.values and (rule.holds is None or rule.holds(self)):
                value = rule.values[name]
                return value(self) if callable(value) else value
        return OPTIONS[name].off
