"""Finding and switching the trees inside any model."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras

from keras_softtree.errors import InputError
from keras_softtree.layers.soft_tree import SoftTree


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    """The model and every layer in it, at any depth of nesting."""
    # Keras has no public way to look inside a custom layer.
    return list(model._flatten_layers())


def find_trees(model: keras.Layer) -> list[SoftTree]:
    return [layer for layer in all_layers(model) if isinstance(layer, SoftTree)]


def head_tree(model: keras.Layer) -> SoftTree:
    """The model's last tree."""
    if trees := find_trees(model):
        return trees[-1]
    raise InputError(f"This needs a model with a SoftTree layer, and '{model.name}' has none.")


def set_routing(model: keras.Model, routing: str) -> None:
    """Switch every tree of a model to `"soft"` or `"hard"` routing.

    Unlike setting `tree.routing`, this also drops the functions that `predict` and `evaluate`
    compiled, which would go on routing the old way.
    """
    head_tree(model)
    for tree in find_trees(model):
        tree.routing = routing
    model.predict_function = model.test_function = None


@contextmanager
def routed(model: keras.Layer, routing: str | None) -> Iterator[None]:
    """Route direct calls of the model this way inside the block. None changes nothing."""
    if routing not in (None, "soft"):
        head_tree(model)
    before = [(tree, tree.routing) for tree in find_trees(model)]
    try:
        for tree, original in before:
            tree.routing = routing or original
        yield
    finally:
        for tree, original in before:
            tree.routing = original
