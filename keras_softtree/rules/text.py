"""Rules as people read them, in the columns' own names and units."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from keras_softtree.calendar_parts import NAMES
from keras_softtree.columns import UNKNOWN, Column
from keras_softtree.names import one_line
from keras_softtree.rules.rule_set import RuleSet, shortest
from keras_softtree.trees.conditions import MISSING, Condition, Term

_LONGEST_LINE = 10**9


def write(rules: RuleSet) -> str:
    gates, leaves = rules.splits.gates, leaf_remarks(rules)
    # Each gate of a classic tree has its own way with a missing number.
    has_gaps = np.full(len(rules.columns), any(math.isinf(term.fill) for term in rules.terms()))

    def lines(top: int, indent: str) -> Iterator[str]:
        for gate, node in rules.branches(top):
            word = "else" if gate is None else "if" if gate == top else "else if"
            test = (
                "" if gate is None else f" {condition_text(gates[gate], rules.columns, has_gaps)}"
            )
            yield f"{indent}{word}{test}:"
            if node in gates:
                yield from lines(node, indent + "  ")
            else:
                remark = leaves[leaf := rules.leaf(node)]
                yield f"{indent}  → {answer_text(rules, leaf)}" + f"  ({remark})" * bool(remark)

    return "\n".join(one_line(line, _LONGEST_LINE) for line in (*lines(0, ""), *_notes(rules)))


def answer_text(rules: RuleSet, leaf: int) -> str:
    answer = rules.answers[leaf]
    return answer if isinstance(answer, str) else ", ".join(f"{value:.15g}" for value in answer)


def leaf_remarks(rules: RuleSet) -> list[str]:
    """Each leaf's rows and error."""
    parts: list[list[str]] = [[] for _ in rules.answers]
    for name, reached in rules.figures.items():
        known = {int(leaf): (int(rows), error) for leaf, rows, error in reached}
        for leaf, own in enumerate(parts):
            rows, error = known.get(leaf, (0, 0.0))
            words = (
                f"{error:.1f}% wrong"
                if rules.schema.is_classification
                else f"RMSE {float(f'{error:.3g}'):.15g}"
            )
            own.append(f"{rows:,} {name} row{'s' * (rows != 1)}" + f", {words}" * bool(rows))
    return ["; ".join(own) for own in parts]


def condition_text(gate: Condition, columns: Sequence[Column], has_gaps: np.ndarray) -> str:
    """When a row goes left. For the columns in `has_gaps`, it says what a missing number does."""
    gaps = [term for term in gate.terms if term.members is None and has_gaps[term.column]]
    if gate.is_threshold:
        goes_left = gaps and np.float32(gaps[0].fill) <= gate.bound
        return _threshold(gate, columns[gate.terms[0].column]) + " or is missing" * bool(goes_left)
    if all(term.members is not None for term in gate.terms):
        weights = np.array([term.weight for term in gate.terms])
        least, most, step = weights.clip(max=0).sum(), weights.clip(0).sum(), np.abs(weights).min()
        clauses = [_clause(term, columns[term.column], term.weight < 0) for term in gate.terms]
        if least <= gate.bound < least + step:
            return " and ".join(f"[{own}]" for own in clauses) if clauses[1:] else clauses[0]
        if most - step <= gate.bound < most:
            return " or ".join(f"[{own}]" for own in clauses)
    sign = math.copysign(1, gate.terms[0].weight)
    addends = [(sign * term.weight, _addend(term, columns[term.column])) for term in gate.terms]
    test = f"{sum_text(addends)} {'≤' if sign > 0 else '≥'} {sign * gate.limit + 0.0:.15g}"
    return test + "".join(f", with {_fill(term, columns[term.column])} if missing" for term in gaps)


def sum_text(addends: Sequence[tuple[float, str]]) -> str:
    """
    >>> sum_text([(1.0, "a"), (-0.25, "b"), (-1.0, "c")])
    'a - 0.25 * b - c'
    """
    parts = (
        f"{'-' if weight < 0 else '+'} " + f"{abs(weight):.15g} * " * (abs(weight) != 1) + name
        for weight, name in addends
    )
    return " ".join(parts).removeprefix("+ ")


def _threshold(gate: Condition, column: Column) -> str:
    limit: Any = np.float32(gate.limit)
    sign = "≤"
    if limit == np.finfo(np.float32).max:
        return f"{column.title} is not missing"
    if column.part in NAMES:  # The last month or day that goes left.
        limit = np.floor(limit)
    elif len(shortest(above := np.nextafter(limit, np.inf))) + 2 < len(shortest(limit)):
        limit, sign = above, "<"
    return f"{column.title} {sign} {column.text(limit, exact=True)}"


def _fill(term: Term, column: Column) -> str:
    return f"{column.title} = {column.text(term.fill, exact=True)}"


def _addend(term: Term, column: Column) -> str:
    if term.members is not None:
        return f"[{_clause(term, column, True)}]"
    if column.part == "trend":
        return f"[days from {column.text(0)} to {column.name}]"
    return f"({column.name} - {column.origin:.15g})" if column.origin else column.title


def _clause(term: Term, column: Column, holds: bool) -> str:
    """That the cell is among the members or, unless `holds`, that it is not."""
    members = set(term.members or ())
    if UNKNOWN in members and column.categories is not None:
        members, holds = {MISSING, *range(len(column.categories))} - members, not holds
    names = [_quoted(column.text(code)) for code in sorted(members - {MISSING, UNKNOWN})]
    names += ["missing"] * (MISSING in members)
    listed = names[0] if len(names) == 1 else f"one of {', '.join(names)}"
    return f"{column.title} is {'' if holds else 'not '}{listed}"


def _quoted(name: str) -> str:
    """If it could be taken for part of the sentence."""
    is_plain = not set(name) & set(',:[]"') and name != "missing" and not name.startswith("not ")
    return name if is_plain else '"{}"'.format(name.replace('"', '""'))


def _notes(rules: RuleSet) -> Iterator[str]:
    numbers = sorted({term._replace(weight=1) for term in rules.terms() if term.members is None})
    fills = [_fill(t, rules.columns[t.column]) for t in numbers if math.isfinite(t.fill)]
    has_sets = any(term.members is not None for term in rules.terms())
    yield ""
    if fills:
        yield f"A missing number counts as: {', '.join(fills)}."
    elif numbers:
        yield "A missing number fails a condition that does not mention it."
    if has_sets:
        yield "A new category is in no list, nor is a missing one unless the list says so."
    if any(
        gate.terms[1:] and any(t.members for t in gate.terms)
        for gate in rules.splits.gates.values()
    ):
        yield "In a sum, a statement in brackets counts as 1 if it is true, and else as 0."
