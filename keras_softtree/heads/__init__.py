"""The heads. Each is one file with its options, defaults, search axes and trainer, and one row.

They import Keras only when they are trained, so that options can be checked at once.
"""

from keras_softtree.errors import check_choice
from keras_softtree.heads import cart, forest, mlp, random_forest, tree, xgboost
from keras_softtree.heads.head import Head

HEADS = {
    "tree": tree.HEAD,
    "forest": forest.HEAD,
    "mlp": mlp.HEAD,
    "cart": cart.HEAD,
    "random-forest": random_forest.HEAD,
    "xgboost": xgboost.HEAD,
}
DEFAULT_HEAD = "tree"


def head_named(name: str | None) -> Head:
    return HEADS[check_choice("head", name or DEFAULT_HEAD, HEADS)]


def heads_that_take(option: str) -> list[str]:
    """Empty for an option that applies to every head."""
    return [name for name, head in HEADS.items() if option in head.options]


__all__ = ["DEFAULT_HEAD", "HEADS", "Head", "head_named", "heads_that_take"]
