"""Rules as a Python function that imports nothing."""

from collections.abc import Iterator
from textwrap import indent

from keras_softtree.columns import Column
from keras_softtree.rules.code import SPLITTER, Dialect, condition_code, ignores_case, variables
from keras_softtree.rules.rule_set import RuleSet
from keras_softtree.rules.text import leaf_remarks

_DIALECT = Dialect(
    repr,
    at_most="{0} is not None and {0} <= {1}",
    at_most_or_missing="{0} is None or {0} <= {1}",
    filled="({1} if {0} is None else {0})",
    is_missing="{0} is None",
    among="{0} in [{1}]",
    negation="not ",
)

_SINGLE = f'''\
def single(value):
    """Round to float32, as the model does."""
    return value * {SPLITTER} - (value * {SPLITTER} - value)
'''
_NUMBER = """\
def number(cell, missing=(), origin=0.0):
    text = {"true": "1", "false": "0"}.get(str(cell).lower(), str(cell))
    if not any(map(str.isdigit, text)) or float(text) in missing:
        return None
    return single(float(text) - origin)
"""
_CATEGORY = """\
def category(cell, lower=True):
    text = "" if cell is None or str(cell) == "<NA>" else str(cell).strip()
    return "".join(c.lower() if lower and c.isascii() else c for c in text)
"""
_DATE = '''\
def date(cell, part, missing=(), origin=0.0, order=""):
    """A part of a date in figures. `order` is for one with the year last."""
    text = str(cell).strip().replace("T", " ").removesuffix("Z")
    if not any(map(str.isdigit, text)) or text in missing:
        return None
    day, _, clock = ("1970-01-01 " * (":" in text[:3]) + text).partition(" ")
    fields = day.replace("/", "-").replace(".", "-").split("-")
    order = "ymd" if len(fields[0]) == 4 else "dmy" if "." in day else order
    if len(fields) != len(order) or len(fields[order.index("y")]) != 4:
        raise ValueError(f"{cell!r} is not a date such as 2024-01-31.")
    year, month, day = (int(fields[order.index(field)]) for field in "ymd")
    if month > 12:
        raise ValueError(f"{cell!r} has no month {month}.")
    seconds = 0.0
    for sign, own in zip((1, 1 if "-" in clock else -1), clock.replace("-", "+").split("+")):
        seconds += sign * sum(float(n or 0) * 60 ** (2 - i) for i, n in enumerate(own.split(":")))
    year, month = divmod(year * 12 + month - 3, 12)  # Counted from March.

    def march(year):
        return 365 * year + year // 4 - year // 100 + year // 400 - 719468

    seconds += (march(year) + (153 * month + 2) // 5 + day - 1) * 86400
    days = seconds // 86400
    since = min(days - march(y) for y in (year - 1, year, year + 1) if march(y) <= days)
    parts = {
        "trend": (seconds - origin) / 86400,
        "month": ((5 * since + 2) // 153 + 2) % 12 + 1,
        "day": (5 * since + 2) % 153 // 5 + 1,
        "weekday": (days + 3) % 7 + 1,
        "hour": seconds % 86400 / 3600,
    }
    return single(parts[part])
'''


def write(rules: RuleSet) -> str:
    names, gates, remarks = variables(rules), rules.splits.gates, leaf_remarks(rules)

    def lines(top: int, space: str) -> Iterator[str]:
        for gate, node in rules.branches(top):
            if gate is not None:
                yield f"{space}if {condition_code(gates[gate], rules, names, _DIALECT)}:"
            inner = space + "    " * (gate is not None)
            if node in gates:
                yield from lines(node, inner)
                continue
            answer, remark = rules.answers[leaf := rules.leaf(node)], remarks[leaf]
            value = answer if isinstance(answer, str) or len(answer) > 1 else answer[0]
            yield f"{inner}return {value!r}" + f"  # {remark}" * bool(remark)

    helpers: dict[str, None] = {}
    readings = []
    for index, name in names.items():
        column = rules.columns[index]
        needed, reading = _reading(column, f"row[{column.name if rules.has_names else index!r}]")
        helpers |= dict.fromkeys(needed)
        readings.append(f"{name} = {reading}")
    kind = "maps each column's name to its cell" if rules.has_names else "is a list of numbers"
    body = [f'"""The model\'s answer. `row` {kind}."""', "", *helpers, *readings, "", *lines(0, "")]
    return "def predict(row):\n" + indent("\n".join(body), "    ")


def _reading(column: Column, cell: str) -> tuple[list[str], str]:
    """The functions that read a cell, and the call."""
    if column.categories is not None:
        return [_CATEGORY], f"category({cell}{'' if ignores_case(column) else ', lower=False'})"
    missing = list(column.missing) if column.is_date else column.missing_numbers
    options = {"part": column.part, "missing": missing, "origin": column.origin}
    options["order"] = {True: "dmy", False: "mdy", None: None}[column.day_first]
    arguments = "".join(f", {name}={value!r}" for name, value in options.items() if value)
    if column.is_date:
        return [_SINGLE, _DATE], f"date({cell}{arguments})"
    return [_SINGLE, _NUMBER], f"number({cell}{arguments})"
