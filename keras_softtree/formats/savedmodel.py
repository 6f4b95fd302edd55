"""A SavedModel in TF Serving's layout: a folder of numbered versions."""

import errno
from pathlib import Path
from typing import Any

from keras_softtree import files
from keras_softtree.errors import InputError
from keras_softtree.formats.format import DEFAULT_SIGNATURE, METADATA, Arrays, Format, Runtime


def _versions(base: Path) -> dict[int, Path]:
    """Like TF Serving, this skips names that are not numbers."""
    return {int(path.name): path for path in base.glob("*") if path.name.isdecimal()}


def _check_target(base: Path, overwrite: bool) -> Path:
    if base.is_file():
        raise InputError(f"{base} is a file. A SavedModel needs a folder for its versions.")
    if (base / "saved_model.pb").exists():
        raise InputError(f"{base} is one version of a model. Export to the folder above it.")
    return base


def _write(endpoint: Any, draft: Path, *_: Any) -> None:
    from keras_softtree.formats.savedmodel_writer import write

    write(endpoint, draft)


def _publish(draft: Path, base: Path, overwrite: bool) -> Path:
    while True:
        target = base / str(max(_versions(base), default=0) + 1)
        try:
            files.publish(draft, target)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # Another export took it.
                raise
        else:
            return target


def _find(path: Path) -> Path | None:
    latest = numbered[max(numbered)] if (numbered := _versions(path)) else path
    return latest if (latest / "saved_model.pb").exists() else None


def _load(path: Path, columns: Any) -> Runtime:
    import tensorflow as tf

    from keras_softtree.formats import requests
    from keras_softtree.formats.op_check import check_ops
    from keras_softtree.runtime import grow_gpu_memory, without_tf32
    from keras_softtree.tensorflow_files import tensorflow_path

    grow_gpu_memory()
    check_ops(path)
    with tensorflow_path(path) as plain:
        loaded = tf.saved_model.load(str(plain))
    specs = loaded.signatures[DEFAULT_SIGNATURE].structured_input_signature[1]

    @without_tf32()
    def run(inputs: Arrays) -> Arrays:
        if columns:
            (codes,) = inputs.values()
            inputs = requests.from_codes(codes, columns)
        tensors = {
            k: tf.constant(v.astype(specs[k].dtype.as_numpy_dtype)) for k, v in inputs.items()
        }
        return {k: v.numpy() for k, v in loaded.signatures[DEFAULT_SIGNATURE](**tensors).items()}

    return run


FORMAT = Format(
    tolerances={None: 1e-5},
    takes_scores_only=False,
    check_target=_check_target,
    write=_write,
    publish=_publish,
    find=_find,
    read_metadata=lambda path: (path / "assets.extra" / METADATA).read_bytes(),
    load=_load,
)
