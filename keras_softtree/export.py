"""Exporting a model. It is written aside, checked in its runtime, and only then given its name."""

import os
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_softtree import files
from keras_softtree.columns import consistent
from keras_softtree.data import load_split
from keras_softtree.data.loading import Data
from keras_softtree.data.schema import INPUTS
from keras_softtree.errors import InputError, check_choice, listing
from keras_softtree.formats import FORMATS
from keras_softtree.formats.endpoint import Endpoint
from keras_softtree.formats.format import Arrays, Runtime
from keras_softtree.layers.finding import all_layers, routed
from keras_softtree.models.loaded import in_float32
from keras_softtree.opening import (
    Export,
    ExportPredictor,
    ModelSource,
    load_model,
    load_to_score,
    predictor_of,
)
from keras_softtree.runtime import without_tf32
from keras_softtree.scoring import score

_CHECK_ROWS = 64
_MOST_ROWS_AT_ANOTHER_LEAF = 0.1


@dataclass(frozen=True)
class ExportReport:
    path: Path
    """The file, or the SavedModel's version folder."""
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
    model: ModelSource,
    out: str | os.PathLike[str],
    format: str = "savedmodel",
    *,
    quantize: str | None = None,
    routing: str | None = None,
    data: Data = None,
    class_names: Sequence[str] | None = None,
    input_shape: Sequence[int] | None = None,
    white: float | None = None,
    target: str | None = None,
    scores_only: bool = False,
    overwrite: bool = False,
) -> ExportReport:
    """Export a run, or any Keras model, and check the result in its runtime.

    Args:
        model: A run folder, a `.keras` file or a Keras model.
        out: For a SavedModel, the folder of its versions. Otherwise, the file.
        format: `"savedmodel"`, `"tflite"` or `"onnx"`.
        quantize: For TFLite: `"float16"`, `"dynamic"`, or `"int8"`, which needs `data`.
        routing: `"soft"` or `"hard"`. By default, as the model is set.
        data: DATA whose training split calibrates int8, and whose test split is scored, as by
            `evaluate`.
        class_names: For a Keras model, the names of its classes. By default, their numbers.
        input_shape: For a Keras model that leaves it open, the shape of one row.
        white: For a Keras model that takes plain pixels, the value of white: 255 or 1. With
            it, the export also takes image files.
        target: For a Keras model that takes a table, the column that it predicts.
        scores_only: For TFLite or ONNX, leave out `class_index` and `leaf`. MediaPipe's classifier
            takes every output for scores, and refuses these.
        overwrite: Replace an earlier TFLite or ONNX export.
    """
    path, kind = Path(out), FORMATS[check_choice("format", format, FORMATS)]
    if quantize not in kind.tolerances:
        offered = listing(filter(None, kind.tolerances)) or "no quantization"
        raise InputError(f"`quantize` cannot be {quantize!r}: the format {format} has {offered}.")
    if scores_only and not kind.takes_scores_only:
        raise InputError(f"`scores_only` does not apply to the format {format}.")
    if quantize == "int8" and data is None:
        raise InputError("int8 needs rows to calibrate on. Give them with `data`.")
    draft_folder = kind.check_target(path, overwrite)
    loaded = load_model(model, class_names, white, target, input_shape, keep_outputs=True)
    if quantize is not None:
        _check_quantizable(loaded.model, quantize)

    with in_float32(loaded.model), routed(loaded.model, routing):
        endpoint, sample = Endpoint(loaded, scores_only), loaded.probe(_CHECK_ROWS)
        test = calibration = before = after = None
        if data is not None:
            schema = loaded.flat_schema()
            test = load_to_score(model, data, schema)
            before = score(predictor_of(loaded), test)
            rows = test.sample(_CHECK_ROWS).inputs()
            rows = consistent(schema.columns, rows) if schema.columns else rows
            sample = {INPUTS: rows.astype(sample[INPUTS].dtype)}
            if quantize == "int8":
                calibration = load_split(data, schema, prefer="train")

        with files.staging(draft_folder) as scratch:
            kind.write(endpoint, draft := scratch / "draft", quantize, calibration)
            runtime = Export(draft, kind).runtime(loaded.columns)
            difference = _check(endpoint, runtime, sample, kind.tolerances[quantize])
            latency = _latency_ms(runtime, {name: rows[:1] for name, rows in sample.items()})
            if test is not None:
                after = score(ExportPredictor(schema, runtime), test)
            size = sum(file.stat().st_size for file in [draft, *draft.rglob("*")] if file.is_file())
            path = kind.publish(draft, path, overwrite)
    return ExportReport(path, size, difference, latency, before, after)


def _check_quantizable(model: Any, quantize: str) -> None:
    for layer in reversed(all_layers(model)):
        allowed = getattr(layer, "quantizations", None)
        if allowed is not None and quantize not in allowed:
            choices = " or ".join(
                [*(f"`quantize='{name}'`" for name in allowed), "no quantization"]
            )
            raise InputError(
                f"The layer '{layer.name}' cannot be quantized to {quantize} without changing its "
                f"answers. Use {choices}."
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
        routes_hard = any(tree.routing == "hard" for tree in endpoint.loaded.trees)
        compared = stayed if routes_hard and stayed.any() else compared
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
