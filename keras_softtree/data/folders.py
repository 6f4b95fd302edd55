"""Image files: one file, a folder of them, or class folders under optional split folders."""

import os
import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from keras_softtree.data import pictures
from keras_softtree.data.source import Labels, Part
from keras_softtree.data.store import rows_per_chunk
from keras_softtree.errors import InputError, listing
from keras_softtree.files import printable_path
from keras_softtree.progress import note

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class ImageFiles:
    """Every image at or under a path, with no labels."""

    is_pictures = True

    def __init__(self, root: Path) -> None:
        self.parts = {"train": root}

    def natural_shape(self) -> tuple[int, ...]:
        files, _ = self._list("train")
        return pictures.natural_shape([pictures.file_shape(Path(file)) for file in files])

    def read(self, part: str, shape: tuple[int, ...], white: float) -> Part:
        files, labels = self._list(part)

        def chunks() -> Iterator[np.ndarray]:
            size = rows_per_chunk(shape)
            with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
                for start in range(0, len(files), size):
                    paths = map(Path, files[start : start + size])
                    yield np.stack(list(pool.map(lambda p: pictures.read_file(p, shape), paths)))

        return Part(pictures.store_pictures(chunks(), len(files), shape, white), labels, files)

    def _list(self, part: str) -> tuple[list[str], Labels | None]:
        root = self.parts[part]
        files = [str(root)] if root.is_file() else list(_images_under(root))
        if not files:
            raise InputError(f"There are no images in {root}.")
        return files, None


class ClassFolders(ImageFiles):
    """One folder for each class."""

    def __init__(self, root: Path) -> None:
        folders = [entry for entry in _entries(root) if entry.is_dir()]
        splits = {_SPLITS[f.name.casefold()]: f for f in folders if f.name.casefold() in _SPLITS}
        # A class may be called "train" or "valid". A split holds folders, and a class holds images.
        nested = any(_has_folders(folder) for folder in splits.values())
        if not nested or ("train" not in splits and len(splits) < len(folders)):
            splits = {}
        self.parts = splits or {"train": root}
        self._listed: dict[str, tuple[list[str], Labels]] = {}
        for name, folder in list(self.parts.items()):
            if name != "train" and not _has_folders(folder):
                note(f"Leaving out {folder}: it has no class folders.")
                del self.parts[name]

    def _list(self, part: str) -> tuple[list[str], Labels | None]:
        if part not in self._listed:
            self._listed[part] = _list_classes(self.parts[part])
        return self._listed[part]


def _list_classes(root: Path) -> tuple[list[str], Labels]:
    entries = _entries(root)
    found = {entry: list(_images_under(entry)) for entry in entries if entry.is_dir()}
    classes = {folder: files for folder, files in found.items() if files}
    if not classes:
        raise InputError(
            f"There are no class folders with images in {root}. Expected a layout such as "
            f"{root / 'cat' / '1.png'} and {root / 'dog' / '1.png'}."
        )
    if empty := [folder.name for folder in found if folder not in classes]:
        note(f"Leaving out folders in {root} that have no images: {listing(empty)}.")
    if loose := [entry.name for entry in entries if _is_image(entry)]:
        note(f"Leaving out images in {root} that are in no class folder: {listing(loose)}.")
    values = np.repeat(np.arange(len(classes)), [len(files) for files in classes.values()])
    files = [file for class_files in classes.values() for file in class_files]
    return files, Labels(values, [_spelling(folder) for folder in classes], numbered=False)


def _spelling(path: Path) -> str:
    # macOS stores accents as separate characters, and other systems do not.
    return unicodedata.normalize("NFC", printable_path(path.name))


def _entries(folder: Path) -> list[Path]:
    junk = ("__MACOSX", "@eaDir")
    visible = (e for e in folder.iterdir() if not e.name.startswith(".") and e.name not in junk)
    return sorted(visible, key=_spelling)


def _has_folders(folder: Path) -> bool:
    return any(entry.is_dir() for entry in _entries(folder))


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in pictures.SUFFIXES and not path.is_dir()


def _images_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    real = folder.resolve()
    if real in above:  # A link back to a parent.
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _images_under(entry, above | {real})
        elif _is_image(entry):
            yield str(entry)
