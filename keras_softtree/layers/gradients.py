"""Hand-written gradients that do not leak memory."""

import weakref
from collections.abc import Callable
from typing import Any

from keras import ops

from keras_softtree.layers.tensors import Tensor


def custom_gradient(forward: Callable[..., tuple[Tensor, Any]]) -> Callable[..., Tensor]:
    """`ops.custom_gradient`.

    TensorFlow registers the backward function of each trace for good, and with it the whole graph
    that it refers to. So the graph owns that function here, and the registry gets a weak reference.
    """

    def owned_by_graph(*inputs: Tensor) -> tuple[Tensor, Any]:
        value, backward = forward(*inputs)
        if (graph := getattr(value, "graph", None)) is None:
            return value, backward
        graph.softtree_gradients = (*getattr(graph, "softtree_gradients", ()), backward)
        weak: Any = weakref.ref(backward)
        return value, lambda upstream: weak()(upstream)

    wrapped: Callable[..., Tensor] = ops.custom_gradient(owned_by_graph)
    return wrapped
