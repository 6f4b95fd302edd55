"""What an export format declares."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

FORMAT_VERSION = 4
"""2 added a table's columns, 3 how their cells are read, and 4 their extents."""
METADATA = "softtree.json"
DEFAULT_SIGNATURE = "serving_default"

Arrays: TypeAlias = dict[str, Any]
Runtime: TypeAlias = Callable[[Arrays], Arrays]
"""An export as a function. For a table it takes codes, whatever the export itself takes."""


class Format(NamedTuple):
    tolerances: Mapping[str | None, float | None]
    """For each quantization, the largest difference from Keras that passes. None never fails."""
    takes_scores_only: bool
    check_target: Callable[[Path, bool], Path]
    """From `out` and `overwrite`: refuses a bad target, or returns the folder for the draft."""
    write: Callable[..., None]
    """From the `Endpoint`, the draft's path, the quantization, and the rows to calibrate on."""
    publish: Callable[[Path, Path, bool], Path]
    """From the draft, `out` and `overwrite`: moves the draft, and returns its new path."""
    find: Callable[[Path], Path | None]
    """The export that a path stands for, if it is of this format."""
    read_metadata: Callable[[Path], bytes]
    load: Callable[[Path, Any], Runtime]
    """From the export's path and a table's columns."""


def metadata(schema: Any) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "schema": schema and schema.to_json()}
