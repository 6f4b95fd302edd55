"""Defaults as a list of rules, from general to specific. The last rule that holds wins."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

Case: TypeAlias = Any
"""What a rule can read: every setting by name, the data's `schema`, `all_rows`, the `total_rows`
left after the test split and the `rows` left after validation, `has_test`, `has_validation`,
`has_rare_class`, `is_ordered`, `backbone_is_trained`, `is_mirror_symmetric`, the number of
`devices`, the head's `options`, and the settings that were `given`."""


class Rule(NamedTuple):
    holds: Callable[[Case], Any] | None
    values: Mapping[str, Any]
    """For each setting, its default or a function of the case that gives it."""


class Need(NamedTuple):
    """A condition without which an option has no effect."""

    holds: Callable[[Case], Any]
    reason: str
    """Completes the sentence "The option ..."."""


def when(holds: Callable[[Case], Any], /, **values: Any) -> Rule:
    return Rule(holds, values)


def always(**values: Any) -> Rule:
    return Rule(None, values)


def raw(case: Case) -> bool:
    """Whether the head sees the inputs themselves."""
    return bool(case.backbone == "none")


def frozen(case: Case) -> bool:
    """Whether only the head is trained, on features that are computed once."""
    return bool(case.pretrained and not case.fine_tune)


def classifies_images(case: Case) -> bool:
    return bool(case.schema.is_image and case.schema.is_classification)
