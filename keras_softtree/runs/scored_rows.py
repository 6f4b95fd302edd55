"""Telling the rows that a run was trained on from those that can test it."""

from dataclasses import replace

import numpy as np

from keras_softtree.data import Schema, Split
from keras_softtree.data.known_rows import NEW, TRAINING, VALIDATION, KnownRows
from keras_softtree.progress import note


def rows_to_score(
    known: KnownRows | None, split: Split, schema: Schema, all_rows: bool = False
) -> Split:
    """The rows that are new to the model, or else its validation rows, or else all.

    Unless they are known to be new, the split's `role` says what they are.
    """
    if known is None:
        return replace(split, role="unchecked") if schema.is_table else split
    roles = known.roles(split, schema)
    if (roles == NEW).all():
        return split
    if all_rows or (roles == TRAINING).all():
        return replace(split, role="training")
    role = NEW if (roles == NEW).any() else VALIDATION
    kept = split.subset(np.flatnonzero(roles == role))
    used = "trained or validated" if role == NEW else "trained"
    note(f"Left out {len(split) - len(kept):,} rows that the model was {used} on.")
    return kept if role == NEW else replace(kept, role="validation")
