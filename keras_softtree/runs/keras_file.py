"""Saving and loading `.keras` files, so that every supported version of Keras can read them."""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import keras

from keras_softtree.errors import InputError

_CONFIG = "config.json"

# Keras writes every argument of a layer, and older versions refuse those that they do not know.
# These came after the oldest version that we support. At these defaults they can be left out.
_NEWER_ARGUMENTS = {
    "input_axes": None,
    "output_axes": None,
    "renorm": False,
    "renorm_clipping": None,
    "renorm_momentum": 0.99,
}


def save_keras_file(model: keras.Model, path: Path) -> None:
    """Save a model without the arguments that only newer versions of Keras know."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        model.save(saved := Path(scratch, path.name))
        _copy_for_older_keras(saved, path)


def load_keras_file(path: Path) -> keras.Model:
    """Load a `.keras` file without running any code from it."""
    if not path.is_file():
        raise InputError(f"There is no file '{path}'.")
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise InputError(f"{path} is truncated, or is not a .keras file.")
    try:
        if not _needs_copy(path):
            return keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
        with tempfile.TemporaryDirectory() as scratch:
            _copy_for_older_keras(path, copy := Path(scratch, path.name))
            return keras.saving.load_model(copy, compile=False, safe_mode=True)
    except Exception as error:  # Keras, h5py and zipfile each have errors of their own.
        cause = str(error).strip().splitlines()[-1][:400] if str(error).strip() else repr(error)
        raise InputError(f"Cannot load {path}: {cause}") from error


def compiled_loss(path: Path) -> Any:
    """The loss that a file's model was compiled with, as Keras wrote it down, or None."""
    with zipfile.ZipFile(path) as archive:
        return (json.loads(archive.read(_CONFIG)).get("compile_config") or {}).get("loss")


def _needs_copy(path: Path) -> bool:
    """Whether a later version of Keras than the installed one wrote the file."""
    with zipfile.ZipFile(path) as archive:
        written = json.loads(archive.read("metadata.json"))["keras_version"]
    theirs, ours = ([int(n) for n in v.split(".")[:2]] for v in (written, keras.__version__))
    return theirs > ours


def _copy_for_older_keras(source: Path, target: Path) -> None:
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.infolist():
            if member.filename == _CONFIG:
                config = json.loads(old.read(member), object_hook=_without_newer_defaults)
                new.writestr(member, json.dumps(config))
            else:
                with old.open(member) as reader, new.open(member, "w") as writer:
                    shutil.copyfileobj(reader, writer)


def _without_newer_defaults(node: dict[str, Any]) -> dict[str, Any]:
    if str(node.get("module")).startswith("keras.") and isinstance(node.get("config"), dict):
        for name, default in _NEWER_ARGUMENTS.items():
            if node["config"].get(name, default) == default:
                node["config"].pop(name, None)
    return node
