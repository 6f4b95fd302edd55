"""Printing an estimator's rules."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from keras_softtree.errors import InputError
from keras_softtree.rules import written


class WithRules:
    _rules: Any

    def export_rules(self, format: str = "text") -> str:
        """The rules that give `predict`'s answers, as `"text"`, `"sql"` or `"python"`."""
        check_is_fitted(self)
        if hasattr(self, "estimators_"):
            raise InputError("Each target has rules of its own, in `estimators_`.")
        return written(self._rules, format)
