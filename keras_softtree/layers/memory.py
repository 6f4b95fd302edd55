"""The memory that training a tree needs, estimated before any of it is allocated."""

from keras_softtree.errors import InputError
from keras_softtree.trees import TreeShape

_BYTES = 4
_WEIGHT_COPIES = 4  # The weights, their gradients and Adam's two moments.
_ACTIVATION_COPIES = 6  # Forward values, the terms of the loss, and their gradients.


def weights_gb(count: int) -> float:
    return count * _WEIGHT_COPIES * _BYTES / 1e9


def check_memory(
    shape: TreeShape,
    trees: int,
    features: int,
    outputs: int,
    linear: bool,
    rows: int,
    limit_gb: float,
) -> None:
    """Refuse a tree whose weights, and activations for a batch of `rows`, would pass the limit."""
    leaf_values = shape.num_leaves * outputs
    weights = shape.num_gates * (features + 1) + leaf_values * (features + 1 if linear else 1)
    activations = rows * (3 * shape.num_gates + (leaf_values if linear else 0))
    stored_gb = weights_gb(trees * weights)
    activations_gb = trees * activations * _ACTIVATION_COPIES * _BYTES / 1e9
    if stored_gb + activations_gb > limit_gb:
        batch = f" and {activations_gb:.3g} GB for a batch of {rows:,} rows" if rows else ""
        what = "a tree" if trees == 1 else f"{trees:,} trees"
        raise InputError(
            f"Training {what} of depth {shape.depth} with {features:,} inputs and {outputs:,} "
            f"outputs needs about {stored_gb:.3g} GB for its weights{batch}, past the memory "
            f"limit of {limit_gb:g} GB. Use a smaller tree or batch, or raise `memory_limit_gb`."
        )
