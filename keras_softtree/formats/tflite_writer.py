"""Converting a model to TFLite's builtin ops."""

import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import tensorflow as tf

from keras_softtree.data import Split
from keras_softtree.data.schema import INPUTS
from keras_softtree.errors import InputError
from keras_softtree.formats.endpoint import Endpoint
from keras_softtree.formats.format import DEFAULT_SIGNATURE, METADATA, Arrays, metadata
from keras_softtree.formats.savedmodel_writer import save_graph
from keras_softtree.formats.tflite_metadata import LABELS, with_metadata
from keras_softtree.tensorflow_files import tensorflow_path

CALIBRATION_ROWS = 500


def write(endpoint: Endpoint, path: Path, quantize: str | None, calibration: Split | None) -> None:
    loaded, graph = endpoint.loaded, path.with_name(f"{path.name}.graph")
    # TFLite cannot refuse a request, and integers have no NaN to pass on.
    function = endpoint.keeping_nan if loaded.refuses_nan and not calibration else endpoint
    save_graph(endpoint, graph, {DEFAULT_SIGNATURE: (function, endpoint.specs)})
    with tensorflow_path(graph) as plain:
        model = _convert(endpoint, plain, quantize, calibration)
    path.write_bytes(with_metadata(model, loaded.schema, loaded.class_names is not None))

    # A zip after the model is how TFLite's own metadata carries files. Runtimes do not read it.
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo(METADATA), json.dumps(metadata(loaded.schema)))
        if loaded.class_names is not None:
            lines = [" ".join(name.splitlines()) + "\n" for name in loaded.class_names]
            archive.writestr(zipfile.ZipInfo(LABELS), "".join(lines))


def _convert(
    endpoint: Endpoint, graph: Path, quantize: str | None, calibration: Split | None
) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(graph))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if quantize == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if calibration is not None:
        dtype = endpoint.specs[INPUTS].dtype.as_numpy_dtype

        def rows() -> Iterator[Arrays]:
            for inputs, _ in calibration.sample(CALIBRATION_ROWS).batches(1):
                yield {INPUTS: inputs.astype(dtype)}

        converter.representative_dataset = rows
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings():
            # It warns about its own calibration, which users can do nothing about.
            warnings.filterwarnings("ignore", module=r"tensorflow\.lite")
            return bytes(converter.convert())
    except Exception as error:  # The converter's error type is not public.
        lines = str(error).splitlines()
        cause = next((line for line in lines if "TF Select ops:" in line), " ".join(lines)[:400])
        raise InputError(f"The model does not convert to TFLite's builtin ops: {cause}") from error
