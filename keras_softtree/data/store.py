"""Decoded rows in a temporary file, so that memory does not grow with the data."""

import hashlib
import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable

import numpy as np

from keras_softtree.errors import InputError
from keras_softtree.progress import progress_bar

CHUNK_BYTES = 4_000_000


def rows_per_chunk(shape: tuple[int, ...]) -> int:
    return max(1, CHUNK_BYTES // (4 * math.prod(shape)))


class RowStore:
    """Rows of one shape, written once and read in any order.

    The system's file cache keeps small data as fast as memory. The file has no name, so it goes
    away however the process ends. Filling it reads every input, so a bad one is found at once.
    """

    def __init__(
        self, chunks: Iterable[np.ndarray], count: int, shape: tuple[int, ...], dtype: type
    ) -> None:
        self.count, self.shape, self.dtype = count, shape, np.dtype(dtype)
        self._row_bytes = math.prod(shape) * self.dtype.itemsize
        self._check_space()
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

        digest = hashlib.sha256(repr(shape).encode())
        self.low, self.high = math.inf, -math.inf
        with progress_bar("Reading", count) as advance:
            for chunk in chunks:
                rows = np.ascontiguousarray(chunk, self.dtype)
                self.low = min(self.low, float(rows.min()))
                self.high = max(self.high, float(rows.max()))
                digest.update(rows.data)
                self._file.write(rows.data)
                advance(len(rows))
        self._file.flush()
        self.digest = digest.hexdigest()

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return these rows, as float32."""
        size, file = self._row_bytes, self._file.raw
        parts = []
        with self._lock:
            for offset in (indices.astype(np.int64) * size).tolist():
                file.seek(offset)
                parts.append(file.read(size))
        rows = np.frombuffer(b"".join(parts), self.dtype)
        return rows.reshape(len(indices), *self.shape).astype(np.float32)

    def _check_space(self) -> None:
        folder = tempfile.gettempdir()
        needed, free = self.count * self._row_bytes, shutil.disk_usage(folder).free
        if needed > free:
            raise InputError(
                f"The decoded data needs {needed / 1e9:,.1f} GB in {folder}, which has "
                f"{free / 1e9:,.1f} GB free. Set TMPDIR to a larger disk, or use smaller images."
            )
