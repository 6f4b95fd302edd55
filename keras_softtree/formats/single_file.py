"""Where an export that is one file may be written."""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from keras_softtree import files
from keras_softtree.errors import InputError


class SingleFile(NamedTuple):
    title: str
    suffix: str
    read_metadata: Callable[[Path], bytes]

    def check_target(self, target: Path, overwrite: bool) -> Path:
        if target.is_dir():
            example = target / f"model{self.suffix}"
            raise InputError(f"{target} is a folder. Name a file, such as {example}.")
        files.check_replaceable(target, self.title, self._is_ours)
        if target.exists() and not overwrite:
            raise InputError(f"{target} exists. Choose a new name, or use `overwrite=True`.")
        return target.parent

    def publish(self, draft: Path, target: Path, overwrite: bool) -> Path:
        self.check_target(target, overwrite)  # Again, since converting takes a while.
        files.publish(draft, target)
        return target

    def _is_ours(self, path: Path) -> bool:
        with suppress(zipfile.BadZipFile, KeyError):
            return bool(self.read_metadata(path))
        return False
