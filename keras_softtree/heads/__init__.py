"""The heads. Each is one file with its options, defaults, search axes and trainer, and one row.

They import Keras only when they are trained, so that options can be checked at once.
"""

from typing import Any

from keras_softtree.errors import check_choice
from keras_softtree.heads import cart, class_tree, forest, mlp, random_forest, rules, tree, xgboost
from keras_softtree.heads.head import Head
from keras_softtree.settings import Settings

HEADS = {
    "tree": tree.HEAD,
    "class-tree": class_tree.HEAD,
    "forest": forest.HEAD,
    "rules": rules.HEAD,
    "mlp": mlp.HEAD,
    "cart": cart.HEAD,
    "random-forest": random_forest.HEAD,
    "xgboost": xgboost.HEAD,
}


def head_name(settings: Settings, schema: Any = None) -> str:
    """The head that was asked for, or the default for these options and, if known, this data."""
    if settings.head is not None:
        return check_choice("head", settings.head, HEADS)
    tree_only = set(tree.HEAD.options) - set(class_tree.HEAD.options)
    needs_tree = settings.given().keys() & tree_only or settings.recipe == "paper"
    needs_tree = needs_tree or settings.hierarchy == "none"
    if not settings.gates and _gets_forest(settings, schema):
        return "forest"
    many_classes = schema is not None and class_tree.HEAD.suits(schema)
    return "class-tree" if settings.gates or (many_classes and not needs_tree) else "tree"


def _gets_forest(settings: Settings, schema: Any) -> bool:
    """A table does, unless an option is for a single tree. Unread data may yet be a table."""
    of_tree, of_forest = set(tree.HEAD.options), set(forest.HEAD.options)
    if settings.given().keys() & (of_tree - of_forest) or settings.recipe == "paper":
        return False
    return bool(schema.is_table) if schema else any(map(settings.asks_for, of_forest - of_tree))


def head_for(settings: Settings, schema: Any = None) -> Head:
    return HEADS[head_name(settings, schema)]


def head_named(name: str) -> Head:
    return HEADS[check_choice("head", name, HEADS)]


def heads_that_take(option: str) -> list[str]:
    """Empty for an option that applies to every head."""
    return [name for name, head in HEADS.items() if option in head.options]


__all__ = ["HEADS", "Head", "head_for", "head_name", "head_named", "heads_that_take"]
