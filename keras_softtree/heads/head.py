"""What a head declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from keras_softtree.recipes.rules import Need, Rule
from keras_softtree.trainers.trainer import Job, Trainer

GRADIENT_OPTIONS = (
    *("backbone", "z_dim", "dropout", "weight_decay", "label_smoothing", "shift", "flip"),
    *("cutout", "pretrained", "fine_tune"),
    *("teacher", "distillation", "recipe", "epochs", "patience", "batch_size", "learning_rate"),
    *("replicas", "mixed_precision"),
)
"""The options of every head that `GradientTrainer` trains."""


@dataclass(frozen=True, kw_only=True)
class Head:
    """A kind of model that `train` can fit.

    Attributes:
        options: The settings that it takes. Those that no head lists apply to all.
        needs: Conditions for some of those options.
        defaults: Its rules, which come after the general ones.
        search_axes: The options that a search varies unless it is told otherwise.
        trainer: Checks that a job can be trained, and returns what trains it.
        extra: The optional dependency that it needs, if any.
        suits: Whether a comparison on data with this schema includes it by default.
        has_rules: Whether it is one hard tree, so that a run records the figures of each leaf.
    """

    options: tuple[str, ...]
    needs: Mapping[str, Need] = field(default_factory=dict)
    defaults: tuple[Rule, ...] = ()
    search_axes: tuple[str, ...]
    trainer: Callable[[Job], Trainer]
    extra: str | None = None
    suits: Callable[[Any], bool] = lambda schema: True
    has_rules: bool = False

    @property
    def has_epochs(self) -> bool:
        return "epochs" in self.options
