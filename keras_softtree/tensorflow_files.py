"""Letting TensorFlow read and write a folder, whatever its name."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf

from keras_softtree.files import DISK_FULL


@contextmanager
def tensorflow_path(folder: Path) -> Iterator[Path]:
    """Yield a path to `folder` for TensorFlow to use, and turn its write errors into `OSError`.

    TensorFlow takes a path with brackets or wildcards for a pattern, so such a path gets a link.
    """
    try:
        if re.search(r"[\[\]*?\\]", (absolute := folder.absolute()).as_posix()):
            with tempfile.TemporaryDirectory() as scratch:
                (link := Path(scratch, "link")).symlink_to(absolute, target_is_directory=True)
                yield link
        else:
            yield absolute
    except tf.errors.OpError as error:
        for number in DISK_FULL:
            if os.strerror(number) in error.message:
                raise OSError(number, os.strerror(number), str(folder)) from error
        raise
