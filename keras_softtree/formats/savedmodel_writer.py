"""Writing a SavedModel, with its signatures and warm-up requests."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from keras_softtree import files
from keras_softtree.data.schema import INPUTS
from keras_softtree.formats import requests
from keras_softtree.formats.decoding import decode_pictures
from keras_softtree.formats.endpoint import Endpoint
from keras_softtree.formats.format import DEFAULT_SIGNATURE, METADATA, metadata
from keras_softtree.formats.headers import checked
from keras_softtree.tensorflow_files import tensorflow_path

BYTES_SIGNATURE = "serving_bytes"
BYTES_INPUT = "image_bytes"
TEXT_SIGNATURE = "serving_text"
WARM_UP = "assets.extra/tf_serving_warmup_requests"

_WARM_UP_BATCHES = (1, 8)


def save_graph(endpoint: Endpoint, folder: Path, signatures: dict[str, tuple[Any, Any]]) -> None:
    """Save functions of named tensors, each given with the specs of its inputs."""
    module = tf.Module()
    module.weights = [variable.value for variable in endpoint.loaded.model.variables]

    def traced(function: Any, specs: Any) -> Any:
        by_name = tf.function(lambda **inputs: function(inputs), autograph=False)
        return by_name.get_concrete_function(**specs)

    folder.mkdir()
    with tensorflow_path(folder) as path:
        tf.saved_model.save(module, str(path), {k: traced(*pair) for k, pair in signatures.items()})


def write(endpoint: Endpoint, folder: Path) -> None:
    loaded = endpoint.loaded

    def serve(inputs: dict[str, Any]) -> dict[str, Any]:
        if loaded.refuses_nan:
            finite = tf.reduce_all(tf.math.is_finite(inputs[INPUTS]))
            inputs = checked(inputs, finite, "The inputs have NaN or infinite values.")
        outputs = endpoint(inputs)
        if loaded.schema and (origin := loaded.schema.origin):
            outputs["value"] = tf.cast(outputs["value_from_origin"], tf.float64) + np.array(origin)
        if loaded.class_names is not None:
            outputs["class_name"] = tf.gather(loaded.class_names, outputs["class_index"])
        return outputs

    # Warm-up rows are made up: rows of the user's data would leak with the model.
    warm_up = [(DEFAULT_SIGNATURE, loaded.probe(rows)) for rows in _WARM_UP_BATCHES]
    signatures: dict[str, tuple[Any, Any]] = {DEFAULT_SIGNATURE: (serve, endpoint.specs)}
    schema = loaded.schema
    if columns := loaded.columns:
        for name in (DEFAULT_SIGNATURE, TEXT_SIGNATURE):
            signatures[name] = (
                lambda x: serve({INPUTS: requests.to_codes(x, columns)}),
                requests.specs(columns, as_text=name == TEXT_SIGNATURE),
            )
        warm_up = [(name, requests.from_codes(x[INPUTS], columns)) for name, x in warm_up]
        text = {name: np.array([""], object) for name in warm_up[0][1]}
        warm_up.append((TEXT_SIGNATURE, text))
    elif schema is not None and schema.takes_pictures:
        dtype = endpoint.specs[INPUTS].dtype
        signatures[BYTES_SIGNATURE] = (
            lambda x: serve({INPUTS: tf.cast(decode_pictures(x[BYTES_INPUT], schema), dtype)}),
            {BYTES_INPUT: tf.TensorSpec((None,), tf.string, BYTES_INPUT)},
        )
        blank = tf.zeros(schema.input_shape, tf.uint8)
        encoded = [tf.io.encode_png(blank).numpy(), tf.io.encode_jpeg(blank).numpy()]
        warm_up.append((BYTES_SIGNATURE, {BYTES_INPUT: np.array(encoded, object)}))

    save_graph(endpoint, folder, signatures)
    files.write_json(folder / "assets.extra" / METADATA, metadata(schema))
    with tensorflow_path(folder) as path, tf.io.TFRecordWriter(str(path / WARM_UP)) as writer:
        for signature, inputs in warm_up:
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, values in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
            writer.write(log.SerializeToString())
