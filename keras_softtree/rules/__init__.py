"""The rules of a hard tree, as text, SQL or Python. Each format is one file and one row."""

from collections.abc import Callable

from keras_softtree.errors import check_choice
from keras_softtree.rules import python, sql, text
from keras_softtree.rules.rule_set import RuleSet

FORMATS: dict[str, Callable[[RuleSet], str]] = {
    "text": text.write,
    "sql": sql.write,
    "python": python.write,
}


def written(rules: RuleSet, format: str) -> str:
    return FORMATS[check_choice("format", format, FORMATS)](rules)


__all__ = ["FORMATS", "RuleSet", "written"]
