"""Running an export in the runtime that it was made for."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_softtree.columns import Column
from keras_softtree.data import Schema
from keras_softtree.errors import InputError
from keras_softtree.export import requests
from keras_softtree.export.endpoint import INPUTS, Arrays
from keras_softtree.export.vetting import vet
from keras_softtree.runs.run import RECORD, parse_record
from keras_softtree.scoring import Answers
from keras_softtree.scoring.runtime import without_tf32
from keras_softtree.tensorflow_files import tensorflow_path

FORMAT_VERSION = 2
METADATA = "softtree.json"
DEFAULT_SIGNATURE = "serving_default"

Runtime = Callable[[Arrays], Arrays]


def metadata(schema: Schema | None) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "schema": schema and asdict(schema)}


def versions(base: Path) -> dict[int, Path]:
    """The version folders of a model. Like TF Serving, this skips names that are no numbers."""
    return {int(path.name): path for path in base.glob("*") if path.name.isdecimal()}


def is_export(path: Path) -> bool:
    if (path / RECORD).exists():  # A run, even if an export was put inside it.
        return False
    return path.is_file() or (_latest(path) / "saved_model.pb").exists()


def load_runtime(path: Path, columns: Sequence[Column] | None) -> Runtime:
    """An export as a function. For a table it takes codes, whatever the export itself takes."""
    try:
        return _tflite(path) if path.is_file() else _savedmodel(path, columns)
    except InputError:
        raise
    except Exception as error:  # Protobuf, TensorFlow and LiteRT each have errors of their own.
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{path} is truncated or damaged: {cause}") from error


class ExportedPredictor:
    """Answers from a `.tflite` file, a SavedModel, or the latest version in a folder of them."""

    def __init__(self, path: Path, runtime: Runtime | None = None) -> None:
        path = path if path.is_file() else _latest(path)
        try:
            if path.is_file():
                with zipfile.ZipFile(path) as archive:
                    content = archive.read(METADATA)
            else:
                content = (path / "assets.extra" / METADATA).read_bytes()
        except (zipfile.BadZipFile, KeyError, FileNotFoundError) as error:
            raise InputError(
                f"{path} is truncated, or is not a run folder or an export of keras-softtree."
            ) from error
        schema = parse_record(content, path, "model export", FORMAT_VERSION).get("schema")
        if schema is None:
            raise InputError(f"{path} has several inputs or outputs, so DATA does not fit it.")
        self.schema = Schema.from_json(schema)
        self._run = runtime or load_runtime(path, self.schema.columns)

    def __call__(self, inputs: np.ndarray) -> Answers:
        outputs = self._run({INPUTS: inputs})
        leaf = outputs.get("leaf")
        return Answers(
            outputs["value" if self.schema.class_names is None else "probabilities"],
            leaf if leaf is not None and leaf.ndim == 1 else None,
        )


def _latest(path: Path) -> Path:
    numbered = versions(path)
    return numbered[max(numbered)] if numbered else path


def _savedmodel(path: Path, columns: Sequence[Column] | None) -> Runtime:
    vet(path)
    with tensorflow_path(path) as plain:
        loaded = tf.saved_model.load(str(plain))
    specs = loaded.signatures[DEFAULT_SIGNATURE].structured_input_signature[1]

    @without_tf32()
    def run(inputs: Arrays) -> Arrays:
        if columns:
            inputs = requests.from_codes(inputs[INPUTS], columns)
        tensors = {
            k: tf.constant(v.astype(specs[k].dtype.as_numpy_dtype)) for k, v in inputs.items()
        }
        return {k: v.numpy() for k, v in loaded.signatures[DEFAULT_SIGNATURE](**tensors).items()}

    return run


def _tflite(path: Path) -> Runtime:
    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    dtypes = {name: details["dtype"] for name, details in runner.get_input_details().items()}
    return lambda inputs: runner(**{k: v.astype(dtypes[k]) for k, v in inputs.items()})
