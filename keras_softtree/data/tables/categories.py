"""Columns of categories."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd

from keras_softtree import spelling
from keras_softtree.columns import Column, are_truth_values, respelled
from keras_softtree.data.tables import cells as arrow
from keras_softtree.data.tables.table import Table

_LONGEST_CODE = 2


def find_categories(
    table: Table, column: Column, na_is_category: bool | None = None
) -> tuple[Column, np.ndarray]:
    """The column with all its categories, in the order of their first rows, and its values.

    Spellings of one category count as one, in the commonest: 3 and 3.0, yes and true, and words
    that differ in case or spacing. Short codes such as the genotypes Aa and aa stay apart. By
    default, NA is a category only among other codes in capitals, such as EU.
    """
    places, distinct = arrow.distinct_text(table.cells[column.name])
    texts = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    texts = texts if column.legacy else [respelled(t, spelling.SAME_CATEGORY) for t in texts]
    if column.missing:
        present = ~np.isnan(replace(column, categories=()).codes(texts))
    else:
        present = np.array([text.lower() not in spelling.MISSING_TEXT for text in texts])
    others = [text for text, there in zip(texts, present, strict=True) if there]
    is_truth = not column.legacy and are_truth_values(map(str.lower, others))
    if "NA" in texts and not (column.legacy or is_truth or "na" in column.missing):
        are_codes = bool(others) and all(re.fullmatch("[A-Z]{2,5}", text) for text in others)
        present[np.equal(texts, "NA")] = na_is_category or are_codes

    keys = [text.lower() if len(text) > _LONGEST_CODE else text for text in texts]
    keys = [key if key[:1].isdigit() else respelled(key, column.rewrites) for key in keys]
    if is_truth:
        sides = {word: words[0] for words in (spelling.TRUE, spelling.FALSE) for word in words}
        keys = [sides.get(key.lower(), key) for key in keys]
    groups, names = pd.factorize(pd.Series(keys, dtype=object).where(present))
    usual = dict(zip(keys, texts, strict=True))
    if len(usual) < len(keys):
        rarest_first = np.argsort(np.bincount(places), kind="stable").tolist()
        usual = {keys[index]: texts[index] for index in rarest_first}
    values = np.where(groups < 0, np.nan, groups).take(places)
    return replace(column, categories=tuple(usual[name] for name in names)), values


def read_categories(table: Table, column: Column) -> np.ndarray:
    places, distinct = arrow.distinct_text(table.cells[column.name])
    texts = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    return column.codes(texts).astype(np.float64).take(places)
