"""Giving each gate as few terms and digits as its rows allow."""

import math
from collections.abc import Iterator

import numpy as np

from keras_softtree.trainers.rules.rows import Rows, pruned
from keras_softtree.trees.conditions import Condition, Gates, Term, joined, subtree

_MOST_DIGITS = 3
_DIGITS_IN_A_TERM = 4
"""How many digits cost as much as a term."""


def rounded(gates: Gates, rows: Rows) -> Gates:
    """From the top down. A gate's strongest number comes first, with a weight of 1."""
    if not gates:
        return gates
    left, right, gate = subtree(gates, 1), subtree(gates, 2), gates[0]
    goes_left = gate.holds(rows.codes)
    if goes_left.all() or not goes_left.any():
        return rounded(left if goes_left.all() else right, rows)

    def cheapest(terms: list[Term]) -> tuple[float, Gates]:
        # A set reads best as "is one of", which needs a weight of -1.
        first = terms[0].weight * (1 if terms[0].members is None else -1)
        count = int(np.count_nonzero(goes_left == (first > 0)))
        sides = (left, right) if first > 0 else (right, left)
        found: list[tuple[float, Gates]] = [(math.inf, {})]
        for digits in range(1, _MOST_DIGITS + 1) if terms[1:] else [1]:
            own = [t._replace(weight=float(f"{t.weight / first:.{digits}g}")) for t in terms]
            for places, short in _with_limits(tuple(own), rows.codes, count):
                tree, written = joined(short, *sides), places + digits * len(terms[1:])
                cost = _cost(tree, rows) + rows.term_cost * written / _DIGITS_IN_A_TERM
                found.append((cost, tree))
        return min(found, key=lambda pair: pair[0])

    strength = {term: abs(term.weight) * term.values(rows.codes).std() for term in gate.terms}
    terms = sorted((t for t in gate.terms if strength[t]), key=strength.__getitem__, reverse=True)
    choices = (
        sorted(terms[:count], key=lambda term: term.members is not None)
        for count in range(1, len(terms) + 1)
    )
    best = min(map(cheapest, choices), key=lambda pair: pair[0])[1]
    if not best:
        return rounded(left if goes_left.mean() > 0.5 else right, rows)
    sides = enumerate(rows.sides(best[0]), 1)
    return joined(best[0], *(rounded(subtree(best, side), own) for side, own in sides))


def _cost(gates: Gates, rows: Rows) -> float:
    """With the first gate, whether or not it pays."""
    sides = enumerate(rows.sides(gates[0]), 1)
    below = sum(pruned(subtree(gates, side), own)[0] for side, own in sides)
    return below + rows.cost_of(gates[0])


def _with_limits(
    terms: tuple[Term, ...], codes: np.ndarray, count: int
) -> Iterator[tuple[int, Condition]]:
    """Limits that send about `count` rows left, with ever more digits until no more are needed."""
    gate = Condition(terms, 0.0)
    gate = gate if gate.is_threshold else gate._replace(margin=_margin(terms, codes))
    sums = np.sort(gate.sums(codes))
    if not len(gaps := np.flatnonzero(np.diff(sums) > 2 * gate.margin)):
        return
    at = gaps[np.abs(gaps + 1 - count).argmin()]
    middle, spread = (sums[at] + sums[at + 1]) / 2, np.ptp(np.quantile(sums, [0.25, 0.75]))
    first = -math.floor(math.log10(max(spread, sums[at + 1] - sums[at])))
    for places in range(first, first + 12):
        nearest = round(float(middle), places)
        other = round(nearest + math.copysign(10.0**-places, middle - nearest), places)
        near = [gate._replace(limit=limit + 0.0) for limit in (nearest, other)]
        lefts = np.searchsorted(sums, [own.bound for own in near], "right")
        best = np.abs(lefts - at - 1).argmin()
        if 0 < lefts[best] < len(sums):
            yield places - first, near[best]
        if lefts[best] == at + 1:
            return


def _margin(terms: tuple[Term, ...], codes: np.ndarray) -> float:
    """Float32 errs by a 2**-24th of each cell, and by a few more of its distance from the fill."""
    sizes = sum(
        abs(term.weight) * (np.abs(cells) + 4 * np.abs(cells - term.fill) + abs(term.fill) / 2)
        for term in terms
        for cells in [term.values(codes)]
    )
    floor = 4 * sum(abs(term.weight) for term in terms if term.members is not None)
    return float(f"{1.5 * 2**-24 * (np.quantile(sizes, 0.99) + floor):.1g}")
