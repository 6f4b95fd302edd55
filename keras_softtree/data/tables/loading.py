"""A table as rows of codes with targets."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from keras_softtree.columns import Column, encode_all, sources
from keras_softtree.data import labels
from keras_softtree.data.dataset import Dataset, Split
from keras_softtree.data.schema import Schema
from keras_softtree.data.store import RowStore
from keras_softtree.data.tables import categories, order, reading, signs, targets
from keras_softtree.data.tables.cells import is_blank, text_of
from keras_softtree.data.tables.files import open_table
from keras_softtree.data.tables.reading import Hints, Read
from keras_softtree.data.tables.table import Table, Wanted
from keras_softtree.errors import InputError, listing
from keras_softtree.origins import origin_of
from keras_softtree.progress import note

_FEWEST_ROWS_TO_TELL = 20


@dataclass(frozen=True)
class Choices(Hints):
    """What the user has said about a table. `Settings` describes each."""

    target: str | None = None
    ignore: Collection[str] = ()
    group: Collection[str] = ()
    time: str | None = None
    test: Any = None


def load_table(
    data: Any, choices: Choices, regression: bool | None, stored: Schema | None = None
) -> Dataset:
    """Read a table for training. It has every category: see `Dataset.for_training`.

    With the `stored` schema of a run, it is read as that run read it.
    """
    named = (choices.target, choices.time, *choices.categorical, *choices.ignore, *choices.group)
    texts = [*choices.categorical, *choices.group, *_text_columns(stored)]
    wanted = Wanted(
        list(filter(None, named)),
        None if choices.decimal == "," else texts,
        [word.lower() for word in choices.missing],
    )
    table = _without_empty_rows(open_table(data, wanted))
    if choices.target is None:
        raise InputError(
            f"Name the column to predict with `target`. Those of {table.title} are: "
            f"{listing(table.cells.columns, 30)}."
        )
    (name,) = table.find([choices.target], "target column")
    table.find([of for word in choices.missing if (of := word.rpartition("=")[0])])
    if stored is None or stored.columns is None:
        inputs = _decide_inputs(table, name, choices)
        firsts = [read.parts[0] for read in inputs]
        target, values = targets.decide_target(table, name, regression, choices, firsts)
    else:
        *inputs, ((target,), values) = _read_again(table, stored)

    found, rows = targets.labels_of(table, target, values)
    where = f"column '{name}' of {table.title}"
    classes = None if target.categories is None else labels.find_classes(found, where)
    origin = 0 if classes or stored else origin_of(found.values)
    columns = tuple(part for read in inputs for part in read.parts)
    schema = Schema(
        *((len(columns),), None, classes, len(classes or "1"), columns, name),
        target_reading=replace(target, categories=None),
        delimiter=table.delimiter,
        origin=stored.origin if stored else (origin,) if origin else None,
    )
    split = Split(
        RowStore.of(encode_all(columns, [read.values for read in inputs])),
        rows,
        labels.encode(found, schema, where),
        groups=_groups(table, choices.group),
        times=_times(table, choices, rows),
    )
    test = None if choices.test is None else load_table_rows(choices.test, schema, labelled=True)
    return Dataset(
        table.title,
        schema,
        split,
        None,
        test,
        order.find_order(inputs, found.values, bool(classes)),
    )


def open_for(data: Any, schema: Schema, texts: Sequence[str] = ()) -> Table:
    """Open a later table, in which a model finds its columns by name."""
    firsts = [first for first, _ in sources(schema.columns or ())]
    known = {word for column in firsts for word in (*(column.categories or ()), *column.missing)}
    names = [column.name for column in firsts]
    return open_table(data, Wanted(names, [*texts, *_text_columns(schema)], known))


def _text_columns(schema: Schema | None) -> list[str]:
    """Those of a model's columns that are not plain numbers."""
    if schema is None:
        return []
    columns = [*(schema.columns or ()), *filter(None, [schema.target_reading])]
    texts = [column.name for column in columns if column.decimal == "," or column.categories]
    return texts + [schema.target or ""] * schema.is_classification


def load_table_rows(data: Any, schema: Schema, labelled: bool) -> Split:
    """Read a table for a model. Without labels, every row is kept, even an empty one."""
    assert schema.columns is not None
    table = data if isinstance(data, Table) else open_for(data, schema)
    table = _without_empty_rows(table) if labelled else table
    store = RowStore.of(reading.read_codes(table, schema.columns, schema.delimiter))
    if not labelled:
        return Split(store, np.arange(store.count), np.empty((store.count, 0)))
    target = replace(_target_of(table, schema), categories=schema.class_names)
    if target.categories is None:
        (values,) = reading.read_values(table, [target], schema.delimiter)
    else:  # Labels have always matched in any spelling.
        values = categories.read_categories(table, replace(target, legacy=False))
    found, rows = targets.labels_of(table, target, values)
    where = f"column '{target.name}' of {table.title}"
    return Split(store, rows, labels.encode(found, schema, where))


def cells_as_text(table: Table, names: Sequence[str]) -> dict[str, list[str]]:
    return {name: text_of(table.cells[name]).to_pylist() for name in table.find(names)}


def _target_of(table: Table, schema: Schema) -> Column:
    if schema.target is None:
        raise InputError("This model does not know its target column. Name it with `target`.")
    (name,) = table.find([schema.target], "target column")
    return replace(schema.target_reading or Column("", decimal=None, legacy=True), name=name)


def _without_empty_rows(table: Table) -> Table:
    """Those of a DataFrame stay, and count as rows with no target."""
    if table.cells.index[0] == 0:
        return table
    empty = np.ones(len(table), bool)
    for _, cells in table.cells.items():
        blank = is_blank(cells if empty.all() else cells[empty])
        if not blank.any():
            return table
        empty[empty] = blank
    if empty.all():
        raise InputError(f"{table.title} has no rows.")
    return table.rows(~empty)


def _decide_inputs(table: Table, target: str, choices: Choices) -> list[Read]:
    left_out = {target, *table.find([*choices.ignore, *choices.group])}
    names = [name for name in table.cells.columns if name not in left_out]
    kept = table.find([*choices.numeric, *filter(None, [choices.time])])
    texts = {name for name in names if name not in kept and _never_repeats(table, name, choices)}
    reads = reading.decide(table, [name for name in names if name not in texts], choices)
    inputs = {
        column.name: reading.as_input(read, choices)
        for read in reads
        for column in read.parts[:1]
        if column.name in kept or not _counts_rows(column, read.values, len(names))
    }
    identifiers = [name for name in names if name not in inputs]
    if not inputs:
        reason = f" These only identify rows: {listing(identifiers)}." if names else ""
        raise InputError(f"{table.title} has no columns to predict '{target}' from.{reason}")
    if identifiers:
        note(
            f"Left out, as they only identify rows: {listing(identifiers)}. To keep numbers, name "
            "them with --numeric."
        )
    return list(inputs.values())


def _never_repeats(table: Table, name: str, choices: Choices) -> bool:
    """Whether it is text that differs in every row."""
    cells = table.cells[name]
    if cells.dtype.kind in "iufmM" or len(cells) < _FEWEST_ROWS_TO_TELL:
        return False
    if len(set(map(str, cells.array[:_FEWEST_ROWS_TO_TELL]))) < _FEWEST_ROWS_TO_TELL:
        return False
    is_text = reading.kind_of(table, name, choices).categories is not None
    return is_text and len(text_of(cells).unique()) == len(cells)


def _counts_rows(column: Column, values: np.ndarray, columns: int) -> bool:
    if not column.is_number or column.unit:
        return False
    can_only_be_the_input = columns == 1 and not signs.is_named_as_identifier(column.name)
    return not can_only_be_the_input and signs.identifies_rows(column.name, values)


def _read_again(table: Table, stored: Schema) -> list[Read]:
    """A run's inputs, and last its target, with all the categories that this table has."""
    target = _target_of(table, stored)
    columns = [column for column in stored.columns or () if column.part != "mean"]
    columns.append(replace(target, categories=stored.class_names))
    numeric = [column for column in columns if column.categories is None]
    values, reads = iter(reading.read_values(table, numeric, stored.delimiter)), []
    for first, parts in sources(columns):
        if first.categories is None:
            reads.append(Read(columns[parts], next(values)))
            continue
        (name,), has_na = table.find([first.name]), "NA" in first.categories
        blank = replace(first, name=name)
        column, codes = (
            targets.find_classes(table, blank, has_na)
            if first is columns[-1]
            else categories.find_categories(table, blank)
        )
        reads.append(Read([column], codes))
    return reads


def _groups(table: Table, names: Collection[str]) -> np.ndarray | None:
    """A number for each combination of these columns. Rows that lack one are a group too."""
    if not names:
        return None
    cells = {name: categories.find_categories(table, Column(name))[1] for name in table.find(names)}
    groups = pd.DataFrame(cells).groupby(list(cells), dropna=False, sort=False).ngroup().to_numpy()
    if groups.max() < 2:
        raise InputError(f"`group` needs three groups or more, and {listing(cells)} has fewer.")
    return np.asarray(groups)


def _times(table: Table, choices: Choices, rows: np.ndarray) -> np.ndarray | None:
    if choices.time is None:
        return None
    (name,) = table.find([choices.time])
    (((column, *_), values),) = reading.decide(table, [name], replace(choices, categorical=()))
    if column.categories is not None:
        raise InputError(f"`time` needs dates or numbers, and the column '{name}' holds text.")
    if len(gaps := rows[np.isnan(values[rows])]):
        raise InputError(
            f"`time` needs a time for each row, and {table.place(gaps[0], name)} has none."
        )
    if len(pd.unique(values[rows])) < 3:
        raise InputError(f"`time` needs three different times or more, and '{name}' has fewer.")
    return values
