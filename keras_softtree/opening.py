"""The one way to open a model: a run, a `.keras` file, an export, or a Keras model in memory.

Keras is imported only for a model that needs it.
"""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from keras_softtree.data import Split, load_split
from keras_softtree.data.known_rows import KnownRows
from keras_softtree.data.loading import Data
from keras_softtree.data.schema import INPUTS, Schema
from keras_softtree.errors import InputError, one_line
from keras_softtree.formats import FORMATS
from keras_softtree.formats.format import FORMAT_VERSION, Format, Runtime
from keras_softtree.runs import Run, run
from keras_softtree.runs.scored_rows import rows_to_score
from keras_softtree.runtime import require_tensorflow
from keras_softtree.scoring import Answers, Predictor

if TYPE_CHECKING:
    import keras

    from keras_softtree.models.loaded import LoadedModel

ModelSource: TypeAlias = "keras.Model | str | os.PathLike[str]"


class Export(NamedTuple):
    path: Path
    format: Format

    def schema(self) -> Schema:
        try:
            content = self.format.read_metadata(self.path)
        except (zipfile.BadZipFile, KeyError, FileNotFoundError) as error:
            raise InputError(
                f"{self.path} is truncated, or is not a run folder, a .keras file or an export of "
                "keras-softtree."
            ) from error
        stored = run.parse_record(content, self.path, "model export", FORMAT_VERSION).get("schema")
        if stored is None:
            raise InputError(f"{self.path} has several inputs or outputs, so DATA does not fit it.")
        return Schema.from_json(stored)

    def runtime(self, columns: Any) -> Runtime:
        try:
            return self.format.load(self.path, columns)
        except InputError:
            raise
        except Exception as error:  # Protobuf, TensorFlow and LiteRT each have errors of their own.
            raise InputError(f"{self.path} is truncated or damaged: {one_line(error)}") from error


class ExportPredictor(NamedTuple):
    schema: Schema
    runtime: Runtime

    def __call__(self, inputs: np.ndarray) -> Answers:
        outputs = self.runtime({INPUTS: inputs})
        leaf, origin = outputs.get("leaf"), self.schema.origin
        values = outputs["probabilities" if self.schema.is_classification else "value"]
        return Answers(
            outputs["value_from_origin"] + np.array(origin) if origin else values,
            leaf if leaf is not None and leaf.ndim == 1 else None,
        )


def find_model(source: ModelSource) -> "Run | Export | Path | keras.Model":
    """Find out what a path holds, without loading it. A `Path` is a plain `.keras` file."""
    if isinstance(source, Run) or not isinstance(source, str | os.PathLike):
        return source
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder '{path}'.")
    if path.name == run.MODEL and (path.parent / run.RECORD).exists():
        return Run(path.parent)
    if path.is_file() and path.suffix == ".keras":
        return path
    if not (path / run.RECORD).exists():  # A run is a run, even if an export was put inside it.
        for format in FORMATS.values():
            if found := format.find(path):
                return Export(found, format)
    return Run(path)


def known_rows(source: ModelSource) -> KnownRows | None:
    """Only a run knows its rows. An export would tell anyone who was in the training data."""
    return found.known_rows if isinstance(found := find_model(source), Run) else None


def load_to_score(source: ModelSource, data: Data, schema: Schema, all_rows: bool = False) -> Split:
    """DATA's test split, or all of DATA, without the rows that the model was trained on."""
    return rows_to_score(known_rows(source), load_split(data, schema), schema, all_rows)


def keras_model_of(source: ModelSource) -> "keras.Model":
    """The Keras model of anything but an export."""
    found = find_model(source)
    if isinstance(found, Export):
        raise InputError(f"This needs a run folder or a .keras file, and {source} is neither.")
    require_tensorflow()
    import keras

    from keras_softtree.layers import Readable
    from keras_softtree.runs.keras_file import load_keras_file

    if isinstance(found, Run):
        return found.model
    model = load_keras_file(found) if isinstance(found, Path) else found
    if not isinstance(model, keras.Model):
        raise InputError(f"Expected a path or a Keras model. Received: {type(model).__name__}.")
    return model.model if isinstance(model, Readable) else model


def load_model(
    source: ModelSource,
    class_names: Sequence[str] | None = None,
    pixel_max: float | None = None,
    target: str | None = None,
    input_shape: Sequence[int] | None = None,
    keep_outputs: bool = False,
    assume_logits: bool = False,
) -> "LoadedModel":
    """Open anything but an export. What a run records, the user may say of other models.

    With `keep_outputs`, the logits or single sigmoid of a model in memory stay as they are. With
    `assume_logits`, a model that has no loss and returns no probabilities returns logits.
    """
    found = find_model(source)
    model = keras_model_of(source if isinstance(found, Export) else found)
    from keras_softtree.models.loaded import LoadedModel, link_of
    from keras_softtree.runs.keras_file import compiled_loss

    stored, link = None, None
    if isinstance(found, Run):
        stored = found.schema
    elif isinstance(found, Path) or not keep_outputs:
        loss = compiled_loss(found) if isinstance(found, Path) else getattr(found, "loss", None)
        link = link_of(model, loss, assume_logits)
    return LoadedModel(model, stored, link, class_names, pixel_max, target, input_shape)


def open_predictor(
    source: ModelSource,
    routing: str | None = None,
    class_names: Sequence[str] | None = None,
    pixel_max: float | None = None,
    target: str | None = None,
) -> Predictor:
    """Open any model as a function of a batch."""
    if isinstance(found := find_model(source), Export):
        if routing is not None:
            raise InputError("An export keeps the routing that it was made with. Export it again.")
        schema = found.schema().overridden(class_names, pixel_max, target)
        return ExportPredictor(schema, found.runtime(schema.columns))
    return predictor_of(load_model(found, class_names, pixel_max, target), routing)


def predictor_of(loaded: "LoadedModel", routing: str | None = None) -> Predictor:
    """A loaded model as a function of a batch, with one probability for each class."""
    from keras_softtree.scoring.keras_predictor import KerasPredictor

    return KerasPredictor(loaded.model, loaded.flat_schema(), routing, loaded.link)
