"""Sets of very many categories, chosen without letting a row see its own target.

A training row has the mean target of other rows in its category. The search takes bins of that
mean for categories, and a set of bins then becomes the categories whose means lie in them.
"""

from collections.abc import Sequence

import numpy as np

from keras_softtree.columns import UNKNOWN, Column, sources
from keras_softtree.trees.conditions import MISSING, Condition, Term

_BINS = 6


class MeanBins:
    def __init__(self, columns: Sequence[Column], codes: np.ndarray) -> None:
        self._columns = columns
        self._source = {i: p.start for _, p in sources(columns) for i in range(p.start, p.stop)}
        self._edges = {
            index: np.nanquantile(codes[:, index], np.arange(1, _BINS) / _BINS)
            for index, column in enumerate(columns)
            if column.means
        }

    def binned(self, codes: np.ndarray) -> np.ndarray:
        codes = codes.copy()
        for index, edges in self._edges.items():
            cells = codes[:, index]
            cells[:] = np.where(np.isnan(cells), np.nan, np.searchsorted(edges, cells))
        return codes

    def on_categories(self, gate: Condition) -> Condition:
        return gate._replace(terms=tuple(map(self._on_categories, gate.terms)))

    def _on_categories(self, term: Term) -> Term:
        if term.column not in self._edges:
            return term
        means = np.array(self._columns[term.column].means, np.float32)
        bins = np.r_[MISSING, np.searchsorted(self._edges[term.column], means)]
        codes = np.r_[MISSING, : len(means) - 1, UNKNOWN][np.isin(bins, term.members or ())]
        return term._replace(column=self._source[term.column], members=tuple(codes.tolist()))
