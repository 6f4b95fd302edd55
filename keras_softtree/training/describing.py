"""What `train` says about its data."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_softtree.columns import Column, sources
from keras_softtree.data import Dataset
from keras_softtree.data.outliers import wild_rows
from keras_softtree.defaults import HUB_PREFIX
from keras_softtree.errors import listing
from keras_softtree.names import one_line
from keras_softtree.progress import note
from keras_softtree.settings import BACKBONES

_FEW_PHOTOS_A_CLASS = 1000


def describe_data(data: Dataset) -> None:
    schema, columns = data.schema, data.schema.columns or ()
    kind = f"{schema.outputs:,} classes" if schema.is_classification else "regression"
    shape = (
        f"{len(sources(columns))} columns" if columns else "x".join(map(str, schema.input_shape))
    )
    note(
        f"{data.source}: {len(data.train):,} training, {len(data.validation or ()):,} validation "
        f"and {len(data.test or ()):,} test rows of {shape}; {kind}."
    )
    names = defaultdict(list)
    for first, parts in sources(columns):
        names[reading_in_words(columns[parts])].append(one_line(first.name, 60))
    for reading, alike in names.items():
        note(f"  {listing(alike, 200)}: {one_line(reading, 200)}")
    if data.wild:
        values = listing(f"{value:.10g}" for value in data.wild.targets[:, 0])
        note(f"Not trained on, as '{schema.target}' is far from all its other values: {values}.")
    if data.test and schema.is_table and not schema.is_classification:
        targets = np.r_[data.test.targets, data.train.targets]
        if far := [f"{targets[row, 0]:.10g}" for row in wild_rows(targets) if row < len(data.test)]:
            note(f"Test values far from all others will swamp the RMSE: {listing(far)}.")


def suggest_pretrained(data: Dataset, backbone: Any) -> None:
    """Say so if these are too few photos to learn from scratch."""
    schema = data.schema
    is_untrained = backbone in BACKBONES and backbone != "none"
    if not is_untrained or data.train.files is None or not schema.is_classification:
        return
    are_photos = schema.input_shape[2] == 3 or min(schema.input_shape[:2]) >= 64
    if are_photos and len(data.train) <= _FEW_PHOTOS_A_CLASS * schema.outputs:
        note(
            "On so few photos, a pretrained backbone will do far better than training from "
            f"scratch: add --backbone {HUB_PREFIX}timm/resnet18.a1_in1k"
        )


def reading_in_words(parts: Sequence[Column]) -> str:
    """
    >>> reading_in_words([Column("price", unit="$", missing=("-200",))])
    'numbers in $; -200 is missing'
    """
    first = parts[0]
    if first.categories == ():
        words = ["of no use, as no text repeats"]
    elif first.categories is not None:
        count = len(first.categories)
        words = [f"{count:,} {'category' if count == 1 else 'categories'}"]
    elif first.part == "hour":
        words = ["times of day"]
    elif first.is_date:
        order = {True: ", day first", False: ", month first", None: ""}[first.day_first]
        words = [f"dates{order}", f"as {listing(part.part for part in parts)}"]
    else:
        unit = f" in {first.unit}" if first.unit else ""
        words = [f"numbers{unit}{', with a decimal comma' if first.decimal == ',' else ''}"]
        words += [f"counted from {first.origin:.15g}"] * bool(first.origin)
    if first.missing:
        words.append(f"{' or '.join(first.missing)} is missing")
    return "; ".join(words)
