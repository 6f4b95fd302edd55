"""A TFLite file that needs builtin ops only. A zip at its end holds the labels and our metadata."""

import zipfile
from pathlib import Path
from typing import Any

from keras_softtree.formats.format import METADATA, Format, Runtime
from keras_softtree.formats.single_file import SingleFile


def _write(*arguments: Any) -> None:
    from keras_softtree.formats.tflite_writer import write

    write(*arguments)


def _read_metadata(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        return archive.read(METADATA)


def _load(path: Path, columns: Any) -> Runtime:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    dtypes = {name: details["dtype"] for name, details in runner.get_input_details().items()}
    return lambda inputs: runner(**{k: v.astype(dtypes[k]) for k, v in inputs.items()})


_FILE = SingleFile("a TFLite export", ".tflite", _read_metadata)

FORMAT = Format(
    tolerances={None: 1e-4, "float16": 5e-2, "dynamic": None, "int8": None},
    takes_scores_only=True,
    check_target=_FILE.check_target,
    write=_write,
    publish=_FILE.publish,
    find=lambda path: path if path.is_file() else None,
    read_metadata=_read_metadata,
    load=_load,
)
