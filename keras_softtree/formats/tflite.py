"""A TFLite file that needs builtin ops only. A zip at its end holds the labels and our metadata."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from keras_softtree import files
from keras_softtree.errors import InputError
from keras_softtree.formats.format import METADATA, Format, Runtime


def _check_target(target: Path, overwrite: bool) -> Path:
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file, such as {target / 'model.tflite'}.")
    files.check_replaceable(target, "a TFLite export", _is_ours)
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists. Choose a new name, or use `overwrite=True`.")
    return target.parent


def _is_ours(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, KeyError):
        return bool(_read_metadata(path))
    return False


def _write(*arguments: Any) -> None:
    from keras_softtree.formats.tflite_writer import write

    write(*arguments)


def _publish(draft: Path, target: Path, overwrite: bool) -> Path:
    _check_target(target, overwrite)  # Again, since converting takes a while.
    files.publish(draft, target)
    return target


def _read_metadata(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        return archive.read(METADATA)


def _load(path: Path, columns: Any) -> Runtime:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    dtypes = {name: details["dtype"] for name, details in runner.get_input_details().items()}
    return lambda inputs: runner(**{k: v.astype(dtypes[k]) for k, v in inputs.items()})


FORMAT = Format(
    tolerances={None: 1e-4, "float16": 5e-2, "dynamic": None, "int8": None},
    takes_scores_only=True,
    check_target=_check_target,
    write=_write,
    publish=_publish,
    find=lambda path: path if path.is_file() else None,
    read_metadata=_read_metadata,
    load=_load,
)
