"""Refusing a SavedModel that would do more than compute.

A SavedModel is a program: TensorFlow has ops that write files and call Python. Our exports use
none of them.
"""

from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from keras_softtree.errors import InputError, listing

_HARMLESS_THOUGH_STATEFUL = {
    *("ReadVariableOp", "ResourceGather", "ResourceGatherNd"),
    *("StatefulPartitionedCall", "If", "While", "Assert"),
}
_HARMFUL_THOUGH_STATELESS = {"ReadFile", "MatchingFiles", "ImmutableConst", "PyFuncStateless"}


def check_ops(folder: Path) -> None:
    """Check every function that loading or calling the model could reach."""
    stored = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (graph,) = stored.meta_graphs
    functions = {function.signature.name: function for function in graph.graph_def.library.function}
    pending = set(graph.object_graph_def.concrete_functions)
    if not pending:
        raise InputError(f"{folder} is not an export of keras-softtree.")
    operations = set()
    while pending:
        for node in functions.pop(pending.pop()).node_def:
            operations.add(node.op)
            called = {
                f.name for value in node.attr.values() for f in (value.func, *value.list.func)
            }
            pending |= called & functions.keys()
    if refused := sorted(filter(_acts, operations)):
        raise InputError(
            f"{folder} was not run, because it has ops that could act outside the model: "
            f"{listing(refused)}."
        )


def _acts(name: str) -> bool:
    try:
        is_stateful = tf.Graph().op_def_for_type(name).is_stateful
    except RuntimeError:  # TensorFlow has no such op.
        return True
    if name in _HARMFUL_THOUGH_STATELESS or "Dataset" in name:
        return True
    return is_stateful and name not in _HARMLESS_THOUGH_STATEFUL
