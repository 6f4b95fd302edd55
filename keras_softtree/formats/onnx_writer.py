"""Converting a model to ONNX, with tf2onnx."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from keras_softtree.errors import InputError, listing, one_line
from keras_softtree.formats.endpoint import Endpoint
from keras_softtree.formats.format import METADATA, metadata

OPSET = 18


def write(endpoint: Endpoint, path: Path) -> None:
    answer = endpoint.keeping_nan if endpoint.loaded.refuses_nan else endpoint
    function = tf.function(
        lambda *inputs: answer(dict(zip(endpoint.specs, inputs, strict=True))), autograph=False
    )
    try:
        model, _ = tf2onnx.convert.from_function(
            function,
            list(endpoint.specs.values()),
            OPSET,
            custom_rewriter=[_exact_where, _erfc_as_erf],
        )
    except Exception as error:  # The converter has no error type of its own.
        raise InputError(f"The model does not convert to ONNX: {one_line(error)}") from error
    # It passes on the operators that it cannot convert.
    if unknown := {n.op_type for n in model.graph.node if not onnx.defs.has(n.op_type, n.domain)}:
        raise InputError(f"The model does not convert to ONNX, which has no {listing(unknown)}.")
    onnx.helper.set_model_props(model, {METADATA: json.dumps(metadata(endpoint.loaded.schema))})
    path.write_bytes(model.SerializeToString())


def _erfc_as_erf(graph: Any, nodes: list[Any]) -> list[Any]:
    """TensorFlow's GELU uses erfc, which ONNX lacks. It is 1 - erf."""
    for node in (node for node in nodes if node.type == "Erfc"):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.output[0]))
        one = graph.make_const(f"{node.name}/one", np.ones((), dtype))
        erf = graph.make_node("Erf", node.input, skip_conversion=False)
        node.type = "Sub"
        graph.replace_inputs(node, [one.output[0], erf.output[0]])
    return list(graph.get_nodes())


def _exact_where(graph: Any, nodes: list[Any]) -> list[Any]:
    """The converter would multiply by the condition, which lets NaN through from the other side."""
    for node in nodes:
        is_select = node.type in ("Select", "SelectV2")
        if is_select and graph.get_dtype(node.output[0]) == onnx.TensorProto.FLOAT:
            node.set_attr("handles_nan", True)
    return nodes
