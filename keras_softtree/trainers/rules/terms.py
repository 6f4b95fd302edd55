"""The terms that the gates below a node may choose from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keras_softtree.calendar_parts import NAMES
from keras_softtree.columns import Column, sources
from keras_softtree.trainers.rules.rows import Rows
from keras_softtree.trees.conditions import MISSING, Condition, Term

_MOST_TERMS = 96
_SETS = 6
_SCREENING_ROWS = 5000


class Features(NamedTuple):
    """Terms, and their standardised values `(rows, terms)`."""

    terms: Sequence[Term]
    values: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, terms: Sequence[Term], codes: np.ndarray) -> "Features":
        terms = list(dict.fromkeys(terms))
        values = np.empty((len(codes), len(terms)), np.float32)
        centres, scales = np.empty((2, len(terms)))
        for index, term in enumerate(terms):
            cells = term.values(codes)
            low, high = np.quantile(
                cells[:: len(cells) // 2000 + 1], [0.002, 0.998], method="nearest"
            )
            usual = cells.clip(low, high) if high > low else cells  # Outliers set no scale.
            centres[index] = usual.mean()
            scales[index] = usual.std() if term.members is None and np.ptp(usual) else 0.5
            values[:, index] = ((cells - centres[index]) / scales[index]).clip(-1e4, 1e4)
        return cls(terms, values, centres, scales)

    def condition(self, weights: np.ndarray) -> Condition:
        """`values @ weights[:-1] + weights[-1] <= 0`, in the columns' own units."""
        own = weights[:-1] / self.scales
        terms = (self.terms[i]._replace(weight=float(own[i])) for i in np.flatnonzero(own).tolist())
        return Condition(tuple(terms), float(own @ self.centres - weights[-1]))

    def weights(self, gate: Condition) -> np.ndarray:
        """Undo `condition`, with a length of 1."""
        own = np.zeros(len(self.terms))
        for term in gate.terms:
            own[self.terms.index(term._replace(weight=1.0))] += term.weight
        return np.asarray(
            np.r_[own * self.scales, own @ self.centres - gate.limit]
            / np.linalg.norm(own * self.scales)
        )


def candidates(rows: Rows, columns: Sequence[Column], fills: Sequence[float]) -> list[Term]:
    """Each number, each flag for missing cells, and some sets of each column's categories."""
    terms: list[Term] = []
    for first, parts in sources(columns):
        if first.categories is not None:  # Of very many, the other parts are bins of their means.
            for index in range(parts.start + 1, parts.stop) or [parts.start]:
                terms += _sets(rows, index)
            continue
        terms.append(Term(parts.start, members=(MISSING,)))
        for index in range(parts.start, parts.stop):
            named = columns[index].part in NAMES
            terms += _sets(rows, index) if named else [Term(index, fill=fills[index])]
    terms = [term for term in dict.fromkeys(terms) if np.ptp(term.values(rows.codes))]
    return terms if len(terms) <= _MOST_TERMS else _likeliest(terms, rows)


def _sets(rows: Rows, column: int) -> Iterator[Term]:
    """The commonest categories alone, and cuts of all in the order of their mean targets."""
    codes, places = np.unique(
        np.nan_to_num(rows.codes[:, column], nan=MISSING).astype(int), return_inverse=True
    )
    sizes = np.bincount(places, rows.weights)
    centred = rows.targets - np.average(rows.targets, axis=0, weights=rows.weights)
    sums = np.stack([np.bincount(places, rows.weights * own) for own in centred.T], axis=1)
    widest = np.linalg.svd(sums / np.sqrt(sizes)[:, None], full_matrices=False)[2][0]
    order = np.argsort(sums @ widest / (sizes + 5), kind="stable")
    below = sizes[order].cumsum()[:-1]
    gains = (sums @ widest)[order].cumsum()[:-1] ** 2 / (below * (sizes.sum() - below) + 1e-9)
    spaced = np.searchsorted(below, np.arange(1, _SETS) / _SETS * sizes.sum()).clip(0, len(below))
    cuts = {*np.argsort(-gains, kind="stable")[:2].tolist(), *spaced.tolist()}
    alone = np.argsort(-sizes, kind="stable")[:_SETS, None]
    for chosen in (*(order[: cut + 1] for cut in sorted(cuts)), *alone):
        inside = np.isin(np.arange(len(codes)), chosen)
        # A category that these rows lack is in no set, so it goes with the larger side.
        is_smaller = (sizes[inside].sum(), inside[0]) < (sizes[~inside].sum(), ~inside[0])
        yield Term(column, members=tuple(codes[inside == is_smaller].tolist()))


def _likeliest(terms: list[Term], rows: Rows) -> list[Term]:
    from sklearn.ensemble import ExtraTreesRegressor

    sample = rows.subset(np.arange(0, len(rows.codes), len(rows.codes) // _SCREENING_ROWS + 1))
    forest = ExtraTreesRegressor(30, max_depth=8, max_features=0.3, random_state=0)
    forest.fit(Features.of(terms, sample.codes).values, sample.targets.squeeze(), sample.weights)
    best = np.argsort(-forest.feature_importances_, kind="stable")[:_MOST_TERMS]
    return [terms[index] for index in np.sort(best)]
