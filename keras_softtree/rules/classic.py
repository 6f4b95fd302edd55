"""A classic tree's gates, which see flags and means, as conditions on the table's own columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_softtree.columns import UNKNOWN, Column
from keras_softtree.trees.conditions import MISSING, Condition, Term


def on_columns(
    gate: Condition, features: Sequence[Any], columns: Sequence[Column] | None
) -> Condition:
    """`features` has the `Feature` for each of the tree's inputs."""
    if not gate.is_threshold or columns is None:
        return gate
    feature = features[(term := gate.terms[0]).column]
    if feature.kind != "raw":
        code = MISSING if feature.kind == "missing" else int(feature.low)
        return Condition((Term(feature.column, members=(code,)),), gate.limit)
    if (column := columns[feature.column]).part != "mean":
        return gate._replace(terms=(term._replace(column=feature.column),))
    codes = np.r_[MISSING, UNKNOWN, : len(column.means) - 1]
    means = column.encode(np.where(codes == MISSING, np.nan, codes))
    left = gate._replace(terms=(term._replace(column=0),)).holds(means[:, None])
    source = next(index for index, other in enumerate(columns) if other.name == column.name)
    return Condition((Term(source, -1.0, members=tuple(codes[left].tolist())),), -0.5)
