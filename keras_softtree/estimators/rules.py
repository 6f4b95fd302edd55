"""Printing an estimator's rules."""

from sklearn.utils.validation import check_is_fitted

from keras_softtree.data import Dataset
from keras_softtree.errors import InputError
from keras_softtree.rules import RuleSet, written
from keras_softtree.scoring.leaves import leaf_figures
from keras_softtree.trainers.trainer import TrainingResult


class WithRules:
    def _keep(self, result: TrainingResult, data: Dataset) -> None:
        assert result.predictor is not None
        splits = {"training": data.train, "validation": data.validation}
        figures = leaf_figures(result.predictor, splits)
        self._rules = RuleSet(result.model.layers[-1].splits(), data.schema, figures)

    def export_rules(self, format: str = "text") -> str:
        """The rules that give `predict`'s answers, as `"text"`, `"sql"` or `"python"`."""
        check_is_fitted(self)
        if hasattr(self, "estimators_"):
            raise InputError("Each target has rules of its own, in `estimators_`.")
        return written(self._rules, format)
