"""Write an export, check it against the Keras model, and only then give it its name."""

import os
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_softtree import files
from keras_softtree.data import load_split
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError, check_choice
from keras_softtree.export import savedmodel, tflite
from keras_softtree.export.endpoint import (
    INPUTS,
    Arrays,
    Endpoint,
    ModelOrRun,
    in_float32,
    open_keras,
)
from keras_softtree.export.runtimes import ExportedPredictor, Runtime, load_runtime
from keras_softtree.layers import ClassicTrees, TableFeatures
from keras_softtree.layers.finding import all_layers, routed
from keras_softtree.scoring import KerasPredictor, score
from keras_softtree.scoring.runtime import without_tf32

# The largest difference that passes. Integer formats are measured, but never refused.
TOLERANCES = {("savedmodel", None): 1e-5, ("tflite", None): 1e-4, ("tflite", "float16"): 5e-2}

_CHECK_ROWS = 64
_MOST_ROWS_AT_ANOTHER_LEAF = 0.1


@dataclass(frozen=True)
class ExportReport:
    path: Path
    """The `.tflite` file, or the SavedModel's version folder."""
    size_bytes: int
    largest_difference: float
    """From the Keras model's outputs. Outputs above 1 are compared relative to the largest."""
    latency_ms: float
    """The median time for one row, on this machine."""
    before: dict[str, Any] | None
    """With data, the Keras model's figures on its test split."""
    after: dict[str, Any] | None
    """With data, the export's."""


@without_tf32()
def export(
    model: ModelOrRun,
    out: str | os.PathLike[str],
    format: str = "savedmodel",
    *,
    quantize: str | None = None,
    routing: str | None = None,
    data: Data = None,
    class_names: Sequence[str] | None = None,
    input_shape: Sequence[int] | None = None,
    white: float | None = None,
    scores_only: bool = False,
    overwrite: bool = False,
) -> ExportReport:
    """Export a run, or any Keras model, and check the result in its runtime.

    Args:
        model: A run folder or a Keras model.
        out: For a SavedModel, the folder of its versions. For TFLite, the file.
        format: `"savedmodel"` or `"tflite"`.
        quantize: For TFLite: `"float16"`, `"dynamic"`, or `"int8"`, which needs `data`.
        routing: `"soft"` or `"hard"`. By default, as the model is set.
        data: DATA whose training split calibrates int8, and whose test split is scored.
        class_names: For a Keras model, the names of its classes. By default, their numbers.
        input_shape: For a Keras model that leaves it open, the shape of one row.
        white: For a Keras model that takes plain pixels, the value of white: 255 or 1. With
            it, the export also takes image files.
        scores_only: For TFLite, leave out `class_index` and `leaf`. MediaPipe's classifier takes
            every output for scores, and refuses these.
        overwrite: Replace an earlier TFLite export.
    """
    target = Path(out)
    _check_request(target, format, quantize, data, scores_only, overwrite)
    opened = open_keras(model, class_names, white)

    with in_float32(opened.model), routed(opened.model, routing):
        endpoint = Endpoint(opened, input_shape, scores_only)
        _check_quantizable(endpoint.model, quantize)
        test = calibration = before = after = None
        sample = endpoint.probe(_CHECK_ROWS)
        if data is not None:
            if endpoint.schema is None:
                raise InputError("DATA fits only a model with one input and one flat output.")
            test = load_split(data, endpoint.schema)
            before = score(KerasPredictor(endpoint.model, endpoint.schema), test)
            sample = {INPUTS: test.sample(_CHECK_ROWS).inputs().astype(sample[INPUTS].dtype)}
            if quantize == "int8":
                calibration = load_split(data, endpoint.schema, prefer="train")

        with files.staging(target if format == "savedmodel" else target.parent) as scratch:
            draft = scratch / "draft"
            if format == "savedmodel":
                savedmodel.write(endpoint, draft)
            else:
                tflite.write(endpoint, draft, quantize, calibration)
            runtime = load_runtime(draft, endpoint.columns)
            difference = _check(endpoint, runtime, sample, TOLERANCES.get((format, quantize)))
            latency = _latency_ms(runtime, {name: rows[:1] for name, rows in sample.items()})
            if test is not None:
                after = score(ExportedPredictor(draft, runtime), test)
            size = sum(path.stat().st_size for path in [draft, *draft.rglob("*")] if path.is_file())
            if format == "savedmodel":
                target = savedmodel.publish_version(draft, target)
            else:
                tflite.check_target(target, overwrite)  # Converting takes a while.
                files.publish(draft, target)
    return ExportReport(target, size, difference, latency, before, after)


def _check_request(
    target: Path, format: str, quantize: str | None, data: Data, scores_only: bool, overwrite: bool
) -> None:
    if check_choice("format", format, ("savedmodel", "tflite")) == "savedmodel":
        savedmodel.check_base(target)
        if scores_only:
            raise InputError("Only TFLite can be exported with its scores alone.")
        if quantize is not None:
            raise InputError(
                "Only TFLite can be quantized. Choose that format, or no quantization."
            )
    else:
        tflite.check_target(target, overwrite)
    if quantize is not None:
        check_choice("quantize", quantize, tflite.QUANTIZATIONS)
    if quantize == "int8" and data is None:
        raise InputError("int8 needs data to calibrate on. Give it with --data.")


def _check_quantizable(model: keras.Model, quantize: str | None) -> None:
    kinds = {type(layer) for layer in all_layers(model)}
    if quantize is not None and ClassicTrees in kinds:
        raise InputError("Classic trees cannot be quantized: it would move their thresholds.")
    if quantize not in (None, "dynamic") and TableFeatures in kinds:
        raise InputError(
            f"A table's columns each have their own scale, which {quantize} would lose. Use "
            "--quantize dynamic, or none."
        )


def _check(endpoint: Endpoint, runtime: Runtime, sample: Arrays, tolerance: float | None) -> float:
    """Return the largest difference between the two, or fail if it is past the tolerance."""
    expected = {name: np.asarray(values) for name, values in endpoint(sample).items()}
    found = runtime(sample)
    # Rounding may send a row that sits on a gate's boundary down the other path. Under hard
    # routing its answer then jumps, so such rows are counted and not compared.
    moved, compared = 0.0, slice(None)
    if "leaf" in expected:
        differs = expected["leaf"] != found["leaf"]
        moved, stayed = differs.mean(), ~differs.reshape(len(differs), -1).any(axis=1)
        compared = stayed if endpoint.routes_hard and stayed.any() else compared
    gaps = [
        np.abs(found[name] - values)[compared].max() / max(1.0, np.abs(values).max())
        for name, values in expected.items()
        if values.dtype.kind == "f"
    ]
    difference = np.max(gaps)
    if not np.isfinite(difference):
        raise InputError("The model's outputs are NaN or infinite, so nothing was exported.")
    if tolerance is not None and (difference > tolerance or moved > _MOST_ROWS_AT_ANOTHER_LEAF):
        raise InputError(
            f"The export disagrees with the Keras model, so it was not kept: outputs differ by "
            f"{difference:.2g}, where {tolerance:g} passes, and {moved:.0%} of leaves differ."
        )
    return float(difference)


def _latency_ms(runtime: Runtime, row: Arrays) -> float:
    seconds = []
    for _ in range(50):
        start = time.perf_counter()
        runtime(row)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)
