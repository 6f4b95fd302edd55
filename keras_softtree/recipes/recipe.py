"""What a recipe decides."""

from collections.abc import Callable
from typing import Any, NamedTuple

from keras_softtree.recipes.rules import Rule


class Recipe(NamedTuple):
    """A way to train by gradient descent. Its functions import Keras only when they are called."""

    overrides: tuple[Rule, ...]
    """Rules that come after the general defaults and the head's."""
    schedule: Callable[..., Any]
    """From the settings, the schema and the steps in an epoch, the learning rate at each step."""
    optimizer: Callable[..., Any]
    """From the settings, the learning rate and the weights that do not decay. Checkpoints hold the
    optimizer's name, so it must be given: the automatic one differs between versions of Keras."""
    decays_in_loss: bool
    """Whether weight decay is an L2 term of the loss, and not the optimizer's job."""
    image_scaling: Callable[..., tuple[Any, Any]]
    """From the settings, the schema, and each pixel's mean and variance: an offset and a spread."""
    batch_norm: bool
    """Whether the conv backbone has it."""
    leaf_bias: bool
    """Whether linear leaves that classify have one."""
    shared_steps: bool
    """Whether linear leaves on raw inputs also learn from their neighbours' rows."""
