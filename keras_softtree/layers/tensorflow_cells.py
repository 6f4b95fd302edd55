"""Reading a table's cells inside a TensorFlow graph, as `data.tables` reads them from a file."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_softtree import spelling
from keras_softtree.calendar_parts import DAY, PARTS, days_since_1970
from keras_softtree.columns import UNKNOWN, Column
from keras_softtree.layers.tensors import Tensor

_BUCKETS = 2**62


class _Strings:
    def replace(self, text: Tensor, pattern: str, replacement: str) -> Tensor:
        return tf.strings.regex_replace(text, pattern, replacement)

    def matches(self, text: Tensor, pattern: str) -> Tensor:
        return tf.strings.regex_full_match(text, pattern)

    def where(self, condition: Tensor, yes: Any, no: Any) -> Tensor:
        return tf.where(condition, yes, no)

    def each_distinct(self, text: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        return function(text)


_STRINGS = _Strings()


def read_values(cells: Tensor, column: Column) -> Tensor:
    """`(batch,)` float64 values. A cell that cannot be read fails the call, with a message."""
    cells = tf.convert_to_tensor(cells)
    if cells.dtype == tf.string:
        text = tf.strings.regex_replace(cells, r"^[\s\pZ]+|[\s\pZ]+$", "")
        lowered = tf.strings.lower(text, encoding="utf-8")
        if column.categories is not None:
            key = spelling.rewritten(_STRINGS, column.rewrites, lowered)
            return _look_up(text, column.exact_codes, _look_up(key, column.loose_codes, UNKNOWN))
        words = tf.constant([*spelling.MISSING_VALUES, *column.missing])
        missing = tf.reduce_any(lowered[:, None] == words, axis=1)
        values, readable = (_dates if column.is_date else _numbers)(lowered, column)
        message = f"Cannot read these cells of the column {column.name}:"
        wrong = tf.boolean_mask(text, ~(readable | missing))
        check = tf.raw_ops.Assert(condition=tf.size(wrong) == 0, data=[message, wrong])
        with tf.control_dependencies([check]):
            cells = tf.where(missing, _double(math.nan), values)
    for code in column.missing_numbers:
        cells = tf.where(cells == code, tf.constant(math.nan, cells.dtype), cells)
    return tf.cast(cells, tf.float64)


def _numbers(text: Tensor, column: Column) -> tuple[Tensor, Tensor]:
    bare = spelling.bare_numbers(_STRINGS, text, column.unit)
    plain = spelling.plain_numbers(_STRINGS, bare, column.decimal or ".")
    readable = _STRINGS.matches(plain, spelling.PLAIN_NUMBER)
    if column.decimal is None:  # Nothing says whether the comma in 1,234 is a decimal mark.
        readable &= ~_STRINGS.matches(bare, spelling.EITHER_STYLE.replace(".", ""))
    return tf.strings.to_number(tf.where(readable, plain, "0"), tf.float64), readable


def _dates(text: Tensor, column: Column) -> tuple[Tensor, Tensor]:
    day, clock = spelling.plain_dates(_STRINGS, text, column.day_first)
    if column.part == "hour":
        day = tf.where(day == "", "1970-01-01", "")
    readable = _STRINGS.matches(day, spelling.PLAIN_DAY) & _STRINGS.matches(
        clock, spelling.PLAIN_CLOCK
    )

    def numbers(plain: Tensor, pattern: str, *groups: str) -> list[Tensor]:
        texts = (tf.where(readable, _STRINGS.replace(plain, pattern, g), "1") for g in groups)
        return [tf.strings.to_number(own, tf.float64) for own in texts]

    year, month, of_month = numbers(day, spelling.PLAIN_DAY, r"\1", r"\2", r"\3")
    hour, minute, second, zone_hours, zone_minutes = numbers(
        clock, spelling.PLAIN_CLOCK, r"\1", r"\2", r"\3", r"\4\5", r"\4\6"
    )
    start = days_since_1970(year, month, of_month) * DAY
    seconds = start + ((hour - zone_hours) * 3600 + (minute - zone_minutes) * 60 + second)
    return seconds, readable & (PARTS["day"](start) == of_month)


def _look_up(words: Tensor, codes: dict[str, Any], otherwise: Any) -> Tensor:
    """A search among sorted hashes. A lookup table would be state, which an export may not have."""
    if not codes:
        return tf.cast(otherwise, tf.float64)
    keys = np.array(list(codes), object)
    with tf.init_scope():
        hashes = tf.strings.to_hash_bucket_fast(keys, _BUCKETS).numpy()
    order = np.argsort(hashes)
    places = tf.searchsorted(hashes[order], tf.strings.to_hash_bucket_fast(words, _BUCKETS))
    places = tf.minimum(places, len(order) - 1)
    found = tf.gather(np.array(list(codes.values()), np.float64)[order], places)
    return tf.where(tf.gather(keys[order], places) == words, found, tf.cast(otherwise, tf.float64))


def _double(value: float) -> Tensor:
    return tf.constant(value, tf.float64)


def encode(values: Tensor, column: Column) -> Tensor:
    """As `Column.encode`."""
    if column.part != "mean":
        return tf.cast(column.encode(values), tf.float32)
    places = tf.where(tf.math.is_nan(values), _double(-2), values)
    return tf.gather([math.nan, column.means[-1], *column.means], tf.cast(places, tf.int32) + 2)
