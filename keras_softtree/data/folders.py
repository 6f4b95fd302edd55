"""Image files: one file, a folder of them, or class folders under optional split folders."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from keras_softtree.data import layout, pictures
from keras_softtree.data.schema import Schema
from keras_softtree.data.source import Labels, Part, as_path
from keras_softtree.data.store import rows_per_chunk
from keras_softtree.errors import InputError, listing
from keras_softtree.progress import note


class ImageFiles:
    """Every image at or under a path, with no labels."""

    is_pictures = True

    def __init__(self, root: Path) -> None:
        self.title, self.parts = str(root), {"train": root}

    def natural_shape(self, largest: tuple[int, int] | None) -> tuple[int, ...]:
        files, _ = self._list("train")
        return pictures.natural_shape([pictures.file_shape(Path(file)) for file in files], largest)

    def read(self, part: str, schema: Schema) -> Part:
        files, labels = self._list(part)
        deep: dict[Path, tuple[int, int]] = {}

        def read_one(path: Path) -> np.ndarray:
            pixels, levels = pictures.read_file(path, schema.input_shape, schema.jpeg_draft)
            if levels is not None:
                deep[path] = levels
            return pixels

        def chunks() -> Iterator[np.ndarray]:
            size = rows_per_chunk(schema.input_shape)
            with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
                for start in range(0, len(files), size):
                    yield np.stack(list(pool.map(read_one, map(Path, files[start : start + size]))))

        store = pictures.store_pictures(chunks(), len(files), schema)
        pictures.check_depth(deep)
        return Part(store, labels, files)

    def _list(self, part: str) -> tuple[list[str], Labels | None]:
        root = self.parts[part]
        files = [str(root)] if root.is_file() else list(layout.images_under(root))
        if not files:
            raise InputError(f"There are no images in {root}.")
        return files, None


class ClassFolders(ImageFiles):
    """One folder for each class."""

    def __init__(self, root: Path) -> None:
        self.title, self.parts = str(root), layout.find_splits(root)
        self._listed: dict[str, tuple[list[str], Labels]] = {}

    def _list(self, part: str) -> tuple[list[str], Labels | None]:
        if part not in self._listed:
            self._listed[part] = _list_classes(self.parts[part])
        return self._listed[part]


def open_source(data: Any, labelled: bool) -> ImageFiles | None:
    if (path := as_path(data)) and path.is_dir():
        return ClassFolders(path) if labelled else ImageFiles(path)
    return (
        ImageFiles(path)
        if path and path.is_file() and layout.is_image(path) and not labelled
        else None
    )


def _list_classes(root: Path) -> tuple[list[str], Labels]:
    entries = layout.entries(root)
    found = {entry: list(layout.images_under(entry)) for entry in entries if entry.is_dir()}
    classes = {folder: files for folder, files in found.items() if files}
    if not classes:
        raise InputError(
            f"There are no class folders with images in {root}. Expected a layout such as "
            f"{root / 'cat' / '1.png'} and {root / 'dog' / '1.png'}."
        )
    if empty := [folder.name for folder in found if folder not in classes]:
        note(f"Leaving out folders in {root} that have no images: {listing(empty)}.")
    if loose := [entry.name for entry in entries if layout.is_image(entry)]:
        note(f"Leaving out images in {root} that are in no class folder: {listing(loose)}.")
    values = np.repeat(np.arange(len(classes)), [len(files) for files in classes.values()])
    files = [file for class_files in classes.values() for file in class_files]
    return files, Labels(values, [layout.spelling(folder) for folder in classes], numbered=False)
