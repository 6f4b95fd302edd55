"""TFLite's own metadata, from which mobile tools learn a model's inputs and labels.

The slots and codes below are those of TFLite Support's `metadata_schema.fbs`, version 1.0.0.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as tflite

from keras_softtree.data import Schema

LABELS = "labels.txt"

_FEATURES, _IMAGE = 1, 2
_COLOUR_SPACES = {3: 1, 1: 2}
_NORMALIZATION = 1
_AXIS_LABELS = 2

Table: TypeAlias = dict[int, Any]
"""A FlatBuffers table, by slot. An int is one byte, and a float is a vector of one."""


def with_metadata(content: bytes, schema: Schema | None, has_labels: bool) -> bytes:
    """Add metadata to a model, and put its scores first, where tools that go by position look."""
    model = tflite.ModelT.InitFromPackedBuf(content, 0)
    (signature,) = model.signatureDefs
    graph = model.subgraphs[signature.subgraphIndex]
    inputs, outputs = (
        {tensor.tensorIndex: tensor.name.decode() for tensor in tensors}
        for tensors in (signature.inputs, signature.outputs)
    )
    graph.outputs = sorted(
        map(int, graph.outputs), key=lambda index: outputs[index] in ("class_index", "leaf")
    )
    described = {
        2: [_input(inputs[index], schema) for index in graph.inputs],
        3: [_output(outputs[index], has_labels) for index in graph.outputs],
    }

    builder = flatbuffers.Builder()
    root = {0: "keras-softtree", 3: [described], 7: "1.0.0"}
    builder.Finish(_write(builder, root), b"M001")
    buffer, entry = tflite.BufferT(), tflite.MetadataT()
    buffer.data = np.frombuffer(builder.Output(), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or []), entry]

    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _input(name: str, schema: Schema | None) -> Table:
    if schema is None or not schema.takes_pictures or schema.pixel_max is None:
        return {0: name, 3: {0: _FEATURES, 1: {}}}
    # Tools apply (pixel - mean) / deviation to pixels from 0 to 255.
    normalization = {0: 0.0, 1: 255 / schema.pixel_max}
    return {
        0: name,
        3: {0: _IMAGE, 1: {0: _COLOUR_SPACES[schema.input_shape[2]]}},
        4: [{0: _NORMALIZATION, 1: normalization}],
        5: {0: float(schema.pixel_max), 1: 0.0},
    }


def _output(name: str, has_labels: bool) -> Table:
    labels = {6: [{0: LABELS, 2: _AXIS_LABELS}]} if has_labels and name == "probabilities" else {}
    return {0: name, 3: {0: _FEATURES, 1: {}}, **labels}


def _write(builder: flatbuffers.Builder, value: Table | Sequence[Table] | str | float) -> Any:
    """Write a value, after all that it refers to, and return its offset."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, float | int):
        return builder.CreateNumpyVector(np.array([value], np.float32))
    if isinstance(value, dict):
        offsets = {k: _write(builder, v) for k, v in value.items() if not isinstance(v, int)}
        builder.StartObject(max(value, default=-1) + 1)
        for slot, field in value.items():
            if slot in offsets:
                builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
            else:
                builder.PrependInt8Slot(slot, field, 0)
        return builder.EndObject()
    tables = [_write(builder, table) for table in value]
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return builder.EndVector()
