"""Rules as one SQLite expression over the table's own columns."""

from collections.abc import Iterator

from keras_softtree.calendar_parts import DAY
from keras_softtree.columns import Column
from keras_softtree.errors import InputError
from keras_softtree.rules.code import SPLITTER, Dialect, condition_code, ignores_case, variables
from keras_softtree.rules.rule_set import RuleSet
from keras_softtree.rules.text import leaf_remarks

_SPACES = "char(32, 9, 10, 13, 160)"
_DATE_PARTS = {
    "trend": "(round((julianday({0}) - 2440587.5) * {day}, 3) - {origin!r}) / {day}",
    "month": "0 + strftime('%m', {0})",
    "day": "0 + strftime('%d', {0})",
    "weekday": "(strftime('%w', {0}) + 6) % 7 + 1",
    "hour": "(strftime('%H', {0}) * 3600 + strftime('%M', {0}) * 60 + strftime('%f', {0})) / 3.6e3",
}


def literal(text: str) -> str:
    """
    >>> print(literal("O'Hara"))
    'O''Hara'
    """
    quoted = "'{}'".format(text.replace("'", "''"))
    return "".join(c if c.isprintable() else f"' || char({ord(c)}) || '" for c in quoted)


_DIALECT = Dialect(
    literal,
    at_most="{0} <= {1}",
    at_most_or_missing="{0} IS NULL OR {0} <= {1}",
    filled="coalesce({0}, {1})",
    is_missing="{0} IS NULL",
    among="coalesce({0}, '') IN ({1})",
    negation="NOT ",
)


def write(rules: RuleSet) -> str:
    """Inner queries respell any dates, read the cells, and round them as the model does."""
    if not rules.schema.is_classification and rules.schema.outputs > 1:
        raise InputError("An SQL expression has one value, and this model predicts several.")
    names = {index: _name(name) for index, name in variables(rules).items()}
    gates, remarks = rules.splits.gates, leaf_remarks(rules)

    def lines(top: int, indent: str) -> Iterator[str]:
        for gate, node in rules.branches(top):
            test = gate is not None and condition_code(gates[gate], rules, names, _DIALECT)
            start = f"{indent}WHEN {test} THEN" if test else f"{indent}ELSE"
            if node in gates:
                yield from (f"{start} CASE", *lines(node, indent + "  "), f"{indent}END")
                continue
            answer, remark = rules.answers[leaf := rules.leaf(node)], remarks[leaf]
            value = literal(answer) if isinstance(answer, str) else repr(answer[0])
            yield f"{start} {value}" + f" /* {remark} */" * bool(remark)

    columns = {name: rules.columns[index] for index, name in names.items()}
    rounded = (
        f"{name} * {SPLITTER} - ({name} * {SPLITTER} - {name}) AS {name}"
        if c.categories is None
        else name
        for name, c in columns.items()
    )
    checks = dict.fromkeys(_check(c) for c in columns.values() if c.categories is None)
    cells = [f"{_reading(column)} AS {name}" for name, column in columns.items()]
    cells.append("\n      AND ".join(checks or ["1"]) + " AS readable")
    dates = dict.fromkeys(
        f"      {_in_iso(c)} AS {_name(c.name)}" for c in columns.values() if c.is_date
    )
    return "\n".join(
        [
            "(SELECT CASE",
            *lines(0, "  "),
            "END FROM (SELECT",
            ",\n".join(f"  {own}" for own in rounded),
            "  FROM (SELECT",
            ",\n".join(f"    {own}" for own in cells),
            *(["    FROM (SELECT", ",\n".join(dates), "    )"] if dates else []),
            "  ) WHERE readable))",
        ]
    )


def _name(name: str) -> str:
    """In double quotes, SQLite would take the name of a column that a table lacks for text."""
    if "\0" in name:
        raise InputError(f"SQL cannot name the column {name!r}.")
    return "`{}`".format(name.replace("`", "``"))


def _reading(column: Column) -> str:
    cell = _name(column.name)
    if column.categories is not None:
        return ("lower({})" if ignores_case(column) else "{}").format(f"trim({cell}, {_SPACES})")
    if column.part is not None:
        return _DATE_PARTS[column.part].format(cell, day=float(DAY), origin=column.origin)
    number = f"CASE WHEN {cell} GLOB '*[0-9]*' THEN {cell} + 0.0 END"
    for code in column.missing_numbers:
        number = f"nullif({number}, {code!r})"
    return f"{number} - {column.origin!r}" if column.origin else number


def _in_iso(column: Column) -> str:
    """With the year last, dots mean that the day is first, and otherwise the column says."""
    cell = f"trim({_name(column.name)})"
    after = "substr(ltrim({}, '0123456789'), 2)"
    first, second, year = cell, after.format(cell), after.format(after.format(cell))
    orders = [("[.]", True), *[("[-/]", column.day_first)] * (column.day_first is not None)]
    cases = [f"WHEN {cell} = {literal(word)} THEN NULL" for word in column.missing]
    for mark, day_first in orders:
        month, day = (second, first) if day_first else (first, second)
        cases.append(
            f"WHEN {cell} GLOB '[0-9]*{mark}*{mark}[0-9][0-9][0-9][0-9]*' AND {cell} + 0 < 32"
            f" THEN printf('%.4s-%02d-%02d', {year}, {month}, {day}) || substr({year}, 5)"
        )
    return "\n        ".join(["CASE", *cases, f"ELSE {cell} END"])


def _check(column: Column) -> str:
    """Text with digits must be a plain number, or a date. Other text is missing."""
    cell = _name(column.name)
    is_plain = f"CAST({cell} AS NUMERIC) = {cell}"
    if column.is_date:
        is_plain = f"{cell} GLOB '*[0-9][-:][0-9]*' AND julianday({cell}) IS NOT NULL"
    return f"coalesce({cell} NOT GLOB '*[0-9]*' OR {is_plain}, 1)"
