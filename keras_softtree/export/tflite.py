"""Writing a TFLite file that needs builtin ops only."""

import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import tensorflow as tf

from keras_softtree.data import Split
from keras_softtree.errors import InputError
from keras_softtree.export import runtimes
from keras_softtree.export.endpoint import INPUTS, Arrays, Endpoint
from keras_softtree.export.savedmodel import save_graph

QUANTIZATIONS = ("float16", "dynamic", "int8")
CALIBRATION_ROWS = 500


def write(endpoint: Endpoint, path: Path, quantize: str | None, calibration: Split | None) -> None:
    graph = path.with_name(f"{path.name}.graph")
    save_graph(endpoint, graph, {runtimes.DEFAULT_SIGNATURE: (endpoint, endpoint.specs)})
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
            model = converter.convert()
    except Exception as error:  # The converter's error type is not public.
        lines = str(error).splitlines()
        cause = next((line for line in lines if "TF Select ops:" in line), " ".join(lines)[:400])
        raise InputError(f"The model does not convert to TFLite's builtin ops: {cause}") from error
    path.write_bytes(model)

    # A zip after the model is how TFLite's own metadata carries files. Runtimes do not read it.
    with zipfile.ZipFile(path, "a") as archive:
        metadata = json.dumps(runtimes.metadata(endpoint.schema))
        archive.writestr(zipfile.ZipInfo(runtimes.METADATA), metadata)
        if endpoint.class_names is not None:
            lines = [" ".join(name.splitlines()) + "\n" for name in endpoint.class_names]
            archive.writestr(zipfile.ZipInfo("labels.txt"), "".join(lines))
