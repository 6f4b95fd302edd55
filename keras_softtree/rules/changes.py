"""The smallest change to a row that gives it another answer."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from keras_softtree.calendar_parts import DAY
from keras_softtree.columns import Column, decode_all, encode_all, sources
from keras_softtree.rules.rule_set import RuleSet
from keras_softtree.rules.text import answer_text
from keras_softtree.trees.conditions import leaves_reached

_MOST_CELLS = 6
_VALUES_AT_ONCE = 4_000_000
_MOST_DAYS = 20_000


class CellChange(NamedTuple):
    name: str
    before: str
    after: str


class Counterfactual(NamedTuple):
    """Changes to some cells, and the answer that the row would then get."""

    changes: list[CellChange]
    prediction: str
    inputs: np.ndarray
    """The changed row, as the model takes it."""

    def __str__(self) -> str:
        cells = " and ".join(f"{c.name} from {c.before} to {c.after}" for c in self.changes)
        return f"The smallest change that alters the answer: {cells} gives {self.prediction}."

    def to_json(self) -> dict[str, Any]:
        changes = [change._asdict() for change in self.changes]
        return {"changes": changes, "prediction": self.prediction}


def smallest_change(rules: RuleSet, row: np.ndarray) -> Counterfactual | None:
    """Change as few cells as possible, and those by the least share of their training range.

    Each round changes one more cell, to just across a gate or to an end of its range. When there
    are too many such rows, only the nearest go on to the next round.
    """
    gates, shape, row = rules.splits.gates, rules.splits.shape, row.ravel()
    kinds = {answer: number for number, answer in enumerate(rules.answers)}
    kind_of = np.array([kinds[answer] for answer in rules.answers])
    own = kind_of[leaves_reached(gates, shape, row[None])[0]]
    used = [p for _, p in sources(rules.columns) if set(range(p.start, p.stop)) & set(rules.used)]
    rows, costs, changed = row[None], np.zeros(1), np.zeros((1, len(used)), bool)
    for _ in range(min(_MOST_CELLS, len(used)) if len(kinds) > 1 else 0):
        found = []
        for number, parts in enumerate(used):
            free = np.flatnonzero(~changed[:, number])
            starts, cells, added = _moves(rules, parts, row, rows[free])
            moved, marks = rows[starts := free[starts]], changed[starts]
            moved[:, parts], marks[:, number] = cells, True
            found.append((moved, costs[starts] + added, marks))
        count = len(rows)
        rows, costs, changed = map(np.concatenate, zip(*found, strict=True))
        if not len(rows):
            return None
        leaves = leaves_reached(gates, shape, rows)
        if len(altered := np.flatnonzero(kind_of[leaves] != own)):
            best = altered[costs[altered].argmin()]
            firsts = [parts.start for parts, mark in zip(used, changed[best], strict=True) if mark]
            changes = [_change(rules.columns[at], row[at], rows[best, at]) for at in firsts]
            return Counterfactual(changes, answer_text(rules, leaves[best]), rows[best])
        kept = _nearest(leaves, costs, _VALUES_AT_ONCE * count // rows.size + 1)
        rows, costs, changed = rows[kept], costs[kept], changed[kept]
    return None


def _nearest(leaves: np.ndarray, costs: np.ndarray, count: int) -> np.ndarray:
    """Each leaf's nearest row, then each one's second, and so on."""
    order = np.lexsort((costs, leaves))
    ranks = np.arange(len(order)) - np.searchsorted(leaves[order], leaves[order])
    return np.asarray(order[np.lexsort((costs[order], ranks))[:count]])


def _change(column: Column, before: float, after: float) -> CellChange:
    texts = ("missing" if np.isnan(c) else column.text(c, exact=True) for c in (before, after))
    return CellChange(column.name, *texts)


def _moves(
    rules: RuleSet, parts: slice, row: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Other cells for one column: which of `rows` each is for, its codes, and its cost."""
    columns, before = rules.columns[parts], row[parts.start]
    first = columns[0]
    if first.is_number:
        cells = np.stack(list(_numbers(rules, parts.start, rows)), axis=1)[..., None]
    else:
        values = _dates(columns, row[parts]) if first.is_date else _categories(rules, parts.start)
        codes = encode_all(columns, [values])
        cells = np.broadcast_to(codes, (len(rows), *codes.shape))
    after = cells[..., 0]
    starts, places = np.nonzero(np.isfinite(after) & (after != before))
    after = after[starts, places].astype(np.float64)
    costs = np.ones(len(after))
    if first.categories is None:
        start = (first.typical or 0.0) if np.isnan(before) else float(before)
        span = first.extent[1] - first.extent[0] if first.extent else abs(start)
        costs = np.abs(after - start) / (span or 1) + np.isnan(before)
    return starts, cells[starts, places], costs


def _numbers(rules: RuleSet, index: int, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Values with the column's own decimals, on either side of each gate."""
    low, high, step = rules.columns[index].extent or (-np.inf, np.inf, 0.0)
    yield from (np.full(len(rows), end, np.float32) for end in (low, high))
    for gate in dict.fromkeys(rules.splits.gates.values()):
        for term in (t for t in gate.terms if t.column == index and t.members is None):
            rest = gate._replace(terms=tuple(other for other in gate.terms if other is not term))
            crossing = np.zeros(len(rows)) + (gate.bound - rest.sums(rows)) / term.weight
            crossing[np.abs(crossing) > 1e38] = np.nan
            unit = step or 10 ** (np.floor(np.log10(np.abs(crossing) + (crossing == 0))) - 3)
            for offset in (-1, 0, 1):
                value = ((np.round(crossing / unit) + offset) * unit).astype(np.float32)
                yield np.where((low <= value) & (value <= high), value, np.float32(np.nan))


def _categories(rules: RuleSet, index: int) -> np.ndarray:
    """The commonest of each group that the gates treat alike."""
    codes = np.arange(len(rules.columns[index].categories or ()), dtype=np.float64)
    terms = {term._replace(column=0) for term in rules.terms() if term.column == index}
    memberships = np.stack([term.values(codes[:, None]) for term in terms], axis=1)
    return codes[np.sort(np.unique(memberships, axis=0, return_index=True)[1])]


def _dates(columns: tuple[Column, ...], codes: np.ndarray) -> np.ndarray:
    """The same time on other days of the training range, and other times within a day of it."""
    if np.isnan(codes[0]):
        codes = np.array([column.typical or 0 for column in columns])
    (seconds,), first = decode_all(columns, codes[None]), columns[0]
    shifts = np.zeros(1)
    if first.part == "trend":
        low, high, _ = first.extent or (codes[0] - 366, codes[0] + 366, 1)
        stride = (high - low) // _MOST_DAYS + 1
        shifts = np.arange(np.ceil(low - codes[0]), high - codes[0] + 1e-3, stride) * DAY
    if any(column.part == "hour" for column in columns):
        shifts = np.r_[shifts, np.arange(-DAY, DAY, 300)]
    return np.asarray(seconds + shifts)
