"""Finding the trees inside any model, switching their routing, and recording their calls."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import keras

from keras_softtree.errors import InputError
from keras_softtree.layers.tree_layer import TreeCall, TreeLayer


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    """The model and every layer in it, at any depth of nesting."""
    found: dict[int, keras.Layer] = {}

    # Keras lists the layers of a model, but not those inside a custom layer.
    def visit(value: Any) -> None:
        if isinstance(value, keras.Layer):
            if id(value) not in found:
                found[id(value)] = value
                visit([value.layers if isinstance(value, keras.Model) else [], vars(value)])
        elif isinstance(value, list | tuple | set | dict):
            for item in value.values() if isinstance(value, dict) else value:
                visit(item)

    visit(model)
    return list(found.values())


def find_trees(model: keras.Layer) -> list[TreeLayer]:
    return [layer for layer in all_layers(model) if isinstance(layer, TreeLayer)]


def soft_trees(model: keras.Layer) -> list[Any]:
    """The model's soft trees and forests. There must be at least one."""
    if trees := [tree for tree in find_trees(model) if "soft" in tree.routings]:
        return trees
    raise InputError(f"This needs a model with a SoftTree layer, and '{model.name}' has none.")


def set_routing(model: keras.Model, routing: str) -> None:
    """Switch every soft tree of a model to `"soft"` or `"hard"` routing.

    Unlike setting `tree.routing`, this also discards the functions that `predict` and `evaluate`
    compiled, which would keep the old routing.
    """
    for tree in soft_trees(model):
        tree.routing = routing
    forget_compiled(model, "predict_function", "test_function")


def forget_compiled(model: keras.Model, *functions: str) -> None:
    for layer in all_layers(model):
        if isinstance(layer, keras.Model):
            for name in functions:
                setattr(layer, name, None)


@contextmanager
def routed(model: keras.Layer, routing: str | None) -> Iterator[None]:
    """Use this routing for direct calls of the model inside the block. None changes nothing."""
    trees = find_trees(model) if routing in (None, "soft") else soft_trees(model)
    before = [(tree, tree.routing) for tree in trees if "soft" in tree.routings]
    try:
        for tree, original in before:
            tree.routing = routing or original
        yield
    finally:
        for tree, original in before:
            tree.routing = original


@contextmanager
def record_calls(trees: Iterable[TreeLayer]) -> Iterator[list[TreeCall]]:
    """Yield a list that collects this thread's calls of the trees inside the block, in order."""
    calls: list[TreeCall] = []
    stacks = [tree.recorders.lists for tree in trees]
    for stack in stacks:
        stack.append(calls)
    try:
        yield calls
    finally:
        for stack in stacks:
            stack.pop()
