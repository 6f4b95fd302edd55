"""Writing files atomically, never over a user's own, and without spreadsheet formulas."""

import csv
import errno
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from keras_softtree.errors import InputError

STAGING_PREFIX = ".partial-softtree-"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[$€£]?\d[\d.,]*(?:[eE][+-]?\d+|%)?")


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a hidden scratch folder in `folder`, from which a rename into `folder` is atomic."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder) as scratch:
            yield Path(scratch)
    except BaseException as error:
        for path in created:
            with suppress(OSError):  # Another writer has put something there.
                path.rmdir()
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            raise OSError(error.errno, error.strerror, str(folder)) from error  # To say where.
        raise


def check_replaceable(target: Path, kind: str, is_ours: Callable[[Path], bool]) -> None:
    """Refuse to write over anything but an empty file, or a `kind` that we wrote."""
    if not os.path.lexists(target):
        return
    if not target.is_file() or (target.stat().st_size and not is_ours(target)):
        raise InputError(
            f"{target} exists and is not {kind} that keras-softtree wrote, so it was left alone. "
            "Move it, or choose another name."
        )


def remove_staging(folder: Path) -> None:
    """Remove what a killed writer left in `folder`. The caller must be its only writer."""
    for scratch in folder.glob(f"{STAGING_PREFIX}*"):
        shutil.rmtree(scratch)


def publish(draft: Path, target: Path) -> None:
    """Flush a file or folder to disk, then give it its final name in one step."""
    for path in [draft, *draft.rglob("*")]:
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
    draft.replace(target)


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a path to write to. It becomes `target` only if the block succeeds."""
    with staging(target.parent) as scratch:
        yield scratch / target.name
        publish(scratch / target.name, target)


def printable_path(path: str) -> str:
    """A path as text, with any bytes that are not UTF-8 spelled out."""
    return os.fsencode(path).decode(errors="backslashreplace")


def write_json(target: Path, content: Any) -> None:
    with atomic_write(target) as draft:
        draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def write_csv(target: Path, rows: Sequence[dict[str, Any]]) -> None:
    with atomic_write(target) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        print_csv(rows, file)


def print_csv(rows: Iterable[dict[str, Any]], stream: TextIO) -> None:
    """Write rows under a header. Text that a spreadsheet would run gets a leading apostrophe."""
    writer = csv.writer(stream, lineterminator="\n")
    for number, row in enumerate(rows):
        if number == 0:
            writer.writerow(map(_inert, row))
        writer.writerow(map(_inert, row.values()))


def _inert(cell: Any) -> Any:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def markdown_table(rows: Sequence[dict[str, Any]]) -> str:
    """Rows of our own text under a header, padded so that a terminal shows them in columns."""
    lines = [list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
