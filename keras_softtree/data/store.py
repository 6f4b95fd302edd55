"""Decoded rows in a temporary file, so that memory does not grow with the data."""

import hashlib
import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from keras_softtree.errors import InputError
from keras_softtree.progress import progress_bar

CHUNK_BYTES = 4_000_000

_MOST_BYTES_IN_MEMORY = 64_000_000


def rows_per_chunk(shape: tuple[int, ...]) -> int:
    return max(1, CHUNK_BYTES // (4 * math.prod(shape)))


class RowStore:
    """Rows of one shape, written once and read in any order.

    Small data stays in memory. The file for larger data has no name, so it goes away however the
    process ends. Filling a store reads every input, so a bad one is found at once.
    """

    def __init__(
        self,
        chunks: Iterable[np.ndarray],
        count: int,
        shape: tuple[int, ...],
        dtype: type,
        title: str = "Reading",
    ) -> None:
        self.count, self.shape = count, shape
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.row_bytes = math.prod(shape) * self.dtype.itemsize
        self._memory: Any = None
        if count * self.row_bytes <= _MOST_BYTES_IN_MEMORY:
            self._memory = np.empty((count, *shape), self.dtype)
        else:
            self._check_space()
            self._lock = threading.Lock()
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)

        digest, filled = hashlib.sha256(repr(shape).encode()), 0
        self.low, self.high = math.inf, -math.inf
        with progress_bar(title, count) as advance:
            for chunk in chunks:
                rows = np.ascontiguousarray(chunk, self.dtype)
                self.low = min(self.low, float(rows.min()))
                self.high = max(self.high, float(rows.max()))
                digest.update(rows.data)
                if self._memory is None:
                    self._file.write(rows.data)
                    self._file.flush()
                else:
                    self._memory[filled : filled + len(rows)] = rows
                filled += len(rows)
                advance(len(rows))
        self.digest = digest.hexdigest()

    @classmethod
    def of(cls, rows: np.ndarray) -> "RowStore":
        """A store that holds this array itself. What describes it is worked out when needed."""
        store = cls.__new__(cls)
        store._memory = np.ascontiguousarray(rows, np.float32)
        store.count, store.shape, store.dtype = len(rows), rows.shape[1:], np.dtype(np.float32)
        store.row_bytes = 4 * math.prod(store.shape)
        return store

    @cached_property
    def low(self) -> float:
        return float(np.min(self._memory))

    @cached_property
    def high(self) -> float:
        return float(np.max(self._memory))

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.shape).encode())
        digest.update(self._memory.data)
        return digest.hexdigest()

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return these rows, as float32."""
        return self.take_as_stored(indices).astype(np.float32, copy=self._memory is None)

    def take_as_stored(self, indices: np.ndarray) -> np.ndarray:
        if self._memory is not None:
            return self._memory.take(indices, axis=0)
        size, file = self.row_bytes, self._file.raw
        parts = []
        with self._lock:
            for offset in (indices.astype(np.int64) * size).tolist():
                file.seek(offset)
                parts.append(file.read(size))
        rows = np.frombuffer(b"".join(parts), self.dtype)
        return rows.reshape(len(indices), *self.shape)

    def _check_space(self) -> None:
        folder = tempfile.gettempdir()
        needed, free = self.count * self.row_bytes, shutil.disk_usage(folder).free
        if needed > free:
            raise InputError(
                f"The decoded data needs {needed / 1e9:,.1f} GB in {folder}, which has "
                f"{free / 1e9:,.1f} GB free. Set TMPDIR to a larger disk, or use smaller images."
            )
