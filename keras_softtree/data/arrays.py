"""NumPy arrays: an `.npz` file, which is streamed and never unpickled, or arrays in memory."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from keras_softtree.data.schema import Schema
from keras_softtree.data.source import Labels, Part, as_path
from keras_softtree.data.store import RowStore, rows_per_chunk
from keras_softtree.errors import InputError, listing

_SUFFIXES = {
    **dict.fromkeys(("", "_train"), "train"),
    **dict.fromkeys(("_val", "_valid", "_validation"), "validation"),
    "_test": "test",
}


class Arrays:
    """`x_train` and `y_train`, optionally the same for `_val` and `_test`, and `class_names`."""

    is_pictures = False

    def __init__(self, arrays: Mapping[str, Any], title: str, labelled: bool) -> None:
        self._arrays, self.title, self._labelled = arrays, title, labelled
        self._keys = {key.casefold(): key for key in arrays}
        if len(self._keys) < len(arrays):
            raise InputError(f"{title} has arrays whose names differ only in case.")
        if len(arrays) == 1 and not labelled:
            self._keys = {"x": next(iter(arrays))}
        self.parts = {part: end for end, part in _SUFFIXES.items() if f"x{end}" in self._keys}
        if not self.parts:
            raise InputError(
                f"{title} needs arrays named x_train and y_train, and may have x_test and y_test. "
                f"It has: {listing(arrays) or 'none'}."
            )
        for end in _SUFFIXES:
            missing = [name for name in (f"x{end}", f"y{end}") if name not in self._keys]
            if labelled and len(missing) == 1:
                raise InputError(f"{title} has no {missing[0]}. It has: {listing(arrays)}.")

    def natural_shape(self, largest: tuple[int, int] | None) -> tuple[int, ...]:
        return self._describe(self._keys[f"x{self.parts['train']}"])[1]

    def read(self, part: str, schema: Schema) -> Part:
        key, shape = self._keys[f"x{self.parts[part]}"], schema.input_shape
        count, found, dtype = self._describe(key)
        if found not in (shape, (*shape, 1)):
            raise InputError(
                f"The rows of {key} in {self.title} have shape {found}, but the model takes "
                f"{shape}. Arrays are not resized."
            )
        labels = self._labels(f"y{self.parts[part]}", count) if self._labelled else None
        stored = np.uint8 if dtype == np.uint8 else np.float32
        return Part(RowStore(self._checked(key, shape, stored), count, shape, stored), labels)

    def _describe(self, key: str) -> tuple[int, tuple[int, ...], np.dtype]:
        shape, dtype = self._header(key)
        where = f"{key} in {self.title}"
        if dtype.kind not in "buif":
            raise InputError(f"{where} must hold numbers. Its type is {dtype}.")
        if 0 in shape:
            raise InputError(f"{where} has no rows, or empty ones: its shape is {shape}.")
        if not 1 <= len(shape) <= 4:
            raise InputError(
                f"{where} must have shape (rows, height, width), (rows, height, width, channels) "
                f"or (rows, features). It has {shape}."
            )
        if len(shape) == 4 and shape[1] in (1, 3) and min(shape[2:]) > 4:
            raise InputError(
                f"{where} has shape {shape}, which looks like channels first. Save it as "
                "(rows, height, width, channels): x.transpose(0, 2, 3, 1)."
            )
        return shape[0], (*shape[1:], 1) if len(shape) in (1, 3) else shape[1:], dtype

    def _checked(self, key: str, shape: tuple[int, ...], dtype: type) -> Iterator[np.ndarray]:
        start = 0
        for chunk in self._chunks(key, rows_per_chunk(shape)):
            with np.errstate(over="ignore"):
                rows: np.ndarray = chunk.astype(dtype).reshape(-1, *shape)
            finite = np.isfinite(rows).reshape(len(rows), -1).all(axis=1)
            if not finite.all():
                raise InputError(
                    f"{key} in {self.title} has NaN or infinite values, first in row "
                    f"{start + finite.argmin()}."
                )
            start += len(rows)
            yield rows

    def _labels(self, name: str, count: int) -> Labels:
        values = self._array(self._keys[name])
        if values.ndim == 0 or len(values) != count:
            raise InputError(
                f"{name} in {self.title} has shape {values.shape}, but there are {count:,} rows."
            )
        if "class_names" not in self._keys:
            return Labels(values)
        return Labels(values, self._array(self._keys["class_names"]).astype(str).ravel().tolist())

    def _array(self, key: str) -> np.ndarray:
        return np.asarray(self._arrays[key])

    def _header(self, key: str) -> tuple[tuple[int, ...], np.dtype]:
        array = self._array(key)
        return array.shape, array.dtype

    def _chunks(self, key: str, size: int) -> Iterator[np.ndarray]:
        array = self._array(key)
        return (array[start : start + size] for start in range(0, len(array), size))


class NpzFile(Arrays):
    def __init__(self, path: Path, labelled: bool) -> None:
        self._path = path
        with self._archive() as archive:
            members = {n.removesuffix(".npy"): n for n in archive.namelist() if n.endswith(".npy")}
        super().__init__(members, str(path), labelled)

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise InputError(
                f"{self._path} is truncated, or is not an .npz file: {error}"
            ) from error

    @contextmanager
    def _member(self, key: str) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype]]:
        with self._archive() as archive, archive.open(self._arrays[key]) as file:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(file)
            if dtype.hasobject:
                raise InputError(
                    f"{key} in {self._path} holds pickled Python objects, which are never loaded. "
                    "Save it as numbers or strings, for example with astype(str)."
                )
            if math.prod(shape) * dtype.itemsize > archive.getinfo(self._arrays[key]).file_size:
                raise EOFError(f"{key} is shorter than its shape {shape} says")
            yield file, shape, fortran_order, dtype

    def _array(self, key: str) -> np.ndarray:
        with self._member(key) as (file, *_):
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)

    def _header(self, key: str) -> tuple[tuple[int, ...], np.dtype]:
        with self._member(key) as (_, shape, _, dtype):
            return shape, dtype

    def _chunks(self, key: str, size: int) -> Iterator[np.ndarray]:
        with self._member(key) as (file, shape, fortran_order, dtype):
            if fortran_order:  # Its rows are not contiguous, so it has to be read whole.
                yield from super()._chunks(key, size)
                return
            while chunk := file.read(size * math.prod(shape[1:]) * dtype.itemsize):
                yield np.frombuffer(chunk, dtype).reshape(-1, *shape[1:])


def open_source(data: Any, labelled: bool) -> Arrays | None:
    if isinstance(data, Mapping):
        return Arrays(data, "the arrays", labelled)
    if is_digits(data):
        return _digits(labelled)
    if (path := as_path(data)) and path.is_file() and path.suffix.lower() == ".npz":
        return NpzFile(path, labelled)
    return None


def is_digits(data: Any) -> bool:
    return data is None or (isinstance(data, str) and data == "digits" and not Path(data).exists())


def _digits(labelled: bool) -> Arrays:
    """scikit-learn's 1,797 8x8 digits, scaled to 0..255, with a fixed fifth kept for testing."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    bundled = load_digits()
    images = np.rint(bundled.images * 255 / 16).astype(np.uint8)
    parts = train_test_split(
        images, bundled.target, test_size=0.2, stratify=bundled.target, random_state=0
    )
    names = ("x_train", "x_test", "y_train", "y_test")
    return Arrays(dict(zip(names, parts, strict=True)), "digits", labelled)
